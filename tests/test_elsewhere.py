"""Shards made on Apache Beam, and shards and runs in remote storage."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ssn, write_scenes
from servers import SeaweedFs

from ssn_tf import Detector
from ssn_tf.data.shards import ShardSet
from ssn_tf.model.backbones import find_weights
from ssn_tf.runtime.bundle import Bundle

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
QUICK = {"steps": 4, "views": 1, "streams": "difference", "checkpoint_steps": 2}
QUICK["offline_model"] = False


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    write_scenes(folder, ["training", "training", "validation"], duration_s=6)
    return {"annotations": folder / "labels.csv", "videos": folder / "videos", "image_size": 32}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_beam_writes_the_same_records_and_names_a_bad_video(data, tmp_path, caplog):
    pytest.importorskip("apache_beam", reason='needs pip install ".[beam]"')
    # Beam's DirectRunner would download a program. This one runs in Python.
    beam = {"runner": "FnApiRunner", "shards": tmp_path / "beam"}
    assert ssn("prepare", **data, shards=tmp_path / "pool") == 0
    assert ssn("prepare", "--", "--direct_num_workers=2", **data, **beam) == 0
    pool, beamed = (ShardSet.load(tmp_path / name) for name in ("pool", "beam"))
    assert contents(tmp_path / "pool").keys() == contents(tmp_path / "beam").keys()
    for name, shard in pool.videos.items():
        np.testing.assert_equal(
            [*map(vars, shard.read())], [*map(vars, beamed.videos[name].read())]
        )
    videos = shutil.copytree(data["videos"], tmp_path / "videos")
    (videos / "box_1.mp4").write_bytes(b"no video")
    assert ssn("prepare", **data | {"videos": videos}, **beam) == 1
    assert "box_1.mp4 cannot be decoded" in caplog.text


def test_a_remote_run_goes_on_from_another_machine(data, tmp_path, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    flags = {**data, **QUICK, "videos": f"file://{data['videos']}", "run": f"file://{tmp_path}/run"}
    with monkeypatch.context() as patched:
        patched.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
        patched.setattr("ssn_tf.training.validate.calibrate", interrupt)
        assert ssn("train", **flags) == 130
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
    assert ssn("train", **flags) == 0
    assert "Dense step: already finished" in caplog.text and not any(tmp_path.glob("second/*/*"))
    assert ssn("train", **flags) == 1
    assert ssn("export", run=flags["run"], output=tmp_path / "bundle", precisions="fp32") == 0
    assert Bundle.load(tmp_path / "bundle").variant("fp32").average_map  # From the remote shards.


def test_s3_on_this_tensorflow_says_what_it_needs(data, caplog):
    assert ssn("prepare", **data, shards="s3://bucket/shards") == 1
    assert "TensorFlow 2.17.1" in caplog.text and '".[s3]"' in caplog.text


@pytest.mark.skipif(
    sys.version_info >= (3, 13), reason="tensorflow-io has no build for this Python"
)
def test_the_s3_extra_prepares_and_trains_and_its_run_exports_here(data, tmp_path):
    python = tmp_path / "venv/bin/python"

    def call(*words):
        done = subprocess.run(words, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def command(name, **flags):
        call(python, "-m", f"ssn_tf.{name}", *(f"--{key}={value}" for key, value in flags.items()))

    with SeaweedFs(tmp_path) as server:
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("AWS_")
        }
        environment |= server.environment | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
        uv = sys.executable, "-m", "uv", "pip", "install", f"--python={python}"
        call(*uv, "--requirements=pyproject.toml", "--extra=s3")
        command("prepare", **data, shards="s3://bucket/shards")
        labels = {"annotations": data["annotations"], "shards": "s3://bucket/shards"}
        weights = {"encoder_weights": find_weights("mobilenetv3_small")}
        sparse = {
            "training": "sparse,dense",
            "proposals": "sliding",
            "sparse_steps": 2,
            "sparse_batch_size": 8,
        }
        command("train", **labels, **QUICK, **weights, **sparse, run="s3://bucket/run")
        copy = (
            "import pathlib, sys; from ssn_tf.core.remote import place; run = place(sys.argv[1]);"
            "[(run / name).download(pathlib.Path(sys.argv[2], name)) for name in run.files()];"
            "import os; os._exit(0)"
        )
        call(python, "-c", copy, "s3://bucket/run", tmp_path / "run")
    assert any(tmp_path.glob("run/checkpoints/dense-*/ckpt-4.index"))
    assert ssn("export", run=tmp_path / "run", output=tmp_path / "bundle") == 0
    assert Detector.load(tmp_path / "bundle").detect(data["videos"] / "box_2.mp4", min_score=0)
