"""What is passed on names no person, no learnt video and no folder."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ssn

from ssn_tf.core.folders import link, unveiled, veiled
from ssn_tf.scoring.results import read_results

QUICK = {"image_size": 32, "steps": 2, "views": 1, "streams": "difference", "snippet_rate": 4}


@pytest.mark.slow
def test_a_bundle_detections_and_reports_keep_the_users_names(footage, tmp_path):
    home, out = tmp_path / "home/zelda", tmp_path / "out"
    (videos := home / "videos").mkdir(parents=True)
    rows = ["video,start,end,label,person"]
    for number, person in enumerate(["quentin", "xavier"]):
        shutil.copy(footage / f"videos/box_{number}.mp4", videos / f"learnt{number}.mp4")
        rows.append(f"learnt{number},2,4,fall,{person}")
    (labels := home / "labels.csv").write_text("\n".join(rows))
    assert ssn("train", annotations=labels, videos=videos, run=out / "run", **QUICK) == 0
    shutil.rmtree(out / "run/shards")
    assert ssn("export", run=out / "run", output=out / "bundle") == 0
    (new := home / "new").mkdir()
    shutil.copy(footage / "videos/box_7.mp4", new)
    (new / "bad.mp4").write_text("no video")
    for name in ("found.json", "found.csv", "found.eaf"):
        assert ssn("detect", new, model=out / "bundle", output=out / name, report=out / "a.html")
    written = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    for path, content in written.items():
        if out / "run" not in path.parents:
            assert not [w for w in (b"zelda", b"quentin", b"xavier", b"learnt0") if w in content], (
                path
            )
    assert b"zelda" not in written[out / "run/report.html"] + written[out / "run/held_out.json"]
    assert json.loads(written[out / "found.json"])["ssn_tf"]["failures"]["bad"].startswith(
        "bad.mp4"
    )
    assert read_results(out / "found.json").files["box_7"].samefile(new / "box_7.mp4")
    assert b'id="preview-0"' in written[out / "run/report.html"]


@pytest.mark.parametrize(
    ("file", "folder", "video", "expected"),
    [
        ("/p/videos/a.mp4", "/p/runs/first", "a", "../../videos/a.mp4"),
        ("/p/videos/cam1/a.mp4", "/p/runs/first", "cam1/a", "../../videos/cam1/a.mp4"),
        ("/home/ann/p/videos/new/a.mp4", "/home/ann/p", "a", "videos/new/a.mp4"),
        ("/home/ann/a.mp4", "/home/ann/out", "a", "../a.mp4"),
        ("/data/ann/videos/a.mp4", "/data/out", "a", None),
        ("/home/ann/a.mp4", "/home/ben", "a", None),
        ("/Users/ann/videos/a.mp4", "/", "a", None),
    ],
)
def test_a_link_names_at_most_the_videos_own_folder(file, folder, video, expected):
    assert link(Path(file), Path(folder), video) == expected


def test_a_veiled_path_whose_folder_has_gone_keeps_its_files_name(tmp_path):
    text = veiled(tmp_path / "ann/videos/a.mov", tmp_path / "out", "a")
    assert "ann" not in text and unveiled({"a": text}, tmp_path / "out")["a"].name == "a.mov"
