"""The one training loop, under tf.distribute."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from ssn_tf.core.errors import InputError
from ssn_tf.core.log import log
from ssn_tf.core.progress import progress
from ssn_tf.data.batches import Example, batches, unwrapping_errors
from ssn_tf.training.checkpoints import Checkpoints
from ssn_tf.training.team import Team

Tensors = Mapping[str, tf.Tensor]

_STEPS_PER_SUMMARY = 10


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


@dataclasses.dataclass(frozen=True)
class Records:
    """Where a task leaves its work, and how often. Only the chief writes there."""

    checkpoints: Path
    logs: Path
    every_steps: int
    on_save: Callable[[], None] = lambda: None


def fit(team: Team, task: Task, records: Records) -> None:
    """Goes on from the last checkpoint if there is one. A finished task is only restored."""
    strategy, replicas = team.strategy, team.strategy.num_replicas_in_sync
    batch_size = math.ceil(task.batch_size / replicas) * replicas
    if batch_size != task.batch_size:
        log.warning(f"Raised the batch size to {batch_size}, to share it among {replicas} devices.")
    with strategy.scope():
        optimizer = task.optimizer()
        optimizer.build(task.variables)
    checkpoints = Checkpoints(records.checkpoints, task.variables, optimizer, records.on_save)
    team.led(checkpoints.restore)
    team.follow_chief([*checkpoints.state, checkpoints.done])
    if (first := int(checkpoints.done)) == task.steps:
        log.info(f"{task.title}: already finished.")
        return
    log.info(
        f"{task.title}: " + (f"going on from step {first}." if first else f"{task.steps} steps.")
    )

    train_step = step_function(strategy, task, optimizer, batch_size)
    dataset = strategy.distribute_datasets_from_function(
        lambda own: batches(task.example, range(first, task.steps), batch_size, task.decodes, own)
    )
    saved = first
    with (
        _summaries(records.logs if team.is_chief else None),
        progress(task.title, task.steps, "step", initial=first) as bar,
        unwrapping_errors(),
    ):
        for step, batch in zip(range(first + 1, task.steps + 1), dataset, strict=False):
            losses = train_step(batch)
            is_due = step % records.every_steps == 0 or step == task.steps
            total = float(losses["total"])
            if not math.isfinite(total) or (is_due and not checkpoints.are_finite()):
                kept = f"The checkpoint of step {saved} is kept. " if saved else ""
                raise InputError(
                    f"{task.title}: the loss or the weights are not finite at step {step}. {kept}"
                    f"Lower --{task.rate_flag}."
                )
            bar.update()
            if step % _STEPS_PER_SUMMARY == 0 or step == task.steps:
                bar.set_postfix(loss=f"{total:.3f}", refresh=False)
                tf.summary.scalar("learning_rate", optimizer.learning_rate, step)
                for name, value in losses.items():
                    tf.summary.scalar(f"loss/{name}", value, step)
            if is_due:
                team.led(functools.partial(checkpoints.save, saved := step))


@contextlib.contextmanager
def _summaries(folder: Path | None) -> Iterator[None]:
    try:
        writer = (
            tf.summary.create_file_writer(str(folder))
            if folder
            else tf.summary.create_noop_writer()
        )
        with contextlib.closing(writer), writer.as_default():
            yield
    except tf.errors.ResourceExhaustedError as error:
        reason = error.message.rpartition("; ")[2].splitlines()[0]
        raise InputError(
            f"Training ran out of room: {reason}. If it is the disk, make room, and the same "
            "command goes on. If it is a device's memory, lower the batch size."
        ) from error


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
        shares = strategy.run(replica_step, (batch,))
        return {name: strategy.reduce("sum", own, axis=None) for name, own in shares.items()}

    return train_step
