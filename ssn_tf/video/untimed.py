"""Videos that may state no frame rate: raw streams, and folders of numbered pictures.

Their rate is given once, for a file or a folder, and then holds wherever they are opened.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ssn_tf.core.remote import Place

RAW_ENDINGS = (".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg")

_NUMBERED = re.compile(r"(.*?)(\d+)(\D*\.(?:jpe?g|png|bmp))", re.IGNORECASE)
_FEWEST_PICTURES = 3

_rates: dict[str, float] = {}


def give_rate(places: Iterable[Place], fps: float | None) -> None:
    """Of the untimed videos at or below these places, in place of any that they were given."""
    for key in map(_key, places):
        for earlier in [place for place in list(_rates) if place.startswith(key)]:
            _rates.pop(earlier, None)
        _rates.update({key: fps} if fps else {})


def is_untimed(video: Place) -> bool:
    is_folder = isinstance(video, Path) and video.is_dir()
    return is_folder or video.name.lower().endswith(RAW_ENDINGS)


def given_rate(video: Place) -> float | None:
    """None for a file whose format has timestamps."""
    key = _key(video)
    above = [place for place in list(_rates) if key.startswith(place)] if is_untimed(video) else []
    return _rates.get(max(above, key=len, default=""))


def _key(place: Place) -> str:
    whole = os.path.abspath(place) if isinstance(place, Path) else place.url  # noqa: PTH100
    return whole.replace(os.sep, "/").rstrip("/") + "/"


def numbered_pictures(files: Iterable[Path]) -> list[Path]:
    """A folder's pictures in order, if their names differ only in one number."""
    found = [(name, file) for file in files if (name := _NUMBERED.fullmatch(file.name))]
    if len(found) < _FEWEST_PICTURES or len({name.group(1, 3) for name, _ in found}) > 1:
        return []
    return [file for _, file in sorted(found, key=lambda each: int(each[0][2]))]


class Concatenated:
    """Files, read one after the other."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files: Iterator[Path] = iter(files)
        self._current = io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        while not (data := self._current.read(size)) and (file := next(self._files, None)):
            self._current = io.BytesIO(file.read_bytes())
        return data
