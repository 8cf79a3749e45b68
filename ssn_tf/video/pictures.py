"""A folder of numbered pictures, as a video."""

import collections
import itertools
import re
import statistics
import struct
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

PICTURE_ENDINGS = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")

_FEWEST = 3


def numbered_pictures(files: Iterable[Path]) -> dict[int, Path]:
    """By frame, if most of the pictures' names differ in just one number. It may have gaps."""
    alike = collections.defaultdict(list)
    for file in (file for file in files if file.suffix.lower() in PICTURE_ENDINGS):
        alike[re.sub(r"\d+", "0", file.name)].append(file)
    pictures = max(alike.values(), key=len, default=[])
    columns = zip(*(map(int, re.findall(r"\d+", file.name)) for file in pictures), strict=True)
    counters = [numbers for numbers in columns if len(set(numbers)) > 1]
    is_most = len(pictures) > sum(map(len, alike.values())) / 2
    if len(pictures) < _FEWEST or len(counters) != 1 or not is_most:
        return {}
    ordered = sorted(zip(counters[0], pictures, strict=True))
    steps = [after - before for (before, _), (after, _) in itertools.pairwise(ordered)]
    usual = statistics.median_low(steps) or 1
    frames = itertools.accumulate((max(1, round(step / usual)) for step in steps), initial=0)
    return {frame: file for frame, (_, file) in zip(frames, ordered, strict=True)}


class PictureStream:
    """The pictures as an IVF file, in which each has its size and its time before it."""

    def __init__(self, pictures: Mapping[int, Path], fps: float) -> None:
        self.name = str(pictures[0].parent)
        self._parts, self._rest = _parts(pictures, fps), memoryview(b"")

    def read(self, size: int) -> bytes:
        rest = self._rest or memoryview(next(self._parts, b""))
        self._rest = rest[size:]
        return bytes(rest[:size])


def _parts(pictures: Mapping[int, Path], fps: float) -> Iterator[bytes]:
    ending, rate = pictures[0].suffix.lower(), Fraction(fps).limit_denominator(1001)
    codec = b"MJPG" if ending in (".jpg", ".jpeg") else b"MPNG"
    length = max(pictures) + 1
    yield struct.pack("<4sHH4s4xIII4x", b"DKIF", 0, 32, codec, *rate.as_integer_ratio(), length)
    for frame, file in pictures.items():
        data = file.read_bytes()
        if codec == b"MPNG" and ending != ".png":  # IVF has no name for the other formats.
            picture = cv2.imdecode(np.frombuffer(data or b"\0", np.uint8), cv2.IMREAD_COLOR)
            data = data if picture is None else cv2.imencode(".png", picture)[1].tobytes()
        yield struct.pack("<IQ", len(data), frame) + data
