"""A video as other cameras would film it: further off, shaken, at night, or beside other movement.

Only the video itself is used, so no view shows anything of another fold.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import cv2
import numpy as np

from ssn_tf.core.boxes import Box
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.video.framing import resized
from ssn_tf.video.sampling import Sample, Sampling

_LOOP, _SHORTEST_LOOP, _LOOP_TRIES = 40, 6, 4  # Of other movement, in snippets.
_SWAY_S = 0.35  # How long a hand keeps its direction.
_GRAIN_ROWS = 64  # Spare ones, so that each picture takes another part of one field of noise.


@dataclasses.dataclass(frozen=True)
class Staging:
    size: float = 1.0  # Of the video, as a share of the picture's side.
    shake: float = 0.0  # The camera's usual distance from its aim, in sides.
    light: float = 1.0  # Below 1, the picture is also grey and grainy.
    is_busy: bool = False

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Staging":
        is_shaken, is_dark, is_busy = rng.random(3) < (0.4, 0.3, 0.4)
        size = rng.uniform(0.6 if is_busy else 0.28, 1)
        shake, light = rng.uniform(0.005, 0.03), rng.uniform(0.25, 0.8)
        return cls(size, shake * is_shaken, light if is_dark else 1.0, bool(is_busy))


CONDITIONS = {
    "smaller": Staging(size=0.4),
    "shaken": Staging(shake=0.02),
    "dark": Staging(light=0.35),
    "busy": Staging(is_busy=True),
}


def conditions_for(videos: Sequence[VideoRecord]) -> list[str]:
    """Videos that are all action have no other movement, and would pass for being busy."""
    can_be_busy = 2 * sum(len(_between_actions(video)) > 0 for video in videos) > len(videos)
    return [name for name, staging in CONDITIONS.items() if can_be_busy or not staging.is_busy]


class Stage:
    """A still backdrop, which is one of the video's frames enlarged, with the video on it."""

    def __init__(
        self, video: VideoRecord, staging: Staging, sampling: Sampling, rng: np.random.Generator
    ) -> None:
        shard = cast(Shard, video.source)
        [still] = shard.read_at([int(rng.integers(shard.snippets))])
        self._staging, self._sampling, self._rng = staging, sampling, rng
        self._others = _other_movement(video, rng) if staging.is_busy else []
        sides = np.array(still.picture.shape[1::-1])
        step = np.zeros(2)  # From the video to the other movement, which it may partly cover.
        if self._others:
            step[int(rng.random() < 0.2)] = rng.choice([-1, 1]) * rng.uniform(0.7, 1.05)
        room = (1 + abs(step)) / staging.size ** rng.uniform(0.85, 1.15, 2)  # In the video's sides.
        size = np.array(sampling.picture_size(*sides * room))
        corner = rng.uniform(0, np.maximum(room - 1 - abs(step), 0)) + np.maximum(-step, 0)
        self._backdrop = cv2.resize(still.picture, size.tolist())
        self._place, self._beside = (
            np.rint([at / room * size, (at + 1) / room * size]).astype(int).clip(0, size)
            for at in (corner, corner + step)
        )
        self.place = cast(Box, tuple((self._place / size).ravel()))  # Of the video.

    def film(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        there_and_back: list[np.ndarray | None] = [*self._others, *self._others[-2:0:-1]]
        pictures = itertools.cycle(there_and_back or [None])
        height, width, _ = self._backdrop.shape
        strength = self._rng.uniform(2, 7)
        grain = self._rng.normal(0, strength, ((height + _GRAIN_ROWS) * width)).astype(np.int16)
        for sample, other, sway in zip(samples, pictures, self._sways(), strict=False):
            picture = self._backdrop.copy()
            for part, ((left, top), (right, bottom)) in (
                (other, self._beside),
                (sample.picture, self._place),
            ):
                if part is not None:
                    picture[top:bottom, left:right] = resized(part, (right - left, bottom - top))
            if self._staging.shake:
                picture = cv2.warpAffine(
                    picture, sway, (width, height), borderMode=cv2.BORDER_REPLICATE
                )
            if (light := self._staging.light) < 1:
                first = self._rng.integers(_GRAIN_ROWS * width)
                noise = grain[first : first + height * width].reshape(height, width)
                grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
                dim = cv2.addWeighted(grey, light, noise, 1, 0, dtype=cv2.CV_8U)
                picture = cv2.cvtColor(dim, cv2.COLOR_GRAY2RGB)
            yield dataclasses.replace(sample, picture=picture, flow=None)

    def _sways(self) -> Iterator[np.ndarray]:
        """Without end: a shift, a turn and a zoom, which wander at random and are drawn back."""
        height, width, _ = self._backdrop.shape
        kept = np.exp(-self._sampling.grid.seconds(1.0) / _SWAY_S)
        push, offset = self._rng.normal(size=(2, 4))
        while True:
            push = kept * push + np.sqrt(1 - kept**2) * self._rng.normal(size=4)
            offset = kept * offset + (1 - kept) * np.sqrt(2) * push
            x, y, turn, zoom = offset * self._staging.shake
            sway = cv2.getRotationMatrix2D((width / 2, height / 2), 30 * turn, 1 + zoom / 3)
            sway[:, 2] += x * width, y * height
            yield sway


def _between_actions(video: VideoRecord) -> np.ndarray:
    """The labelled spans [N, 2] that are long enough for a loop, and clear of every action."""
    is_free = np.zeros(video.source.snippets + 2, bool)  # With a border on both sides.
    for first, stop in video.known:
        is_free[first + 1 : stop + 1] = True
    for start, end in video.actions.spans:
        is_free[int(start) : int(end) + 3] = False
    stretches = np.flatnonzero(np.diff(is_free)).reshape(-1, 2)
    return stretches[np.diff(stretches)[:, 0] >= _SHORTEST_LOOP]


def _other_movement(video: VideoRecord, rng: np.random.Generator) -> Sequence[np.ndarray]:
    """Pictures of a lively stretch between the actions, turned, if there is any such stretch."""
    if not len(stretches := _between_actions(video)):
        return []
    shard, loops = cast(Shard, video.source), []
    for start, stop in rng.choice(stretches, _LOOP_TRIES):
        first = rng.integers(start, max(start, stop - _LOOP) + 1)
        loops.append(range(first, min(first + _LOOP, stop)))

    def change(loop: range) -> float:
        pictures = [each.picture for each in shard.read_at(loop[:: len(loop) // 3])]
        return sum(cv2.norm(*pair, cv2.NORM_L1) for pair in itertools.pairwise(pictures))

    turns, samples = int(rng.integers(4)), shard.read_at(max(loops, key=change))
    return [np.ascontiguousarray(np.rot90(each.picture, turns)) for each in samples]
