"""The dense step: a causal block and the heads learn from a fixed encoder's features."""

import functools
import math
from collections.abc import Sequence

import keras

from ssn_tf.data.windows import WindowSampler
from ssn_tf.model.branch import Branch
from ssn_tf.model.causal import CausalBlock
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import dense_losses
from ssn_tf.model.network import SSN
from ssn_tf.model.stpp import STPP
from ssn_tf.training.loop import Task, Tensors
from ssn_tf.training.plan import Plan
from ssn_tf.training.workshop import Input, Workshop, encoders_of

_WARM_UP_SHARE = 0.1


def train_dense(shop: Workshop, inputs: Sequence[Input]) -> SSN:
    """Trains the streams together, each on its own loss."""
    plan, recipe = shop.plan, shop.plan.recipe
    keras.utils.set_random_seed(recipe.seed)
    with shop.strategy.scope():
        model = SSN(encoders_of(inputs), [_branch(plan, own) for own in inputs])
    store = shop.training_store(model, range(plan.views))
    settings = plan.views, plan.geometry, plan.dropout, recipe.seed
    task = Task(
        "Dense step",
        [variable for branch in model.branches for variable in branch.trainable_variables],
        WindowSampler(plan.corpus.training, store, *settings).example,
        functools.partial(dense_batch_losses, model, recipe.incomplete_iou),
        functools.partial(_optimizer, plan),
        plan.steps,
        recipe.batch_size,
        "learning_rate",
    )
    schedule = plan.steps, recipe.batch_size, recipe.learning_rate, recipe.weight_decay
    candidates = (
        plan.geometry.look_ahead,
        recipe.shortest_s,
        recipe.longest_s,
        recipe.incomplete_iou,
    )
    shape = recipe.pyramid, recipe.context, plan.pyramid.edge, recipe.channels, recipe.dilations
    sources = [(each.stream, each.id) for each in inputs]
    shop.fit("dense", task, schedule, plan.dropout, candidates, shape, sources)
    return model


def dense_batch_losses(model: SSN, incomplete_iou: float, batch: Tensors) -> Tensors:
    features, keep, losses = model.by_source(batch["features"]), model.by_source(batch["keep"]), {}
    for branch in model.branches:
        outputs = branch(
            features[branch.source], batch["spans"], keep[branch.source], batch["mirrored"]
        )
        own = dense_losses(outputs, batch["ious"], batch["targets"], incomplete_iou)
        for name, value in own.items():
            losses[f"{branch.stream}/{name}"] = value
    return losses


def _branch(plan: Plan, own: Input) -> Branch:
    causal = CausalBlock(plan.recipe.channels, plan.recipe.dilations, name="causal")
    stpp = STPP(plan.pyramid, plan.geometry.look_ahead, name="stpp")
    heads = Heads(len(plan.corpus.classes), plan.pyramid.course_parts, name="heads")
    return Branch(own.stream, own.source, own.size, causal, stpp, heads, name=own.stream)


def _optimizer(plan: Plan) -> keras.optimizers.Optimizer:
    warm_up, peak = math.ceil(plan.steps * _WARM_UP_SHARE), plan.recipe.learning_rate
    schedule = keras.optimizers.schedules.CosineDecay(
        peak / 25, max(1, plan.steps - warm_up), warmup_target=peak, warmup_steps=warm_up
    )
    return keras.optimizers.AdamW(schedule, plan.recipe.weight_decay)
