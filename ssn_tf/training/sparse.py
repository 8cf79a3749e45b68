"""The sparse step, which is the paper's: actionness, TAG, and then SSN on those proposals."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from ssn_tf.core.errors import log, progress
from ssn_tf.core.grid import with_gaps, without_gaps
from ssn_tf.core.io import atomic_write, fingerprint, sha256
from ssn_tf.core.iterators import Computed
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.segments import Event
from ssn_tf.core.tag import sliding_windows, tag_proposals
from ssn_tf.data.augment import is_mirrored
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.sparse import FeatureReader, Kind, PixelReader, ProposalSampler, Reader
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import sparse_losses
from ssn_tf.model.ssn import SSN, Branch
from ssn_tf.model.stpp import STPP
from ssn_tf.run.folder import CHECKPOINTS, PROPOSALS
from ssn_tf.scoring.metrics import average_recall
from ssn_tf.scoring.results import UNLABELLED, read_proposals, write_proposals
from ssn_tf.training.distribute import on_gpus
from ssn_tf.training.loop import Task, Tensors
from ssn_tf.training.plan import Plan
from ssn_tf.training.trainer import Input, Trainer, encoders_of
from ssn_tf.video.sampling import Sampling

_MOMENTUM, _DECAY = 0.9, 0.1
_CLIP_NORM = 35.0
_PAPER_BATCH, _LONGEST_WARM_UP = 128, 100
_EXAMPLES_FOR_STATISTICS = 64
_PROPOSALS_FOR_RECALL = 200


@dataclasses.dataclass(frozen=True)
class Proposals:
    of: Callable[[VideoRecord], np.ndarray]  # Spans [N, 2] on the grid.
    id: object  # Changes when they would.
    actionness: SSN | None = None


@dataclasses.dataclass(frozen=True)
class SparseConfig:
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
    def ssn(cls, plan: Plan) -> "SparseConfig":
        config = plan.config
        return cls(
            "ssn",
            ("positive", "background") + ("incomplete",) * 6,
            9,
            plan.pyramid,
            plan.anchors.look_ahead,
            config.pooling,
            len(plan.dataset.classes),
            config.classifiers,
            config.regression,
            config.incomplete_is_active,
        )

    @classmethod
    def actionness(cls, plan: Plan) -> "SparseConfig":
        """A temporal segment network (Wang et al., 2016): the mean of three snippets."""
        classes = len(plan.dataset.classes) if plan.config.actionness == "by_class" else 1
        mix: tuple[Kind, ...] = ("positive", "background")
        return cls("actionness", mix, 3, Pyramid((1,), False), 1, "average", classes, 1, False)

    @property
    def key(self) -> tuple[object, ...]:
        parts = self.pyramid.levels, self.pyramid.context, self.pyramid.edge
        pooling = *parts, self.look_ahead, self.pooling
        heads = self.classes, self.classifiers, self.regression, self.incomplete_is_active
        return self.mix, self.segments, pooling, heads

    def branch(self, source: Input) -> Branch:
        stpp = STPP(self.pyramid, self.look_ahead, self.pooling, name="stpp")
        two = self.classifiers == 2
        parts = self.pyramid.course_parts if two else len(self.pyramid)
        heads = Heads(self.classes, parts, two, self.regression, name="heads")
        name = f"{source.modality}_{self.name}"
        return Branch(source.modality, source.source, source.size, None, stpp, heads, name=name)


def train_sparse(
    trainer: Trainer, sparse: SparseConfig, proposals: Proposals
) -> tuple[SSN, list[Input]]:
    """Trains one modality after another, each to its own schedule."""
    plan, config = trainer.plan, trainer.plan.config
    tuning = config.end_to_end and bool(plan.dataset.sampling.image_shape(()))
    inputs = trainer.new_inputs(f"{sparse.name}_encoder") if tuning else trainer.frozen_inputs
    with trainer.strategy.scope():
        model = SSN(encoders_of(inputs), [sparse.branch(source) for source in inputs])
    drawing = sparse.mix, sparse.segments, sparse.pyramid, sparse.look_ahead, config.seed
    sampler = ProposalSampler(plan.dataset.training, proposals.of, *drawing)
    readers = _pixel_readers(plan) if tuning else _feature_readers(trainer, model)
    schedules = config.sparse_steps, config.sparse_learning_rate, config.sparse_decay_steps
    trained = []
    for index, (source, branch) in enumerate(zip(inputs, model.branches, strict=True)):
        read = readers[index]
        example = functools.partial(sampler.example, read, source.size, config.sparse_dropout)
        encoder, alone = source.encoder if tuning else None, SSN(model.encoders, [branch])
        if encoder:
            snippets = (example(number)["inputs"] for number in range(_EXAMPLES_FOR_STATISTICS))
            encode = tf.function(alone.encode, autograph=False)
            trainer.standardise(alone, (encode(pixels).numpy() for pixels in snippets))
        steps, rate, decay_steps = (values[index % len(values)] for values in schedules)
        schedule = config.sparse_optimizer, rate, int(decay_steps), config.sparse_weight_decay
        mixed = encoder is not None and on_gpus(trainer.strategy)
        eased = sgd_easing(config.sparse_batch_size, int(steps)) if source.encoder else {}
        task = Task(
            f"Sparse step, {sparse.name}, {source.modality}",
            (encoder.trainable_variables if encoder else []) + branch.trainable_variables,
            example,
            functools.partial(sparse_batch_losses, encoder, branch, sparse.incomplete_is_active),
            functools.partial(sparse_optimizer, *schedule, mixed, **eased),
            int(steps),
            config.sparse_batch_size,
            "sparse_learning_rate",
            _CLIP_NORM,
            decodes=tuning,
        )
        examples = proposals.id, config.mirror, config.sparse_dropout
        settings = sparse.key, tuning, source.id, schedule, steps, task.batch_size
        with mixed_precision(encoder) if encoder and mixed else contextlib.nullcontext():
            learnt = trainer.fit(branch.name, task, examples, settings)
        trained.append(dataclasses.replace(source, id=learnt))
    return model, trained


def sparse_batch_losses(
    encoder: keras.Model | None, branch: Branch, incomplete_is_active: bool, batch: Tensors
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
        ohem,
        incomplete_is_active,
    )


def ohem(losses: tf.Tensor, among: tf.Tensor, one_in: int) -> tf.Tensor:
    """Online hard example mining: this replica's share of the whole batch's highest losses.

    Ties go by position.
    """
    replica = tf.distribute.get_replica_context()
    ours = tf.where(among, tf.stop_gradient(losses), -1.0)
    everyone = replica.all_gather(ours, axis=0)
    ranks = tf.argsort(tf.argsort(-everyone, stable=True))
    wanted = -(-tf.math.count_nonzero(everyone >= 0, dtype=tf.int32) // one_in)
    first = replica.replica_id_in_sync_group * tf.size(ours)
    return ranks[first : first + tf.size(ours)] < wanted


def sgd_easing(batch_size: int, steps: int) -> dict[str, Any]:
    """For SGD on video: the linear scaling rule and a warm-up (Goyal et al., 2017).

    At the paper's rates, a small batch's noise kills Inception's features within 100 steps.
    """
    return {
        "sgd_scale": min(1.0, batch_size / _PAPER_BATCH),
        "sgd_warm_up": min(_LONGEST_WARM_UP, math.ceil(steps / 10)),
    }


@dataclasses.dataclass(eq=False)
class _WarmedUp(keras.optimizers.schedules.LearningRateSchedule):
    schedule: keras.optimizers.schedules.LearningRateSchedule
    scale: float
    steps: int

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        share = ops.minimum(1.0, ops.cast(step + 1, "float32") / self.steps)
        return self.schedule(step) * self.scale * share


def sparse_optimizer(
    name: str,
    rate: float,
    decay_steps: int,
    penalty: float,
    mixed: bool,
    sgd_scale: float = 1.0,
    sgd_warm_up: int = 1,
) -> keras.optimizers.Optimizer:
    schedule = keras.optimizers.schedules.ExponentialDecay(rate, decay_steps, _DECAY, True)
    # Keras's weight decay bypasses the momentum, which multiplies an L2 penalty's pull.
    decay = penalty / (1 - _MOMENTUM)
    if name == "sgd":
        eased = _WarmedUp(schedule, sgd_scale, sgd_warm_up)
        optimizer = keras.optimizers.SGD(eased, _MOMENTUM, weight_decay=decay)
    else:
        optimizer = keras.optimizers.Adam(schedule, weight_decay=decay)
    return keras.optimizers.LossScaleOptimizer(optimizer) if mixed else optimizer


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
    sampling = cast(Sampling, plan.dataset.sampling)
    return [PixelReader(sampling, modality, plan.config.mirror) for modality in plan.modalities]


def _feature_readers(trainer: Trainer, model: SSN) -> Sequence[Reader]:
    plan = trainer.plan
    views = [view for view in plan.near_views if plan.config.mirror or not is_mirrored(view.number)]
    store, columns = trainer.training_store(model, views), np.arange(model.feature_size)
    return [FeatureReader(store, views, share) for share in model.by_source(columns).values()]


def make_proposals(trainer: Trainer) -> Proposals:
    config = trainer.plan.config
    dataset = trainer.plan.dataset
    longest = trainer.plan.anchors.longest
    grid = dataset.sampling.grid
    if path := config.proposal_file:
        spans_s = read_proposals(path, [video.name for video in dataset.videos])
        return Proposals(
            lambda video: without_gaps(grid.snippets(spans_s[video.name]), video.source.gaps),
            sha256(path),
        )
    windows = Proposals(
        lambda video: sliding_windows(video.source.snippets, longest, grid),
        ("sliding", config.longest_s),
    )
    if config.proposals == "sliding":
        return windows
    actionness, inputs = train_sparse(trainer, SparseConfig.actionness(trainer.plan), windows)
    return _grouped(trainer, actionness, [each.id for each in inputs])


def _grouped(trainer: Trainer, actionness: SSN, trained: object) -> Proposals:
    """Runs TAG on each video that has no file of spans and scores [N, 3] yet."""
    dataset = trainer.plan.dataset
    folder = trainer.folder.step_folder(CHECKPOINTS, "tag", trainer.key(trained))

    def path(video: VideoRecord) -> Path:
        return folder / f"{fingerprint(video.snippets_key)}.npy"

    videos = dataset.videos if trainer.cluster.is_chief else dataset.training
    store, missing = trainer.store(actionness), [v for v in videos if not path(v).exists()]
    classify = tf.function(
        SSN(actionness.encoders, actionness.branches, (), actionness.branches).actionness_logits,
        [tf.TensorSpec((None, actionness.feature_size))],
        autograph=False,
    )
    for video in progress("TAG", "video", missing):
        found = tag_proposals(np.vstack([classify(each.rows[:, 0]) for each in store.read(video)]))
        with atomic_write(path(video)) as draft:
            np.save(draft, np.column_stack([found.spans, found.scores]))
    if trainer.cluster.is_chief:
        _report(trainer, lambda video: np.load(path(video)))
    return Proposals(lambda video: np.load(path(video))[:, :2], trained, actionness)


def _report(trainer: Trainer, proposals: Callable[[VideoRecord], np.ndarray]) -> None:
    """Writes the validation videos' proposals into the run, and says how well they cover."""
    videos, seconds = trainer.plan.dataset.validation, trainer.plan.dataset.sampling.grid.seconds
    truth = {video.name: video.labels.actions for video in videos}

    def events_of(video: VideoRecord) -> list[Event]:
        found = proposals(video)
        rows = np.column_stack([with_gaps(found[:, :2], video.source.gaps), found[:, 2]]).tolist()
        return [
            Event(UNLABELLED, score, seconds(start), seconds(end)) for start, end, score in rows
        ]

    found = Computed({video.name: video for video in videos}, events_of)
    write_proposals(trainer.folder.work / PROPOSALS, found)
    if any(truth.values()):
        count = sum(len(proposals(video)) for video in videos) / len(videos)
        recall = np.average(
            [
                average_recall({name: actions}, found, _PROPOSALS_FOR_RECALL).of_each_videos_best
                for name, actions in truth.items()
                if actions
            ],
            weights=[len(actions) for actions in truth.values() if actions],
        )
        log.info(
            f"TAG: {count:.0f} proposals a validation video. The best {_PROPOSALS_FOR_RECALL} have "
            f"an average recall of {recall:.1%}."
        )
