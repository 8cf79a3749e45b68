"""Makes an upright RGB picture of a decoded frame, at the size that is wanted."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from ssn_tf.core.boxes import Box

_FULL_CHROMA, _ACCURATE_ROUNDING = 0x2000, 0x40000  # Of swscale. PyAV 17 has no names for them.
_SCALING = int(Interpolation.AREA) | _FULL_CHROMA | _ACCURATE_ROUNDING
# Of AVColorSpace. swscale refuses the others, such as YCgCo, and players then assume a usual one.
_UNSPECIFIED, _CONVERTIBLE = 2, (0, 1, 2, 4, 5, 6, 7, 9)
_FAR_LARGER = 1.5

Scale = Callable[[av.VideoFrame], np.ndarray]


class Scaling(Protocol):
    """The part of a `Sampling` that decides its pictures."""

    @property
    def crop(self) -> Box: ...
    @property
    def framing(self) -> bool: ...
    def picture_size(self, width: float, height: float) -> tuple[int, int]: ...


def picture_scale(scaling: Scaling, stream: av.VideoStream | None = None) -> Scale:
    """Makes upright RGB of a frame's crop. The first frame decides the size for all."""
    reformatter, shrinker, size = VideoReformatter(), VideoReformatter(), list[int]()
    left, top, right, bottom = scaling.crop
    aspect, upright = _pixel_aspect(stream), _Upright()

    def scale(frame: av.VideoFrame) -> np.ndarray:
        order = -1 if round(frame.rotation / 90) % 2 else 1  # Of the stored sides.
        if not size:
            shown = (frame.width * aspect, frame.height)[::order]
            size.extend(scaling.picture_size(shown[0] * (right - left), shown[1] * (bottom - top)))
        width, height = round(size[0] / (right - left)), round(size[1] / (bottom - top))
        x, y = min(round(left * width), width - size[0]), min(round(top * height), height - size[1])
        stored = (width, height)[::order]
        is_large = (
            frame.format.name in ("yuv420p", "nv12") and frame.width > _FAR_LARGER * stored[0]
        )
        if scaling.framing and is_large and frame.colorspace in _CONVERTIBLE:
            # A fifth of the work, for a picture that is about one level darker.
            small = shrinker.reformat(
                frame, stored[0], stored[1], "yuv420p", interpolation="AREA", threads=1
            )
            whole = reformatter.reformat(small, format="rgb24", threads=1).to_ndarray()
        else:
            whole = rgb(reformatter, frame, *stored, interpolation=_SCALING, threads=1)
        return np.ascontiguousarray(upright(whole, frame)[y : y + size[1], x : x + size[0]])

    return scale


def player_scale(stream: av.VideoStream | None, least: float = 0, most: float = math.inf) -> Scale:
    """As a player shows them, all of one even size, whose longer side is `least` to `most`."""
    reformatter, size, aspect = VideoReformatter(), list[int](), _pixel_aspect(stream)
    upright = _Upright()

    def scale(frame: av.VideoFrame) -> np.ndarray:
        if not size:
            sides = frame.width * aspect, frame.height
            factor = min(max(*sides, least), most) / max(sides)
            size.extend(max(2, 2 * round(side * factor / 2)) for side in sides)
        return upright(
            rgb(reformatter, frame, *size, interpolation="AREA", threads=1), frame
        ).copy()

    return scale


def _pixel_aspect(stream: av.VideoStream | None) -> float:
    return float(stream.sample_aspect_ratio or 1) if stream else 1.0


def rgb(reformatter: Any, frame: av.VideoFrame, *size: int, **options: Any) -> np.ndarray:
    """One pass for scaling and colour. `size` is as the frame is stored, before any turn."""
    if frame.colorspace not in _CONVERTIBLE:
        frame.colorspace = _UNSPECIFIED
    return reformatter.reformat(frame, *size, "rgb24", **options).to_ndarray()


class _Upright:
    """Turns and mirrors one video's pictures, as its display matrix says."""

    _is_mirrored: bool | None = None  # Asked once: a frame's side data keep it from being freed.

    def __call__(self, picture: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
        if self._is_mirrored is None:
            self._is_mirrored = is_mirrored(frame)
        return np.rot90(picture[::-1] if self._is_mirrored else picture, round(frame.rotation / 90))


def is_mirrored(frame: av.VideoFrame) -> bool:
    """Its `rotation` is then that of the picture flipped from top to bottom."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    return bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)
