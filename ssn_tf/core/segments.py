"""Half-open spans of time, and their overlap."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from ssn_tf.core.boxes import Box

_PAIRS_AT_ONCE = 100_000


@dataclasses.dataclass(frozen=True)
class Event:
    """A detected action. Times are seconds from the video's first frame.

    `emitted_s` is the time of the last frame that the event depends on. It is None only for
    detections read from another tool's file. `box` is around the subject's motion, if the model
    follows subjects: left, top, right and bottom, as shares of the picture.
    """

    label: str
    score: float
    start_s: float
    end_s: float
    emitted_s: float | None = None
    box: Box | None = None

    def __post_init__(self) -> None:
        if isinstance(self.box, list):  # As JSON and NumPy give it.
            object.__setattr__(self, "box", tuple(self.box))


@dataclasses.dataclass(frozen=True)
class Segments:
    """N spans on the snippet grid, each with a class index and a score."""

    spans: np.ndarray  # [N, 2] float64: start, end
    classes: np.ndarray  # [N] int
    scores: np.ndarray  # [N] float64
    boxes: np.ndarray | None = None  # [N, 4], where subjects are followed

    @staticmethod
    def empty() -> Segments:
        return Segments(np.zeros((0, 2)), np.zeros(0, int), np.zeros(0))

    @staticmethod
    def concatenate(parts: Sequence[Segments]) -> Segments:
        boxes = [part.boxes for part in parts if part.boxes is not None]
        return Segments(
            np.concatenate([part.spans for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate(boxes) if boxes else None,
        )

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: np.ndarray) -> Segments:
        boxes = None if self.boxes is None else self.boxes[index]
        return Segments(self.spans[index], self.classes[index], self.scores[index], boxes)


class Timed(Protocol):
    @property
    def start_s(self) -> float: ...

    @property
    def end_s(self) -> float: ...


def spans_of(items: Iterable[Timed]) -> np.ndarray:
    """Events or actions as spans [N, 2] in seconds."""
    return np.array([(item.start_s, item.end_s) for item in items], float).reshape(-1, 2)


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The length that spans [..., 2] share, broadcast against each other."""
    shared = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    return np.maximum(shared, 0.0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Temporal IoU of spans [..., 2], broadcast against each other.

    The order of the arithmetic is the ActivityNet evaluator's. It shows, because labels given to
    a tenth of a second often overlap by exactly a threshold.
    """
    shared = overlap(first, second)
    union = (first[..., 1] - first[..., 0]) + (second[..., 1] - second[..., 0]) - shared
    return shared / np.maximum(union, np.finfo(float).tiny)


def nearest(spans: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For spans [N, 2], the truth with the highest IoU and that IoU, without all N x M at once."""
    indices, ious = np.zeros(len(spans), int), np.zeros(len(spans))
    step = 1 + _PAIRS_AT_ONCE // max(1, len(truths))
    for first in range(0, len(spans) if len(truths) else 0, step):
        rows = slice(first, first + step)
        overlaps = iou(spans[rows, None], truths)
        indices[rows], ious[rows] = overlaps.argmax(axis=1), overlaps.max(axis=1)
    return indices, ious


def regression_targets(candidates: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """The shift of the centre, in lengths, and the log of the change in length (section 3.4)."""
    length = candidates[..., 1] - candidates[..., 0]
    shift = (truths.mean(-1) - candidates.mean(-1)) / length
    return np.stack([shift, np.log((truths[..., 1] - truths[..., 0]) / length)], -1)


def regress(candidates: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The inverse of `regression_targets`."""
    length = candidates[..., 1] - candidates[..., 0]
    centre = candidates.mean(-1) + targets[..., 0] * length
    half = length * np.exp(targets[..., 1]) / 2
    return np.stack([centre - half, centre + half], -1)
