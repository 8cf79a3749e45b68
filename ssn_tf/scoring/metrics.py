"""Average precision, the counts of events, average recall, and early warnings."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.core.segments import Event, iou, spans_of
from ssn_tf.scoring.intervals import Bootstrap, Interval
from ssn_tf.scoring.matching import (
    Found,
    Matches,
    Protocol,
    Truth,
)
from ssn_tf.scoring.segmentation import Segmentation

DEFAULT_TIOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
PROTOCOL_TIOUS: dict[Protocol | None, tuple[float, ...]] = {
    "activitynet": tuple(round(0.5 + 0.05 * step, 2) for step in range(10)),
    "thumos14": (0.1, 0.2, 0.3, 0.4, 0.5),
}
RECALL_TIOUS = PROTOCOL_TIOUS["activitynet"]
_POINTS = 100
# What the folds' heads together may do against each alone: to false events, and to AP and recall.
_ENSEMBLE_FALSE_EVENTS, _ENSEMBLE_ODDS = 0.5, 1.25


@dataclasses.dataclass(frozen=True)
class Counts:
    """The outcome of the events. Each array is by block of videos."""

    bootstrap: Bootstrap
    by_block: np.ndarray  # [3, blocks]: actions, true events and false events.

    @classmethod
    def of(cls, matches: Matches | None, bootstrap: Bootstrap) -> "Counts":
        if not matches:
            return cls(bootstrap, np.zeros((3, bootstrap.size), int))
        events = (matches.blocks[flags[-1]] for flags in (matches.hits, matches.false))
        counted = (
            np.bincount(each, None, bootstrap.size) for each in (matches.action_blocks, *events)
        )
        return cls(bootstrap, np.stack(list(counted)))

    @property
    def actions(self) -> int:
        return int(self.by_block[0].sum())

    @property
    def true_events(self) -> int:
        return int(self.by_block[1].sum())

    @property
    def false_events(self) -> int:
        return int(self.by_block[2].sum())

    @property
    def precision(self) -> float | None:
        events = self.true_events + self.false_events
        return self.true_events / events if events else None

    @property
    def recall(self) -> float | None:
        return self.true_events / self.actions if self.actions else None

    @property
    def false_per_hour(self) -> float | None:
        hours = self.bootstrap.total_hours
        return self.false_events / hours if hours else None

    @property
    def intervals(self) -> dict[str, Interval | None]:
        actions, true_events, false_events = self.by_block
        bootstrap, fewer = self.bootstrap, _ENSEMBLE_FALSE_EVENTS
        precision = bootstrap.ratio(true_events, true_events + false_events)
        recall, rate = bootstrap.ratio(true_events, actions), bootstrap.rate(false_events)
        if rate and bootstrap.is_for_ensemble:
            rate = fewer * rate[0], rate[1]
        return {
            "precision": precision and bootstrap.hopeful(precision, 1 / fewer),
            "recall": recall and bootstrap.hopeful(recall, _ENSEMBLE_ODDS),
            "false_events_per_hour": rate,
        }


@dataclasses.dataclass(frozen=True)
class Precisions:
    """Average precision, of one class or as the mean of several."""

    by_tiou: np.ndarray  # [T]
    resampled: np.ndarray  # [resamples, T]. NaN where a resample has no action.
    actions: int
    bootstrap: Bootstrap

    @classmethod
    def of(cls, matches: Matches, protocol: Protocol, bootstrap: Bootstrap) -> "Precisions":
        """At each of the matches' tIoUs but the last."""
        weights = np.vstack([np.ones(bootstrap.size), bootstrap.weights])
        tious = range(len(matches.hits) - 1)
        aps = np.stack([average_precision(matches, n, protocol, weights) for n in tious], -1)
        return cls(aps[0], aps[1:], matches.actions, bootstrap)

    @classmethod
    def mean(cls, classes: Sequence["Precisions"]) -> "Precisions":
        resampled = np.ma.masked_invalid([each.resampled for each in classes]).mean(axis=0)
        by_tiou = np.mean([each.by_tiou for each in classes], axis=0)
        actions = sum(each.actions for each in classes)
        return cls(by_tiou, resampled.filled(np.nan), actions, classes[0].bootstrap)

    @property
    def average(self) -> float:
        return float(self.by_tiou.mean())

    @property
    def interval(self) -> Interval:
        return self._interval(self.average, self.resampled.mean(axis=1))

    @property
    def intervals_by_tiou(self) -> list[Interval]:
        pairs = zip(self.by_tiou.tolist(), self.resampled.T, strict=True)
        return [self._interval(*pair) for pair in pairs]

    def _interval(self, value: float, resampled: np.ndarray) -> Interval:
        plain = self.bootstrap.share(value, resampled, self.actions)
        return self.bootstrap.hopeful(plain, _ENSEMBLE_ODDS)

    def gain_over(self, other: "Precisions") -> Interval | None:
        """For the difference of two averages on the same videos. One video cannot give it."""
        if self.bootstrap.size == 1:
            return None
        margin = self.bootstrap.margin((self.resampled - other.resampled).mean(axis=1))
        return self.average - other.average - margin, self.average - other.average + margin


@dataclasses.dataclass(frozen=True)
class ClassScore:
    ap: Precisions | None  # None for a class with no labelled action.
    threshold: float | None
    counts: Counts


@dataclasses.dataclass(frozen=True)
class Scores:
    tious: tuple[float, ...]
    classes: dict[str, ClassScore]
    map: Precisions | None  # Over the classes that have labelled actions.
    counts: Counts
    delays_s: np.ndarray  # Of every true positive, whatever its score.
    delay_blocks: np.ndarray
    segmentation: Segmentation
    protocol: Protocol

    @classmethod
    def of(
        cls,
        ranked: Mapping[str, Matches],
        counted: Mapping[str, Matches],
        tious: Sequence[float],
        thresholds: Mapping[str, float],
        protocol: Protocol,
        bootstrap: Bootstrap,
        segmentation: Segmentation,
    ) -> "Scores":
        """From the ranking's matches at `tious` and OPERATING_TIOU, and the events' at that."""
        classes = {
            label: ClassScore(
                Precisions.of(matched, protocol, bootstrap) if matched.actions else None,
                thresholds.get(label),
                Counts.of(counted.get(label), bootstrap),
            )
            for label, matched in ranked.items()
        }
        aps = [scored.ap for scored in classes.values() if scored.ap]
        nothing = Counts.of(None, bootstrap).by_block
        total = Counts(bootstrap, sum((each.counts.by_block for each in classes.values()), nothing))
        delays_s = np.concatenate([[], *(matched.delays_s for matched in ranked.values())])
        blocks = np.concatenate([[], *(matched.blocks for matched in ranked.values())]).astype(int)
        known = ~np.isnan(delays_s)
        mean = Precisions.mean(aps) if aps else None
        delays = delays_s[known], blocks[known]
        return cls(tuple(tious), classes, mean, total, *delays, segmentation, protocol)

    @property
    def average_map(self) -> float | None:
        return self.map.average if self.map else None

    def delay_s(self, percentile: float) -> float | None:
        return float(np.percentile(self.delays_s, percentile)) if len(self.delays_s) else None

    def delay_interval_s(self, percentile: float) -> Interval | None:
        return self.counts.bootstrap.percentile(self.delays_s, self.delay_blocks, percentile)


def average_precision(
    matches: Matches, tiou_index: int, protocol: Protocol, weights: np.ndarray
) -> np.ndarray:
    """For each row of `weights` [R, blocks], which says how often each block's videos count.

    ActivityNet takes the envelope of the precision, and THUMOS14 the curve as it is. Either needs
    it only at the hits.
    """
    is_hit, is_false = matches.hits[tiou_index], matches.false[tiou_index]
    false_before = np.zeros((weights.shape[1], is_hit.sum() + 1))  # Since the hit before.
    np.add.at(false_before, (matches.blocks[is_false], is_hit.cumsum()[is_false]), 1)
    hit_weights = weights[:, matches.blocks[is_hit]]
    hits, false = hit_weights.cumsum(-1), (weights @ false_before[:, :-1]).cumsum(-1)
    precision = hits / np.maximum(hits + false, 1)
    if protocol == "activitynet":
        precision = np.maximum.accumulate(precision[:, ::-1], axis=-1)[:, ::-1]
    actions = weights @ np.bincount(matches.action_blocks, None, weights.shape[1])
    return (precision * hit_weights).sum(-1) / np.where(actions, actions, np.nan)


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
    counts: Counts  # A warning is a true event if it came before its action's end.
    waits_s: np.ndarray  # From an action's start to its warning, for those that got one.
    wait_blocks: np.ndarray

    @property
    def f1(self) -> float:
        """A late warning counts neither way."""
        return 2 * self.counts.true_events / max(1, int(self.counts.by_block.sum()))

    @property
    def median_wait_s(self) -> float | None:
        return float(np.median(self.waits_s)) if len(self.waits_s) else None

    @property
    def median_wait_interval_s(self) -> Interval | None:
        return self.counts.bootstrap.percentile(self.waits_s, self.wait_blocks, 50)


def score_starts(truth: Truth, started: Found, bootstrap: Bootstrap) -> StartScores:
    """A warning is true if it is the first whose span so far overlaps an action of its class."""
    counts, waits_s, wait_blocks = Counts.of(None, bootstrap), [], []
    labelled, in_time, false_starts = counts.by_block
    for video, actions in truth.items():
        free, block = sorted(actions, key=lambda action: -action.start_s), bootstrap.blocks[video]
        labelled[block] += len(actions)
        for warning in sorted(started.get(video, ()), key=lambda event: event.end_s):
            for action in free:
                overlaps = action.start_s < warning.end_s and warning.start_s < action.end_s
                if overlaps and action.label == warning.label:
                    free.remove(action)
                    waits_s.append(warning.end_s - action.start_s)
                    wait_blocks.append(block)
                    in_time[block] += warning.end_s <= action.end_s
                    break
            else:
                false_starts[block] += 1
    return StartScores(counts, np.array(waits_s), np.array(wait_blocks, int))
