"""The queue between a source's reader and the scorer, which drops snippets that are late."""

import collections
import threading
import time

from ssn_tf.runtime.live.sources import Health
from ssn_tf.runtime.messages import Status
from ssn_tf.video.sampling import Snippet

_MOST_LIVE, _MOST_RECORDED, _MOST_STATUSES = 256, 128, 1000


class Inbox:
    """Carries one source's snippets and statuses from its thread to the one that scores them."""

    def __init__(self, health: Health, wake: threading.Event) -> None:
        self.least = 1  # Snippets that are worth taking. A file can wait for a full batch.
        self.open_stretch: int | None = None  # The one that more snippets may come for.
        self.burst_s = 0.0  # As `Arrival` has it.
        self._health, self._wake = health, wake
        self._snippets: collections.deque[Snippet] = collections.deque(maxlen=_MOST_LIVE)
        self._statuses: collections.deque[Status] = collections.deque(maxlen=_MOST_STATUSES)
        self._changed = threading.Condition()
        self._abandoned = False

    def __len__(self) -> int:
        return len(self._snippets)

    @property
    def is_ready(self) -> bool:
        return len(self) >= (1 if self.open_stretch is None else self.least)

    def put(self, snippet: Snippet) -> None:
        """A live snippet pushes the oldest out of a full inbox. A recorded one waits for room."""
        with self._changed:
            if snippet.arrived_s is None:
                self._changed.wait_for(lambda: len(self) < _MOST_RECORDED or self._abandoned)
            self._health.dropped_snippets += len(self) == _MOST_LIVE
            self.open_stretch = snippet.stretch
            self._snippets.append(snippet)
        if self.is_ready:
            self._wake.set()

    def count_dropped(self) -> None:
        with self._changed:
            self._health.dropped_snippets += 1

    def end_stretch(self) -> None:
        self.open_stretch = None
        self._wake.set()

    def tell(self, status: Status) -> None:
        self._statuses.append(status)
        self._wake.set()

    def statuses(self) -> list[Status]:
        return [self._statuses.popleft() for _ in range(len(self._statuses))]

    def take(self, most: int, patience_s: float) -> list[Snippet]:
        """The oldest snippets. If they have waited too long, a few spread evenly over all."""
        with self._changed:
            arrived_s, patience_s = self._snippets[0].arrived_s, patience_s + self.burst_s
            is_late = arrived_s is not None and time.monotonic() - arrived_s > patience_s
            count = len(self) if is_late else min(most, len(self))
            taken = [self._snippets.popleft() for _ in range(count)]
            if count > most:
                self._health.dropped_snippets += count - most
                taken = [taken[count * (number + 1) // most - 1] for number in range(most)]
            self._changed.notify_all()
            return taken

    def has_more_of(self, stretch: int) -> bool:
        with self._changed:
            return stretch == (self._snippets[0].stretch if self._snippets else self.open_stretch)

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()
