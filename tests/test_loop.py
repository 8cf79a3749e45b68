import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import random_model

from ssn_tf.training.loop import fit, mirrored_strategy
from ssn_tf.training.recipe import Recipe


def batch(step, size):
    rng = np.random.default_rng(step)
    values = {
        "features": rng.normal(size=(size, 20, 12)),
        "keep": 2.0 * rng.integers(2, size=(size, 1, 12)),
        "mirrored": rng.integers(2, size=(size, 20, 1)),
        "spans": np.sort(rng.uniform(0, 20, (size, 7, 2))),
        "ious": rng.random((size, 7, 3)) * rng.integers(2, size=(size, 7, 1)),
        "targets": rng.normal(0, 0.2, (size, 7, 3, 2)),
    }
    return {name: value.astype("float32") for name, value in values.items()}


def train(strategy, folder, steps, cut_at=None):
    """Returns the weights, and Adam's moments, which alone show the gradients' scale."""

    def batches(first, stop, size):
        made = [batch(step, size) for step in range(first, cut_at or stop)]
        return tf.data.Dataset.from_tensor_slices(
            tf.nest.map_structure(lambda *a: np.stack(a), *made)
        )

    with strategy.scope():
        model = random_model()
    fit(strategy, model, batches, Recipe(batch_size=4), steps, folder, folder)
    saved = tf.train.load_checkpoint(str(folder))
    names = sorted(name for name in saved.get_variable_to_shape_map() if name.startswith("state"))
    return np.concatenate([np.ravel(saved.get_tensor(name)) for name in names])


def test_two_replicas_make_the_same_update_as_one(tmp_path):
    # Logical devices can be made only before TensorFlow starts, hence a process of its own.
    subprocess.run([sys.executable, __file__, tmp_path], check=True)
    one, two = np.load(tmp_path / "1.npy"), np.load(tmp_path / "2.npy")
    np.testing.assert_allclose(two, one, atol=2e-5)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, caplog):
    unbroken = train(mirrored_strategy(), tmp_path / "a", steps=210)
    halfway = train(mirrored_strategy(), tmp_path / "b", steps=210, cut_at=205)
    resumed = train(mirrored_strategy(), tmp_path / "b", steps=210)
    assert "Going on from step 200" in caplog.text
    assert halfway != pytest.approx(unbroken, abs=1e-5)
    np.testing.assert_allclose(resumed, unbroken, atol=1e-5)


if __name__ == "__main__":
    [cpu], output = tf.config.list_physical_devices("CPU"), Path(sys.argv[1])
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    for devices in (["CPU:0"], ["CPU:0", "CPU:1"]):
        replicated = tf.distribute.MirroredStrategy(devices)
        count = replicated.num_replicas_in_sync
        np.save(output / f"{count}.npy", train(replicated, output / str(count), steps=3))
