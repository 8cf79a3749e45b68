"""Reads the few snippets of a sparse example, all altered in the same way."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ssn_tf.data.corpus import Clip
from ssn_tf.data.features import FeatureStore
from ssn_tf.data.views import random_alteration
from ssn_tf.video.sampling import Sampling
from ssn_tf.video.snippets import make_snippets


@dataclasses.dataclass(frozen=True)
class PixelReader:
    """Decodes only those records, and for a frame difference the ones before them."""

    sampling: Sampling
    stream: str
    mirror: bool

    def __call__(self, clip: Clip, snippets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        alter = random_alteration(rng, mirrored=self.mirror and rng.random() < 0.5)
        back = int(self.stream == "difference")
        needed = {index: range(max(0, index - back), index + 1) for index in snippets.tolist()}
        records = sorted({record for own in needed.values() for record in own})
        read = clip.shard.read_at(records, flow=self.stream == "flow")
        samples = dict(zip(records, map(alter, read), strict=True))
        pixels = {}
        for index, own in needed.items():
            *_, last = make_snippets([samples[at] for at in own], self.sampling, [self.stream])
            pixels[index] = last.pixels
        return np.stack([pixels[index] for index in snippets.tolist()])


@dataclasses.dataclass(frozen=True)
class FeatureReader:
    store: FeatureStore
    views: Sequence[int]
    columns: np.ndarray  # One encoder's share of the store's features.

    def __call__(self, clip: Clip, snippets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows = self.store.load(clip, int(rng.choice(self.views)))
        return np.asarray(rows[snippets])[:, self.columns]
