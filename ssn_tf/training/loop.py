"""The one training loop, under tf.distribute, with its batches and checkpoints."""

import contextlib
import ctypes
import dataclasses
import functools
import math
import platform
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from ssn_tf.core.errors import InputError, log, progress
from ssn_tf.data.dataset import Example
from ssn_tf.training.distribute import Cluster

Tensors = Mapping[str, tf.Tensor]

_STEPS_PER_SUMMARY = 10
_MOST_AT_ONCE = 8  # A call from TensorFlow into Python costs more than a small example.
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # From glibc's malloc.h.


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


def fit(cluster: Cluster, task: Task, records: Records) -> None:
    """Goes on from the last checkpoint if there is one. A finished task is only restored."""
    strategy, replicas = cluster.strategy, cluster.strategy.num_replicas_in_sync
    batch_size = math.ceil(task.batch_size / replicas) * replicas
    if batch_size != task.batch_size:
        log.warning(f"Raised the batch size to {batch_size}, to share it among {replicas} devices.")
    with strategy.scope():
        optimizer = task.optimizer()
        optimizer.build(task.variables)
    checkpoints = Checkpoints(records.checkpoints, task.variables, optimizer, records.on_save)
    cluster.led(checkpoints.restore)
    cluster.follow_chief([*checkpoints.state, checkpoints.done])
    if (first := int(checkpoints.done)) == task.steps:
        log.info(f"{task.title}: already finished.")
        return
    log.info(f"{task.title}: {f'going on from step {first}' if first else f'{task.steps} steps'}.")

    train_step = step_function(strategy, task, optimizer, batch_size)
    dataset = strategy.distribute_datasets_from_function(
        lambda worker: batches(
            task.example, range(first, task.steps), batch_size, task.decodes, worker
        )
    )
    saved = first
    with (
        _summaries(records.logs if cluster.is_chief else None),
        progress(task.title, "step", total=task.steps, initial=first) as bar,
        unwrapping_errors(),
    ):
        for step, batch in zip(range(first + 1, task.steps + 1), dataset, strict=False):
            losses = train_step(batch)
            if step == first + 1:  # Not before: TensorFlow's first graph undoes the setting.
                keep_freed_memory()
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
                cluster.led(functools.partial(checkpoints.save, saved := step))


@contextlib.contextmanager
def _summaries(folder: Path | None) -> Iterator[None]:
    summary = tf.summary
    try:
        writer = summary.create_file_writer(str(folder)) if folder else summary.create_noop_writer()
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
            gradients = [gradient / replica.num_replicas_in_sync for gradient in whole]
        optimizer.apply(gradients, task.variables)
        return {**losses, "total": total}

    @tf.function(autograph=False)
    def train_step(batch: Tensors) -> Tensors:
        shares = strategy.run(replica_step, (batch,))
        return {name: strategy.reduce("sum", share, axis=None) for name, share in shares.items()}

    return train_step


def batches(
    example: Callable[[int], Example],
    steps: range,
    batch_size: int,
    threads: bool,
    worker: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Step s has the examples from s * batch_size on. A worker makes only its own run of them.

    The batches are one replica's.
    `threads` pay where making an example is mostly decoding, which runs outside Python's lock.
    """
    share = batch_size // worker.num_input_pipelines
    like, count = example(0), math.gcd(share, _MOST_AT_ONCE)

    def make(first: np.ndarray) -> list[np.ndarray]:
        examples = [example(int(first) + offset) for offset in range(count)]
        return [np.stack([example[name] for example in examples]) for name in like]

    @tf.autograph.experimental.do_not_convert
    def load(position: tf.Tensor) -> dict[str, tf.Tensor]:
        first = position // share * batch_size + worker.input_pipeline_id * share + position % share
        values = tf.numpy_function(make, [first], [array.dtype for array in like.values()], False)
        pairs = zip(like, values, strict=True)
        return {name: tf.ensure_shape(value, (count, *like[name].shape)) for name, value in pairs}

    firsts = tf.data.Dataset.range(steps.start * share, steps.stop * share, count)
    groups = firsts.map(load, tf.data.AUTOTUNE if threads else None)
    replica_size = worker.get_per_replica_batch_size(batch_size)
    return groups.unbatch().batch(replica_size, drop_remainder=True).prefetch(1)


@contextlib.contextmanager
def unwrapping_errors() -> Iterator[None]:
    """TensorFlow passes on what an example raised only as text. This gives an InputError back."""
    try:
        yield
    except tf.errors.UnknownError as error:
        if found := re.search(r"(?:InputError|OSError): (.*)", error.message):
            raise InputError(found[1]) from None
        raise


class Checkpoints:
    def __init__(
        self,
        folder: Path,
        weights: Sequence[keras.Variable],
        optimizer: keras.optimizers.Optimizer,
        on_save: Callable[[], None],
    ) -> None:
        self._folder, self._on_save = folder, on_save
        self.state = [variable.value for variable in (*weights, *optimizer.variables)]
        # Between these two lies the loss scale, where a GPU trains in float16.
        self._counts = len(weights), len(getattr(optimizer, "inner_optimizer", optimizer).variables)
        # Not the optimiser's own count, which leaves out the updates that overflowed in float16.
        self.done = tf.Variable(0, dtype=tf.int64)
        checkpoint = tf.train.Checkpoint(state=self.state, done=self.done)
        # It names a checkpoint as the latest only once it is written, and by a rename.
        self._manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)

    def restore(self) -> None:
        self._clear_drafts()
        if latest := self._manager.latest_checkpoint:
            try:
                self._restore(latest)
            except (tf.errors.OpError, AssertionError, ValueError, IndexError) as error:
                raise InputError(
                    f"{latest} is damaged. Delete {self._folder}, and this step will start again."
                ) from error

    def _restore(self, path: str) -> None:
        """One from a CPU goes on on a GPU, and the other way, with a new loss scale or none."""
        stored = sum(name.startswith("state/") for name, _ in tf.train.list_variables(path))
        weights, moments = self._counts
        if stored == len(self.state):
            self._manager.checkpoint.restore(path).assert_consumed()
            return
        skipped = [tf.Module() for _ in range(stored - weights - moments)]
        state = [*self.state[:weights], *skipped, *self.state[-moments:]]
        status = tf.train.Checkpoint(state=state, done=self.done).restore(path)
        status.expect_partial().assert_existing_objects_matched()

    def are_finite(self) -> bool:
        floats = (variable for variable in self.state if variable.dtype.is_floating)
        return all(tf.reduce_all(tf.math.is_finite(variable)) for variable in floats)

    def save(self, step: int) -> None:
        self.done.assign(step)
        try:
            self._manager.save(step)
        except tf.errors.OpError as error:
            self._clear_drafts()
            raise InputError(
                f"A checkpoint could not be written in {self._folder}: "
                f"{error.message.rpartition('; ')[2].splitlines()[0]}. If the disk is full, make "
                "room. The same command then goes on from the last whole one."
            ) from error
        self._on_save()

    def _clear_drafts(self) -> None:
        for draft in self._folder.glob("*_temp*"):
            shutil.rmtree(draft)


def keep_freed_memory() -> None:
    """Each step frees tensors of a few megabytes, and the next asks for the same again.

    By default glibc returns them in between, and the page faults can double a step's time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TOP_PAD, 64 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
