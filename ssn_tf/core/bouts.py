"""Bouts: stretches in which a class stays likely, snippet by snippet. Units are snippets.

A snippet is evidence for a class from -1 to 1. A bout begins with evidence for it, and its end is
where the sum was highest. It is over once the sum has fallen far enough from there, or
once a class that excludes it has been likely for half of one of its short actions:

    sum of the        ,-.,--.
    evidence      ,--'       `.     } its patience
                ,'             `
              start         end  closed
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ssn_tf.core.segments import Segments

LEAST_LIKELIHOOD = 0.5  # Of any bout, since its evidence is above 0.

_LEAST_PATIENCE = 1.5
_PATIENCE_SHARE = 0.2  # Of a bout's length. It delays the bout's report.
_BEYOND_LABELS = 2.0  # Times a class's longest action. Candidates have not learnt longer ones.
_UNSEEN_PAUSE = 2.0
_REPEATING_SHARE = 0.1  # Of a class's actions, which the next follows with no pause to be seen.


@dataclasses.dataclass(frozen=True)
class BoutLimits:
    """By class."""

    shortest: Sequence[float]  # Of its usual actions.
    longest: Sequence[float]  # A longer bout is a state: one event, in place of the candidates.
    pauses: Sequence[float]  # The most patience. 0 for repetitions, which a bout would join.

    @classmethod
    def of(cls, videos: Sequence[Segments], classes: int, longest: float) -> "BoutLimits":
        """From each video's actions. `longest` is the longest candidate."""
        lengths, gaps = ([list[float]() for _ in range(classes)] for _ in range(2))
        for actions in videos:
            for label in set(actions.classes.tolist()):
                spans = actions.spans[actions.classes == label]
                lengths[label] += np.diff(spans).ravel().tolist()
                starts, ends = np.sort(spans, axis=0).T
                between = starts[1:] - ends[:-1]  # A deep overlap is two people's, and no pause.
                gaps[label] += between[between > -_UNSEEN_PAUSE].tolist()

        def pause(label: int) -> float:
            if not lengths[label]:  # A fold may lack a class.
                return 0.0
            if np.less(gaps[label], _UNSEEN_PAUSE).sum() > _REPEATING_SHARE * len(lengths[label]):
                return 0.0
            short = np.percentile(gaps[label] or longest, 3)
            return max(_LEAST_PATIENCE, float(min(short, longest) / 2))

        limits = [min(longest, _BEYOND_LABELS * max(each or [longest])) for each in lengths]
        shortest = [float(np.percentile(each or longest, 10)) for each in lengths]
        return cls(shortest, limits, [pause(label) for label in range(classes)])


@dataclasses.dataclass
class Bout:
    label: int
    start: int
    end: int
    evidence: float = 0.0  # The sum up to its end.
    fallen: float = 0.0  # Since then.
    contested: float = 0.0  # By rivals. At 1, one of them has taken over.
    closed: float = math.inf  # When it was known to be over.
    outgrown: float = math.inf  # When it became a state,
    early_score: float = 0.0  # and its likelihood until then.

    @property
    def likelihood(self) -> float:
        """The mean."""
        return (1 + self.evidence / (self.end - self.start)) / 2

    @property
    def is_state(self) -> bool:
        return self.outgrown < math.inf


class BoutFinder:
    """Follows one subject. Its bouts do not depend on how the snippets are cut into pushes."""

    def __init__(self, limits: BoutLimits, rivals: np.ndarray, patience: int) -> None:
        """Even a short bout has this much `patience`, if its class's pauses allow."""
        enough = np.maximum(np.divide(limits.shortest, 2), _LEAST_PATIENCE)
        self._threats = (rivals & ~np.eye(len(rivals), dtype=bool)) / enough  # [K, K]
        self._limits, self._patience = limits, patience
        self._followed = np.greater(limits.pauses, 0)
        self._open: dict[int, Bout] = {}

    def push(self, likelihoods: np.ndarray, first: int) -> list[Bout]:
        """Takes [time, K] from snippet `first` on. Returns the new bouts, and updates the open."""
        evidence, begun = 2 * likelihoods - 1, []
        promising = np.flatnonzero((evidence.max(axis=0) > 0) & self._followed).tolist()
        for label in sorted({*promising, *self._open}):
            bout = self._open.pop(label, None)
            threats = (evidence.clip(0) @ self._threats[label]).tolist()
            pairs = zip(evidence[:, label].tolist(), threats, strict=True)
            for now, (value, threat) in enumerate(pairs, first + 1):
                if not bout and value > 0:
                    begun.append(bout := Bout(label, now - 1, now))
                if bout and not self._goes_on(bout, value, threat, now):
                    bout.closed, bout = now, None
            if bout:
                self._open[label] = bout
        return begun

    def _goes_on(self, bout: Bout, evidence: float, threat: float, now: int) -> bool:
        longest, pause = self._limits.longest[bout.label], self._limits.pauses[bout.label]
        bout.fallen -= evidence
        bout.contested = 0.0 if evidence > 0 else bout.contested + threat
        if bout.fallen < 0:
            bout.end, bout.evidence, bout.fallen = now, bout.evidence - bout.fallen, 0.0
            if now - bout.start > longest and not bout.is_state:
                bout.outgrown, bout.early_score = now, bout.likelihood
            return True
        patience = max(self._patience, _PATIENCE_SHARE * (bout.end - bout.start))
        is_lost = bout.contested >= 1 or now - bout.end > max(longest, 2 * pause)
        return bout.fallen < min(patience, pause, bout.evidence) and not is_lost
