"""Reordered pooling (Eq. 4): scores candidates from the heads' per-snippet responses."""

import dataclasses
import functools
import itertools
from typing import Protocol

import numpy as np

from ssn_tf.core.boxes import box_moments, mean_boxes
from ssn_tf.core.segments import Segments, regress
from ssn_tf.runtime.layout import HeadLayout

LARGEST_STRETCH = 2.0  # Regression is trained on candidates with an IoU of a half or more.
_LEAST_PRESENCE = 0.4  # Of a candidate's span, for which its slot must have had a subject.
_START_AND_END = np.array([-1.0, 1.0])
_CACHED = 32_768  # Sums looked up at once, so that they stay in the processor's cache.


class Pooling(Protocol):
    @property
    def layout(self) -> HeadLayout: ...

    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        """Spans [N, 2] to [N, K + 1]."""

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spans [N, 2] to completeness logits [N, K] and regression [N, K, 2]."""


class ReorderedPooling:
    """Takes responses in order. Spans may reach `history` snippets before the latest ones.

    The biases are added after pooling, so they keep their weight where a stage leaves the video.
    """

    def __init__(self, layout: HeadLayout, history: int) -> None:
        self.layout, self._classes = layout, len(layout.classes)
        self._activity_bias, self._structure_bias = np.split(layout.bias, [self._classes + 1])
        self._activity = PrefixSum(layout.activity_parts, self._classes + 1, history)
        self._structure = PrefixSum(len(layout.pyramid), 3 * self._classes, history)
        self.snippets = 0

    def extend(self, responses: np.ndarray) -> None:
        activity, structure, _ = self.layout.split(responses)
        self._activity.extend(activity)
        self._structure.extend(structure)
        self.snippets += len(responses)

    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        course = self._parts(spans)[:, : self.layout.activity_parts]
        return self._activity.pooled(course) + self._activity_bias

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pooled, classes = self._structure.pooled(self._parts(spans)), self._classes
        pooled += self._structure_bias
        return pooled[:, :classes], pooled[:, classes:].reshape(len(spans), classes, 2)

    def _parts(self, spans: np.ndarray) -> np.ndarray:
        return self.layout.pyramid.parts(spans, self.layout.anchors.look_ahead)


class SubjectPooling:
    """The same for each slot of a source, with the box that its subject's motion lay in."""

    def __init__(self, layout: HeadLayout, history: int) -> None:
        self._new_slot = functools.partial(ReorderedPooling, layout, history)
        self.slots = [self._new_slot()]
        self._history, self._boxes = history, list[PrefixSum]()

    @property
    def snippets(self) -> int:
        return self.slots[0].snippets

    def extend(self, responses: np.ndarray, subjects: np.ndarray | None) -> None:
        """Responses [time, R] or, with `Snippet`'s subjects [time, slots, 5], [time, slots, R]."""
        if subjects is not None:
            if not self._boxes:
                self.slots = [self._new_slot() for _ in subjects[0]]
                self._boxes = [PrefixSum(1, 8, self._history) for _ in subjects[0]]
            rows = box_moments(subjects)
            for slot, sums in enumerate(self._boxes):
                sums.extend(rows[:, slot, None])
        responses = responses.reshape(len(responses), len(self.slots), -1)
        for slot, pooling in enumerate(self.slots):
            pooling.extend(responses[:, slot])

    def has_subject_since(self, slot: int, position: float) -> bool:
        return not self._boxes or self._boxes[slot].grew_since(position)

    def present(self, slot: int, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Which spans the slot has a subject in, and for those its box."""
        if not self._boxes:
            return np.arange(len(spans)), None
        if not (len(spans) and self.has_subject_since(slot, spans.min())):
            return np.zeros(0, int), np.zeros((0, 4))
        means = self._boxes[slot].pooled(spans[:, None])
        index = np.flatnonzero(means[:, 7] >= _LEAST_PRESENCE)
        return index, mean_boxes(means[index])

    def score(
        self, slot: int, spans: np.ndarray, limits: np.ndarray, floors: np.ndarray
    ) -> tuple[Segments, np.ndarray]:
        """As `score_spans`, where the slot has a subject, and with its boxes."""
        there, boxes = self.present(slot, spans)
        if not len(there):
            return Segments.empty(), there
        scored, index = score_spans(self.slots[slot], spans[there], limits[there], floors[there])
        boxes = None if boxes is None else boxes[index]
        return dataclasses.replace(scored, boxes=boxes), there[index]


def activity(pooling: Pooling, spans: np.ndarray) -> np.ndarray:
    """P(class), [N, K]."""
    return pooling.layout.likelihoods(pooling.activity_logits(spans))


def score_spans(
    pooling: Pooling, spans: np.ndarray, limits: np.ndarray, floors: np.ndarray
) -> tuple[Segments, np.ndarray]:
    """Gives each class P(class) P(complete | class), and moves the span, not past its limit [N].

    Returns those that score at least their span's floor [N], and which span each came from.
    """
    likelihoods = activity(pooling, spans)
    # A score is at most the activity, so most of a quiet video needs no further look-ups.
    active = np.flatnonzero(likelihoods.max(axis=1) >= floors)
    if not len(active):
        return Segments.empty(), active
    completeness, regression = pooling.structure(spans[active])
    scores = likelihoods[active] * np.exp(-np.logaddexp(0, -completeness))

    rows, classes = np.nonzero(scores >= floors[active, None])
    if not len(rows):
        return Segments.empty(), rows
    index, most = active[rows], np.array([LARGEST_STRETCH / 4, np.log(LARGEST_STRETCH)])
    moved = regress(spans[index], np.clip(regression[rows, classes], -most, most))
    moved = np.clip(moved, 0, limits[index, None])
    inside = moved[:, 1] > moved[:, 0]
    return Segments(moved, classes, scores[rows, classes])[inside], index[inside]


class PrefixSum:
    """Prefix sums over the recent rows of a signal for each part, which is zero outside its rows.

    The sums are float64 and are added up in order, so they do not depend on the chunks that
    the rows came in, and a year of rows costs less precision than the network's float32.
    """

    def __init__(self, parts: int, channels: int, history: int) -> None:
        """`history` is how many rows before the latest chunk can still be asked about."""
        self._history = history
        self._sums = np.zeros((1, parts, channels))
        self._first = 0  # The position that _sums[0] belongs to.
        self._last = 0  # The last index of _sums that is in use. The rest is room to grow.

    def extend(self, rows: np.ndarray) -> None:
        """Appends rows [time, parts, channels]."""
        if self._last + len(rows) >= len(self._sums):
            kept = self._sums[max(0, self._last - self._history) : self._last + 1]
            self._sums = np.empty((2 * self._history + len(rows) + 1, *kept.shape[1:]))
            self._sums[: len(kept)] = kept
            self._first, self._last = self._first + self._last + 1 - len(kept), len(kept) - 1
        sums = self._sums[self._last : self._last + len(rows) + 1]
        sums[1:] = rows
        # np.cumsum goes down one column at a time, which takes twice as long.
        for before, row in itertools.pairwise(sums):
            row += before
        self._last += len(rows)

    def grew_since(self, position: float) -> bool:
        """Whether any row from there on was not zero, if none is negative."""
        first = min(max(int(position) - self._first, 0), self._last)
        return bool((self._sums[self._last] > self._sums[first]).any())

    def pooled(self, spans: np.ndarray) -> np.ndarray:
        """A span for each part, [N, parts, 2], to the sum of their means, [N, channels].

        A row counts by its share inside the span.
        """
        _, parts, channels = self._sums.shape
        position = np.minimum(np.maximum(spans - self._first, 0), self._last)
        below = position.astype(int)
        share, signs = position - below, _START_AND_END / (spans[..., 1:] - spans[..., :1])
        rows = np.concatenate([below, np.minimum(below + 1, self._last)], axis=-1)
        weights = np.concatenate([(1 - share) * signs, share * signs], axis=-1)
        index = (rows * parts + np.arange(parts)[:, None]).reshape(-1, 4 * parts)
        weights, flat = weights.reshape(-1, 1, 4 * parts), self._sums.reshape(-1, channels)
        pooled, block = np.empty((len(spans), 1, channels)), _CACHED // (4 * parts * channels) + 1
        for first in range(0, len(spans), block):
            rows_now = slice(first, first + block)
            np.matmul(weights[rows_now], flat.take(index[rows_now], axis=0), out=pooled[rows_now])
        return pooled[:, 0]
