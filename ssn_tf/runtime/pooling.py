"""Reordered pooling (Eq. 4): scores candidates from the heads' per-snippet responses."""

from typing import Protocol

import numpy as np

from ssn_tf.core.running_sum import RunningSum
from ssn_tf.core.segments import Segments, regress
from ssn_tf.core.suppression import LOWEST_SCORE, WEAKEST_RIVAL
from ssn_tf.runtime.readout import Readout

LARGEST_STRETCH = 2.0  # Regression is trained on candidates with an IoU of a half or more.


class Pooling(Protocol):
    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        """Spans [N, 2] to [N, K + 1]."""

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spans [N, 2] to completeness logits [N, K] and regression [N, K, 2]."""


class ReorderedPooling:
    """Takes responses in order. Spans may reach `history` snippets before the latest ones.

    The biases are added after pooling, so they keep their weight where a stage leaves the video.
    """

    def __init__(self, readout: Readout, history: int) -> None:
        self._readout, self._classes = readout, len(readout.classes)
        self._activity_bias, self._structure_bias = np.split(readout.bias, [self._classes + 1])
        self._activity = RunningSum(readout.activity_parts, self._classes + 1, history)
        self._structure = RunningSum(len(readout.pyramid), 3 * self._classes, history)
        self.snippets = 0

    def extend(self, responses: np.ndarray) -> None:
        activity, structure, _ = self._readout.split(responses)
        self._activity.extend(activity)
        self._structure.extend(structure)
        self.snippets += len(responses)

    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        course = self._parts(spans)[:, : self._readout.activity_parts]
        return self._activity.pooled(course) + self._activity_bias

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pooled, classes = self._structure.pooled(self._parts(spans)), self._classes
        pooled += self._structure_bias
        return pooled[:, :classes], pooled[:, classes:].reshape(len(spans), classes, 2)

    def _parts(self, spans: np.ndarray) -> np.ndarray:
        return self._readout.pyramid.parts(spans, self._readout.geometry.look_ahead)


def activity(pooling: Pooling, spans: np.ndarray) -> np.ndarray:
    """P(class), [N, K]."""
    logits = pooling.activity_logits(spans)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds[:, 1:] / odds.sum(axis=1, keepdims=True)


def score_spans(
    pooling: Pooling, spans: np.ndarray, limits: np.ndarray, lowest: float
) -> tuple[Segments, np.ndarray]:
    """Gives each class P(class) P(complete | class), and moves the span, not past its limit [N].

    Returns those that could bear on an event of score `lowest`, and which span each came from.
    """
    floor = max(lowest * WEAKEST_RIVAL, LOWEST_SCORE)
    likelihoods = activity(pooling, spans)
    # A score is at most the activity, so most of a quiet video needs no further look-ups.
    active = np.flatnonzero(likelihoods.max(axis=1) >= floor)
    if not len(active):
        return Segments.empty(), active
    completeness, regression = pooling.structure(spans[active])
    scores = likelihoods[active] * np.exp(-np.logaddexp(0, -completeness))

    rows, classes = np.nonzero(scores >= floor)
    if not len(rows):
        return Segments.empty(), rows
    index, most = active[rows], np.array([LARGEST_STRETCH / 4, np.log(LARGEST_STRETCH)])
    moved = regress(spans[index], np.clip(regression[rows, classes], -most, most))
    moved = np.clip(moved, 0, limits[index, None])
    inside = moved[:, 1] > moved[:, 0]
    return Segments(moved, classes, scores[rows, classes])[inside], index[inside]
