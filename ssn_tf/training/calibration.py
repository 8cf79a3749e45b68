"""Chooses the streams' fusion weights and the classes' thresholds, on the validation videos."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.core.geometry import Geometry
from ssn_tf.core.progress import progress
from ssn_tf.core.segments import Event
from ssn_tf.data.corpus import Clip, Corpus
from ssn_tf.data.features import FeatureCache
from ssn_tf.deploy.graphs import temporal_function
from ssn_tf.labels.labels import class_names
from ssn_tf.model.network import SSN
from ssn_tf.runtime.events import MODES, EventFinder, Mode, Readout
from ssn_tf.scoring.matching import Matches, match
from ssn_tf.scoring.metrics import OPERATING_TIOU, Scores, score
from ssn_tf.scoring.selection import WHOLE_CURVE_SCORE

UNCALIBRATED_THRESHOLD = 0.3

_RGB_SHARES = (0.0, 0.2, 0.35, 0.5, 0.75, 1.0)
_UNCALIBRATED_RGB_SHARE = 0.2
_WORTH_OF_A_STREAM = 0.005  # In mAP. A second stream doubles the encoder's cost.
_FEWEST_ACTIONS_FOR_OWN_THRESHOLD = 10
_CHUNK = 256


@dataclasses.dataclass(frozen=True)
class Calibration:
    fusion: tuple[float, ...]
    thresholds: dict[Mode, dict[str, float]]
    scores: dict[Mode, Scores]  # Empty where there was nothing to validate on.


def calibrate(model: SSN, corpus: Corpus, cache: FeatureCache, geometry: Geometry) -> Calibration:
    """Takes the fusion with the best streaming mAP, and then the thresholds with the best F1."""
    clips = corpus.validation
    if not class_names(clip.labels for clip in clips):
        thresholds = dict.fromkeys(corpus.classes, UNCALIBRATED_THRESHOLD)
        fusion = _fusion(model.streams, _UNCALIBRATED_RGB_SHARE)
        return Calibration(fusion, dict.fromkeys(MODES, thresholds), {})

    truth = {clip.labels.name: clip.labels.actions for clip in clips}
    options = list(dict.fromkeys(_fusion(model.streams, share) for share in _RGB_SHARES))
    bar = progress("Validating", len(options) + len(MODES), "pass")

    def detect(fusion: tuple[float, ...], mode: Mode) -> dict[str, list[Event]]:
        found = find_events(SSN(model.branches, fusion), corpus, cache, geometry, clips, mode)
        bar.update()
        return found

    def merit(fusion: tuple[float, ...]) -> float:
        average_map = score(truth, detect(fusion, "stream")).average_map or 0.0
        return average_map - _WORTH_OF_A_STREAM * np.count_nonzero(fusion)

    with bar:
        fusion = max(options, key=merit)
        found = {mode: detect(fusion, mode) for mode in MODES}
    chosen = {
        mode: choose_thresholds(match(truth, found[mode], [OPERATING_TIOU]), corpus.classes)
        for mode in MODES
    }
    duration_s = sum(clip.shard.duration_s for clip in clips)
    scores = {
        mode: score(truth, found[mode], thresholds=chosen[mode], duration_s=duration_s)
        for mode in MODES
    }
    return Calibration(fusion, chosen, scores)


def find_events(
    model: SSN,
    corpus: Corpus,
    cache: FeatureCache,
    geometry: Geometry,
    clips: Sequence[Clip],
    mode: Mode,
) -> dict[str, list[Event]]:
    """What `detect --min_score=0.01` finds, but from the cached features."""
    grid, found = corpus.sampling.grid, {}
    readout = Readout(corpus.classes, grid, geometry, model.response_bias())
    respond = temporal_function(model)
    for clip in clips:
        features, finder, events = cache.load(clip.shard), EventFinder(readout, mode), []
        state = np.zeros((1, *model.state_shape), np.float32)
        known_s = np.minimum(grid.seconds(np.arange(len(features)) + 1.0), clip.shard.duration_s)
        for start in range(0, len(features), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            outputs = respond(features[None, chunk].astype(np.float32), state)
            state = outputs["next_state"]
            events += finder.push(outputs["responses"][0].numpy(), known_s[chunk])
        events += finder.finish()
        found[clip.labels.name] = [event for event in events if event.score >= WHOLE_CURVE_SCORE]
    return found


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
    hits = np.concatenate([own.hits[0] for own in matches])[order]
    if not hits.any():
        return if_no_hits
    actions = sum(own.actions for own in matches)
    last = int((2 * hits.cumsum() / (actions + np.arange(1, len(hits) + 1))).argmax())
    return round(float(np.append(scores[order], 0)[last : last + 2].mean()), 4)


def _fusion(streams: Sequence[str], rgb_share: float) -> tuple[float, ...]:
    if len(streams) == 1:
        return (1.0,)
    return tuple(rgb_share if stream == "rgb" else round(1 - rgb_share, 2) for stream in streams)
