"""Chooses each class's threshold, by F1."""

from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.scoring.matching import Matches

UNCALIBRATED_THRESHOLD = 0.4

_FEWEST_ACTIONS_FOR_OWN_THRESHOLD = 10
_LOWEST_THRESHOLD = 0.25  # Suppression leaves a near copy of a sure event almost this much.


def choose_thresholds(matches: Mapping[str, Matches], classes: Sequence[str]) -> dict[str, float]:
    """Each class's best threshold. A rare one takes the best for all classes together."""
    shared = _best_threshold(list(matches.values()), UNCALIBRATED_THRESHOLD)
    return {
        name: _best_threshold([matches[name]], shared)
        if name in matches and matches[name].actions >= _FEWEST_ACTIONS_FOR_OWN_THRESHOLD
        else shared
        for name in classes
    }


def _best_threshold(matches: Sequence[Matches], if_no_hits: float) -> float:
    """The one with the best F1, halfway between the last detection kept and the first refused."""
    scores = np.concatenate([own.scores for own in matches])
    order = np.argsort(-scores)
    hits = np.concatenate([own.hits[-1] for own in matches])[order]
    if not hits.any():
        return if_no_hits
    actions = sum(own.actions for own in matches)
    last = int((2 * hits.cumsum() / (actions + np.arange(1, len(hits) + 1))).argmax())
    best = round(float(np.append(scores[order], 0)[last : last + 2].mean()), 4)
    return max(best, _LOWEST_THRESHOLD)
