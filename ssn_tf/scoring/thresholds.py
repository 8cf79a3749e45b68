"""The operating point: thresholds by the best F1, by a budget of false events, or as given."""

import collections
import dataclasses
import functools
import math
import numbers
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.segments import spans_of
from ssn_tf.scoring.intervals import IF_NONE_SEEN
from ssn_tf.scoring.matching import NOTHING, OPERATING_TIOU, detections_choose
from ssn_tf.scoring.ranking import events_of
from ssn_tf.scoring.selection import Selection

MinScore = float | Mapping[str, float] | str  # As text, like "0.3,fall=0.6".

UNCALIBRATED_THRESHOLD = 0.4

_NUMBER = r"[\d.]+(?:e-?\d+)?"
_SCORE = operator.attrgetter("score")
_THRESHOLDS = (*(step / 100 for step in range(5, 100)), 0.995, 0.999)
_FEWEST_ACTIONS_TO_CALIBRATE = 10
_LOWEST_THRESHOLD = 0.25  # Below it, a stream's first glimpse of an action takes the event's place.
_LOWEST_OFFLINE, _NEARLY = 0.2, 0.02  # Of generous thresholds, and of their F1.
_SMOOTHING = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25  # Over neighbouring thresholds.
_FALSE_EVENTS_FOR_SLOPE = 8
_SLOPES = (0.25, 1.0)  # The rise in a threshold's logit that divides the false events by e.
_CAUTION = 1.5  # A slope from so few false events is often too steep.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ThresholdOptions:
    min_score: Annotated[
        str | None,
        "Thresholds in place of the calibrated ones: for every class, for some, or both, as in "
        "0.3,fall=0.6.",
    ] = None
    false_per_hour: Annotated[
        float | None,
        "Picks the thresholds for at most this many false events an hour from one source, over all "
        "classes.",
    ] = None

    def __post_init__(self) -> None:
        _check(self.min_score, self.false_per_hour)


@dataclasses.dataclass(frozen=True)
class Curve:
    """What each threshold gave on the held-out videos."""

    hours: float
    thresholds: list[float]  # Rising. The lists below have an item for each.
    actions: dict[str, int]  # By class, as are the next two.
    true_events: dict[str, list[int]]
    false_events: dict[str, list[int]]
    most_false_per_hour: list[float]  # Over all classes: the top of the interval.

    @classmethod
    def measure(cls, held_out: Selection, classes: Sequence[str]) -> "Curve":
        """All classes take each threshold together, since one's events may keep out another's."""
        truth, bootstrap = held_out.truth, held_out.bootstrap
        counts = {name: np.zeros((2, len(_THRESHOLDS)), int) for name in classes}
        false_by_block = np.zeros((len(_THRESHOLDS), bootstrap.size))
        for video in truth:
            for alike, label, true_events, false_events in _counts(held_out, video, classes):
                counts[label][:, alike] += [[true_events], [false_events]]
                false_by_block[alike, bootstrap.blocks[video]] += false_events
        labelled = collections.Counter(a.label for actions in truth.values() for a in actions)
        return cls(
            bootstrap.total_hours or 0.0,
            list(_THRESHOLDS),
            {name: labelled[name] for name in classes},
            {name: counts[name][0].tolist() for name in classes},
            {name: counts[name][1].tolist() for name in classes},
            [(bootstrap.rate(each) or (0, math.inf))[1] for each in false_by_block],
        )

    def best_thresholds(self) -> dict[str, float]:
        """By F1. A rare class takes the best for all classes together."""
        shared = self._best(list(self.actions), UNCALIBRATED_THRESHOLD)
        return {
            name: self._best([name], shared) if count >= _FEWEST_ACTIONS_TO_CALIBRATE else shared
            for name, count in self.actions.items()
        }

    def generous_thresholds(self, mode: str) -> dict[str, float]:
        """For actions that follow each other closely: the lowest one whose F1 is nearly the best.

        Their events keep each other out, so a low one costs little. It finds more on new people,
        whose scores are lower.
        """
        f1 = self._f1(list(self.actions))
        threshold = self.thresholds[np.argmax(f1 >= f1.max() - _NEARLY)]
        lowest = _LOWEST_THRESHOLD if mode == "stream" else _LOWEST_OFFLINE
        return dict.fromkeys(self.actions, max(threshold, lowest))

    def within(self, false_per_hour: float, usual: Mapping[str, float]) -> dict[str, float]:
        """Thresholds that keep a budget, and says what they cost against the `usual` ones.

        The classes share one. Each could be tuned to the few false events that were seen, but the
        interval would then no longer hold.
        """
        bounds = np.maximum.accumulate(self.most_false_per_hour[::-1])[::-1]
        true, false = self._totals(self.true_events), self._totals(self.false_events)
        allowed = np.flatnonzero(bounds <= max(false_per_hour, bounds[-1]))
        most_found = allowed[true[allowed] == true[allowed].max()]
        index = _middle_of_best(most_found, -false[most_found])
        threshold, minutes = (
            self.thresholds[index],
            f"{60 * self.hours:.1f} minutes of held-out video",
        )
        if bounds[index] <= false_per_hour:
            chosen = dict.fromkeys(usual, threshold)
            log.info(
                f"For {false_per_hour:g} false events an hour, the threshold is {threshold:g}. On "
                f"{minutes} that gave {false[index]}, which vouches for at most "
                f"{self.most_false_per_hour[index]:.3g} an hour. {self._cost(chosen, usual)}"
            )
            return chosen
        threshold = max(threshold, self._extrapolated(false_per_hour), *usual.values())
        chosen, needed = dict.fromkeys(usual, threshold), IF_NONE_SEEN / false_per_hour
        log.warning(
            f"{minutes} cannot vouch for {false_per_hour:g} false events an hour: that takes at "
            f"least {needed:.3g} hours without one. So the threshold is a strict guess, "
            f"{threshold:g}. {self._cost(chosen, usual)} To be sure, train with more videos in "
            "which nothing happens."
        )
        return chosen

    def _best(self, classes: Sequence[str], if_no_hits: float) -> float:
        if not (f1 := self._f1(classes)).any():
            return if_no_hits
        return max(self.thresholds[_middle_of_best(np.arange(len(f1)), f1)], _LOWEST_THRESHOLD)

    def _f1(self, classes: Sequence[str]) -> np.ndarray:
        """At each threshold, smoothed."""
        true, false = (
            self._totals({name: counts[name] for name in classes})
            for counts in (self.true_events, self.false_events)
        )
        f1 = 2 * true / np.maximum(sum(self.actions[name] for name in classes) + true + false, 1)
        return np.convolve(np.pad(f1, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")

    def _extrapolated(self, false_per_hour: float) -> float:
        """Above every false event, by as much as their numbers would need to go on falling."""
        false = np.maximum.accumulate(self._totals(self.false_events)[::-1])[::-1]
        if false[-1]:
            return 1.0
        logits = np.log(self.thresholds) - np.log1p(-np.array(self.thresholds))
        clear = int(np.count_nonzero(false))
        busy = max(0, int(np.count_nonzero(false >= _FALSE_EVENTS_FOR_SLOPE)) - 1)
        fall = math.log1p(false[busy])
        slope = np.clip(
            (logits[clear] - logits[busy]) / fall if fall else np.mean(_SLOPES), *_SLOPES
        )
        logit = logits[clear] + _CAUTION * slope * math.log(
            self.most_false_per_hour[clear] / false_per_hour
        )
        return math.ceil(1000 / (1 + math.exp(-logit))) / 1000

    def _cost(self, chosen: Mapping[str, float], usual: Mapping[str, float]) -> str:
        def found(thresholds: Mapping[str, float]) -> dict[str, int]:
            indices = {n: np.searchsorted(self.thresholds, t) for n, t in thresholds.items()}
            return {name: [*self.true_events[name], 0][index] for name, index in indices.items()}

        now, before, actions = found(chosen), found(usual), sum(self.actions.values())
        by_class = (f"{name} {now[name]} of {count}" for name, count in self.actions.items())
        return (
            f"Recall was {sum(now.values()) / actions:.0%} ({listing(by_class)}), against "
            f"{sum(before.values()) / actions:.0%} at the usual thresholds."
        )

    @staticmethod
    def _totals(by_class: Mapping[str, list[int]]) -> np.ndarray:
        return np.sum(list(by_class.values()), axis=0)


def _counts(
    held_out: Selection, video: str, classes: Sequence[str]
) -> Iterator[tuple[np.ndarray, str, int, int]]:
    """Thresholds that give the same events, by index, and a class's true and false ones there."""
    ranking, actions = sorted(held_out.found.get(video, ()), key=_SCORE), held_out.truth[video]

    @functools.cache
    def false_events(label: str, spans: tuple[tuple[float, float], ...]) -> int:
        true_spans = spans_of(action for action in actions if action.label == label)
        taken = detections_choose(np.array(spans), true_spans, np.array([OPERATING_TIOU]))
        return int((taken == NOTHING).sum())

    refused = np.searchsorted(list(map(_SCORE, ranking)), _THRESHOLDS)
    for count in np.unique(refused[refused < len(ranking)]):
        alike, by_class = np.flatnonzero(refused == count), collections.defaultdict(list)
        thresholds = dict.fromkeys(classes, _THRESHOLDS[alike[0]])
        events = events_of(ranking[count:], thresholds, held_out.mode or "", held_out.relations)
        for event in sorted(events, key=_SCORE, reverse=True):
            by_class[event.label].append((event.start_s, event.end_s))
        for label, spans in by_class.items():
            false = false_events(label, tuple(spans))
            yield alike, label, len(spans) - false, false


def _middle_of_best(indices: np.ndarray, values: np.ndarray) -> int:
    """Of equally good thresholds, the one with the most room on both sides."""
    best = indices[values >= values.max() - 1e-9]
    return int(best[len(best) // 2])


def choose_thresholds(
    usual: Mapping[str, float],
    curve: Curve | None,
    min_score: MinScore | None,
    false_per_hour: float | None,
) -> dict[str, float]:
    """The `usual` ones, with what the user has asked for in their place."""
    shared, by_name = _check(min_score, false_per_hour)
    if false_per_hour is not None:
        if not curve:
            raise InputError(
                "--false_per_hour needs the curves of held-out videos, and this model has none. "
                "Train it again, with actions in at least two videos, or give --min_score."
            )
        return curve.within(false_per_hour, usual)
    chosen = dict(usual) if shared is None else dict.fromkeys(usual, shared)
    spellings = {name.casefold(): name for name in usual}
    for name, score in by_name.items():
        require(
            name in usual or name.casefold() in spellings,
            f"--min_score names '{name}', but the classes are {listing(usual, 20)}.",
        )
        chosen[name if name in usual else spellings[name.casefold()]] = score
    return chosen


def _check(min_score: object, false_per_hour: object) -> tuple[float | None, dict[str, float]]:
    """Returns the threshold for every class, and those that are given by name."""
    if false_per_hour is not None:
        require(min_score is None, "Give --min_score or --false_per_hour, not both.")
        require(
            isinstance(false_per_hour, numbers.Real) and 0 < float(false_per_hour) < math.inf,
            "--false_per_hour must be a number above 0. One a day is 0.04.",
        )
    if min_score is None:
        return None, {}
    wrong = f"--min_score must be from 0 to 1, as in 0.3 or 0.3,fall=0.6, and not {min_score}."
    pairs = list(min_score.items()) if isinstance(min_score, Mapping) else _pairs(str(min_score))
    try:
        scores = {str(name): float(score) for name, score in pairs}
    except (TypeError, ValueError):
        raise InputError(wrong) from None
    require(len(scores) == len(pairs) and all(0 <= each <= 1 for each in scores.values()), wrong)
    return scores.pop("", None), scores


def _pairs(text: str) -> list[tuple[str, Any]]:
    """Names and scores, with no name for every class. A class's name may hold a comma."""
    items = re.findall(rf"\s*({_NUMBER}|.*?=\s*{_NUMBER}|.+)\s*(?:[,;]|$)", text.strip(" ,;"))
    parts = (item.rpartition("=") for item in items or [text])
    return [(name.strip(), score) for name, _, score in parts]
