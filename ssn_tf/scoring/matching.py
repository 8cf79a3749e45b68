"""Pairs detections with labelled actions, as ActivityNet or THUMOS14 does."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from ssn_tf.core.errors import progress
from ssn_tf.core.segments import Event, iou, nearest, overlap, spans_of
from ssn_tf.labels.schema import Action

Protocol = Literal["activitynet", "thumos14"]
Truth = Mapping[str, Sequence[Action]]  # By video.
Found = Mapping[str, Sequence[Event]]  # By video.
Ambiguous = Mapping[str, Sequence[tuple[float, float]]]  # By video.

NOTHING = -1
OPERATING_TIOU = 0.5  # At which precision, recall, false events and delay are counted.

_VIDEOS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class Matches:
    """One class's N detections, best first, and what became of each at T thresholds of tIoU."""

    action_blocks: np.ndarray  # [actions]: the block of videos that each is in, for resampling.
    blocks: np.ndarray  # [N]: the same.
    scores: np.ndarray  # [N]
    hits: np.ndarray  # [T, N] bool
    false: np.ndarray  # [T, N] bool. One that is neither lies on an ambiguous span.
    delays_s: np.ndarray  # [N], at the last tIoU: emitted minus the true end. NaN for a miss.

    @property
    def actions(self) -> int:
        return len(self.action_blocks)


def match(
    truth: Truth,
    found: Found,
    tious: Sequence[float],
    protocol: Protocol = "activitynet",
    ambiguous: Ambiguous | None = None,
    blocks: Mapping[str, int] | None = None,
) -> dict[str, Matches]:
    """Matches every class that is labelled or detected in the videos of `truth`.

    Equal scores stay in order of video, and then in the order that they came in.
    """
    pair = _actions_choose if protocol == "thumos14" else detections_choose
    by_class = collections.defaultdict(list)
    for video in progress("Scoring", "video", sorted(truth)):
        actions, events = collections.defaultdict(list), collections.defaultdict(list)
        for action in truth[video]:
            actions[action.label].append(action)
        for event in sorted(found.get(video, ()), key=lambda event: -event.score):
            events[event.label].append(event)
        unsure = np.reshape((ambiguous or {}).get(video, ()), (-1, 2))
        block = blocks[video] if blocks else 0
        for label in {*actions, *events}:
            spans, true_spans = spans_of(events[label]), spans_of(actions[label])
            taken = pair(spans, true_spans, np.asarray(tious))
            hits, excused = taken != NOTHING, overlap(spans[:, None], unsure).any(axis=1)
            emitted_s = np.array([event.emitted_s for event in events[label]], float)
            delays_s = emitted_s - np.append(true_spans[:, 1], np.nan)[taken[-1]]
            scores = np.array([event.score for event in events[label]], float)
            places = np.full(len(true_spans), block), np.full(len(spans), block)
            by_class[label].append(Matches(*places, scores, hits, ~hits & ~excused, delays_s))
            if len(by_class[label]) == _VIDEOS_AT_ONCE:  # Small arrays cost more than their data.
                by_class[label] = [_ranked(by_class[label])]
    return {label: _ranked(by_class.pop(label)) for label in sorted(by_class)}


def _ranked(videos: Sequence[Matches]) -> Matches:
    columns = zip(*(vars(video).values() for video in videos), strict=True)
    action_blocks, *joined = (np.concatenate(column, axis=-1) for column in columns)
    order = np.argsort(-joined[1], kind="stable")
    return Matches(action_blocks, *(column[..., order] for column in joined))


def detections_choose(spans: np.ndarray, truths: np.ndarray, tious: np.ndarray) -> np.ndarray:
    """Each detection, by falling score, takes the free action that it overlaps most. [T, N]"""
    taken, free = np.full((len(tious), len(spans)), NOTHING), np.ones((len(tious), len(truths)))
    for index in np.flatnonzero(nearest(spans, truths)[1] >= tious.min()):
        offered = free * iou(spans[index], truths)
        best = len(truths) - 1 - offered[:, ::-1].argmax(1)  # Of equal overlaps, the last.
        hit = offered.max(1) >= tious
        taken[hit, index], free[hit, best[hit]] = best[hit], 0
    return taken


def _actions_choose(spans: np.ndarray, truths: np.ndarray, tious: np.ndarray) -> np.ndarray:
    """Each action, in the labels' order, takes the free detection that overlaps it most. [T, N]"""
    taken = np.full((len(tious), len(spans)), NOTHING)
    for index, truth in enumerate(truths if len(spans) else ()):
        # The same IoU but for rounding, which shows: the toolkit divides by the enclosing span.
        enclosing = np.maximum(spans[:, 1], truth[1]) - np.minimum(spans[:, 0], truth[0])
        overlaps = overlap(spans, truth) / np.maximum(enclosing, np.finfo(float).tiny)
        offered = (taken == NOTHING) * overlaps
        hit = offered.max(1) > tious
        taken[hit, offered.argmax(1)[hit]] = index
    return taken
