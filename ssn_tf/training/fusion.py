"""Chooses the weights that mix the modalities, by the mAP of held-out videos."""

from collections.abc import Callable, Sequence

import numpy as np

from ssn_tf.core.errors import progress
from ssn_tf.scoring.metrics import Precisions
from ssn_tf.video.sampling import SUBJECT

Fusion = tuple[float, ...]  # A weight for each modality.

_RGB_SHARES = (0.0, 0.2, 0.35, 0.5, 0.75, 1.0)
_USUAL_RGB_SHARE = 0.2
_WORTH_OF_A_MODALITY = 0.01  # In mAP. A second one doubles the encoder's cost.
_WORTH_OF_OTHER_CAMERAS = 0.2  # Of their mAP, against that of the user's own.
_LARGEST_LOSS, _LARGEST_POSSIBLE_LOSS = 0.025, 0.06  # On the user's own camera, for their sake.


def best_fusion(mean_ap: Callable[[Fusion], Precisions], modalities: Sequence[str]) -> Fusion:
    """The usual one, unless the videos show beyond their noise that another is better.

    A modality is dropped only if they show that this costs little.
    """
    options = list(dict.fromkeys(_fusion(modalities, share) for share in _RGB_SHARES))
    if SUBJECT in modalities:  # It stays, since the others' rows and the boxes come from it.
        options = [option for option in options if option[-1]]
    if len(options) == 1:
        return options[0]
    maps = {option: mean_ap(option) for option in progress("Validating", "fusion", options)}

    def gains(option: Fusion, rival: Fusion, least: float) -> bool:
        interval = maps[option].gain_over(maps[rival])
        return interval is not None and interval[0] > least

    # A few videos give a jagged curve, so an option is judged together with its neighbours.
    averages = np.pad([each.average for each in maps.values()], 1, "edge")
    best = options[np.convolve(averages, [0.25, 0.5, 0.25], "valid").argmax()]
    usual = usual_fusion(modalities)
    chosen = best if gains(best, usual, 0) else usual
    cheaper = (each for each in options if 0 in each and gains(each, chosen, -_WORTH_OF_A_MODALITY))
    return max(cheaper, key=lambda option: maps[option].average, default=chosen)


def _fusion(modalities: Sequence[str], rgb_share: float) -> Fusion:
    """The modalities of motion share the rest equally. Without RGB, the first stands in for it."""
    if len(modalities) == 1:
        return (1.0,)
    lead = "rgb" if "rgb" in modalities else modalities[0]
    rest = round((1 - rgb_share) / (len(modalities) - 1), 3)
    return tuple(rgb_share if modality == lead else rest for modality in modalities)


def usual_fusion(modalities: Sequence[str]) -> Fusion:
    return _fusion(modalities, _USUAL_RGB_SHARE)


def fusion_for_any_camera(
    chosen: Fusion,
    mean_ap: Callable[[Fusion], Precisions],
    altered_map: Callable[[Fusion], float],
    modalities: Sequence[str],
) -> Fusion:
    """The subject alone, if it gains much on altered videos and loses little on them as they are.

    Otherwise the whole picture tells something, as it does in one fixed room, and it stays.
    """
    alone = tuple(float(modality == SUBJECT) for modality in modalities)
    if alone == chosen or not (interval := mean_ap(alone).gain_over(mean_ap(chosen))):
        return chosen
    loss = mean_ap(chosen).average - mean_ap(alone).average
    if loss > _LARGEST_LOSS or interval[0] < -_LARGEST_POSSIBLE_LOSS:
        return chosen
    gain = altered_map(alone) - altered_map(chosen)
    return alone if loss < _WORTH_OF_A_MODALITY + _WORTH_OF_OTHER_CAMERAS * gain else chosen
