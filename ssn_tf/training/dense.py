"""The dense step: a temporal model and the heads learn from a fixed encoder's features."""

import functools
import math
from collections.abc import Sequence

import keras

from ssn_tf.data.dense import WindowSampler
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import dense_losses
from ssn_tf.model.ssn import SSN, Branch
from ssn_tf.model.stpp import STPP
from ssn_tf.model.temporal import CausalTCN
from ssn_tf.training.config import Plan
from ssn_tf.training.loop import Task, Tensors
from ssn_tf.training.trainer import Input, Trainer, encoders_of

_WARM_UP_SHARE = 0.1


def train_dense(trainer: Trainer, inputs: Sequence[Input]) -> SSN:
    """Trains the modalities together, each on its own loss."""
    plan, config = trainer.plan, trainer.plan.config
    keras.utils.set_random_seed(config.seed)
    with trainer.strategy.scope():
        model = SSN(encoders_of(inputs), [_branch(plan, source) for source in inputs])
    store = trainer.training_store(model, range(plan.views))
    settings = plan.views, plan.anchors, plan.dropout, config.seed
    task = Task(
        "Dense step",
        [variable for branch in model.branches for variable in branch.trainable_variables],
        WindowSampler(plan.dataset.training, store, *settings).example,
        functools.partial(dense_batch_losses, model, config.incomplete_iou),
        functools.partial(_optimizer, plan),
        plan.steps,
        config.batch_size,
        "learning_rate",
    )
    schedule = plan.steps, config.batch_size, config.learning_rate, config.weight_decay
    lengths = config.shortest_s, config.longest_s
    candidates = plan.anchors.look_ahead, *lengths, config.incomplete_iou
    shape = config.pyramid, config.context, plan.pyramid.edge, config.channels, config.dilations
    sources = [(each.modality, each.id) for each in inputs]
    trainer.fit("dense", task, schedule, plan.dropout, candidates, shape, sources)
    return model


def dense_batch_losses(model: SSN, incomplete_iou: float, batch: Tensors) -> Tensors:
    features, keep, losses = model.by_source(batch["features"]), model.by_source(batch["keep"]), {}
    for branch in model.branches:
        outputs = branch(
            features[branch.source], batch["spans"], keep[branch.source], batch["mirrored"]
        )
        of_branch = dense_losses(outputs, batch["ious"], batch["targets"], incomplete_iou)
        for name, value in of_branch.items():
            losses[f"{branch.modality}/{name}"] = value
    return losses


def _branch(plan: Plan, source: Input) -> Branch:
    causal = CausalTCN(plan.config.channels, plan.config.dilations, name="causal")
    stpp = STPP(plan.pyramid, plan.anchors.look_ahead, name="stpp")
    heads = Heads(len(plan.dataset.classes), plan.pyramid.course_parts, name="heads")
    return Branch(
        source.modality, source.source, source.size, causal, stpp, heads, name=source.modality
    )


def _optimizer(plan: Plan) -> keras.optimizers.Optimizer:
    warm_up, peak = math.ceil(plan.steps * _WARM_UP_SHARE), plan.config.learning_rate
    schedule = keras.optimizers.schedules.CosineDecay(
        peak / 25, max(1, plan.steps - warm_up), warmup_target=peak, warmup_steps=warm_up
    )
    return keras.optimizers.AdamW(schedule, plan.config.weight_decay)
