"""Reordered pooling (Eq. 4): scores candidates from the heads' per-snippet responses.

For K classes, a snippet's response is K + 1 activity logits, background first, and then for each
part of the pyramid K completeness logits and K pairs of regression outputs. The heads' biases are
added after pooling, so that they keep their weight where a stage reaches outside the video.
"""

import numpy as np

from ssn_tf.core.geometry import PARTS, Geometry, part_spans
from ssn_tf.core.running_sum import RunningSum
from ssn_tf.core.segments import Segments, regress
from ssn_tf.core.suppression import LOWEST_SCORE

LARGEST_STRETCH = 2.0  # Regression is trained on candidates with an IoU of a half or more.


class ReorderedPooling:
    """Takes responses in order, and scores each candidate once its look-ahead has arrived."""

    def __init__(self, geometry: Geometry, bias: np.ndarray) -> None:
        """`bias` is [K + 1 activity, K completeness, 2K regression]."""
        self._geometry = geometry
        self._classes = (len(bias) - 1) // 4
        self._activity_bias, self._structure_bias = np.split(bias, [self._classes + 1])
        self._activity = RunningSum(self._classes + 1, geometry.reach)
        self._parts = [RunningSum(3 * self._classes, geometry.reach) for _ in PARTS]
        self._scored_to = 0
        self.snippets = 0

    def push(self, responses: np.ndarray) -> tuple[Segments, np.ndarray]:
        """Adds responses [time, channels]. Returns new candidates, and when each was seen."""
        activity, structure = np.split(responses, [self._classes + 1], axis=1)
        self._activity.extend(activity)
        for sums, part in zip(self._parts, np.split(structure, len(PARTS), axis=1), strict=True):
            sums.extend(part)
        self.snippets += len(responses)
        return self._score_to(self.snippets - self._geometry.look_ahead)

    def finish(self) -> tuple[Segments, np.ndarray]:
        """Scores the candidates whose look-ahead the end of the video has cut short."""
        return self._score_to(self.snippets)

    def activity_logits(self, spans: np.ndarray) -> np.ndarray:
        """Recent spans [N, 2] to [N, K + 1]."""
        return self._activity.mean(spans) + self._activity_bias

    def structure(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Recent spans [N, 2] to completeness logits [N, K] and regression [N, K, 2]."""
        parts = part_spans(spans, self._geometry.look_ahead)
        pooled = [sums.mean(parts[:, index]) for index, sums in enumerate(self._parts)]
        completeness, regression = np.split(sum(pooled, self._structure_bias), [self._classes], 1)
        return completeness, regression.reshape(len(spans), self._classes, 2)

    def _score_to(self, last_end: int) -> tuple[Segments, np.ndarray]:
        spans = self._geometry.candidates(self._scored_to + 1, last_end)
        self._scored_to = max(self._scored_to, last_end)
        logits = self.activity_logits(spans)
        activity = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[:, 1:]
        # A score is at most the activity, so most of a quiet video needs no further look-ups.
        active = activity.max(axis=1) >= LOWEST_SCORE
        spans, activity = spans[active], activity[active]
        completeness, regression = self.structure(spans)
        scores = activity * np.exp(-np.logaddexp(0, -completeness))

        index, classes = np.nonzero(scores >= LOWEST_SCORE)
        seen = spans[index, 1] + self._geometry.look_ahead
        limits = np.array([LARGEST_STRETCH / 4, np.log(LARGEST_STRETCH)])
        moved = regress(spans[index], np.clip(regression[index, classes], -limits, limits))
        moved = np.clip(moved, 0, np.minimum(seen, self.snippets)[:, None])
        inside = moved[:, 1] > moved[:, 0]
        return Segments(moved, classes, scores[index, classes])[inside], seen[inside]
