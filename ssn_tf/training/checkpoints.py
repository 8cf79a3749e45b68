"""A task's last checkpoints. One that is not whole, or not finite, never replaces a good one."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from ssn_tf.core.errors import InputError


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
        floats = (own for own in self.state if own.dtype.is_floating)
        return all(tf.reduce_all(tf.math.is_finite(own)) for own in floats)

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
