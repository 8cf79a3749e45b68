"""Ways to go through more than fits in memory, or than should be waited for."""

import collections
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Computed(Mapping[str, Value], Generic[Item, Value]):
    def __init__(self, items: Mapping[str, Item], compute: Callable[[Item], Value]) -> None:
        self._items, self._compute = items, compute

    def __getitem__(self, key: str) -> Value:
        return self._compute(self._items[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


class Lookahead(Generic[Item]):
    """An iterator whose next items can be looked at. An error among them waits for its turn."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items, self._held = iter(items), collections.deque[Item]()
        self._errors: list[Exception] = []

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        if self._held:
            return self._held.popleft()
        if self._errors:
            raise self._errors.pop()
        return next(self._items)

    def peek(self, most: int) -> Iterator[Item]:
        yield from self._held
        while len(self._held) < most and not self._errors:
            try:
                self._held.append(next(self._items))
            except Exception as error:  # StopIteration too.
                self._errors.append(error)
            else:
                yield self._held[-1]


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
