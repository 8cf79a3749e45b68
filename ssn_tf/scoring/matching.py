"""Pairs detections with labelled actions, as the ActivityNet evaluator does."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.core.segments import Event, iou
from ssn_tf.labels.labels import Action

Truth = Mapping[str, Sequence[Action]]  # By video.
Found = Mapping[str, Sequence[Event]]  # By video.


@dataclasses.dataclass(frozen=True)
class Matches:
    """One class's N detections, best first, and what became of each at T thresholds of tIoU."""

    actions: int
    scores: np.ndarray  # [N]
    hits: np.ndarray  # [T, N] bool
    delays_s: np.ndarray  # [T, N]: emitted minus the true end. NaN for a miss, or if not stamped.


def match(truth: Truth, found: Found, tious: Sequence[float]) -> dict[str, Matches]:
    """Matches every class that is labelled or detected in the videos of `truth`."""
    actions: dict[str, dict[str, list[Action]]] = collections.defaultdict(dict)
    events: dict[str, list[tuple[str, Event]]] = collections.defaultdict(list)
    for video, labelled in truth.items():
        for action in labelled:
            actions[action.label].setdefault(video, []).append(action)
        for event in found.get(video, ()):
            events[event.label].append((video, event))
    return {
        label: _match_class(actions[label], events[label], np.asarray(tious))
        for label in sorted({*actions, *events})
    }


def _match_class(actions: Truth, events: Sequence[tuple[str, Event]], tious: np.ndarray) -> Matches:
    """Each detection, by falling score, takes the free action that it overlaps most."""
    ranked = sorted(events, key=lambda item: -item[1].score)
    spans = {video: np.array([(a.start_s, a.end_s) for a in own]) for video, own in actions.items()}
    free = {video: np.ones((len(tious), len(own)), bool) for video, own in actions.items()}
    hits = np.zeros((len(tious), len(ranked)), bool)
    delays_s = np.full(hits.shape, np.nan)
    for rank, (video, event) in enumerate(ranked):
        if video not in spans:
            continue
        overlaps = iou(np.array([event.start_s, event.end_s]), spans[video])
        offered = np.where(free[video], overlaps, -1.0)
        # Of equal overlaps the evaluator takes the last.
        best = len(overlaps) - 1 - offered[:, ::-1].argmax(1)
        hit = hits[:, rank] = offered.max(1) >= tious
        free[video][hit, best[hit]] = False
        if event.emitted_s is not None:
            delays_s[hit, rank] = event.emitted_s - spans[video][best[hit], 1]
    scores = np.array([event.score for _, event in ranked], float)
    return Matches(sum(map(len, actions.values())), scores, hits, delays_s)
