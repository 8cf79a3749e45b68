"""Labels from spreadsheets and labelling tools."""

import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pytest
from helpers import ssn

from ssn_tf import InputError
from ssn_tf.labels.formats import read_labels
from ssn_tf.labels.options import Context, LabelOptions
from ssn_tf.video.encode import write_video

EXPECTED = {"a": [("fall", 1.2, 2.0), ("sit down", 62.0, 64.4)]}
BORIS = "Observation id,Media file,Total length,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"


def read(path, content=None, videos=None, **options):
    if content is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(content, encoding="utf-8")
    return {
        video.name: [(action.label, action.start_s, action.end_s) for action in video.actions]
        for video in read_labels(path, Context(LabelOptions(**options), videos))
    }


def write_blank(path, seconds, fps=5):
    write_video(path, [np.zeros((16, 16, 3), np.uint8)] * (seconds * fps), fps)


def studio(*annotations):
    results = [
        {"value": {"ranges": [{"start": first, "end": last}], "timelinelabels": [label]}}
        for label, first, last in [("fall", 31, 50), ("sit down", 1551, 1610)]
    ]
    done = [{"result": results, **annotation} for annotation in annotations]
    return json.dumps([{"data": {"video": "/data/upload/3/0a1b2c3d-a.mp4"}, "annotations": done}])


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", "1.2\t2.0\tfall\n\\\t100\t900\n62\t64.4\tsit down\n5\t5\tblink\n", {}),
        ("a.mp4.txt", "1,2\t2,0\tfall\n62,0\t64,4\tsit down\n", {}),
        ("a.txt", "t\tp\t1.2\t2.0\t0.8\tfall\nsit down\tp\t62\t64.4\t2.4\t\n", {}),
        ("a.txt", "t\t1200\t2000\t800\tfall\nt\t62000\t64400\t2400\tsit down", {"time_unit": "ms"}),
        (
            "a.txt",
            "t\t0:01.2\t1.2\t0:02\t2\t0:00.8\t.8\tfall\n"
            "t\t1:02\t62\t1:04.4\t64.4\t0:02.4\t2.4\tsit down",
            {},
        ),
        (
            "a.tsv",
            "Begin Time - ss.msec\tEnd Time - msec\tAnnotation\n"
            "1.2\t2000\tfall\n62\t64400\tsit down",
            {},
        ),
        ("x.csv", "a.mp4,1.2,2,fall\na.mp4,62,64.4,sit down\n", {}),
        (
            "x.csv",
            "Recording,action_start,Duration (s),Event\na,1.2,0.8,fall\na,62,2.4,sit down",
            {},
        ),
        (
            "x.csv",
            "video,start_frame,end_frame,label,fps\na,30,50,fall,25\na,1550,1610,sit down,25",
            {},
        ),
        (
            "x.csv",
            "video,start,end,label\na,30,50,fall\na,1550,1610,sit down",
            {"time_unit": "frames", "label_fps": 25},
        ),
        (
            "x.csv",
            "Film;Von;Bis;Was\na;1,2;2;fall\na;62;64,4;sit down",
            {"video_column": "film", "start_column": "Von", "end_column": "3", "label_column": "4"},
        ),
        (
            "x.csv",
            "Film;Von;Bis;Was\na;1,2;2;fall\na;62;64,4;sit down",
            {"video_column": "1", "start_column": "2", "end_column": "3", "label_column": "4"},
        ),
        (
            "x.csv",
            "Time offset (s),10\nTime,Media file path,Subject,Behavior,Status\n"
            "11.2,a.mp4,,fall,START\n12,a.mp4,,fall,STOP\n"
            "72,a.mp4,,sit down,START\n73,a.mp4,,blink,POINT\n74.4,a.mp4,,sit down,STOP\n",
            {},
        ),
        ("x.json", studio({}, {"was_cancelled": True}), {"label_fps": 25}),
        (
            "x.json",
            studio({"completed_by": 1, "result": []}, {"completed_by": 2}),
            {"label_fps": 25, "annotator": "2"},
        ),
    ],
)
def test_each_form_gives_the_same_labels(tmp_path, name, content, options):
    assert read(tmp_path / name, content, **options) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "cam\t1.2\t2\tfall\n", "could be read in several ways.*--start_column"),
        ("a.txt", "t\t1200\t2000\t800\tfall\n", "--time_unit"),
        ("labels.csv", "start,end,label\n1,2,fall\n", "--video_column"),
        ("x.csv", "video,start,end,verb\na,1,2,fall\n", "--label_column one of: .*'verb'"),
        ("x.csv", "video,start,end,label\na,1,2,x\na,5,9,Labelled\n", "outside the labelled span"),
        ("x.csv", BORIS + "1,a.mp4,9,,x,STATE,1,2\n1,b.mp4,9,,x,STATE,6,7\n", "--media_lengths_s"),
        (
            "x.csv",
            "Time,Media file path,Subject,Behavior,Status\n1,a.mp4,,x,START\n",
            "has no STOP",
        ),
        ("x.json", studio({}), "--label_fps"),
        (
            "x.json",
            studio({"completed_by": 1}, {"completed_by": 2}),
            "by 1, 2. Choose with --annotator",
        ),
        ("x.json", "[" * 100_000, "not valid JSON"),
        ("x.eaf", "<a>", "Open it in ELAN"),
        ("x.xlsx", "video,start", "not a workbook"),
        ("x.xls", "", "Export it as CSV"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_ambiguous_names_its_cause_and_its_flag(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, content)


def test_the_videos_give_frame_rates_and_a_playlists_lengths(tmp_path):
    write_blank(tmp_path / "a.mp4", 4)
    write_blank(tmp_path / "b.mp4", 5)
    table = "video,start_frame,end_frame,label\na,5,10,x\n"
    assert read(tmp_path / "x.csv", table, tmp_path) == {"a": [("x", 1, 2)]}
    export = BORIS + "1,a.mp4,9,,x,STATE,3,5\n1,b.mp4,9,,x,STATE,6,7\n"
    expected = {"a": [("x", 3, 4)], "b": [("x", 0, 1), ("x", 2, 3)]}
    assert read(tmp_path / "x.csv", export, tmp_path) == expected
    assert read(tmp_path / "x.csv", media_lengths_s=(4,)) == expected
    with pytest.raises(InputError, match="a file without events"):
        read(tmp_path / "x.csv", export.replace(",9,", ",90,"), tmp_path)


def test_points_are_counted_or_given_a_length(tmp_path, caplog):
    assert read(tmp_path / "a.txt", "5\t5\tblink\n") == {"a": []}
    assert "Left out 1 point events" in caplog.text
    assert read(tmp_path / "a.txt", point_length_s=1) == {"a": [("blink", 4.5, 5.5)]}


def test_a_folder_has_a_file_for_each_video(tmp_path):
    for name, content in {
        "1/a.txt": "1\t2\tx",
        "2/a.txt": "",
        "2/b.csv": "start,end,label\n3,4,x",
    }.items():
        read(tmp_path / name, content or "0\t1\tx")
        (tmp_path / name).write_text(content)
    assert read(tmp_path) == {"1/a": [("x", 1, 2)], "2/a": [], "b": [("x", 3, 4)]}


def test_a_workbook_with_a_title_and_typed_cells(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "x.xlsx"
    book.active.append(["Notes"])
    page = book.create_sheet("Ward")
    for row in (
        ["Falls on the ward"],
        [],
        [None, "Video", "Start", "End", "Label"],
        [None, "a.mp4", 1.2, 2, "fall"],
        [None, "a.mp4", datetime.time(0, 1, 2), datetime.timedelta(seconds=64.4), " sit down"],
    ):
        page.append(row)
    book.save(path)
    assert read(path) == EXPECTED
    book.copy_worksheet(page)["C5"].number_format = "h:mm"
    book.save(path)
    assert read(path, sheet="ward") == EXPECTED
    for options, message in [
        ({}, "Choose with --sheet"),
        ({"sheet": "Ward Copy"}, "minutes and seconds"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, **options)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/large.xml", bytes(201_000_000))
    with pytest.raises(InputError, match="unpacks to over"):
        read(path)


def test_check_flags_what_would_spoil_a_run(tmp_path, caplog):
    for name in "ab":
        write_blank(tmp_path / f"{name}.mp4", 9)
    rows = [f"a,{n},{n + 1},sit down,train" for n in range(8)] + ["a,1,1.01,Sit_down,", "b,,,,test"]
    (labels := tmp_path / "x.csv").write_text("\n".join(["video,start,end,label,subset", *rows]))
    assert ssn("check", annotations=labels, videos=tmp_path) == 0
    for flagged in (
        "differ only in case",
        "1 labels are too short",
        "Sit_down (1)",
        "a (train), b (test)",
    ):
        assert flagged in caplog.text


@pytest.mark.parametrize(
    ("file", "options", "counts"),
    [
        ("boris_tabular/legacy_preamble.csv", {}, [4]),
        ("boris_tabular/flat_2023_first20rows.csv", {}, [10]),
        ("boris_aggregated/two_media_files.tsv", {"media_lengths_s": (179.96,)}, [3, 7]),
        (
            "boris_aggregated/two_media_files.tsv",
            {"media_lengths_s": (179.96,), "point_length_s": 1},
            [6, 12],
        ),
        ("elan_eaf/example.eaf", {}, [3]),
        ("elan_eaf/example.eaf", {"tiers": ("pos", "syntax")}, [6]),
        ("elan_eaf/example_no_annotations.eaf", {}, [0]),
        ("elan_tab/seconds.tab", {}, [9]),
        ("audacity/canary.txt", {}, [61]),
    ],
)
def test_other_tools_real_files(shared, file, options, counts):
    assert list(map(len, read(shared / "formats" / file, **options).values())) == counts


def test_the_times_of_other_tools_real_files(shared):
    folder = shared / "formats"
    [spans] = read(folder / "label_studio/webhook_payload.json").values()
    assert spans == [("Car", 0, 0.4), ("croquet_ball", 0.16, 0.6)]
    assert read(folder / "elan_eaf/example.eaf")["video_01"][0] == ("I", 0.49, 1.59)
    kitchens = read(
        folder / "epic_kitchens/EPIC_100_validation_first200.csv", label_column="verb_class"
    )
    actions = [action for actions in kitchens.values() for action in actions]
    assert (len(kitchens), len(actions), len({action[0] for action in actions})) == (2, 200, 20)
    assert actions[1] == ("1", 1.56, 2.45)


def test_several_labelled_spans_are_joined_and_go_through_json(tmp_path):
    rows = ["a,50,60,labelled", "a,0,10,labelled", "a,8,20,Labeled", "a,52,53,x"]
    (tmp_path / "a.csv").write_text("\n".join(["video,start,end,label", *rows]))
    [video] = read_labels(tmp_path / "a.csv")
    assert video.labelled == ((0, 20), (50, 60))
    assert video.labelled_s(55, [(15, 51)]) == 19
    assert ssn("check", annotations=tmp_path / "a.csv", output=tmp_path / "a.json") == 0
    assert read_labels(tmp_path / "a.json") == [video]
