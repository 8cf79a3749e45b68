"""Makes the inputs and the Keras outputs of a bundle's self-check.

A bundle is handed on, so the inputs are generated, and show nothing of the user's videos.
"""

import numpy as np
from keras import ops

from ssn_tf.deploy.graphs import temporal_function
from ssn_tf.model.network import SSN
from ssn_tf.runtime.self_check import Reference
from ssn_tf.video.feature_files import FeatureTiming
from ssn_tf.video.generated import cluttered_frames
from ssn_tf.video.sampling import Sampling, sample
from ssn_tf.video.snippets import make_snippets

_SNIPPETS, _CANDIDATES = 8, 24


def make_reference(model: SSN, sampling: Sampling | FeatureTiming) -> Reference:
    """Takes the snippets whose features are least alike."""
    if isinstance(sampling, Sampling):
        pixels = np.stack([_snippet(seed, sampling, model.streams) for seed in range(_CANDIDATES)])
        features = model.encode(pixels).numpy()
    else:
        [branch], rng = model.branches, np.random.default_rng(0)
        noise = rng.standard_normal((_CANDIDATES, model.feature_size), np.float32)
        pixels, features = None, noise / branch.scale.numpy() + branch.mean.numpy()
    distances = np.linalg.norm(features[:, None] - features, axis=-1)
    chosen = [int(distances.sum(axis=1).argmax())]
    while len(chosen) < _SNIPPETS and (nearest := distances[chosen].min(axis=0)).any():
        chosen.append(int(nearest.argmax()))
    chosen.sort()
    both = np.stack([features[chosen], features[chosen[::-1]]])
    responses = temporal_function(model)(both, np.zeros((2, *model.state_shape), np.float32))
    snippets = np.zeros(0, np.uint8) if pixels is None else pixels[chosen]
    return Reference(snippets, both[0], ops.convert_to_numpy(responses["responses"]))


def _snippet(seed: int, sampling: Sampling, streams: tuple[str, ...]) -> np.ndarray:
    steps = 2 * sampling.frames_per_snippet
    frames = cluttered_frames(seed, sampling.picture_size, steps, sampling.frame_grid.seconds(1.0))
    _, second, *_ = make_snippets(sample(frames, sampling, "The self-check"), sampling, streams)
    return second.pixels
