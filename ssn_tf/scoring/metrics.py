"""Average precision, and what a detector does at its thresholds."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.scoring.matching import Ambiguous, Found, Matches, Protocol, Truth, match

DEFAULT_TIOUS = (0.3, 0.4, 0.5, 0.6, 0.7)
PROTOCOL_TIOUS: dict[Protocol, tuple[float, ...]] = {
    "activitynet": tuple(round(0.5 + 0.05 * step, 2) for step in range(10)),
    "thumos14": (0.1, 0.2, 0.3, 0.4, 0.5),
}
OPERATING_TIOU = 0.5  # At which precision, recall, false events and delay are counted.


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
        label: _class_score(own, (thresholds or {}).get(label), hours, protocol)
        for label, own in matches.items()
    }
    counts = [own.counts for own in classes.values()]
    total = Counts(
        sum(own.actions for own in counts),
        sum(own.true_events for own in counts),
        sum(own.false_events for own in counts),
        hours,
    )
    delays_s = np.concatenate([[], *(own.delays_s for own in matches.values())])
    return Scores(tuple(tious), classes, total, delays_s[~np.isnan(delays_s)])


def _class_score(
    matches: Matches, threshold: float | None, hours: float | None, protocol: Protocol
) -> ClassScore:
    ap = average_precision(matches, protocol)[:-1] if matches.actions else None
    kept = matches.scores >= (-np.inf if threshold is None else threshold)
    true_events, false_events = (int(own[-1, kept].sum()) for own in (matches.hits, matches.false))
    return ClassScore(ap, threshold, Counts(matches.actions, true_events, false_events, hours))
