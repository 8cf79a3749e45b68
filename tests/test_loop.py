import dataclasses
import functools
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from networks import random_model

from ssn_tf import InputError
from ssn_tf.training.dense import dense_batch_losses
from ssn_tf.training.distribute import Cluster
from ssn_tf.training.loop import Records, Task, fit
from ssn_tf.training.sparse import (
    mixed_precision,
    sgd_easing,
    sparse_batch_losses,
    sparse_optimizer,
)

pytestmark = pytest.mark.slow


def dense_example(index):
    rng = np.random.default_rng(index)
    values = {
        "features": rng.normal(size=(20, 6)),
        "keep": 2.0 * rng.integers(2, size=(1, 6)),
        "mirrored": rng.integers(2, size=(20, 1)),
        "spans": np.sort(rng.uniform(0, 20, (7, 2))),
        "ious": rng.random((7, 3)) * rng.integers(2, size=(7, 1)),
        "targets": rng.normal(0, 0.2, (7, 3, 2)),
        "present": rng.integers(2, size=(20, 3)),
    }
    return {name: value.astype("float32") for name, value in values.items()}


def sparse_example(index):
    rng = np.random.default_rng(index)
    values = {
        "keep": 2.0 * rng.integers(2, size=(9, 6)),
        "borders": np.arange(10.0),
        "spans": np.array([[2.25, 6.75]]),
        "complete": np.array(index % 8 == 0),
        "targets": rng.normal(0, 0.2, 2),
    }
    return {
        "inputs": rng.integers(0, 256, (9, 8, 8, 3), np.uint8),
        "label": np.array(0 if index % 8 == 1 else rng.integers(1, 4), np.int32),
        **{name: value.astype("float32") for name, value in values.items()},
    }


def dense_task(steps):
    model = random_model(offline=True).fused({"rgb": 1, "difference": 0}).pruned()
    variables = [variable for branch in model.branches for variable in branch.trainable_variables]
    losses = functools.partial(dense_batch_losses, model, np.ones((3, 3), "float32"), 0.3)
    return Task("Dense", variables, dense_example, losses, keras.optimizers.AdamW, steps, 4, "rate")


def sparse_task(steps, model=None, mixed=False):
    """With mining over the batch, and a limit on the gradient that is low enough to bite."""
    model = model or random_model(causal=False)
    encoder, branch = model.encoders[0], model.branches[0]
    variables = encoder.trainable_variables + branch.trainable_variables
    losses = functools.partial(sparse_batch_losses, encoder, branch, True)
    optimizer = functools.partial(sparse_optimizer, "sgd", 0.5, 2, 5e-4, mixed)
    return Task("Sparse", variables, sparse_example, losses, optimizer, steps, 24, "rate", 0.1)


def train(cluster, folder, make_task):
    """Returns the weights, and the optimiser's state, which alone shows the gradients' scale."""
    with cluster.strategy.scope():
        task = make_task()
    fit(cluster, task, Records(folder, folder, 5))
    saved = tf.train.load_checkpoint(str(folder))
    names = sorted(name for name in saved.get_variable_to_shape_map() if name.startswith("state"))
    return np.concatenate([np.ravel(saved.get_tensor(name)) for name in names])


def test_two_replicas_make_the_same_update_as_one(tmp_path):
    # Logical devices can be made only before TensorFlow starts, hence a process of its own.
    subprocess.run([sys.executable, __file__, tmp_path], check=True)
    for step in ("dense", "sparse", "mixed"):
        one, two = (np.load(tmp_path / f"{step}{count}.npy") for count in (1, 2))
        np.testing.assert_allclose(two, one, atol=2e-5)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, caplog):
    def failing(index):
        if index >= 13 * 4:
            raise InputError("a.tfrecord is damaged.")
        return dense_example(index)

    def task(example=dense_example):
        return dataclasses.replace(dense_task(16), example=example)

    unbroken = train(Cluster.alone(), tmp_path / "a", task)
    with pytest.raises(InputError, match=r"^a\.tfrecord is damaged\.$"):
        train(Cluster.alone(), tmp_path / "b", lambda: task(failing))
    resumed = train(Cluster.alone(), tmp_path / "b", task)
    assert "going on from step 10" in caplog.text
    np.testing.assert_allclose(resumed, unbroken, atol=1e-5)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path):
    def spoilt(index):
        example = dense_example(index)
        return example | {
            "features": example["features"] * np.float32(np.nan if index == 30 else 1)
        }

    with pytest.raises(
        InputError, match=r"not finite at step 8\. The checkpoint of step 5 is kept"
    ):
        train(
            Cluster.alone(), tmp_path, lambda: dataclasses.replace(dense_task(16), example=spoilt)
        )
    assert np.isfinite(train(Cluster.alone(), tmp_path, lambda: dense_task(5))).all()


def test_mixed_precision_makes_nearly_the_same_updates(tmp_path):
    cluster = Cluster.alone()
    with cluster.strategy.scope():
        first, exact, mixed = (random_model(causal=False) for _ in range(3))
    fit(cluster, sparse_task(3, exact), Records(tmp_path / "a", tmp_path, 5))
    with mixed_precision(mixed.encoders[0]):
        assert mixed.encoders[0](np.zeros((1, 8, 8, 3))).dtype == "float16"
        fit(cluster, sparse_task(3, mixed, mixed=True), Records(tmp_path / "b", tmp_path, 5))
    assert mixed.encoders[0](np.zeros((1, 8, 8, 3))).dtype == "float32"
    first, exact, mixed = (
        np.concatenate(model.get_weights(), None) for model in (first, exact, mixed)
    )
    assert np.abs(mixed - exact).max() < 0.02 * np.abs(exact - first).max()


if __name__ == "__main__":
    [cpu], output = tf.config.list_physical_devices("CPU"), Path(sys.argv[1])
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tasks = {
        "dense": lambda: dense_task(3),
        "sparse": lambda: sparse_task(3),
        "mixed": lambda: sparse_task(3, mixed=True),  # Its loss scaling.
    }
    for devices in (["CPU:0"], ["CPU:0", "CPU:1"]):
        replicated = Cluster(tf.distribute.MirroredStrategy(devices))
        for name, make in tasks.items():
            folder = output / f"{name}{len(devices)}"
            np.save(folder.with_suffix(".npy"), train(replicated, folder, make))


def test_workers_exchange_only_what_a_gpu_can_add(monkeypatch):
    strategy, kinds = tf.distribute.MirroredStrategy(["CPU:0"]), set()
    reduce = strategy.reduce

    def noting(operation, value, axis):
        kinds.add(strategy.experimental_local_results(value)[0].dtype)
        return reduce(operation, value, axis)

    monkeypatch.setattr(strategy, "reduce", noting)
    monkeypatch.setattr(type(strategy), "num_replicas_in_sync", 2)
    cluster, counts = (
        Cluster(strategy, 0, 2),
        [tf.Variable(2**30 + 1, dtype=k) for k in ("int32", "int64")],
    )
    cluster.follow_chief(counts)
    assert cluster.led(lambda: "done") == "done" and cluster.chiefs_text("é") == "é"
    assert list(map(int, counts)) == [2**30 + 1] * 2 and kinds == {tf.float32, tf.float64}


def test_sgd_on_video_warms_up_to_a_rate_that_fits_the_batch():
    optimizer = sparse_optimizer("sgd", 0.008, 500, 0, False, **sgd_easing(16, 300))
    rates = []
    for step in (0, 14, 29, 499, 500):
        optimizer.iterations.assign(step)
        rates.append(float(optimizer.learning_rate))
    assert rates == pytest.approx([0.001 / 30, 0.0005, 0.001, 0.001, 0.0001])
    assert sgd_easing(256, 9500) == {"sgd_scale": 1, "sgd_warm_up": 100}
