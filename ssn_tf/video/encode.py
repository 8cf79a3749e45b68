"""Writes pictures as a video in H.264, or as JPEG."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from ssn_tf.core.errors import InputError
from ssn_tf.core.io import atomic_write
from ssn_tf.video.discovery import add_mark

Write = Callable[[np.ndarray, float], None]

_TICK_S = Fraction(1, 10_000)  # MP4 counts a frame's length in 31 bits, so a gap can last 59 hours.
_JPEG_QUALITY = 80
_GOOD = {"preset": "veryfast", "crf": "20"}


@contextlib.contextmanager
def video_writer(
    path: Path,
    fps: int | Fraction,
    tick_s: Fraction = _TICK_S,
    mark: str = "",
    options: Mapping[str, str] = _GOOD,
) -> Iterator[Write]:
    """Yields a function that takes an RGB picture with even sides, and its time."""
    with atomic_write(path) as draft, contextlib.ExitStack() as stack:
        container = stack.enter_context(av.open(str(draft), "w"))
        stream = container.add_stream("libx264", fps, dict(options))
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.time_base, last = tick_s, -1

        def encode(frame: av.VideoFrame | None) -> None:
            try:
                container.mux(stream.encode(frame))
            except av.error.PatchWelcomeError:
                raise InputError(f"{path.name} cannot hold a gap of days between frames.") from None

        def write(picture: np.ndarray, time_s: float) -> None:
            nonlocal last
            if last < 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = last = max(last + 1, round(time_s / tick_s))
            frame.time_base = tick_s
            encode(frame)

        yield write
        encode(None)
        if mark:
            stack.close()
            add_mark(draft, mark)


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: int | Fraction) -> None:
    with video_writer(path, fps, 1 / Fraction(fps)) as write:
        for number, picture in enumerate(pictures):
            write(picture, float(number / fps))


def jpeg(picture: np.ndarray) -> bytes:
    """Of an RGB picture."""
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
