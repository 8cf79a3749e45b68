"""What `detect` writes for people, and what can be corrected and trained on again."""

import csv
import json
import shutil
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from helpers import ssn

from ssn_tf import Event
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action
from ssn_tf.outputs.files import safe_name
from ssn_tf.outputs.formats import write_output
from ssn_tf.outputs.render import cut_clips
from ssn_tf.scoring.results import Results

LABELS = ["=SUM(A1)", '<b>a & "b"</b> --> c', "../跌倒", "-1"]
EVENTS = [Event(label, 0.9, 1.5 + n, 4.25 + n) for n, label in enumerate(LABELS + LABELS[:1])]
EVENTS.append(Event(LABELS[0], 0.5, 2, 3))


@pytest.mark.parametrize(
    ("output", "written"), [("found.csv", "found.csv"), ("found.eaf", "found")]
)
def test_detections_read_back_as_labels(tmp_path, output, written):
    events = {"@cam 1/0001": EVENTS, "cam2/0001": [], "broken": EVENTS}
    files = {name: tmp_path / f"{name}.mp4" for name in events}
    write_output(tmp_path / output, Results(events, files=files, failures={"broken": "damaged"}))
    busy, quiet = sorted(read_labels(tmp_path / written), key=lambda video: -len(video.actions))
    assert set(busy.actions) == {
        Action(event.label, event.start_s, event.end_s) for event in EVENTS
    }
    assert (busy.name, quiet.name, quiet.actions) == ("@cam 1/0001", "cam2/0001", ())


def test_elan_is_given_the_videos_path_as_it_is(tmp_path):
    video = tmp_path / "my videos" / "café 1.mp4"
    write_output(tmp_path / "a.eaf", Results({"café 1": EVENTS}, files={"café 1": video}))
    medium = ElementTree.parse(tmp_path / "a.eaf").find(".//MEDIA_DESCRIPTOR")
    assert medium.get("MEDIA_URL") == "file:///café 1.mp4"
    assert medium.get("RELATIVE_MEDIA_URL") == "./my videos/café 1.mp4"


def test_text_stays_text_in_a_spreadsheet_and_in_subtitles(tmp_path):
    for name in ("a.csv", "a.vtt"):
        write_output(tmp_path / name, Results({"+a": EVENTS}))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[0] in "=+-@"]
    with av.open(str(tmp_path / "a.vtt")) as container:
        cues = [
            (cue.pts, cue.duration, bytes(cue).decode()) for cue in container.demux() if cue.size
        ]
    assert len(cues) == len(EVENTS) and cues[0] == (1500, 2750, "=SUM(A1) 0.90")
    assert cues[2][2] == '&lt;b&gt;a &amp; "b"&lt;/b&gt; --&gt; c 0.90'


def test_a_name_is_safe_and_stays_apart():
    texts = ["sit_down", "跌倒", "a/b", "a_b", "a\\b", "..", "-rf", "NUL", "", "x" * 999, "a\nb"]
    names = list(map(safe_name, texts))
    assert names[:2] == texts[:2] and len(set(names)) == len(names) and "NUL" not in names
    assert all(
        name[0] not in ".-" and not set(name) & set("/\\\n") and len(name) < 220 for name in names
    )


def pictures_of(path, part=np.s_[:]):
    with av.open(str(path)) as container:
        frames = container.decode(video=0)
        return np.stack([frame.to_ndarray(format="rgb24")[part].copy() for frame in frames])


def test_clips_hold_their_events_frames_and_stay_in_their_folder(footage, tmp_path):
    video = footage / "videos/box_7.mp4"
    cut_clips(video, EVENTS, tmp_path / "clips")
    clips = sorted((tmp_path / "clips").iterdir())
    assert len(clips) == len(EVENTS) and len(list(tmp_path.iterdir())) == 1
    clip, whole = pictures_of(clips[0]).astype(int), pictures_of(video)
    assert len(clip) == pytest.approx(2.75 * 20, abs=1)
    distances = [abs(clip[:50] - whole[first : first + 50]).mean() for first in range(25, 36)]
    assert 25 + np.argmin(distances) == 30


def test_detect_renders_and_never_replaces_work_unasked(bundle, footage, tmp_path, capsys, caplog):
    video = shutil.copy(footage / "videos/box_7.mp4", tmp_path)
    flags = {"model": bundle, "output": tmp_path / "a.csv", "clips": tmp_path / "clips"}
    assert ssn("detect", video, **flags, render=tmp_path / "shown.mp4") == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(list(tmp_path.glob("clips/box_7/*.mp4"))) == len(events)
    corners = pictures_of(tmp_path / "shown.mp4", np.s_[12:32, 10:60]).astype(int)
    captioned = abs(corners - corners[0]).mean(axis=(1, 2, 3)) > 20
    expected = [
        any(event["start"] <= n / 20 < event["end"] for event in events) for n in range(400)
    ]
    assert np.mean(captioned == expected) > 0.97
    assert ssn("detect", video, **flags) == 1
    assert "add --overwrite" in caplog.text
    assert ssn("detect", video, model=bundle, render=tmp_path, overwrite=True) == 1
    assert "would replace an input" in caplog.text
