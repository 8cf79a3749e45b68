"""Runs a trained model over the validation videos' cached features."""

import dataclasses

import numpy as np

from ssn_tf.core.geometry import Geometry
from ssn_tf.core.segments import Event
from ssn_tf.data.corpus import Corpus
from ssn_tf.data.features import FeatureCache
from ssn_tf.deploy.graphs import temporal_function
from ssn_tf.model.network import SSN
from ssn_tf.runtime.events import EventFinder, Mode, Readout
from ssn_tf.scoring.selection import WHOLE_CURVE_SCORE

_CHUNK = 256


@dataclasses.dataclass(frozen=True)
class Validator:
    model: SSN
    corpus: Corpus
    cache: FeatureCache
    geometry: Geometry

    def find(self, fusion: tuple[float, ...], mode: Mode) -> dict[str, list[Event]]:
        """What `detect --min_score=0.01` would find with these fusion weights, by video."""
        model, grid = SSN(self.model.branches, fusion), self.corpus.sampling.grid
        readout = Readout(self.corpus.classes, grid, self.geometry, model.response_bias())
        respond, found = temporal_function(model), {}
        for clip in self.corpus.validation:
            features, finder, events = self.cache.load(clip.shard), EventFinder(readout, mode), []
            state = np.zeros((1, *model.state_shape), np.float32)
            ends_s = grid.seconds(np.arange(len(features)) + 1.0)
            known_s = np.minimum(ends_s, clip.shard.duration_s)
            for start in range(0, len(features), _CHUNK):
                chunk = slice(start, start + _CHUNK)
                outputs = respond(features[None, chunk].astype(np.float32), state)
                events += finder.push(outputs["responses"].numpy()[0], known_s[chunk])
                state = outputs["next_state"]
            events += finder.finish()
            found[clip.labels.name] = [own for own in events if own.score >= WHOLE_CURVE_SCORE]
        return found
