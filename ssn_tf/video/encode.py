"""Writes pictures as a video: VP9 in a .webm, and otherwise H.264."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from ssn_tf.core.io import atomic_write
from ssn_tf.video.discovery import add_mark

Write = Callable[[np.ndarray, float], None]

_H264 = "libx264", {"preset": "veryfast", "crf": "20"}
# For a page: small, quick to make and to seek in, and played by browsers that lack H.264.
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "44", "b": "0", "g": "45"}


@contextlib.contextmanager
def video_writer(
    path: Path, fps: int | Fraction, tick_s: Fraction = Fraction(1, 90_000), mark: str = ""
) -> Iterator[Write]:
    """Yields a function that takes an RGB picture with even sides, and its time."""
    codec, options = _VP9 if path.suffix == ".webm" else _H264
    with atomic_write(path) as draft, contextlib.ExitStack() as stack:
        container = stack.enter_context(av.open(str(draft), "w"))
        stream = container.add_stream(codec, fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.time_base, last = tick_s, -1

        def write(picture: np.ndarray, time_s: float) -> None:
            nonlocal last
            if last < 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = last = max(last + 1, round(time_s / tick_s))
            frame.time_base = tick_s
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())
        if mark:
            stack.close()
            add_mark(draft, mark)


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: int | Fraction) -> None:
    with video_writer(path, fps, 1 / Fraction(fps)) as write:
        for number, picture in enumerate(pictures):
            write(picture, float(number / fps))
