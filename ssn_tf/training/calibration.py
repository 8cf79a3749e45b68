"""Chooses the streams' fusion weights and the classes' thresholds, on the validation videos."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ssn_tf.core.progress import progress
from ssn_tf.data.corpus import Clip
from ssn_tf.labels.labels import class_names
from ssn_tf.runtime.readout import MODES, Mode
from ssn_tf.scoring.matching import Found, match
from ssn_tf.scoring.metrics import DEFAULT_TIOUS, OPERATING_TIOU, Scores, score, score_matches
from ssn_tf.scoring.thresholds import UNCALIBRATED_THRESHOLD, choose_thresholds

Fusion = tuple[float, ...]  # A weight a stream.

_RGB_SHARES = (0.0, 0.2, 0.35, 0.5, 0.75, 1.0)
_UNCALIBRATED_RGB_SHARE = 0.2
_WORTH_OF_A_STREAM = 0.005  # In mAP. A second stream doubles the encoder's cost.


@dataclasses.dataclass(frozen=True)
class Calibration:
    fusion: Fusion
    thresholds: dict[Mode, dict[str, float]]
    scores: dict[Mode, Scores]  # Empty where there was nothing to validate on.


def calibrate(
    find: Callable[[Fusion, Mode], Found],
    clips: Sequence[Clip],
    streams: Sequence[str],
    classes: Sequence[str],
    modes: Sequence[Mode] = MODES,
) -> Calibration:
    """Takes the fusion with the best mAP in the first mode, then the thresholds with the best F1.

    `find` gives the events of the clips.
    """
    if not class_names(clip.labels for clip in clips):
        thresholds = dict.fromkeys(classes, UNCALIBRATED_THRESHOLD)
        fusion = _fusion(streams, _UNCALIBRATED_RGB_SHARE)
        return Calibration(fusion, dict.fromkeys(modes, thresholds), {})

    truth = {clip.labels.name: clip.labels.actions for clip in clips}
    fusion = _best_fusion(lambda own: score(truth, find(own, modes[0])).average_map or 0.0, streams)
    duration_s = sum(clip.labelled_s for clip in clips)
    calibration = Calibration(fusion, {}, {})
    for mode in modes:
        matches = match(truth, find(fusion, mode), [*DEFAULT_TIOUS, OPERATING_TIOU])
        thresholds = calibration.thresholds[mode] = choose_thresholds(matches, classes)
        calibration.scores[mode] = score_matches(matches, DEFAULT_TIOUS, thresholds, duration_s)
    return calibration


def _best_fusion(average_map: Callable[[Fusion], float], streams: Sequence[str]) -> Fusion:
    options = list(dict.fromkeys(_fusion(streams, share) for share in _RGB_SHARES))
    if len(options) == 1:
        return options[0]
    maps = list(map(average_map, progress("Validating", len(options), "fusion", iterable=options)))
    # A few videos give a jagged curve, so an option is judged together with its neighbours.
    smoothed = np.convolve(np.pad(maps, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    return options[(smoothed - _WORTH_OF_A_STREAM * np.count_nonzero(options, axis=1)).argmax()]


def _fusion(streams: Sequence[str], rgb_share: float) -> Fusion:
    """The streams of motion share the rest equally. Without RGB, the first stands in for it."""
    if len(streams) == 1:
        return (1.0,)
    lead, rest = "rgb" if "rgb" in streams else streams[0], (1 - rgb_share) / (len(streams) - 1)
    return tuple(rgb_share if stream == lead else round(rest, 3) for stream in streams)
