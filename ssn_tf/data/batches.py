"""Turns a function from a number to an example into tf.data's batches."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from ssn_tf.core.errors import InputError

Example = dict[str, np.ndarray]

_MOST_AT_ONCE = 8  # A call from TensorFlow into Python costs more than a small example.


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
        return [np.stack([own[name] for own in examples]) for name in like]

    @tf.autograph.experimental.do_not_convert
    def load(own: tf.Tensor) -> dict[str, tf.Tensor]:
        first = own // share * batch_size + worker.input_pipeline_id * share + own % share
        values = tf.numpy_function(make, [first], [own.dtype for own in like.values()], False)
        pairs = zip(like, values, strict=True)
        return {name: tf.ensure_shape(own, (count, *like[name].shape)) for name, own in pairs}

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
