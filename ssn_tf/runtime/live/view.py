"""What a source looks like now, for whoever is watching. Unwatched, it costs a few references."""

import collections
import math
import time

import av
import numpy as np

from ssn_tf.core.boxes import Box
from ssn_tf.runtime.reporter import Rules
from ssn_tf.video.encode import jpeg
from ssn_tf.video.scale import Scale

PICTURE_SIDE = 960

_WATCHED_S = 3.0  # After each look.
_PEAK_S = 3.0  # A score peaks for a moment, just after its action has ended.


class View:
    """The reader's thread gives it frames, and the scorer's the rest."""

    def __init__(self, rules: Rules, crop: Box | None) -> None:
        self.rules, self.crop = rules, crop
        self.frame: tuple[av.VideoFrame, Scale] | None = None  # The latest, with its way to RGB.
        self.subjects: np.ndarray | None = None  # As `Snippet` has them.
        self._scores = collections.deque[tuple[float, np.ndarray]](maxlen=256)
        self._looked_s = -math.inf
        self._drawn: tuple[object, bytes] = None, b""

    @property
    def is_watched(self) -> bool:
        return time.monotonic() - self._looked_s < _WATCHED_S

    def add_scores(self, scores: np.ndarray) -> None:
        self._scores.append((time.monotonic(), scores))

    def scores(self) -> list[float] | None:
        """Each class's best of the last seconds. They are worked out only while this is called."""
        self._looked_s = now_s = time.monotonic()
        recent = [scores for at_s, scores in self._scores.copy() if now_s - at_s < _PEAK_S]
        return np.max(recent, axis=0).round(3).tolist() if recent else None

    def boxes(self) -> list[Box]:
        """Of the subjects that are being followed."""
        subjects = self.subjects
        return (
            []
            if subjects is None
            else subjects[subjects[:, 4] > 0, :4].astype(float).round(3).tolist()
        )

    def picture(self) -> bytes:
        """As JPEG, or empty before the first frame. For one thread at a time."""
        if (latest := self.frame) and latest is not self._drawn[0]:
            frame, scale = latest
            self._drawn = latest, jpeg(scale(frame))
        return self._drawn[1]
