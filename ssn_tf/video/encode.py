"""Writes pictures as an H.264 video."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from ssn_tf.core.files import appearing_whole


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: int | Fraction) -> None:
    """`pictures` are RGB, uint8 [height, width, 3], with even sides."""
    pictures = iter(pictures)
    first = next(pictures)
    with appearing_whole(path) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "crf": "20"})
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = first.shape[:2]
        for picture in itertools.chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
