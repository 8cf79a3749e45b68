"""The dense step: a temporal model and the heads learn from a fixed encoder's features."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import keras
import numpy as np

from ssn_tf.data.cache import EMPTY, View
from ssn_tf.data.dense import WindowSampler
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import dense_losses
from ssn_tf.model.ssn import SSN, Branch
from ssn_tf.model.stpp import STPP
from ssn_tf.model.temporal import CausalTCN, CentredTCN
from ssn_tf.training.loop import Task, Tensors
from ssn_tf.training.plan import Plan
from ssn_tf.training.trainer import Input, Trainer, encoders_of
from ssn_tf.video.sampling import SUBJECT

_WARM_UP_SHARE = 0.1


def train_dense(trainer: Trainer, inputs: Sequence[Input]) -> tuple[SSN, list[SSN]]:
    """The finished network and, for each fold, one that has not seen it. They share the features.

    The first is the folds' branches together, which are more accurate than one more fit would be.
    """
    plan, folds = trainer.plan, []
    parts = [plan.fold(index) for index in range(len(plan.dataset.folds))]
    for number, part in enumerate(parts, 1):
        without = dataclasses.replace(trainer, plan=part)
        folds.append(_fit(without, inputs, number, f"Dense step, fold {number} of {len(parts)}"))
    if parts and all(_has_learnt_as(plan, part) for part in parts):
        branches = [branch for fold in folds for branch in fold.branches]
        return SSN(encoders_of(inputs), branches), folds
    return _fit(trainer, inputs, 0, "Dense step"), folds


def _has_learnt_as(plan: Plan, fold: Plan) -> bool:
    """A fold that has never seen a class, or two classes at once, would outvote the others."""
    has_every_class = len(set(fold.dataset.actions.classes)) == len(plan.dataset.classes)
    return has_every_class and fold.relations.coinciding == plan.relations.coinciding


def _fit(trainer: Trainer, inputs: Sequence[Input], fold: int, title: str) -> SSN:
    """Each modality has its own loss. Fold 0 has all the training videos.

    Those of the whole picture learn the user's own camera, on which place and size may tell the
    classes apart. The subject's also learns the wide views, so that it is ready for any camera.
    """
    plan, name = trainer.plan, f"fold_{fold}" if fold else "dense"
    keras.utils.set_random_seed((plan.config.seed + fold) % 2**32)
    with trainer.strategy.scope():
        model = SSN(encoders_of(inputs), [_branch(plan, source) for source in inputs])
    views = [*plan.near_views, *[EMPTY] * bool(model.encoders)]
    store = trainer.training_store(model, views + plan.wide_views)
    drawing = plan.anchors, plan.candidates_per_window, plan.distortion, plan.config.seed

    def windows(views: Sequence[View], columns: slice) -> WindowSampler:
        videos, classes = plan.dataset.training, len(plan.dataset.classes)
        return WindowSampler(videos, classes, store, views, columns, *drawing)

    if count := len(inputs) - (SUBJECT in plan.modalities):
        whole = SSN([], model.branches[:count])
        sampler = windows(views, slice(whole.feature_size))
        _teach(trainer, whole, inputs[:count], sampler, name, title)
    if inputs[count:]:
        subject = SSN([], model.branches[count:])
        columns = slice(-subject.feature_size, None)  # It is the last, and a wide view's only one.
        sampler = windows(views + plan.wide_views, columns)
        _teach(trainer, subject, inputs[count:], sampler, f"{name}_subject", f"{title}, subject")
    return model


def _teach(
    trainer: Trainer,
    model: SSN,
    inputs: Sequence[Input],
    sampler: WindowSampler,
    name: str,
    title: str,
) -> None:
    plan, config = trainer.plan, trainer.plan.config
    competing = plan.relations.competing(plan.dataset.classes)
    task = Task(
        title,
        [variable for branch in model.branches for variable in branch.trainable_variables],
        sampler.example,
        functools.partial(dense_batch_losses, model, competing, config.incomplete_iou),
        functools.partial(_optimizer, plan),
        plan.steps,
        config.batch_size,
        "learning_rate",
    )
    schedule = plan.steps, config.batch_size, config.learning_rate, plan.weight_decay
    lengths = config.shortest_s, config.longest_s
    candidates = plan.anchors.look_ahead, *lengths, config.incomplete_iou
    shape = config.pyramid, config.context, plan.pyramid.edge, config.channels, plan.dilations
    sources = [(each.modality, each.id) for each in inputs]
    sources += [(SUBJECT, None)] * (
        SUBJECT in plan.modalities
    )  # Which changes every branch's rows.
    heads = config.offline_model, config.states, plan.relations.coinciding
    trainer.fit(name, task, schedule, tuple(plan.distortion), candidates, shape, sources, heads)


def dense_batch_losses(
    model: SSN, competing: np.ndarray, incomplete_iou: float, batch: Tensors
) -> Tensors:
    features, keep, losses = model.by_source(batch["features"]), model.by_source(batch["keep"]), {}
    truth = batch["ious"], batch["targets"], batch["present"], competing, incomplete_iou
    for branch in model.branches:
        inputs = features[branch.source], batch["spans"], keep[branch.source], batch["mirrored"]
        for each in filter(None, (branch, branch.offline)):
            for name, value in dense_losses(each(*inputs), *truth).items():
                losses[f"{each.name}/{name}"] = value
    return losses


def _branch(plan: Plan, source: Input) -> Branch:
    config, classes = plan.config, len(plan.dataset.classes)

    def branch(name: str, temporal: CausalTCN | CentredTCN, twin: Branch | None = None) -> Branch:
        stpp = STPP(plan.pyramid, plan.anchors.look_ahead, name="stpp")
        heads = Heads(
            classes, plan.pyramid.course_parts, judges_presence=config.states, name="heads"
        )
        inputs = source.modality, source.source, source.size
        return Branch(*inputs, temporal, stpp, heads, twin, name=name)

    twin = None
    if config.offline_model:
        centred = CentredTCN(config.channels, plan.dilations, name="centred")
        twin = branch(f"{source.modality}_offline", centred)
    return branch(source.modality, CausalTCN(config.channels, plan.dilations, name="causal"), twin)


def _optimizer(plan: Plan) -> keras.optimizers.Optimizer:
    warm_up, peak = math.ceil(plan.steps * _WARM_UP_SHARE), plan.config.learning_rate
    schedule = keras.optimizers.schedules.CosineDecay(
        peak / 25, max(1, plan.steps - warm_up), warmup_target=peak, warmup_steps=warm_up
    )
    return keras.optimizers.AdamW(schedule, plan.weight_decay)
