"""The measures of action segmentation (Lea et al., 2017), and which class is taken for which.

They judge the events, not the ranking. F1, the edit score and frame accuracy are means over videos.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ssn_tf.core.segments import Event, nearest, spans_of
from ssn_tf.labels.schema import Action, LabelledVideo, Span
from ssn_tf.scoring.intervals import Bootstrap, Interval
from ssn_tf.scoring.matching import NOTHING, OPERATING_TIOU, Found, detections_choose

F1_PERCENTS = (10, 25, 50)


@dataclasses.dataclass(frozen=True)
class Mean:
    value: float
    interval: Interval

    @classmethod
    def of(cls, by_video: Mapping[str, float], count: int, bootstrap: Bootstrap) -> "Mean | None":
        """Of shares that rest on `count` actions."""
        if not by_video:
            return None
        blocks, values = [bootstrap.blocks[video] for video in by_video], list(by_video.values())
        sums, videos = (np.bincount(blocks, each, bootstrap.size) for each in (values, None))
        value = float(np.mean(values))
        return cls(value, bootstrap.share(value, bootstrap.ratios(sums, videos), max(1, count)))


@dataclasses.dataclass(frozen=True)
class Segmentation:
    """A video with neither actions nor events counts for frame accuracy alone."""

    f1: dict[int, Mean | None]  # By tIoU in percent.
    edit: Mean | None
    frame_accuracy: Mean | None
    classes: list[str]
    confusion: np.ndarray  # [K + 1, K + 1]: actions by row and events by column. The last is none.

    @classmethod
    def of(
        cls,
        videos: Sequence[LabelledVideo],
        found: Found,
        durations_s: Mapping[str, float],
        gaps_s: Mapping[str, Sequence[Span]],
        bootstrap: Bootstrap,
    ) -> "Segmentation":
        pairs = {video.name: (video.actions, found.get(video.name, ())) for video in videos}
        pairs = {name: pair for name, pair in pairs.items() if any(pair)}
        classes = sorted(set[str]().union(*(_labels(*pair) for pair in pairs.values())))
        count = sum(len(video.actions) for video in videos)
        f1s = {name: segmental_f1(*pair) for name, pair in pairs.items()}
        edits = {name: edit_score(*pair) for name, pair in pairs.items()}
        accuracies = {
            video.name: frame_accuracy(video, found.get(video.name, ()), end_s, gaps)
            for video in videos
            for end_s, gaps in [(durations_s.get(video.name), gaps_s.get(video.name, ()))]
            if end_s or video.name in pairs
        }
        confusion, indices = np.zeros((len(classes) + 1,) * 2, int), [*classes, None]
        for labelled, reported in (each for pair in pairs.values() for each in _paired(*pair)):
            confusion[indices.index(labelled), indices.index(reported)] += 1
        return cls(
            {
                percent: Mean.of({name: f1[n] for name, f1 in f1s.items()}, count, bootstrap)
                for n, percent in enumerate(F1_PERCENTS)
            },
            Mean.of(edits, count, bootstrap),
            Mean.of(accuracies, count, bootstrap),
            classes,
            confusion,
        )


def _labels(actions: Sequence[Action], events: Sequence[Event]) -> set[str]:
    return {action.label for action in actions} | {event.label for event in events}


def segmental_f1(actions: Sequence[Action], events: Sequence[Event]) -> list[float]:
    """At each of `F1_PERCENTS`. An action is hit if it is some event's nearest, and near enough."""
    best = np.zeros(len(actions))
    for label in {action.label for action in actions}:
        alike = np.flatnonzero([action.label == label for action in actions])
        spans = spans_of(event for event in events if event.label == label)
        indices, ious = nearest(spans, spans_of(actions[index] for index in alike.tolist()))
        np.maximum.at(best, alike[indices], ious)
    hits = (int((best >= percent / 100).sum()) for percent in F1_PERCENTS)
    return [2 * count / (len(actions) + len(events)) for count in hits]


def edit_score(actions: Sequence[Action], events: Sequence[Event]) -> float:
    """1 less the Levenshtein distance of the labels in order of start, over the longer length."""
    shorter, longer = sorted((_in_order(actions), _in_order(events)), key=len)
    distances = steps = np.arange(len(longer) + 1)
    for label in shorter:
        replaced = np.minimum(distances[:-1] + (longer != label), distances[1:] + 1)
        distances = np.minimum.accumulate(np.append(distances[0] + 1, replaced) - steps) + steps
    return 1 - float(distances[-1]) / len(longer)


def _in_order(timed: Iterable[Action | Event]) -> np.ndarray:
    return np.array([label for _, label in sorted((each.start_s, each.label) for each in timed)])


def frame_accuracy(
    video: LabelledVideo, events: Sequence[Event], duration_s: float | None, gaps_s: Sequence[Span]
) -> float:
    """The share of the labelled time in which the events have just the actions' classes, or none.

    A video whose duration is unknown is taken to end with its last action or event.
    """
    spans_s = np.vstack([spans_of(video.actions), spans_of(events), np.reshape(gaps_s, (-1, 2))])
    end_s = duration_s or spans_s.max()
    judged_s = np.minimum(video.labelled or [(0, end_s)], end_s)
    borders_s = np.unique(np.append(spans_s, judged_s))
    middles_s = (borders_s[1:] + borders_s[:-1]) / 2

    def covered(spans_s: np.ndarray) -> np.ndarray:
        starts_s, ends_s = np.sort(spans_s, axis=0).T
        return starts_s.searchsorted(middles_s) > ends_s.searchsorted(middles_s)

    is_wrong = np.zeros(len(middles_s), bool)
    for label in _labels(video.actions, events):
        labelled = covered(spans_of(action for action in video.actions if action.label == label))
        is_wrong |= labelled != covered(spans_of(event for event in events if event.label == label))
    lengths_s = np.diff(borders_s) * covered(judged_s) * ~covered(np.reshape(gaps_s, (-1, 2)))
    return 1 - float(lengths_s[is_wrong].sum() / (lengths_s.sum() or 1))


def _paired(
    actions: Sequence[Action], events: Sequence[Event]
) -> list[tuple[str | None, str | None]]:
    """The labels of each action and its event. Those of one class are paired first."""
    free, pairs = dict(enumerate(actions)), list[tuple[str | None, str | None]]()

    def pair(events: Iterable[Event], indices: list[int]) -> list[Event]:
        """Returns the events that are left."""
        ranked = sorted(events, key=lambda event: -event.score)
        truths = spans_of(actions[index] for index in indices)
        [taken] = detections_choose(spans_of(ranked), truths, np.array([OPERATING_TIOU]))
        for event, number in zip(ranked, taken, strict=True):
            if number != NOTHING:
                pairs.append((free.pop(indices[number]).label, event.label))
        return [event for event, number in zip(ranked, taken, strict=True) if number == NOTHING]

    left = []
    for label in sorted({event.label for event in events}):
        alike = [index for index, action in free.items() if action.label == label]
        left += pair((event for event in events if event.label == label), alike)
    false = [(None, event.label) for event in pair(left, list(free))]
    return [*pairs, *false, *((action.label, None) for action in free.values())]
