"""Notices a picture in which nothing could be detected, since silence would pass for safety."""

from typing import Literal

import cv2
import numpy as np

Sight = Literal["visible", "black", "frozen"]

_SIDE = 32  # Averaging down to this takes out what compression adds to a repeated picture.
_DARK_LEVEL, _DARK_SHARE = 12, 0.95  # The rest may be a clock or a name that the camera draws.
_LARGEST_CHANGE = 3  # Key frames flicker by up to this. An empty room changes more in seconds.


class BlindnessCheck:
    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._still: np.ndarray | None = None
        self._moved_s = self._lit_s = 0.0

    def see(self, picture: np.ndarray, time_s: float) -> tuple[Sight, float]:
        """How the source looks now, and since when."""
        small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        if self._still is None or np.mean(small.max(axis=-1) <= _DARK_LEVEL) < _DARK_SHARE:
            self._lit_s = time_s
        if self._still is None or cv2.norm(small, self._still, cv2.NORM_INF) > _LARGEST_CHANGE:
            self._still, self._moved_s = small, time_s
        if time_s - self._lit_s >= self._patience_s:
            return "black", self._lit_s
        if time_s - self._moved_s >= self._patience_s:
            return "frozen", self._moved_s
        return "visible", time_s
