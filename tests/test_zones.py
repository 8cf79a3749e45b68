"""Zones and thresholds of one camera."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_events, ssn

from ssn_tf import Camera, Detector, Event, InputError
from ssn_tf.core.relations import Relations
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.runtime.zones import Zone, is_wanted

CLASSES = "fall", "lie_down"
LEFT, RIGHT = [0, 0, 0.5, 1], [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]


def zones(**given):
    return [Zone.read(name, area, "hall", CLASSES) for name, area in given.items()]


def test_a_zone_holds_a_box_by_its_middle():
    [corner] = zones(corner=[[0, 0], [1, 0], [1, 0.3], [0.3, 0.3], [0.3, 1], [0, 1]])
    assert corner.holds((0.1, 0.5, 0.4, 0.9)) and not corner.holds((0, 0, 0.8, 0.8))


def test_an_event_must_be_in_one_zone_that_requires_it_and_in_none_that_ignores_it():
    room = zones(
        left={"area": LEFT, "require": "Fall"},
        door={"area": [0.9, 0, 1, 1], "require": ["fall"]},
        tv={"area": [0, 0, 0.2, 1], "ignore": True},
    )
    wanted = {
        label: [is_wanted(label, (x, 0, x, 1), room) for x in (0.1, 0.4, 0.7, 0.95)]
        for label in CLASSES
    }
    assert wanted == {"fall": [False, True, False, True], "lie_down": [False, True, True, True]}
    assert is_wanted("fall", None, room)


@pytest.mark.parametrize(
    ("area", "message"),
    [
        ([0, 0, 640, 480], "shares of the picture"),
        ([0.5, 0, 0.2, 1], "left, top, right, bottom"),
        ([[0, 0], [1, 1]], "three or more"),
        ("0,0,1,1", "must be"),
        ({"ignore": True}, "must be"),
        ([[0, 0], [1, 0], [0, 1], [0.8, 0.9]], "sides that cross"),
        (
            {"area": LEFT, "ignore": ["fell"]},
            "is to ignore 'fell', but the classes are fall, lie_down",
        ),
        ({"area": LEFT, "exclude": True}, "unknown key 'exclude'"),
        ({"area": LEFT, "ignore": True, "require": "fall"}, "both ignores and requires"),
    ],
)
def test_a_bad_zone_is_named(area, message):
    with pytest.raises(InputError, match=f"The zone 'bed' of hall .*{message}"):
        zones(bed=area)


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_zones_label_and_filter_events_and_change_no_other(detector, video, mode):
    plain = list(detector.stream(video, mode=mode))
    middles = [np.mean(event.box[::2]) for event in plain]
    border = np.mean(sorted(middles)[np.argmax(np.diff(sorted(middles))) :][:2])
    left, right = [0, 0, border, 1], [border, 0, 1, 1]
    labelled = list(detector.stream(Camera(video, zones={"left": left, "right": right}), mode=mode))
    assert_same_events(labelled, plain)
    assert [event.zones for event in labelled] == [
        ("left" if x < border else "right",) for x in middles
    ]
    kept = list(
        detector.stream(Camera(video, zones={"tv": {"area": left, "ignore": True}}), mode=mode)
    )
    assert_same_events(kept, [event for event in labelled if event.zones == ("right",)])


def test_an_ignored_event_does_not_make_room_for_a_weaker_rival(detector):
    layout = dataclasses.replace(detector.bundle.layout, relations=Relations([], exclusive=True))
    bed = Zone.read("bed", {"area": [0, 0, 1, 1], "ignore": "spin"}, "hall", layout.classes)
    found = [
        Event(label, score, 1, 3, 4, (0, 0, 1, 1))
        for label, score in (("spin", 0.9), ("jump", 0.3))
    ]
    thresholds = dict.fromkeys(layout.classes, 0.25)
    for room, events in ([], found[:1]), ([bed], []):
        assert Reporter("hall", 0, layout, thresholds, zones=room)._events(found, None) == events


def test_an_ignored_zone_gives_no_warning(detector, video):
    camera = Camera(video, zones={"all": {"area": [0, 0, 1, 1], "ignore": "jump"}})
    labels = [
        {each.label for each in detector.watch(source, early_warning=True)}
        for source in (video, camera)
    ]
    assert "jump" in labels[0] and labels[1] and "jump" not in labels[1]


def test_a_raised_threshold_holds_back_its_classs_warnings_too(detector, video):
    def warned(**settings):
        reports = detector.watch(Camera(video, **settings), early_warning=True)
        return {each.label for each in reports if each.state == "started"}

    strict = {"min_score": {"jump": 1}}
    assert warned() - warned(**strict) == {"jump"} and "jump" in warned(**strict, start_score=0.5)


def test_each_camera_of_a_file_has_its_zones_and_thresholds(
    bundle, video, tmp_path, capsys, caplog
):
    entries = {
        "plain": str(video),
        "zoned": {"source": str(video), "zones": {"left": LEFT, "right": RIGHT}},
        "strict": {"source": str(video), "min_score": {"Jump": 1}},
    }
    (cameras := tmp_path / "cameras.json").write_text(json.dumps(entries))
    assert ssn("detect", model=bundle, cameras=cameras, min_score=0.3) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    plain, zoned, strict = ([each for each in events if each["video"] == name] for name in entries)
    assert len(zoned) == len(plain) and all(
        each["zones"] in (["left"], ["right"]) for each in zoned
    )
    assert 0 < len(strict) == sum(each["label"] != "jump" for each in plain) < len(plain)
    entries["strict"]["min_score"] = 60
    cameras.write_text(json.dumps(entries))
    assert ssn("detect", model=bundle, cameras=cameras) == 1
    assert "strict: min_score must be from 0 to 1" in caplog.text


def test_a_model_without_boxes_refuses_zones(video, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "fixtures/format-1.zip", tmp_path)
    with pytest.raises(InputError, match="events have no box"):
        Detector.load(tmp_path / "bundle").watch(Camera(video, zones={"left": LEFT}))
