"""Runs a generator in a thread of its own, so that decoding overlaps with inference."""

import queue
import threading
from collections.abc import Generator, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def prefetched(items: Iterable[Item], most: int) -> Generator[list[Item], None, None]:
    """Yields the items in order, in batches of up to `most`, while the next are being made.

    An error in `items` is raised after the items before it.
    """
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(2 * most)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if abandoned.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    producer = threading.Thread(target=produce, name="ssn_tf decoder", daemon=True)
    producer.start()
    try:
        batch: list[Item] = []
        while isinstance(message := ready.get(), tuple):
            batch += message
            if len(batch) == most:
                yield batch
                batch = []
        if batch:
            yield batch
        if message is not None:
            raise message
    finally:
        abandoned.set()
        while not ready.empty():  # Makes room, so that a blocked producer wakes and sees it.
            ready.get()
        producer.join(timeout=1.0)  # A silent server holds its thread until the read times out.
