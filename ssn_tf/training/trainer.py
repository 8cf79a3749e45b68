"""What the training steps share: their encoders, their features, and their checkpoints' keys."""

import dataclasses
import functools
import hashlib
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

import keras
import numpy as np
import tensorflow as tf

from ssn_tf.core.io import fingerprint, sha256
from ssn_tf.core.reach import copy_back, within_reach
from ssn_tf.data.cache import FeatureCache, FeatureFiles, FeatureStore, View, in_chunks, statistics
from ssn_tf.model.backbones import find_weights
from ssn_tf.model.pretrained import load_encoder
from ssn_tf.model.ssn import SSN
from ssn_tf.run.folder import CHECKPOINTS, FEATURES, LOGS, RunFolder
from ssn_tf.runtime.backends import onnx_session
from ssn_tf.training.distribute import Cluster, on_gpus
from ssn_tf.training.loop import Records, Task, fit
from ssn_tf.training.plan import Plan
from ssn_tf.video.sampling import MODALITY_CHANNELS, Sampling

_SNIPPETS_TO_CONVERT_FOR = 10_000
_CPU_BATCH = 16  # A larger one does not stay in the processor's cache.


@dataclasses.dataclass(frozen=True)
class Input:
    """What a branch reads: an encoder's features of one modality, or the user's features."""

    modality: str
    encoder: keras.Model | None
    size: int
    id: object = None  # Changes when the weights behind it would, but not with the processor.

    @property
    def source(self) -> str:
        return self.encoder.name if self.encoder else self.modality


def encoders_of(inputs: Iterable[Input]) -> list[keras.Model]:
    return [source.encoder for source in inputs if source.encoder]


@dataclasses.dataclass(frozen=True)
class Trainer:
    plan: Plan
    folder: RunFolder
    cluster: Cluster = dataclasses.field(default_factory=Cluster.alone)
    _encoders: dict[str, "_Encoder"] = dataclasses.field(default_factory=dict)  # By their weights.

    @property
    def strategy(self) -> tf.distribute.Strategy:
        return self.cluster.strategy

    @functools.cached_property
    def frozen_inputs(self) -> list[Input]:
        return self.new_inputs("encoder")

    def new_inputs(self, role: str) -> list[Input]:
        """A pretrained encoder for each modality, named after it and its `role`."""
        config, dataset, inputs = self.plan.config, self.plan.dataset, []
        for modality in self.plan.modalities:
            if not (shape := dataset.sampling.image_shape([modality])):
                return [Input(modality, None, dataset.feature_size)]
            weights = find_weights(config.encoder, config.encoder_weights)
            with self.strategy.scope():
                encoder = load_encoder(config.encoder, weights, shape, f"{modality}_{role}")
            size = encoder.output_shape[-1]
            inputs.append(Input(modality, encoder, size, (config.encoder, sha256(weights))))
        return inputs

    def store(self, model: SSN) -> FeatureStore:
        """The features of the model's encoders as they are now."""
        if not model.encoders:
            return FeatureFiles()
        snippets = sum(video.source.snippets for video in self.plan.dataset.videos)
        # An environment for S3 has no tf2onnx.
        converts = (
            snippets * self.plan.views >= _SNIPPETS_TO_CONVERT_FOR
            and not on_gpus(self.strategy)
            and importlib.util.find_spec("tf2onnx") is not None
        )
        ids = [weights_id(encoder.weights) for encoder in model.encoders]
        encoders = {  # Modalities with the same pretrained weights share one conversion.
            modality: self._encoders.setdefault(key, _Encoder(encoder, converts))
            for modality, encoder, key in zip(model.modalities, model.encoders, ids, strict=True)
        }

        def encode(modalities: Sequence[str], pixels: np.ndarray) -> np.ndarray:
            ends = np.cumsum([MODALITY_CHANNELS[name] for name in modalities])
            pairs = zip(modalities, np.split(pixels, ends[:-1], axis=-1), strict=True)
            return np.hstack([encoders[name](images) for name, images in pairs])

        return FeatureCache(
            self.folder.path / FEATURES,
            encode,
            fingerprint(ids),
            cast(Sampling, self.plan.dataset.sampling),
            model.modalities,
            self.plan.config.seed,
        )

    def training_store(self, model: SSN, views: Sequence[View]) -> FeatureStore:
        """The same, filled with these views of the training videos. Standardises by them."""
        store, videos = self.store(model), self.plan.dataset.training
        store.fill([(video, view) for video in videos for view in views])
        self.standardise(model, (rows for video in videos for rows in in_chunks(store.load(video))))
        return store

    def standardise(self, model: SSN, features: Iterator[np.ndarray]) -> None:
        if self.plan.config.standardise:
            means, deviations = map(model.by_source, statistics(features))
            for branch in model.branches:
                branch.adapt(means[branch.source], deviations[branch.source])

    def fit(self, name: str, task: Task, *settings: object) -> str:
        """Runs a task, unless it has been run with the same `settings` on the same data.

        Returns a hash of what was learnt, which a checkpoint holds to the bit.
        """
        folder, key = self.folder, self.key(settings)
        checkpoints, logs = (
            folder.step_folder(parent, name, key) for parent in (CHECKPOINTS, LOGS)
        )
        every_steps = self.plan.config.checkpoint_steps
        with (
            within_reach(checkpoints) as reachable_checkpoints,
            within_reach(logs, writes=True) as reachable_logs,
        ):

            def publish() -> None:
                copy_back(reachable_checkpoints, checkpoints)
                copy_back(reachable_logs, logs)
                folder.publish()

            records = Records(reachable_checkpoints, reachable_logs, every_steps, publish)
            fit(self.cluster, task, records)
        return weights_id(task.variables)

    def key(self, settings: object) -> str:
        """Of settings and the training data. Nothing that a network computes may be among them."""
        dataset, config = self.plan.dataset, self.plan.config
        videos = [(video.labels.key, video.snippets_key) for video in dataset.training]
        data = videos, dataset.sampling.key
        return fingerprint(data, config.seed, config.standardise, self.plan.views, settings)


@dataclasses.dataclass(frozen=True)
class _Encoder:
    """Images to features. It makes no graph until one is needed: the cache may be full."""

    encoder: keras.Model
    on_onnxruntime: bool  # Twice as fast on a CPU, after some seconds of converting.

    def __call__(self, snippets: np.ndarray) -> np.ndarray:
        return self._run(snippets)

    @functools.cached_property
    def _run(self) -> Callable[[np.ndarray], np.ndarray]:
        signature = [tf.TensorSpec(self.encoder.input_shape, tf.uint8, "snippets")]

        @tf.function(input_signature=signature, autograph=False)
        def graph(snippets: tf.Tensor) -> tf.Tensor:
            return self.encoder(tf.cast(snippets, tf.float32))

        if not self.on_onnxruntime:
            return lambda snippets: graph(snippets).numpy()
        from ssn_tf.model.convert import to_onnx

        session = onnx_session(to_onnx(graph).SerializeToString())

        def run(snippets: np.ndarray) -> np.ndarray:
            batches = np.split(snippets, range(_CPU_BATCH, len(snippets), _CPU_BATCH))
            return np.concatenate([session.run(None, {"snippets": each})[0] for each in batches])

        return run


def weights_id(weights: Iterable[keras.Variable]) -> str:
    digest = hashlib.sha256()
    for weight in weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()
