"""Training that is killed, runs out of disk, or is shared between two workers."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ssn
from servers import free_port, wait_until

from ssn_tf.api import Run
from ssn_tf.model.ssn import Branch
from ssn_tf.training.loop import Checkpoints

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """Both steps, on features, with a checkpoint every few updates."""
    folder, rows = tmp_path_factory.mktemp("features"), ["video,start,end,label"]
    for name in "abcd":
        features = np.random.default_rng(ord(name)).normal(0, 0.3, (200, 4))
        features[np.arange(200) % 50 >= 35, 0] += 1
        np.save(folder / f"{name}.npy", features)
        rows += [f"{name},{end - 3},{end},on" for end in range(10, 41, 10)]
    (folder / "labels.csv").write_text("\n".join(rows))
    data = {"annotations": folder / "labels.csv", "features": folder, "snippet_rate": 5}
    steps = {"sparse_steps": 5, "sparse_batch_size": 16, "steps": 60, "checkpoint_steps": 5}
    return {
        **data,
        "training": "sparse,dense",
        "proposals": "sliding",
        "look_ahead_s": 0.75,
        **steps,
        "offline_model": False,
    }


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    assert ssn("train", **flags, run=run) == 0
    return weights(run)


def weights(run):
    return np.concatenate(Run.load(run).model.get_weights(), axis=None)


@contextlib.contextmanager
def training(flags, run, log, prefix=(), **variables):
    words = [f"--{name}={value}" for name, value in {**flags, "run": run}.items()]
    with log.open("w") as file:
        words = [*prefix, sys.executable, "-m", "ssn_tf.train", *words]
        process = subprocess.Popen(words, stdout=file, stderr=file, env=os.environ | variables)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for_a_checkpoint(run, process):
    wait_until(lambda: any(run.glob("checkpoints/dense-*/checkpoint")) or process.poll(), 200)


def test_killed_while_saving_it_goes_on_as_if_unbroken(flags, unbroken, tmp_path, caplog):
    run = tmp_path / "run"
    with training(flags, run, tmp_path / "log") as process:
        wait_for_a_checkpoint(run, process)
        [folder] = run.glob("checkpoints/dense-*")
        while process.poll() is None and not any("_temp" in path.name for path in folder.iterdir()):
            pass
    assert process.returncode < 0

    labels = tmp_path / "labels.csv"
    labels.write_text(flags["annotations"].read_text().replace(",7,", ",6,"))
    assert ssn("train", **flags | {"steps": 70}, run=run) == 1
    assert ssn("train", **flags | {"annotations": labels}, run=run) == 1
    assert "--steps was 60, and is now 70" in caplog.text and "have changed" in caplog.text

    assert ssn("train", **flags, run=run) == 0
    assert "Dense step: going on from step" in caplog.text and not list(folder.glob("*_temp*"))
    np.testing.assert_allclose(weights(run), unbroken, atol=1e-4)


def test_a_full_disk_is_named_and_damages_nothing(flags, unbroken, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=16m small "$0" && echo mounted && read never'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    if not shutil.which("unshare"):
        pytest.skip("needs Linux's unshare, to make a small disk")
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces, to make a small disk")
        seen = Path(f"/proc/{holder.pid}/root{disk}")
        enter = (
            "nsenter",
            f"--target={holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
            "--wd=.",
        )
        with training(flags, disk / "run", tmp_path / "log", enter) as process:
            wait_for_a_checkpoint(seen / "run", process)
            with (seen / "filler").open("wb", 0) as filler:
                while process.poll() is None:
                    with contextlib.suppress(OSError):
                        filler.write(bytes(2**22))
        run = shutil.copytree(seen / "run", tmp_path / "run")
    said = (tmp_path / "log").read_text()
    assert process.returncode == 1 and "No space left" in said and "Traceback" not in said, said
    assert ssn("train", **flags, run=run) == 0
    np.testing.assert_allclose(weights(run), unbroken, atol=1e-4)


def test_two_workers_equal_one_though_one_is_killed_and_restarted(flags, unbroken, tmp_path):
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    runs, logs = ([tmp_path / f"{kind}{number}" for number in range(2)] for kind in ("run", "log"))

    def worker(index):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        variables = {"TF_CONFIG": config, "XDG_CACHE_HOME": str(tmp_path)}
        return training(flags, runs[index], logs[index], **variables)

    with worker(0) as chief:
        with worker(1):
            wait_for_a_checkpoint(runs[0], chief)
        with worker(1) as second:
            statuses = [process.wait(200) for process in (chief, second)]
    assert statuses == [0, 0], logs[0].read_text() + logs[1].read_text()
    assert "Dense step: going on from step" in logs[1].read_text() and not runs[1].exists()
    np.testing.assert_allclose(weights(runs[0]), unbroken, atol=1e-3)


def test_a_processor_that_rounds_differently_goes_on_from_the_checkpoints(
    flags, tmp_path, monkeypatch, caplog
):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("ssn_tf.training.validate.calibrate", interrupt)
        assert ssn("train", **flags | {"proposals": "tag"}, run=tmp_path) == 130
    before, adapt = set(tmp_path.glob("checkpoints/*")), Branch.adapt
    monkeypatch.setattr(
        Branch, "adapt", lambda self, mean, spread: adapt(self, mean + 1e-5, spread)
    )
    assert ssn("train", **flags | {"proposals": "tag"}, run=tmp_path) == 0
    assert caplog.text.count("already finished") == 3
    assert set(tmp_path.glob("checkpoints/*")) == before


@pytest.mark.parametrize("scaled", [(True, False), (False, True)], ids=["to a CPU", "to a GPU"])
def test_a_checkpoint_moves_between_float16_and_float32(tmp_path, scaled):
    def training(is_scaled):
        weight, adam = keras.Variable([0.0]), keras.optimizers.Adam()
        optimizer = keras.optimizers.LossScaleOptimizer(adam) if is_scaled else adam
        optimizer.build([weight])
        return Checkpoints(tmp_path, [weight], optimizer, lambda: None), weight, adam.variables[-1]

    checkpoints, weight, moment = training(scaled[0])
    weight.assign([3.0])
    moment.assign([7.0])
    checkpoints.save(5)
    checkpoints, weight, moment = training(scaled[1])
    checkpoints.restore()
    assert (weight[0], moment[0], checkpoints.done) == (3, 7, 5)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_second_training_in_one_run_is_refused(flags, tmp_path, monkeypatch, caplog, scheme):
    run, statuses = f"{scheme}{tmp_path}/run", []

    def train_again(*_):
        monkeypatch.undo()
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
        statuses.append(ssn("train", **flags, run=run, overwrite=True))
        raise KeyboardInterrupt

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("ssn_tf.training.validate.calibrate", train_again)
    assert ssn("train", **flags, run=run) == 130
    assert statuses == [1] and "Another training is writing into" in caplog.text
    assert ssn("train", **flags, run=run) == 0
