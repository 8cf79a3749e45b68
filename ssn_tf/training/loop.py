"""The one training loop, under tf.distribute."""

import logging
import math
from collections.abc import Callable, Mapping
from pathlib import Path

import keras
import tensorflow as tf

from ssn_tf.core.errors import InputError
from ssn_tf.core.progress import progress
from ssn_tf.model.losses import dense_losses
from ssn_tf.model.network import SSN
from ssn_tf.training.recipe import Recipe

log = logging.getLogger(__name__)

_WARM_UP_SHARE = 0.1
_STEPS_PER_SUMMARY = 10
_STEPS_PER_CHECKPOINT = 200


def mirrored_strategy() -> tf.distribute.Strategy:
    """Over every visible GPU, or else the CPU."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy([device.name for device in devices])


def fit(
    strategy: tf.distribute.Strategy,
    model: SSN,
    batches: Callable[[int, int, int], tf.data.Dataset],
    recipe: Recipe,
    steps: int,
    checkpoints: Path,
    logs: Path,
) -> None:
    """Trains each branch on its own loss, going on from the last checkpoint if there is one.

    `batches(first_step, stop_step, batch_size)` gives the global batches of those steps.
    """
    replicas = strategy.num_replicas_in_sync
    batch_size = math.ceil(recipe.batch_size / replicas) * replicas
    if batch_size != recipe.batch_size:
        log.warning(
            f"Raised the batch size to {batch_size}, to divide it among {replicas} devices."
        )
    with strategy.scope():
        optimizer = _optimizer(recipe, steps)
        optimizer.build(model.trainable_variables)
    state = [variable.value for variable in (*model.trainable_variables, *optimizer.variables)]
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(state=state), checkpoints, 2)
    if manager.latest_checkpoint:
        manager.checkpoint.restore(manager.latest_checkpoint).assert_consumed()
        log.info(f"Going on from step {int(optimizer.iterations.numpy())}.")

    def replica_step(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            losses = {
                name: tf.nn.compute_average_loss(by_example, global_batch_size=batch_size)
                for name, by_example in _losses(model, batch).items()
            }
            total = tf.add_n(list(losses.values()))
        optimizer.apply(tape.gradient(total, model.trainable_variables), model.trainable_variables)
        return {**losses, "total": total}

    @tf.function(autograph=False)
    def train_step(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return strategy.reduce("sum", strategy.run(replica_step, (batch,)), axis=None)

    first = int(optimizer.iterations.numpy())
    dataset = strategy.experimental_distribute_dataset(batches(first, steps, batch_size))
    writer = tf.summary.create_file_writer(str(logs))
    with writer.as_default(), progress("Training", steps, "step", initial=first) as bar:
        for step, batch in enumerate(dataset, first + 1):
            losses = train_step(batch)
            if not math.isfinite(total := float(losses["total"])):
                raise InputError(f"The loss became {total} at step {step}. Lower --learning_rate.")
            bar.update()
            if step % _STEPS_PER_SUMMARY == 0 or step == steps:
                bar.set_postfix(loss=f"{total:.3f}", refresh=False)
                tf.summary.scalar("learning_rate", optimizer.learning_rate, step)
                for name, value in losses.items():
                    tf.summary.scalar(f"loss/{name}", value, step)
            if step % _STEPS_PER_CHECKPOINT == 0 or step == steps:
                manager.save(step)
    writer.close()


def _optimizer(recipe: Recipe, steps: int) -> keras.optimizers.Optimizer:
    warm_up = math.ceil(steps * _WARM_UP_SHARE)
    schedule = keras.optimizers.schedules.CosineDecay(
        recipe.learning_rate / 25,
        decay_steps=max(1, steps - warm_up),
        warmup_target=recipe.learning_rate,
        warmup_steps=warm_up,
    )
    return keras.optimizers.AdamW(schedule, recipe.weight_decay)


def _losses(model: SSN, batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    losses = {}
    shares = model.by_stream(batch["features"]), model.by_stream(batch["keep"])
    for branch, features, keep in zip(model.branches, *shares, strict=True):
        outputs = branch(features, batch["spans"], keep, batch["mirrored"])
        for name, value in dense_losses(outputs, batch["ious"], batch["targets"]).items():
            losses[f"{branch.name}/{name}"] = value
    return losses
