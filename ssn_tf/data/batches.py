"""Turns a function from a number to an example into tf.data's batches."""

import math
import re
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ssn_tf.core.errors import InputError

Example = dict[str, np.ndarray]

_MOST_AT_ONCE = 8  # A call from TensorFlow into Python costs more than a small example.


def batches(
    example: Callable[[int], Example],
    first_step: int,
    stop_step: int,
    batch_size: int,
    threads: bool,
) -> tf.data.Dataset:
    """Step s has the examples from s * batch_size on.

    `threads` pay where making an example is mostly decoding, which runs outside Python's lock.
    """
    like, count = example(0), math.gcd(batch_size, _MOST_AT_ONCE)

    def make(first: np.ndarray) -> list[np.ndarray]:
        examples = [example(int(first) + offset) for offset in range(count)]
        return [np.stack([own[name] for own in examples]) for name in like]

    @tf.autograph.experimental.do_not_convert
    def load(first: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.numpy_function(make, [first], [own.dtype for own in like.values()], False)
        pairs = zip(like, values, strict=True)
        return {name: tf.ensure_shape(own, (count, *like[name].shape)) for name, own in pairs}

    firsts = tf.data.Dataset.range(first_step * batch_size, stop_step * batch_size, count)
    groups = firsts.map(load, tf.data.AUTOTUNE if threads else None)
    return groups.unbatch().batch(batch_size, drop_remainder=True).prefetch(1)


def unwrapped(error: tf.errors.UnknownError) -> Exception:
    """TensorFlow passes on what an example raised only as text. This gives an InputError back."""
    found = re.search(rf"{InputError.__name__}: (.*)", error.message)
    return InputError(found[1]) if found else error
