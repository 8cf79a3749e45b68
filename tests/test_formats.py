"""What users stored with any release still opens. scripts/make_fixture.py makes the fixtures."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import assert_same_events, ssn

from ssn_tf import Detector, InputError
from ssn_tf.data import shards
from ssn_tf.labels.identity import name_id
from ssn_tf.run import saved
from ssn_tf.runtime import bundle
from ssn_tf.runtime.self_check import self_check
from ssn_tf.scoring.results import read_results

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parent / "fixtures"


VERSIONS = range(1, 1 + max(module.FORMAT_VERSION for module in (shards, saved, bundle)))


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    shutil.unpack_archive(FIXTURES / f"format-{request.param}.zip", tmp_path)
    return tmp_path


def test_a_stored_bundle_and_a_stored_run_find_what_they_did(stored):
    expected = read_results(stored / "found.json").events["training"]
    best = max(expected, key=lambda event: event.score)
    assert ssn("export", run=stored / "run", output=stored / "again") == 0
    for name, backend in [
        ("bundle", "onnxruntime"),
        ("bundle", "savedmodel"),
        ("again", "onnxruntime"),
    ]:
        detector = Detector.load(stored / name, backend)
        self_check(detector.backend, detector.bundle)
        assert detector.bundle.variant("fp32").average_map
        events = detector.detect(stored / "videos/training.mp4", min_score=0.05)
        assert_same_events([max(events, key=lambda event: event.score)], [best], tolerance=0.05)


@pytest.mark.parametrize("version", VERSIONS)
def test_an_unfinished_run_goes_on_from_its_shards_and_checkpoints(
    version, tmp_path, monkeypatch, caplog
):
    shutil.unpack_archive(FIXTURES / f"unfinished-{version}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    for video in Path("videos").iterdir():
        os.utime(video, (10**9, 10**9))
    if version == 1:  # Which ignored such a column.
        header, *rows = Path("labels.csv").read_text().splitlines()
        rows = [f"{row},{row[0]}" for row in rows]
        Path("labels.csv").write_text("\n".join([f"{header},person", *rows]))
    assert ssn("train", flagfile="run/train.flags") == 0
    assert "Decoded 0 videos" in caplog.text and caplog.text.count("already finished") == 2
    assert "Dense step: going on from step 100" in caplog.text
    assert len(list(Path("run/checkpoints").iterdir())) == 4


def test_a_stored_run_gives_its_new_bundle_the_split(stored):
    assert ssn("export", run=stored / "run", output=stored / "bundle", precisions="fp32") == 0
    split = bundle.Bundle.load(stored / "bundle").split
    names = [[each.name_id for each in videos] for videos in (split.training, split.validation)]
    assert names == [[name_id("training")], [name_id("validation")]] and split.training[0].trace


def test_stored_shards_can_be_read(stored):
    videos = shards.ShardSet.load(stored / "run/shards").videos
    assert [len(list(shard.read())) for shard in videos.values()] == [40, 40]
    shape = (
        (84, 110, 3)
        if shards.ShardSet.load(stored / "run/shards").sampling.framing
        else (37, 37, 3)
    )
    assert videos["training"].read_at([39])[0].picture.shape == shape


def test_shards_without_framing_train_as_they_did(tmp_path, caplog):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path)
    data = {"annotations": tmp_path / "labels.csv", "shards": tmp_path / "run/shards", "steps": 2}
    data |= {"encoder_weights": tmp_path / "random.safetensors", "run": tmp_path / "new"}
    assert ssn("train", **data, streams="subject") == 1
    assert "needs shards with --framing" in caplog.text
    assert ssn("train", **data, views=1, offline_model=False) == 0
    assert "--streams=rgb,difference --views=1 --weight_decay=0.05" in caplog.text


def test_a_newer_format_is_refused(stored):
    for manifest, load in {
        "run/shards/shards.json": shards.ShardSet.load,
        "run/run.json": saved.SavedRun.load,
        "bundle/bundle.json": bundle.Bundle.load,
    }.items():
        path = stored / manifest
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"version": 99}))
        with pytest.raises(InputError, match=r"format version 99.*Upgrade ssn_tf"):
            load(path.parent)
