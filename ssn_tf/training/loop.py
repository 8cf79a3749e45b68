"""The one training loop, under tf.distribute."""

import dataclasses
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from ssn_tf.core.errors import InputError
from ssn_tf.core.progress import progress
from ssn_tf.data.batches import Example, batches, unwrapped

log = logging.getLogger(__name__)

Tensors = Mapping[str, tf.Tensor]

_STEPS_PER_SUMMARY = 10
_STEPS_PER_CHECKPOINT = 200


@dataclasses.dataclass(frozen=True)
class Task:
    title: str
    variables: Sequence[keras.Variable]
    example: Callable[[int], Example]
    losses: Callable[[Tensors], Tensors]  # From a replica's share of a batch, each by example.
    optimizer: Callable[[], keras.optimizers.Optimizer]
    steps: int
    batch_size: int
    rate_flag: str  # What to lower if the loss blows up.
    clip_norm: float | None = None
    decodes: bool = False  # Whether an example is pixels.


def mirrored_strategy() -> tf.distribute.Strategy:
    """Over every visible GPU, or else the CPU."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy([device.name for device in devices])


def fit(strategy: tf.distribute.Strategy, task: Task, checkpoints: Path, logs: Path) -> None:
    """Goes on from the last checkpoint if there is one. A finished task is only restored."""
    replicas = strategy.num_replicas_in_sync
    batch_size = math.ceil(task.batch_size / replicas) * replicas
    if batch_size != task.batch_size:
        log.warning(f"Raised the batch size to {batch_size}, to share it among {replicas} devices.")
    with strategy.scope():
        optimizer = task.optimizer()
        optimizer.build(task.variables)
    # Not the optimiser's own count, which leaves out the updates that overflowed in float16.
    done = tf.Variable(0, dtype=tf.int64)
    state = [variable.value for variable in (*task.variables, *optimizer.variables)]
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(state=state, done=done), checkpoints, 2
    )
    if manager.latest_checkpoint:
        manager.checkpoint.restore(manager.latest_checkpoint).assert_consumed()
    if (first := int(done)) == task.steps:
        log.info(f"{task.title}: already finished.")
        return
    log.info(
        f"{task.title}: " + (f"going on from step {first}." if first else f"{task.steps} steps.")
    )

    train_step = step_function(strategy, task, optimizer, batch_size)
    dataset = batches(task.example, first, task.steps, batch_size, task.decodes)
    writer = tf.summary.create_file_writer(str(logs))
    try:
        with writer.as_default(), progress(task.title, task.steps, "step", initial=first) as bar:
            for step, batch in enumerate(
                strategy.experimental_distribute_dataset(dataset), first + 1
            ):
                losses = train_step(batch)
                if not math.isfinite(total := float(losses["total"])):
                    raise InputError(
                        f"The loss became {total} at step {step}. Lower --{task.rate_flag}."
                    )
                bar.update()
                if step % _STEPS_PER_SUMMARY == 0 or step == task.steps:
                    bar.set_postfix(loss=f"{total:.3f}", refresh=False)
                    tf.summary.scalar("learning_rate", optimizer.learning_rate, step)
                    for name, value in losses.items():
                        tf.summary.scalar(f"loss/{name}", value, step)
                if step % _STEPS_PER_CHECKPOINT == 0 or step == task.steps:
                    done.assign(step)
                    manager.save(step)
    except tf.errors.UnknownError as error:
        raise unwrapped(error) from None
    finally:
        writer.close()


def step_function(
    strategy: tf.distribute.Strategy,
    task: Task,
    optimizer: keras.optimizers.Optimizer,
    batch_size: int,
) -> Callable[[Tensors], Tensors]:
    def replica_step(batch: Tensors) -> Tensors:
        with tf.GradientTape() as tape:
            losses = {
                name: tf.nn.compute_average_loss(by_example, global_batch_size=batch_size)
                for name, by_example in task.losses(batch).items()
            }
            total = tf.add_n(list(losses.values()))
            scaled = optimizer.scale_loss(total)
        gradients = tape.gradient(scaled, task.variables)
        if task.clip_norm:
            # Keras would clip each replica's share. So the shares are added first, and then split
            # again evenly for the optimiser, which adds them once more.
            replica = tf.distribute.get_replica_context()
            limit = optimizer.scale_loss(task.clip_norm)
            whole, _ = tf.clip_by_global_norm(replica.all_reduce("sum", gradients), limit)
            gradients = [own / replica.num_replicas_in_sync for own in whole]
        optimizer.apply(gradients, task.variables)
        return {**losses, "total": total}

    @tf.function(autograph=False)
    def train_step(batch: Tensors) -> Tensors:
        return strategy.reduce("sum", strategy.run(replica_step, (batch,)), axis=None)

    return train_step
