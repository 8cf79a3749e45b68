"""Named areas of a camera's picture, which label and filter its events by their boxes."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from ssn_tf.core.boxes import Box, centres
from ssn_tf.core.errors import InputError, listing, require

_AREA = (
    "[left, top, right, bottom], or three or more corners such as [[0, 0.5], [1, 0.5], [0.5, 1]], "
    "in shares of the picture from 0 to 1"
)


@dataclasses.dataclass(frozen=True)
class Zone:
    """An event is in it if the middle of its box is."""

    name: str
    corners: np.ndarray  # [N, 2] float32: x and y, in shares of the whole picture.
    ignored: Collection[str]  # The classes that are not reported in it,
    required: Collection[str]  # and those that are reported only in it, or in another such zone.

    @classmethod
    def read(cls, name: str, given: Any, camera: str, classes: Sequence[str]) -> "Zone":
        """From an area, or a mapping with `area`, and perhaps `ignore` or `require`."""
        what = f"The zone '{name}' of {camera}"
        given = given if isinstance(given, Mapping) else {"area": given}
        unknown = given.keys() - {"area", "ignore", "require"}
        require(
            not unknown,
            f"{what} has the unknown key '{listing(unknown)}'. It takes area, ignore and require.",
        )
        ignored, required = (
            _classes(given.get(key, False), classes, f"{what} is to {key}")
            for key in ("ignore", "require")
        )
        require(not ignored & required, f"{what} both ignores and requires a class.")
        return cls(name, _corners(given.get("area"), what), ignored, required)

    def holds(self, box: Box) -> bool:
        return cv2.pointPolygonTest(self.corners, centres(np.array(box)).tolist(), False) >= 0


def is_wanted(label: str, box: Box | None, zones: Sequence[Zone]) -> bool:
    """An event without a box is never filtered out."""
    if not (box and zones):
        return True
    required = [zone for zone in zones if label in zone.required]
    is_ignored = any(label in zone.ignored and zone.holds(box) for zone in zones)
    return not is_ignored and (not required or any(zone.holds(box) for zone in required))


def _corners(area: Any, what: str) -> np.ndarray:
    try:
        corners = np.array(area, np.float32)
    except (ValueError, TypeError):
        raise InputError(f"{what} must be {_AREA}.") from None
    if corners.shape == (4,) and (corners[:2] < corners[2:]).all():
        corners = corners[[[0, 1], [2, 1], [2, 3], [0, 3]],]
    is_polygon = corners.shape[1:] == (2,) and ((corners >= 0) & (corners <= 1)).all()
    require(is_polygon and len(corners) > 2, f"{what} must be {_AREA}.")
    require(
        cv2.contourArea(corners) > 1e-6 and not _crosses_itself(corners),
        f"{what} has no inside, or sides that cross. Give its corners in order around it.",
    )
    return corners


def _crosses_itself(corners: np.ndarray) -> bool:
    starts, ends = corners, np.roll(corners, -1, axis=0)

    def side(points: np.ndarray) -> np.ndarray:
        """Of each edge [N, 1], on which each point [N] lies."""
        along, across = (ends - starts)[:, None], points - starts[:, None]
        return along[..., 0] * across[..., 1] - along[..., 1] * across[..., 0]

    straddles = side(starts) * side(ends) < -1e-12
    return bool((straddles & straddles.T).any())


def _classes(given: Any, classes: Sequence[str], what: str) -> set[str]:
    """From true for all, false, a name or a list of names, in any letter case."""
    if isinstance(given, bool):
        return set(classes if given else ())
    names = given if isinstance(given, list | tuple | set) else [given]
    spellings = {name.casefold(): name for name in classes}
    for name in names:
        require(
            str(name).strip().casefold() in spellings,
            f"{what} '{name}', but the classes are {listing(classes, 20)}.",
        )
    return {spellings[str(name).strip().casefold()] for name in names}
