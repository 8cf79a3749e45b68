"""Frames that a program decodes itself, such as with a Jetson's hardware decoder."""

import collections
import math
import threading
import time

import av
import numpy as np

from ssn_tf.core.errors import require
from ssn_tf.runtime.live.clock import Arrival

_MOST_WAITING = 32
_FORMATS = {(): "gray", (3,): "rgb24", (4,): "rgba"}


class Feed:
    """Push from one thread, and give the feed to `Detector.stream` or `watch` in another.

    A live feed never waits: if the detector falls behind, frames are dropped and counted. With
    `live=False`, as for a recording, `push` waits, and nothing is dropped.
    """

    def __init__(self, live: bool = True) -> None:
        self.live, self.dropped, self.closed = live, 0, False
        self._waiting: collections.deque[Arrival] = collections.deque(maxlen=_MOST_WAITING)
        self._changed = threading.Condition()

    def push(self, picture: np.ndarray, time_s: float | None = None) -> None:
        """Copies a uint8 picture: RGB or RGBA [height, width, 3 or 4], or grey [height, width].

        `time_s` is when it was taken, on any clock. By default, now.
        """
        require(
            picture.dtype == np.uint8
            and picture.ndim > 1
            and picture.size
            and picture.shape[2:] in _FORMATS,
            f"A picture must be uint8 [height, width, 3], not {picture.dtype} {picture.shape}.",
        )
        require(self.live or time_s is not None, "A feed that is not live needs each time_s.")
        require(math.isfinite(time_s or 0), f"time_s must be a number of seconds, not {time_s}.")
        frame = av.VideoFrame.from_ndarray(picture.copy(), _FORMATS[picture.shape[2:]])
        now_s = time.monotonic()
        stamp_s = now_s if time_s is None else float(time_s)
        with self._changed:
            self._changed.wait_for(
                lambda: self.live or self.closed or len(self._waiting) < _MOST_WAITING
            )
            require(not self.closed, "This feed is closed, or the detector has stopped reading it.")
            self.dropped += len(self._waiting) == _MOST_WAITING
            self._waiting.append(Arrival(frame, stamp_s, now_s if self.live else stamp_s))
            self._changed.notify_all()

    def close(self) -> None:
        """Ends the stream, after the frames that are waiting."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def take(self, timeout_s: float) -> Arrival | None:
        """For the detector. Raises EOFError at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.closed, timeout_s)
            if self.closed and not self._waiting:
                raise EOFError
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None
