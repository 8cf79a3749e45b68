"""What Windows does differently, with ntpath and stand-ins. None of this has run on Windows."""

import builtins
import io
import json
import ntpath
import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ssn

import ssn_tf
from ssn_tf.cli.command import StandardError
from ssn_tf.core import folders, reach
from ssn_tf.core.errors import import_tensorflow


@pytest.mark.parametrize(
    ("file", "start"), [("D:/ann/videos/a.mp4", "D:/~"), ("//nas/ann/videos/a.mp4", "~")]
)
def test_a_video_on_another_drive_has_no_link(monkeypatch, file, start):
    monkeypatch.setattr(folders.os, "path", ntpath)
    link, text = (way(Path(file), Path("C:/runs"), "a") for way in (folders.link, folders.veiled))
    monkeypatch.undo()
    assert link is None and text.startswith(start) and text.endswith("/a.mp4")
    assert "ann" not in text and "nas" not in text


def test_every_output_is_written_for_a_video_on_another_drive(bundle, video, tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/videos", "C:/runs"))
    for name in ("a.json", "a.eaf"):
        flags = {"output": tmp_path / name, "report": tmp_path / "a.html"}
        assert ssn("detect", video, model=bundle, **flags) == 0
    assert json.loads((tmp_path / "a.json").read_bytes())["results"]["box_7"]
    assert 'id="preview-0"' in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("path", "expected"), [(r"C:\runs", True), (r"C:\Users\José", False), (r"\\nas\runs", False)]
)
def test_tensorflow_reaches_only_plain_paths(monkeypatch, path, expected):
    monkeypatch.setattr(reach, "_ON_WINDOWS", True)
    assert reach._is_reachable(path) == expected


@pytest.mark.slow
def test_tensorflow_is_given_no_path_that_it_would_mangle(footage, tmp_path, monkeypatch, caplog):
    def narrowing(function):
        def call(*given, **named):
            assert all(str(each).isascii() for each in given if isinstance(each, str | Path))
            return function(*given, **named)

        return call

    def interrupt(*_):
        raise KeyboardInterrupt

    tf, folder = import_tensorflow(), tmp_path / "José"
    monkeypatch.setattr(reach, "_ON_WINDOWS", True)
    for module, name in [
        (tf.io, "TFRecordWriter"),
        (tf.data, "TFRecordDataset"),
        (tf.train, "CheckpointManager"),
        (tf.summary, "create_file_writer"),
        (tf.saved_model, "save"),
        (tf.saved_model, "load"),
    ]:
        monkeypatch.setattr(module, name, narrowing(getattr(module, name)))
    flags = {
        "videos": shutil.copytree(footage / "videos", folder / "videos"),
        "run": folder / "run",
    }
    flags |= {"image_size": 32, "snippet_rate": 2, "views": 1, "streams": "difference"}
    flags |= {"steps": 6, "checkpoint_steps": 2, "offline_model": False}
    with monkeypatch.context() as patched:
        patched.setattr("ssn_tf.training.validate.calibrate", interrupt)
        assert ssn("train", annotations=footage / "labels.csv", **flags) == 130
    run = ssn_tf.fit(footage / "labels.csv", **flags)
    assert "Dense step: already finished" in caplog.text and any(folder.glob("run/logs/*/events*"))
    assert sorted(path.stem for path in folder.glob("run/check*/*/*.index")) == ["ckpt-4", "ckpt-6"]
    run.export(folder / "bundle", precisions=["fp32"])
    detector = ssn_tf.Detector.load(folder / "bundle", "savedmodel")
    assert detector.detect(folder / "videos/box_7.mp4", min_score=0)


def test_a_progress_bar_goes_through_the_stream_that_knows_a_console(monkeypatch):
    """On Windows, opening a console's descriptor gives one that writes its wide characters."""
    console = io.BytesIO()
    with monkeypatch.context() as patched:
        patched.setattr(builtins, "open", lambda *_, **__: console)
        stream = StandardError()
    stream.write("██▌")
    assert console.getvalue().decode(sys.__stderr__.encoding) == "██▌"
