"""Scores early warnings: how soon they come, and how often they are false."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.core.segments import Event
from ssn_tf.scoring.matching import Truth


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
        for warning in sorted(started.get(video, ()), key=lambda own: own.end_s):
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
