"""What every step of training shares: the plan, the devices, the encoders and the folders."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from ssn_tf.core.files import fingerprint, sha256
from ssn_tf.data.features import FeatureCache, FeatureFiles, FeatureStore, statistics
from ssn_tf.deploy.graphs import encoder_function
from ssn_tf.model.encoders import find_weights, load_encoder
from ssn_tf.model.network import SSN
from ssn_tf.training.folder import RunFolder
from ssn_tf.training.loop import Records, Task, fit
from ssn_tf.training.plan import Plan
from ssn_tf.training.team import Team
from ssn_tf.video.sampling import Sampling
from ssn_tf.video.snippets import snippet_shape


@dataclasses.dataclass(frozen=True)
class Input:
    """What a branch reads: an encoder's features of one stream, or the user's features."""

    stream: str
    encoder: keras.Model | None
    size: int
    id: object = None  # Changes when the weights behind it would, but not with the processor.

    @property
    def source(self) -> str:
        return self.encoder.name if self.encoder else self.stream


def encoders_of(inputs: Iterable[Input]) -> list[keras.Model]:
    return [own.encoder for own in inputs if own.encoder]


@dataclasses.dataclass(frozen=True)
class Workshop:
    plan: Plan
    folder: RunFolder
    team: Team = dataclasses.field(default_factory=Team.alone)

    @property
    def strategy(self) -> tf.distribute.Strategy:
        return self.team.strategy

    @functools.cached_property
    def frozen_inputs(self) -> list[Input]:
        return self.new_inputs("encoder")

    def new_inputs(self, role: str) -> list[Input]:
        """A pretrained encoder for each stream, named after it and its `role`."""
        recipe, corpus, inputs = self.plan.recipe, self.plan.corpus, []
        if not isinstance(corpus.sampling, Sampling):
            return [Input(stream, None, corpus.feature_size) for stream in self.plan.streams]
        weights = find_weights(recipe.encoder, recipe.encoder_weights)
        for stream in self.plan.streams:
            shape = snippet_shape(corpus.sampling.image_size, [stream])
            with self.strategy.scope():
                encoder = load_encoder(recipe.encoder, weights, shape, f"{stream}_{role}")
            inputs.append(
                Input(stream, encoder, encoder.output_shape[-1], (recipe.encoder, sha256(weights)))
            )
        return inputs

    def store(self, model: SSN) -> FeatureStore:
        """The features of the model's encoders as they are now."""
        sampling = self.plan.corpus.sampling
        if not isinstance(sampling, Sampling):
            return FeatureFiles()
        graph = encoder_function(model)
        return FeatureCache(
            self.folder.features,
            lambda snippets: graph(snippets)["features"].numpy(),
            weights_id(weight for encoder in model.encoders for weight in encoder.weights),
            sampling,
            model.streams,
            self.plan.recipe.seed,
        )

    def training_store(self, model: SSN, views: Sequence[int]) -> FeatureStore:
        """The same, filled with these views of the training videos. Standardises by them."""
        store, clips = self.store(model), self.plan.corpus.training
        store.fill([(clip, view) for clip in clips for view in views])
        self.standardise(model, (rows for clip in clips for rows in store.read(clip)))
        return store

    def standardise(self, model: SSN, features: Iterator[np.ndarray]) -> None:
        if self.plan.recipe.standardise:
            means, deviations = map(model.by_source, statistics(features))
            for branch in model.branches:
                branch.adapt(means[branch.source], deviations[branch.source])

    def fit(self, name: str, task: Task, *settings: object) -> str:
        """Runs a task, unless it has been run with the same `settings` on the same data.

        Returns a hash of what was learnt, which a checkpoint holds to the bit.
        """
        folder, key = self.folder, self.key(settings)
        checkpoints, logs = (
            folder.step_folder(parent, name, key) for parent in (folder.checkpoints, folder.logs)
        )
        every_steps = self.plan.recipe.checkpoint_steps
        fit(self.team, task, Records(checkpoints, logs, every_steps, folder.publish))
        return weights_id(task.variables)

    def key(self, settings: object) -> str:
        """Of settings and the training data. Nothing that a network computes may be among them."""
        corpus, recipe = self.plan.corpus, self.plan.recipe
        data = [(clip.labels.key, clip.identity) for clip in corpus.training], corpus.sampling.key
        return fingerprint(data, recipe.seed, recipe.standardise, self.plan.views, settings)


def weights_id(weights: Iterable[keras.Variable]) -> str:
    digest = hashlib.sha256()
    for weight in weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()
