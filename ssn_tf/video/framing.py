"""What the network sees of a picture: all of it, its motion, and each subject's motion close up."""

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from ssn_tf.video.steady import camera_motion, moved_onto
from ssn_tf.video.subjects import CELL_PIXELS, Subject, SubjectTracker, motion_map

NO_MOTION = 128

_SMALL_CELLS = 38  # Along the side of a square picture, for steadying and following.


class Framer:
    """Takes one source's pictures in order. They are all of one size."""

    def __init__(
        self, first: np.ndarray, size: tuple[int, int], steadies: bool, memory: float | None
    ) -> None:
        """`size` is that of its images. With a `memory`, in snippets, it follows subjects."""
        if steadies:
            _use_one_thread()
        sides = np.array(first.shape[:2])
        cells = np.ceil(sides * _SMALL_CELLS / math.sqrt(sides.prod())).astype(int)
        self._size, self._small_size = size, (cells[::-1] * CELL_PIXELS).tolist()
        self._picture, self._small, self._steadies = first, self._shrunk(first), steadies
        self._tracker = SubjectTracker(tuple(cells.tolist()), memory) if memory else None
        self._difference = first
        self.subjects: dict[int, Subject] = {}

    def see(self, picture: np.ndarray, gain: float) -> None:
        before = self._picture
        if self._steadies:
            small = self._shrunk(picture)
            motion = camera_motion(self._small, small)
            before = moved_onto(picture, before, motion, small)
            if tracker := self._tracker:
                tracker.heat = moved_onto(tracker.heat, tracker.heat, motion, small)
                steadied = moved_onto(small, self._small, motion, small)
                befores = [steadied] if motion is None else [steadied, self._small]
                self.subjects = tracker.update(motion_map(small, *befores))
            self._small = small
        self._difference = cv2.addWeighted(picture, gain, before, -gain, NO_MOTION)
        self._picture = picture

    def rgb(self) -> list[np.ndarray]:
        return [resized(self._picture, self._size)]

    def differences(self) -> list[np.ndarray]:
        return self.by_subject(self._difference)

    def by_subject(self, motion: np.ndarray) -> list[np.ndarray]:
        """A difference or a flow of the whole picture, for each subject without the others."""
        whole = resized(motion, self._size)
        if len(self.subjects) < 2:
            return [whole]
        images = [np.full_like(whole, NO_MOTION) for _ in self.subjects]
        for image, subject in zip(images, self.subjects.values(), strict=True):
            for box in (subject.territory, subject.crop):
                left, top, right, bottom = np.rint(box.clip(0, 1) * len(whole)).astype(int)
                image[top:bottom, left:right] = whole[top:bottom, left:right]
        return images

    def close_ups(self) -> list[np.ndarray]:
        """Both frames are cut by the same crop, so moving it makes no motion."""
        return [self._close_up(subject.crop) for subject in self.subjects.values()]

    def _close_up(self, crop: np.ndarray) -> np.ndarray:
        height, width = self._difference.shape[:2]
        left, top, right, bottom = np.rint(crop * (width, height, width, height)).astype(int)
        part = self._difference[max(top, 0) : bottom, max(left, 0) : right]
        square = np.full((bottom - top, right - left, 3), NO_MOTION, np.uint8)
        square[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]] = part
        return resized(square, self._size)

    def _shrunk(self, picture: np.ndarray) -> np.ndarray:
        return resized(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), self._small_size)


@functools.cache
def _use_one_thread() -> None:
    """On pictures this small, OpenCV's threads only spin, on the cores that the decoder needs."""
    cv2.setNumThreads(1)


def resized(picture: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """To a width and height. INTER_AREA is quick only for halving, and INTER_LINEAR aliases."""
    while min(picture.shape[1] / size[0], picture.shape[0] / size[1]) >= 1.9:
        even = picture[: len(picture) // 2 * 2, : picture.shape[1] // 2 * 2]
        picture = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
