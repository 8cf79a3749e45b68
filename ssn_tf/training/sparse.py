"""The sparse step, which is the paper's: linear heads, and the encoder, learn from proposals."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from ssn_tf.core.pyramid import Pyramid
from ssn_tf.data.corpus import Clip
from ssn_tf.data.readers import FeatureReader, PixelReader
from ssn_tf.data.sparse import Kind, ProposalSampler, Reader
from ssn_tf.data.views import is_mirrored
from ssn_tf.model.branch import Branch
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import sparse_losses
from ssn_tf.model.network import SSN
from ssn_tf.model.stpp import STPP
from ssn_tf.training.loop import Task, Tensors
from ssn_tf.training.plan import Plan
from ssn_tf.training.workshop import Input, Workshop, encoders_of
from ssn_tf.video.sampling import Sampling

_MOMENTUM, _DECAY = 0.9, 0.1
_CLIP_NORM = 35.0
_EXAMPLES_FOR_STATISTICS = 64


@dataclasses.dataclass(frozen=True)
class Lesson:
    """What is taught: SSN itself, or the actionness classifier, which is a small case of it."""

    name: str
    mix: tuple[Kind, ...]
    segments: int
    pyramid: Pyramid
    look_ahead: int
    pooling: str
    classes: int  # With 1, every action is of the same class.
    classifiers: int
    regression: bool
    incomplete_is_active: bool = True

    @classmethod
    def ssn(cls, plan: Plan) -> "Lesson":
        recipe = plan.recipe
        return cls(
            "ssn",
            ("positive", "background") + ("incomplete",) * 6,
            9,
            plan.pyramid,
            plan.geometry.look_ahead,
            recipe.pooling,
            len(plan.corpus.classes),
            recipe.classifiers,
            recipe.regression,
            recipe.incomplete_is_active,
        )

    @classmethod
    def actionness(cls, plan: Plan) -> "Lesson":
        """A temporal segment network (Wang et al., 2016): the mean of three snippets."""
        classes = len(plan.corpus.classes) if plan.recipe.actionness == "by_class" else 1
        mix: tuple[Kind, ...] = ("positive", "background")
        return cls("actionness", mix, 3, Pyramid((1,), False), 1, "average", classes, 1, False)

    @property
    def key(self) -> tuple[object, ...]:
        pooling = (
            self.pyramid.levels,
            self.pyramid.context,
            self.pyramid.edge,
            self.look_ahead,
            self.pooling,
        )
        heads = self.classes, self.classifiers, self.regression, self.incomplete_is_active
        return self.mix, self.segments, pooling, heads

    def branch(self, own: Input) -> Branch:
        stpp = STPP(self.pyramid, self.look_ahead, self.pooling, name="stpp")
        two = self.classifiers == 2
        parts = self.pyramid.course_parts if two else len(self.pyramid)
        heads = Heads(self.classes, parts, two, self.regression, name="heads")
        name = f"{own.stream}_{self.name}"
        return Branch(own.stream, own.source, own.size, None, stpp, heads, name=name)


def train_sparse(
    shop: Workshop, lesson: Lesson, proposals: Callable[[Clip], np.ndarray], proposals_id: object
) -> tuple[SSN, list[Input]]:
    """Trains one stream after another, each to its own schedule."""
    plan, recipe = shop.plan, shop.plan.recipe
    tuning = recipe.end_to_end and isinstance(plan.corpus.sampling, Sampling)
    inputs = shop.new_inputs(f"{lesson.name}_encoder") if tuning else shop.frozen_inputs
    with shop.strategy.scope():
        model = SSN(encoders_of(inputs), [lesson.branch(own) for own in inputs])
    sampler = ProposalSampler(
        plan.corpus.training,
        proposals,
        lesson.mix,
        lesson.segments,
        lesson.pyramid,
        lesson.look_ahead,
        recipe.seed,
    )
    readers = _pixel_readers(plan) if tuning else _feature_readers(shop, model)
    trained = []
    for index, (own, branch, read) in enumerate(zip(inputs, model.branches, readers, strict=True)):
        example = functools.partial(sampler.example, read, own.size, recipe.sparse_dropout)
        encoder, alone = own.encoder if tuning else None, SSN(model.encoders, [branch])
        if encoder:
            snippets = (example(number)["inputs"] for number in range(_EXAMPLES_FOR_STATISTICS))
            encode = tf.function(alone.encode, autograph=False)
            shop.standardise(alone, (encode(pixels).numpy() for pixels in snippets))
        steps, rate, decay_steps = (
            values[index % len(values)]
            for values in (
                recipe.sparse_steps,
                recipe.sparse_learning_rate,
                recipe.sparse_decay_steps,
            )
        )
        schedule = recipe.sparse_optimizer, rate, int(decay_steps), recipe.sparse_weight_decay
        mixed = encoder is not None and on_gpus(shop.strategy)
        task = Task(
            f"Sparse step, {lesson.name}, {own.stream}",
            (encoder.trainable_variables if encoder else []) + branch.trainable_variables,
            example,
            functools.partial(
                sparse_batch_losses,
                encoder,
                branch,
                incomplete_is_active=lesson.incomplete_is_active,
            ),
            functools.partial(sparse_optimizer, *schedule, mixed),
            int(steps),
            recipe.sparse_batch_size,
            "sparse_learning_rate",
            _CLIP_NORM,
            decodes=tuning,
        )
        examples = proposals_id, recipe.mirror, recipe.sparse_dropout
        settings = lesson.key, tuning, own.id, schedule, steps, task.batch_size
        with mixed_precision(encoder) if encoder and mixed else contextlib.nullcontext():
            learnt = shop.fit(branch.name, task, examples, settings)
        trained.append(dataclasses.replace(own, id=learnt))
    return model, trained


def sparse_batch_losses(
    encoder: keras.Model | None, branch: Branch, batch: Tensors, incomplete_is_active: bool = True
) -> Tensors:
    features = batch["inputs"]
    if encoder:
        _, segments, *shape = features.shape
        features = encoder(ops.cast(ops.reshape(features, (-1, *shape)), "float32"))
        features = ops.reshape(features, (-1, segments, branch.feature_size))
    outputs = branch(features, batch["spans"], batch["keep"], borders=batch["borders"])
    return sparse_losses(
        {name: value[:, 0] for name, value in outputs.items()},
        ops.minimum(batch["label"], branch.heads.classes),
        batch["complete"] > 0,
        batch["targets"],
        branch.heads,
        hardest_of_batch,
        incomplete_is_active,
    )


def hardest_of_batch(losses: tf.Tensor, among: tf.Tensor, one_in: int) -> tf.Tensor:
    """Marks this replica's share of the highest losses of the whole batch. Ties go by position."""
    replica = tf.distribute.get_replica_context()
    own = tf.where(among, tf.stop_gradient(losses), -1.0)
    everyone = replica.all_gather(own, axis=0)
    ranks = tf.argsort(tf.argsort(-everyone, stable=True))
    wanted = -(-tf.math.count_nonzero(everyone >= 0, dtype=tf.int32) // one_in)
    first = replica.replica_id_in_sync_group * tf.size(own)
    return ranks[first : first + tf.size(own)] < wanted


def sparse_optimizer(
    name: str, rate: float, decay_steps: int, penalty: float, mixed: bool
) -> keras.optimizers.Optimizer:
    schedule = keras.optimizers.schedules.ExponentialDecay(rate, decay_steps, _DECAY, True)
    # Keras's weight decay bypasses the momentum, which multiplies an L2 penalty's pull.
    decay = penalty / (1 - _MOMENTUM)
    if name == "sgd":
        optimizer = keras.optimizers.SGD(schedule, _MOMENTUM, weight_decay=decay)
    else:
        optimizer = keras.optimizers.Adam(schedule, weight_decay=decay)
    return keras.optimizers.LossScaleOptimizer(optimizer) if mixed else optimizer


def on_gpus(strategy: tf.distribute.Strategy) -> bool:
    return "GPU" in strategy.extended.worker_devices[0]


@contextlib.contextmanager
def mixed_precision(encoder: keras.Model) -> Iterator[None]:
    """The encoder computes in float16 for a while. Its weights and the heads stay float32."""
    try:
        for layer in encoder.layers:
            layer.dtype_policy = "mixed_float16"
        yield
    finally:
        for layer in encoder.layers:
            layer.dtype_policy = "float32"


def _pixel_readers(plan: Plan) -> Sequence[Reader]:
    sampling = cast(Sampling, plan.corpus.sampling)
    return [PixelReader(sampling, stream, plan.recipe.mirror) for stream in plan.streams]


def _feature_readers(shop: Workshop, model: SSN) -> Sequence[Reader]:
    plan = shop.plan
    views = [view for view in range(plan.views) if plan.recipe.mirror or not is_mirrored(view)]
    store, columns = shop.training_store(model, views), np.arange(model.feature_size)
    return [FeatureReader(store, views, own) for own in model.by_source(columns).values()]
