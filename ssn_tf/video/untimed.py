"""Videos that may state no frame rate: raw streams, and folders of numbered pictures.

Their rate is given once, for a file or a folder, and then holds wherever they are opened.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from ssn_tf.core.remote import Place

RAW_ENDINGS = (".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg")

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
