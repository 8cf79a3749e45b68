"""Finds the separate moving regions of a picture, and follows each in a slot of its own.

Recent motion is summed on a coarse grid, where it forms blobs. The picture is cut in two wherever
the blobs on one side are all far from those on the other, for their size, and then again. So every
subject owns one rectangle of the picture.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from ssn_tf.core.boxes import centres

MOST_SUBJECTS = 4
CELL_PIXELS = 3

_NOISE_QUANTILE, _NOISE_FACTOR, _LEAST_NOISE = 0.6, 3.5, 3.0  # The last is in grey levels.
_EDGE_SHARE = 0.08  # Of an edge's contrast, which a trembling camera would change anyway.
_NEIGHBOURS, _SURROUNDINGS = np.ones((3, 3), np.uint8), np.ones((29, 29), np.uint8)
_FAINT_SHARE = 0.15  # Of the strongest motion in the surroundings. Less is leaves and shadows.
_FULL_MOTION = 12  # In grey levels. More counts no more, so that a slow subject is not outshone.
_LEAST_MASS, _LEAST_SHARE = 0.7, 0.04  # Of a subject: in cells of full motion, and of all.
_LEAST_SPREAD = 0.06  # Of the picture's side. Or a head and a hand would be two subjects.
_APART, _STILL_APART = 5.1, 4.1  # Between two centres, in spreads of the larger subject.
_TAIL = 0.02  # Of a subject's motion, outside its box on each side.
_CROP_MARGIN, _SMALLEST_CROP = 1.5, 0.22
_HARDLY_MOVING = 1e-3

Rectangle = tuple[int, int, int, int]  # In cells.


@dataclasses.dataclass(frozen=True)
class Subject:
    """Its boxes are in shares of the picture."""

    box: np.ndarray  # Around its recent motion.
    crop: np.ndarray  # A square around that, which may reach outside the picture.
    territory: np.ndarray  # Nearer to it than to another subject.
    motion: float  # In this snippet, in cells. Always above 0.


def motion_map(after: np.ndarray, *befores: np.ndarray) -> np.ndarray:
    """How much of each cell of a small grey picture moves, from 0 to 1.

    It must differ from the last picture both steadied and as it was, which a caption does not.
    """
    changes = (cv2.subtract(after, before, dtype=cv2.CV_32F) for before in befores)
    change = functools.reduce(np.minimum, (np.abs(cv2.blur(each, (3, 3))) for each in changes))
    some = np.sort(change[::4, ::4], axis=None)
    change -= max(_LEAST_NOISE, _NOISE_FACTOR * some[int(_NOISE_QUANTILE * len(some))])
    change -= np.float32(_EDGE_SHARE) * cv2.morphologyEx(after, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    moving = np.clip(change / _FULL_MOTION, 0, 1)
    shrink = 1 / CELL_PIXELS
    return cv2.resize(moving, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


class SubjectTracker:
    """There is always at least one subject. When nothing moves, it stays where it was."""

    def __init__(self, shape: tuple[int, ...], memory: float) -> None:
        """`shape` is that of the motion maps, and `memory` is in snippets."""
        self.heat = np.zeros(shape, np.float32)
        self._mass = self.heat  # Without its faint parts.
        self._decay, self._side = math.exp(-1 / memory), math.sqrt(math.prod(shape))
        self._sides = np.array(2 * shape[::-1])
        self._centres: dict[int, np.ndarray] = {}  # By slot, the heaviest first.
        self._free = list(range(MOST_SUBJECTS))  # The longest unused first.

    def update(self, motion: np.ndarray) -> dict[int, Subject]:
        """The subjects, by slot in rising order."""
        if (total := self.heat.sum()) < _HARDLY_MOVING / 2:  # At first, or panned out of sight.
            self.heat += _HARDLY_MOVING / self.heat.size
        self.heat = self.heat * (self._decay if total > _HARDLY_MOVING else 1) + motion
        self.heat[self.heat < 1e-12] = 0  # Denormal numbers are slow.
        smooth = cv2.blur(self.heat, (3, 3))
        self._mass = np.maximum(smooth - _FAINT_SHARE * cv2.dilate(smooth, _SURROUNDINGS), 0)
        blobs, (height, width) = _blobs(self._mass, _LEAST_SPREAD * self._side), self.heat.shape
        waiting, parts = [(0, 0, width, height)], list[Rectangle]()
        while waiting:
            part = waiting.pop(0)
            has_room = len(parts) + len(waiting) + 2 <= MOST_SUBJECTS
            halves = self._halves(part, blobs) if has_room else ()
            waiting += halves
            parts += [] if halves else [part]
        slots = self._slots(parts)
        masses = {slot: _inside(self._mass, part).sum() for slot, part in slots.items()}
        subjects = {slot: self._subject(slots[slot], motion) for slot in sorted(slots)}
        self._centres = {
            slot: centres(subjects[slot].box * self._sides)
            for slot in sorted(slots, key=lambda slot: -masses[slot])
        }
        return subjects

    def _halves(self, part: Rectangle, blobs: np.ndarray) -> tuple[Rectangle, ...]:
        """The cut, across or down, that leaves its blobs furthest apart, if that is far enough."""
        blobs = blobs[[_holds(part, blob) for blob in blobs]]
        was_cut = sum(_holds(part, centre) for centre in self._centres.values()) > 1
        apart, axis, at = max(_cuts(blobs), default=(0, 0, 0))
        if apart < (_STILL_APART if was_cut else _APART):
            return ()
        left, top, right, bottom = part
        if axis == 0:
            return (left, top, at, bottom), (at, top, right, bottom)
        return (left, top, right, at), (left, at, right, bottom)

    def _slots(self, parts: list[Rectangle]) -> dict[int, Rectangle]:
        """A part goes on in the slot of the heaviest subject that was in it."""
        slots, ended = {}, []
        for slot, centre in self._centres.items():
            if part := next((part for part in parts if _holds(part, centre)), None):
                slots[slot] = parts.pop(parts.index(part))
            else:
                ended.append(slot)
        self._free += ended
        return slots | {self._free.pop(0): part for part in parts}

    def _subject(self, part: Rectangle, motion: np.ndarray) -> Subject:
        heat = _inside(self._mass, part)
        (left, right), (top, bottom) = (_extent(heat.sum(axis)) for axis in (0, 1))
        box = np.array([left, top, right, bottom]) + 2 * part[:2]
        side = max(_CROP_MARGIN * max(right - left, bottom - top), _SMALLEST_CROP * self._side)
        centre, half = centres(box), min(side, max(self.heat.shape)) / 2
        crop = np.concatenate([centre - half, centre + half])
        moved = float(_inside(motion, part).sum()) + _HARDLY_MOVING
        return Subject(box / self._sides, crop / self._sides, part / self._sides, moved)


def _inside(cells: np.ndarray, part: Rectangle) -> np.ndarray:
    left, top, right, bottom = part
    return cells[top:bottom, left:right]


def _holds(part: Rectangle, point: np.ndarray) -> bool:
    return bool(part[0] <= point[0] < part[2] and part[1] <= point[1] < part[3])


def _extent(masses: np.ndarray) -> np.ndarray:
    sums = np.concatenate([[0], np.cumsum(masses, dtype=float)])
    return np.interp([_TAIL * sums[-1], (1 - _TAIL) * sums[-1]], sums, np.arange(len(sums)))


def _blobs(mass: np.ndarray, least_spread: float) -> np.ndarray:
    """[N, 3]: the x, y and spread of each that is heavy enough to be a subject."""
    _, labels = cv2.connectedComponents((mass > 0).astype(np.uint8))
    cells = np.nonzero(labels)
    (y, x), labels, mass = np.add(cells, 0.5), labels[cells], mass[cells]
    sums = np.array([np.bincount(labels, mass * factor) for factor in (1, x, y, x**2 + y**2)])
    sums = sums[:, sums[0] >= max(_LEAST_MASS, _LEAST_SHARE * sums[0].sum())]
    x, y, squares = sums[1:] / sums[0]
    return np.column_stack(
        [x, y, np.sqrt(np.maximum((squares - x**2 - y**2) / 2, least_spread**2))]
    )


def _cuts(blobs: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """How far apart the nearest two blobs across each cut are, its axis, and its place."""
    for axis in (0, 1) if len(blobs) > 1 else ():
        ordered = blobs[blobs[:, axis].argsort()]
        offsets, spreads = ordered[:, None, :2] - ordered[:, :2], ordered[:, 2]
        apart = np.linalg.norm(offsets, axis=-1) / np.maximum(spreads[:, None], spreads)
        for count in range(1, len(ordered)):
            (before, after), near = (
                ordered[count - 1 : count + 1, axis],
                spreads[count - 1 : count + 1],
            )
            if after - before > near.sum():  # Or it would go through them.
                at = before + (after - before) * near[0] / near.sum()
                # Of two cuts that part the same blobs, the one with more room.
                yield apart[:count, count:].min() + 1e-6 * (after - before), axis, round(at)
