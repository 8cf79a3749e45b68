"""Whole frames as a player shows them, for videos that people will watch."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ssn_tf.core.grid import Grid
from ssn_tf.video.decode import Frame, frames_of, naming_errors, open_track


def upright_frames(
    path: Path, least: float = 0, most: float = math.inf, grid: Grid | None = None
) -> Iterator[Frame]:
    """RGB in square pixels, all of one even size, whose longer side is from `least` to `most`."""
    with naming_errors(str(path)), open_track(path) as stream:
        fitter = _Fitter(float(stream.sample_aspect_ratio or 1), least, most)
        yield from frames_of(stream, str(path), fitter.frame, grid)


@dataclasses.dataclass
class _Fitter:
    aspect: float
    least: float
    most: float
    size: tuple[int, ...] = ()  # As stored, before any turn.
    reformatter: VideoReformatter = dataclasses.field(default_factory=VideoReformatter)

    def frame(self, time_s: float, end_s: float, decoded: av.VideoFrame) -> Frame:
        if not self.size:
            sides = decoded.width * self.aspect, decoded.height
            scale = min(max(*sides, self.least), self.most) / max(sides)
            self.size = tuple(max(2, 2 * round(side * scale / 2)) for side in sides)
        return Frame(time_s, end_s, functools.cache(functools.partial(self._picture, decoded)))

    def _picture(self, frame: av.VideoFrame) -> np.ndarray:
        width, height = self.size
        scaled = self.reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA")
        return np.rot90(scaled.to_ndarray(), round(frame.rotation / 90)).copy()
