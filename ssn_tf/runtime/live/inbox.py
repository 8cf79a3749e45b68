"""Carries one source's snippets from its thread to the loop that scores them."""

import collections
import dataclasses
import itertools
import threading
import time

import numpy as np

from ssn_tf.runtime.live.health import Health
from ssn_tf.runtime.messages import Status

_MOST_LIVE, _MOST_RECORDED, _MOST_STATUSES = 256, 128, 1000


@dataclasses.dataclass(frozen=True)
class Piece:
    """A snippet, and where it belongs."""

    pixels: np.ndarray
    stretch: int  # Counts the source's unbroken stretches.
    start_s: float
    known_s: float
    arrived_s: float | None = None  # On `time.monotonic`. None for a recording, which can wait.
    utc_offset_s: float | None = None


class Inbox:
    def __init__(self, health: Health, wake: threading.Event) -> None:
        self._health, self._wake = health, wake
        self._pieces: collections.deque[Piece] = collections.deque(maxlen=_MOST_LIVE)
        self._statuses: collections.deque[Status] = collections.deque(maxlen=_MOST_STATUSES)
        self._changed = threading.Condition()
        self._open_stretch: int | None = None
        self._abandoned = False

    def __len__(self) -> int:
        return len(self._pieces)

    @property
    def is_idle(self) -> bool:
        return self._open_stretch is None

    def put(self, piece: Piece) -> None:
        """A live piece pushes the oldest out of a full inbox. A recorded one waits for room."""
        with self._changed:
            if piece.arrived_s is None:
                self._changed.wait_for(lambda: len(self) < _MOST_RECORDED or self._abandoned)
            self._health.dropped_snippets += len(self) == _MOST_LIVE
            self._pieces.append(piece)
            self._open_stretch = piece.stretch
        self._wake.set()

    def end_stretch(self) -> None:
        self._open_stretch = None
        self._wake.set()

    def tell(self, status: Status) -> None:
        self._statuses.append(status)
        self._wake.set()

    def statuses(self) -> list[Status]:
        return [self._statuses.popleft() for _ in range(len(self._statuses))]

    def take(self, most: int, patience_s: float) -> list[Piece]:
        """The oldest pieces. If they have waited too long, a few spread evenly over all."""
        with self._changed:
            arrived_s = self._pieces[0].arrived_s if self._pieces else None
            late = arrived_s is not None and time.monotonic() - arrived_s > patience_s
            taken = list(itertools.islice(self._pieces, None if late else most))
            for _ in taken:
                self._pieces.popleft()
            if len(taken) > most:
                self._health.dropped_snippets += len(taken) - most
                taken = [taken[len(taken) * (number + 1) // most - 1] for number in range(most)]
            self._changed.notify_all()
            return taken

    def has_more_of(self, stretch: int) -> bool:
        with self._changed:
            return stretch == (self._pieces[0].stretch if self._pieces else self._open_stretch)

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()
