"""No command destroys a file, and an interrupted `detect` loses no finished video."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ssn
from servers import wait_until

from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

DETECT = "detect", "--model=bundle", "videos"
EVALUATE = "evaluate", "--annotations=labels.csv", "--detections=found.json"


@pytest.fixture(autouse=True)
def folder(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bundle, "bundle", ignore=shutil.ignore_patterns("saved_model"))
    write_video(Path("videos/a.mp4"), Scene.random(7, 5).pictures(20), 20)
    Path("labels.csv").write_text("video,start,end,label\na,1,2,jump")
    Path("found.json").write_text('{"results": {"a": []}}')


@pytest.mark.parametrize(
    ("command", "name", "is_editable"),
    [
        ((*DETECT, "--output"), "mine.json", False),
        *(((*DETECT, "--output"), name, True) for name in ["a.csv", "a.vtt", "a.eaf"]),
        ((*DETECT, "--report"), "index.html", False),
        ((*DETECT, "--render"), "holiday.mp4", False),
        ((*EVALUATE, "--output"), "mine.json", False),
        ((*EVALUATE, "--report"), "index.html", False),
        (("check", "--annotations=labels.csv", "--output"), "mine.json", True),
    ],
)
def test_only_our_own_unedited_kind_of_output_is_replaced_unasked(
    command, name, is_editable, capsys
):
    words = *command[:-1], f"{command[-1]}={name}"
    Path(name).write_text('{"database": "mine"}')
    assert ssn(*words) == 1
    assert Path(name).read_text() == '{"database": "mine"}' and not capsys.readouterr().out
    assert ssn(*words, "--overwrite") == 0
    assert ssn(*words) == int(is_editable)


def test_one_of_our_outputs_does_not_replace_another_kind():
    assert ssn(*DETECT, "--output=d.json") == ssn(*EVALUATE, "--output=s.json") == 0
    assert ssn(*DETECT, "--output=s.json") == ssn(*EVALUATE, "--output=d.json") == 1
    assert ssn("engine", model="bundle", output="labels.csv", compute_capability=8.6) == 1


def test_an_input_is_never_replaced(caplog):
    os.link("bundle/bundle.json", "link.json")
    for name in ("bundle/bundle.json", "link.json"):
        assert ssn(*DETECT, output=name, overwrite=True) == 1
    assert caplog.text.count("would replace an input") == 2


def test_clips_among_the_inputs_are_not_read_back(capsys, caplog):
    words = *DETECT, "--clips=videos", "--render=videos/drawn"
    assert ssn(*words) == 0
    first, clips = capsys.readouterr().out, list(Path("videos/a").iterdir())
    assert ssn(*words) == 0
    assert clips and capsys.readouterr().out == first
    assert ssn("check", annotations="labels.csv", videos="videos") == 0
    assert "do not mention" not in caplog.text
    assert ssn("detect", "videos/a", model="bundle") == 0  # Where they are asked for.

    write_video(Path("videos/a.mp4"), Scene.random(8, 5).pictures(20), 20)  # The next day's.
    assert ssn(*words) == 1
    assert list(Path("videos/a").iterdir()) == clips


def test_a_link_to_itself_is_named_and_stops_no_other_video(caplog):
    Path("videos/loop.mp4").symlink_to("loop.mp4")
    assert ssn(*DETECT, output="d.json", clips="clips", report="r.html") == 1
    assert "loop.mp4 cannot be decoded" in caplog.text
    assert json.loads(Path("d.json").read_bytes())["results"]["a"]


@pytest.fixture(autouse=True)
def heeding_hang_ups():
    """Under nohup, a child would inherit that SIGHUP is ignored. A handler is not inherited."""
    before = signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, before)


def interrupted(number, output):
    """What `detect` says when it is stopped in the third of three videos."""
    shutil.copy("videos/a.mp4", "videos/b.mp4")
    os.mkfifo("videos/c.mp4")  # Reading it waits, as a long video would.
    words = [sys.executable, "-m", "ssn_tf.detect", *DETECT[1:], f"--output={output}"]
    with (
        subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
        Path("videos/c.mp4").open("wb"),
    ):
        wait_until(
            lambda: any(each.read_text().count("time_s") > 1 for each in Path().glob(".*.partial"))
        )
        process.send_signal(number)
        said = process.communicate(timeout=30)[1].decode()
    assert process.returncode == 130
    return said


def test_a_partial_output_does_not_replace_a_whole_one():
    assert ssn(*DETECT, output="d.json") == 0
    whole = Path("d.json").read_bytes()
    assert "d.json is still the one from an earlier run" in interrupted(signal.SIGINT, "d.json")
    assert Path("d.json").read_bytes() == whole


@pytest.mark.parametrize(
    ("number", "output"),
    [(signal.SIGINT, "d.json"), (signal.SIGTERM, "d.csv"), (signal.SIGHUP, "d.json")],
)
def test_an_interrupted_detect_keeps_what_is_finished_and_goes_on(number, output, capsys):
    assert f"{output} is partial: 2 of 3 videos" in interrupted(number, output)
    if output == "d.json":
        partial = json.loads(Path(output).read_bytes())
        assert (list(partial["results"]), partial["ssn_tf"]["unfinished"]) == (["a", "b"], ["c"])

    Path("videos/c.mp4").unlink()
    shutil.copy("videos/a.mp4", "videos/c.mp4")
    assert ssn(*DETECT, output=f"whole{Path(output).suffix}") == 0
    printed, status = capsys.readouterr().out, Path("videos/a.mp4").stat()
    with Path("videos/a.mp4").open("r+b") as file:  # So that decoding it again would fail.
        file.write(bytes(status.st_size))
    os.utime("videos/a.mp4", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ssn(*DETECT, output=output) == 0
    assert capsys.readouterr().out == printed and not list(Path().glob(".*"))
    written = (path.read_text().partition('"results"') for path in Path().glob("[dw]*.*"))
    assert len({parts[2] or parts[0] for parts in written}) == 1
