"""Average precision, average recall, early warnings, and the choice of thresholds."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.core.segments import Event, iou, spans_of
from ssn_tf.scoring.matching import (
    OPERATING_TIOU,
    Ambiguous,
    Found,
    Matches,
    Protocol,
    Truth,
    match,
)

DEFAULT_TIOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
PROTOCOL_TIOUS: dict[Protocol | None, tuple[float, ...]] = {
    "activitynet": tuple(round(0.5 + 0.05 * step, 2) for step in range(10)),
    "thumos14": (0.1, 0.2, 0.3, 0.4, 0.5),
}
RECALL_TIOUS = PROTOCOL_TIOUS["activitynet"]
_POINTS = 100
UNCALIBRATED_THRESHOLD = 0.4
_FEWEST_ACTIONS_TO_CALIBRATE = 10
_LOWEST_THRESHOLD = 0.25  # Suppression leaves a near copy of a sure event almost this much.


@dataclasses.dataclass(frozen=True)
class Counts:
    """The outcome of the detections that pass their class's threshold."""

    actions: int
    true_events: int
    false_events: int
    hours: float | None

    @property
    def precision(self) -> float | None:
        events = self.true_events + self.false_events
        return self.true_events / events if events else None

    @property
    def recall(self) -> float | None:
        return self.true_events / self.actions if self.actions else None

    @property
    def false_per_hour(self) -> float | None:
        return self.false_events / self.hours if self.hours else None


@dataclasses.dataclass(frozen=True)
class ClassScore:
    ap: np.ndarray | None  # By tIoU. None for a class with no labelled action.
    threshold: float | None
    counts: Counts


@dataclasses.dataclass(frozen=True)
class Scores:
    tious: tuple[float, ...]
    classes: dict[str, ClassScore]
    counts: Counts
    delays_s: np.ndarray  # Of every true positive, whatever its score.

    @property
    def map(self) -> np.ndarray | None:
        """By tIoU, over the classes that have labelled actions."""
        aps = [score.ap for score in self.classes.values() if score.ap is not None]
        return np.mean(aps, axis=0) if aps else None

    @property
    def average_map(self) -> float | None:
        return None if self.map is None else float(self.map.mean())

    def delay_s(self, percentile: float) -> float | None:
        return float(np.percentile(self.delays_s, percentile)) if len(self.delays_s) else None


def average_precision(matches: Matches, protocol: Protocol) -> np.ndarray:
    """By tIoU. ActivityNet takes the envelope of the precision, and THUMOS14 the curve as it is."""
    hits = matches.hits.cumsum(-1)
    precision = hits / np.maximum(hits + matches.false.cumsum(-1), 1)
    if protocol == "activitynet":
        precision = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    return (precision * matches.hits).sum(-1) / matches.actions


def score(
    truth: Truth,
    found: Found,
    tious: Sequence[float] = DEFAULT_TIOUS,
    thresholds: Mapping[str, float] | None = None,
    duration_s: float | None = None,
    protocol: Protocol = "activitynet",
    ambiguous: Ambiguous | None = None,
) -> Scores:
    """Scores the videos of `truth`. mAP and delay take every detection; the counts, thresholds."""
    matches = match(truth, found, [*tious, OPERATING_TIOU], protocol, ambiguous)
    return score_matches(matches, tious, thresholds, duration_s, protocol)


def score_matches(
    matches: Mapping[str, Matches],
    tious: Sequence[float],
    thresholds: Mapping[str, float] | None,
    duration_s: float | None,
    protocol: Protocol = "activitynet",
) -> Scores:
    """The same, from matches at `tious` and, last, at OPERATING_TIOU."""
    hours = duration_s / 3600 if duration_s else None
    classes = {
        label: _class_score(matched, (thresholds or {}).get(label), hours, protocol)
        for label, matched in matches.items()
    }
    counts = [scored.counts for scored in classes.values()]
    total = Counts(
        sum(count.actions for count in counts),
        sum(count.true_events for count in counts),
        sum(count.false_events for count in counts),
        hours,
    )
    delays_s = np.concatenate([[], *(matched.delays_s for matched in matches.values())])
    return Scores(tuple(tious), classes, total, delays_s[~np.isnan(delays_s)])


def _class_score(
    matches: Matches, threshold: float | None, hours: float | None, protocol: Protocol
) -> ClassScore:
    ap = average_precision(matches, protocol)[:-1] if matches.actions else None
    kept = matches.scores >= (-np.inf if threshold is None else threshold)
    true_events, false_events = (
        int(flags[-1, kept].sum()) for flags in (matches.hits, matches.false)
    )
    return ClassScore(ap, threshold, Counts(matches.actions, true_events, false_events, hours))


@dataclasses.dataclass(frozen=True)
class Recall:
    """Recall averaged over tIoU (AR), against the average number of proposals a video (AN)."""

    most: int
    curve: np.ndarray  # [_POINTS]: at each hundredth of `most`.
    of_each_videos_best: float  # With at most `most` of every video, and not on average.

    @property
    def at(self) -> dict[float, float]:
        """AR@AN, at a quarter, a half and all of `most`."""
        return {
            self.most * point / _POINTS: float(self.curve[point - 1]) for point in (25, 50, 100)
        }

    @property
    def auc(self) -> float:
        return float((self.curve[1:] + self.curve[:-1]).sum() / 2 / _POINTS)


def average_recall(
    truth: Truth, found: Found, most: int, tious: Sequence[float] = RECALL_TIOUS
) -> Recall:
    """Follows ActivityNet's evaluator: every video keeps the same share of its proposals.

    As there, the proposals of a video without actions lower that share, and the video does not
    count otherwise. `truth` must have an action.
    """
    ranked = {video: _ranked_spans(found.get(video, ())) for video in truth if truth[video]}
    budget = most * float(len(ranked))
    share = budget / max(1, sum(len(found.get(video, ())) for video in truth))
    kept = {video: min(int(len(spans) * share), len(spans)) for video, spans in ranked.items()}
    shares = np.arange(1, _POINTS + 1) / _POINTS * (budget / max(1, sum(kept.values())))
    recalled = []
    for video, spans in ranked.items():
        counts = np.minimum((kept[video] * shares).astype(int), kept[video])
        counts = np.append(counts, min(most, len(spans)))
        overlaps = iou(spans_of(truth[video])[:, None], spans[: counts.max()])
        best = np.maximum.accumulate(np.pad(overlaps, [(0, 0), (1, 0)]), axis=1)[:, counts]
        recalled.append((best[..., None] >= np.array(tious)).mean(axis=-1))
    *curve, of_best = np.concatenate(recalled).mean(axis=0)
    return Recall(most, np.array(curve), float(of_best))


def _ranked_spans(events: Sequence[Event]) -> np.ndarray:
    """With the evaluator's own sort, which is not stable: ties show in the AUC's sixth decimal."""
    return spans_of(events)[np.argsort([event.score for event in events])[::-1]]


@dataclasses.dataclass(frozen=True)
class StartScores:
    actions: int
    waits_s: np.ndarray  # From an action's start to its warning, for those that got one.
    in_time: int  # Warnings that came before their action's end.
    false_starts: int
    hours: float | None

    @property
    def f1(self) -> float:
        """A late warning counts neither way."""
        return 2 * self.in_time / max(1, self.actions + self.in_time + self.false_starts)

    @property
    def median_wait_s(self) -> float | None:
        return float(np.median(self.waits_s)) if len(self.waits_s) else None

    @property
    def false_per_hour(self) -> float | None:
        return self.false_starts / self.hours if self.hours else None


def score_starts(
    truth: Truth, started: Mapping[str, Sequence[Event]], duration_s: float | None = None
) -> StartScores:
    """A warning is true if it is the first whose span so far overlaps an action of its class."""
    waits_s, in_time, false_starts = [], 0, 0
    for video, actions in truth.items():
        free = sorted(actions, key=lambda action: -action.start_s)
        for warning in sorted(started.get(video, ()), key=lambda event: event.end_s):
            for action in free:
                overlaps = action.start_s < warning.end_s and warning.start_s < action.end_s
                if overlaps and action.label == warning.label:
                    free.remove(action)
                    waits_s.append(warning.end_s - action.start_s)
                    in_time += warning.end_s <= action.end_s
                    break
            else:
                false_starts += 1
    count, hours = sum(map(len, truth.values())), duration_s / 3600 if duration_s else None
    return StartScores(count, np.array(waits_s), in_time, false_starts, hours)


def choose_thresholds(matches: Mapping[str, Matches], classes: Sequence[str]) -> dict[str, float]:
    """Each class's best threshold. A rare one takes the best for all classes together."""
    shared = _best_threshold(list(matches.values()), UNCALIBRATED_THRESHOLD)
    return {
        name: _best_threshold([matches[name]], shared)
        if name in matches and matches[name].actions >= _FEWEST_ACTIONS_TO_CALIBRATE
        else shared
        for name in classes
    }


def _best_threshold(matches: Sequence[Matches], if_no_hits: float) -> float:
    """The one with the best F1, halfway between the last detection kept and the first refused."""
    scores = np.concatenate([matched.scores for matched in matches])
    order = np.argsort(-scores)
    hits = np.concatenate([matched.hits[-1] for matched in matches])[order]
    if not hits.any():
        return if_no_hits
    actions = sum(matched.actions for matched in matches)
    last = int((2 * hits.cumsum() / (actions + np.arange(1, len(hits) + 1))).argmax())
    best = round(float(np.append(scores[order], 0)[last : last + 2].mean()), 4)
    return max(best, _LOWEST_THRESHOLD)
