"""Scores the snippets of many sources with one model, in shared batches."""

import collections
import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence

import numpy as np

from ssn_tf.core.errors import listing, require
from ssn_tf.core.log import log
from ssn_tf.runtime.backends import Backend
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.live.camera import Camera, Limits
from ssn_tf.runtime.live.follower import Follower, Rows
from ssn_tf.runtime.live.reader import Reader
from ssn_tf.runtime.messages import Message, Status

_POLL_S = 0.1
_LAST_WAIT_S = 2.0  # For the sources to hand over what they hold, after `stop`.


@dataclasses.dataclass(frozen=True)
class Thresholds:
    ended: Mapping[str, float]
    started: float | None


class Watch:
    """Iterate over it once, for every source's reports and statuses as they occur.

    It ends when all the sources have, or after `stop`. If one was given up, it then raises.
    """

    def __init__(
        self,
        bundle: Bundle,
        backend: Backend,
        cameras: Sequence[Camera],
        thresholds: Thresholds,
        limits: Limits,
    ) -> None:
        require(bundle.takes_video, "This model was trained on features, so it cannot watch video.")
        counts = collections.Counter(camera.name for camera in cameras)
        twice = [name for name, count in counts.items() if count > 1]
        require(not twice, f"Two sources would both be {listing(twice)}. Give each a name.")
        self._backend, self._limits = backend, limits
        self._wake, self._stop_readers, self._stopping = threading.Event(), threading.Event(), False
        self._followers = [
            Follower(
                Reader(camera, bundle, limits, self._wake, self._stop_readers),
                bundle,
                thresholds.ended,
                thresholds.started,
            )
            for camera in cameras
        ]
        self._readers = [follower.reader for follower in self._followers]
        self.health = {reader.camera.name: reader.health for reader in self._readers}
        self.on_progress: Callable[[], object] = lambda: None
        self._snippet_s = 0.0  # What one has lately cost.

    def stop(self) -> None:
        """Ends the iteration, after the pending events. Safe in any thread or signal handler."""
        self._stopping = True

    def __iter__(self) -> Generator[Message, None, None]:
        for reader in self._readers:
            reader.thread.start()
        try:
            for message in self._messages():
                if isinstance(message, Status) and message.status != "failed":
                    is_good = message.status in ("connected", "visible")
                    level = logging.INFO if is_good else logging.WARNING
                    log.log(level, f"{message.video}: {message.detail}")
                elif isinstance(message, Status) and len(self._readers) > 1:
                    log.warning(f"{message.detail} Going on with the others.")
                yield message
        finally:
            self._stop_readers.set()
            deadline_s = time.monotonic() + _LAST_WAIT_S
            for reader in self._readers:
                reader.inbox.abandon()
            for reader in self._readers:  # One that waits for a silent source ends at its timeout.
                reader.thread.join(max(0.0, deadline_s - time.monotonic()))
        failures = [health.failure for health in self.health.values() if health.failure]
        require(not failures, "\n".join(failures))

    def _messages(self) -> Iterator[Message]:
        is_last = False
        while not is_last:
            self._wake.clear()
            if self._stopping:
                self._stop_readers.set()
            is_last = not any(map(self._has_more, self._readers))
            if waiting := [own for own in self._followers if len(own.reader.inbox)]:
                yield from self._score(waiting)
            for follower in self._followers:
                if follower.reader.crash:
                    raise follower.reader.crash
                yield from follower.news(is_last)
            self.on_progress()
            if not (waiting or is_last):
                self._wake.wait(_POLL_S)

    def _has_more(self, reader: Reader) -> bool:
        is_reading = reader.thread.is_alive() and not (self._stopping and reader.inbox.is_idle)
        return is_reading or len(reader.inbox) > 0

    def _score(self, followers: Sequence[Follower]) -> list[Message]:
        """One round, which gives each source an equal share and takes half the lag allowed."""
        began_s, patience_s = time.monotonic(), self._limits.max_lag_s / 2
        capacity = min(self._backend.batch, int(patience_s / max(self._snippet_s, 1e-9)))
        share = max(1, capacity // len(followers))
        taken = [follower.reader.inbox.take(share, patience_s) for follower in followers]
        features = self._backend.encode(np.stack([own.pixels for some in taken for own in some]))
        by_source = np.split(features, np.cumsum(list(map(len, taken)))[:-1])
        pending = [
            collections.deque(follower.rows(pieces, own))
            for follower, pieces, own in zip(followers, taken, by_source, strict=True)
        ]
        messages: list[Message] = []
        while turn := [own.popleft() for own in pending if own]:
            messages += self._respond(turn)
        self._snippet_s += ((time.monotonic() - began_s) / len(features) - self._snippet_s) / 2
        return messages

    def _respond(self, turn: Sequence[Rows]) -> Iterator[Message]:
        """Sources that have as many rows go through the temporal graph together."""
        by_length = collections.defaultdict(list)
        for rows in turn:
            yield from rows.follower.begin(rows)
            by_length[len(rows.features)].append(rows)
        for group in by_length.values():
            responses, states = self._backend.respond(
                np.stack([rows.features for rows in group]),
                np.stack([rows.follower.state for rows in group]),
            )
            for rows, own, state in zip(group, responses, states, strict=True):
                yield from rows.follower.push(rows, own, state)
