"""Labels from spreadsheets and labelling tools."""

import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from helpers import ssn

from ssn_tf import InputError
from ssn_tf.core.flags import flag_file, from_keywords
from ssn_tf.data.load import ShardConfig
from ssn_tf.labels.context import Context
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.video.encode import write_video

EXPECTED = {"a": [("fall", 1.2, 2.0), ("sit down", 62.0, 64.4)]}
BORIS = "Observation id,Media file,Total length,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
FRAMES = [""] * 30 + ["fall"] * 20 + [""] * 1500 + ["sit down"] * 60
BORIS_PROJECT = {
    "behaviors_conf": {
        "0": {"code": "fall", "type": "State event"},
        "1": {"code": "sit down", "type": "State event"},
        "2": {"code": "blink", "type": "Point event"},
    },
    "observations": {
        "live": {"type": "LIVE", "file": [], "events": [[1, "", "fall", "", ""]]},
        "second": {
            "type": "MEDIA",
            "time offset": 5,
            "file": {"1": ["first.mp4", "a.mp4"], "2": ["side.mp4"]},
            "media_info": {"length": {"first.mp4": 10, "a.mp4": 70}},
            "events": [
                [time_s + 15, "", code, "", ""]
                for time_s, code in [
                    (1.2, "fall"),
                    (2, "fall"),
                    (3, "blink"),
                    (62, "sit down"),
                    (64.4, "sit down"),
                ]
            ],
        },
    },
}
VIA_PROJECT = {
    "attribute": {"1": {"aname": "what", "options": {"0": "fall", "1": "sit down"}}},
    "file": {"1": {"fname": "a.mp4"}, "2": {"fname": "untouched.mp4"}},
    "view": {"1": {"fid_list": [1]}, "2": {"fid_list": [2]}},
    "metadata": {
        "p": {"vid": "1", "z": [1.2, 2], "xy": [], "av": {"1": "0"}},
        "q": {"vid": "1", "z": [62, 64.4], "xy": [], "av": {"1": "1"}},
        "box": {"vid": "1", "z": [5], "xy": [2, 0, 0, 9, 9], "av": {"1": "1"}},
    },
}


def per_frame(row):
    return "\n".join(
        row.format(
            n=n,
            time=n / 25,
            label=label,
            named=label or "none",
            fall=int(label == "fall"),
            sit=int(label == "sit down"),
        )
        for n, label in enumerate(FRAMES)
    )


def cvat(marks, meta=""):
    return (
        f"<annotations><meta><task><source>a.mp4</source>{meta}</task></meta>{marks}</annotations>"
    )


def read(path, content=None, videos=None, **options):
    if content is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(content, encoding="utf-8")
    return {
        video.name: [(action.label, action.start_s, action.end_s) for action in video.actions]
        for video in read_labels(path, Context(LabelOptions(**options), [videos] if videos else []))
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
            "video,start_frame,end_frame,label,fps\na,30,50,fall,25\na,1550,1610,sit down,",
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
        ("a.txt", "1.2 2.0 fall\n62 64.4 sit down\n", {}),
        ("x.txt", "a.mp4 1.2 2.0 fall\na.mp4 62 64.4 sit down\n", {}),
        (
            "x.csv",
            "Time_Absolute_hms;Time_Relative_hms;Time_Relative_f;Time_Relative_sf;Duration_sf;"
            "Observation;Behavior;Event_Type\n"
            "14:00:01;00:00:01;200;1,2;0,8;a;fall;State start\n"
            "14:00:02;00:00:02;0;2;0;a;fall;State stop\n"
            "14:00:05;00:00:05;0;5;0;a;blink;Point\n"
            "14:01:02;00:01:02;0;62;2,4;a;sit down;State start\n",
            {},
        ),
        (
            "a.csv",
            "Trial time,Recording time,Behavior,Event\ns,s\n9,1.2,fall,state start\n"
            "9,2,fall,state stop\n9,62,sit down,state start\n9,64.4,sit down,state stop\n",
            {},
        ),
        ("a.txt", '"start" "end" "label"\n"1" 1.2 2 "fall"\n"2" 62 64.4 "sit down"\n', {}),
        ("a.csv", "Start min,sec,End min,sec,label\n0,1.2,0,2,fall\n1,2,1,4.4,sit down\n", {}),
        ("a.csv", "Times in ms\nstart,end,label\n1200,2000,fall\n62000,64400,sit down\n", {}),
        ("a.csv", "ms,ms,\nstart,end,label\n1200,2000,fall\n62000,64400,sit down\n", {}),
        (
            "a.csv",
            "start,end,unit,Frame Rate (Hz),label\n6,10,frames,5,fall\n310,322,frames,5,sit down\n",
            {},
        ),
        (
            "a.csv",
            'Observation,Time In,Time Out,label,"Notes\n(if any)"\n1,1.2,2,fall,b.mp4\n'
            "2,0 days 00:01:02,64.4,sit down\n",
            {},
        ),
        ("a.csv", ",label\n" + per_frame("{n},{label}"), {"label_fps": 25}),
        (
            "a.csv",
            "frame,fall,stop,sit down\n" + per_frame("{n},{fall}.00,0,{sit}"),
            {"label_fps": 25},
        ),
        ("x.boris", json.dumps(BORIS_PROJECT), {}),
        ("x.json", json.dumps(VIA_PROJECT), {}),
        (
            "x.csv",
            f"# ATTRIBUTE = {json.dumps(VIA_PROJECT['attribute'])}\n# CSV_HEADER = metadata_id,"
            "file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
            'p,"[""a.mp4""]",0,"[1.2,2]","[]","{""1"":""0""}"\n'
            'q,"[""a.mp4""]",0,"[62,64.4]","[]","{""1"":""1""}"\n',
            {},
        ),
        (
            "x.xml",
            cvat(
                "<track label='person'>"
                + "".join(
                    f"<box frame='{frame}' outside='{int(frame == 1610)}'>"
                    f"<attribute name='action'>{action}</attribute></box>"
                    for frame, action in [
                        (30, "fall"),
                        (40, "fall"),
                        (50, "__undefined__"),
                        (1550, "sit down"),
                        (1610, "sit down"),
                    ]
                )
                + "</track>"
            ),
            {"label_fps": 25},
        ),
        (
            "x.xml",
            cvat(
                "".join(
                    f"<image id='{frame}' name='frame_{frame:06}'><tag label='{label}'/></image>"
                    for frame, label in enumerate(FRAMES)
                    if label and frame % 5 == 0
                )
                + "<tag label='blink' frame='100'/>",
                "<frame_filter>step=5</frame_filter>",
            ),
            {"label_fps": 25},
        ),
        (
            "a.xml",
            "<?xml version='1.0' encoding='UTF-16'?><file><ALL_INSTANCES><instance>"
            "<start>1.2</start><end>2</end><code>fall</code></instance><instance><start>62</start><end>64.4</end>"
            "<code>sit down</code></instance></ALL_INSTANCES></file>",
            {},
        ),
        (
            "a.srt",
            "1\n00:00:01,200 --> 00:00:02,000\n<i>fall</i>\n2\n"
            "00:01:02,000 --> 00:01:04,400\nsit\ndown\n",
            {},
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE A draft\n\n00:01.200 --> 00:02.000 line:0\nfall 0.83\n\nsecond\n"
            "01:02.000 --> 01:04.400\nsit down 0.51\n",
            {},
        ),
        ("a.txt", "\n".join(FRAMES), {"label_fps": 25}),
        ("a.txt", "\n\n".join(label or "background" for label in FRAMES), {"label_fps": 25}),
        ("a.txt", per_frame("{n} {named}"), {"label_fps": 25, "time_unit": "frames"}),
        ("a_labels.csv", ",fall,sit down\n" + per_frame("{n},{fall},{sit}"), {"label_fps": 25}),
        ("a.csv", "fall,sit down\n" + per_frame("{fall},{sit}"), {"label_fps": 25}),
        ("x.csv", "video,frame_idx,class\n" + per_frame("a,{n},{label}"), {"label_fps": 25}),
        ("a.csv", "Time;Default\n" + per_frame("{time};{label}").replace(".", ","), {}),
        (
            "a.csv",  # SimBA's, whose features come first.
            f",near,{','.join('abcdefgijkl')},fall,sit down\n"
            + per_frame("{n},1," + "3.5," * 11 + "{fall},{sit}"),
            {"label_fps": 25},
        ),
        (
            "x.json",
            '[{"video": "a", "start": 1.2, "end": 2, "label": "fall"},'
            '{"video": "a", "start": "1:02", "end": 64.4, "label": "sit down"}]',
            {},
        ),
        (
            "x.txt",
            '{"a.mp4": {"Annotations": [{"Label": "fall", "Segment": ["1,2", "2"]},'
            '{"label": "sit down", "segment": ["1:02", 64.4]}]}}',
            {},
        ),
        (
            "x.json",
            '[{"data": {"video": "upload/1/ab12cd34-a.mp4"}, "annotations": [{"result": ['
            '{"value": {"start": 1.2, "end": 2, "labels": ["fall"]}}, {"value": {"choices": []}},'
            '{"value": {"start": 62, "end": 64.4, "labels": ["sit down"]}}]}]}]',
            {},
        ),
        ("x.json", studio({}, {"was_cancelled": True}), {"label_fps": 25}),
        (
            "x.json",
            studio({"completed_by": 1, "result": []}, {"completed_by": 2}),
            {"label_fps": 25, "annotator": "2"},
        ),
    ],
    ids=lambda value: str(value)[:30],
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
            "has no stop",
        ),
        ("x.json", studio({}), "--label_fps"),
        (
            "x.json",
            studio({"completed_by": 1}, {"completed_by": 2}),
            "by 1, 2. Choose with --rater",
        ),
        ("x.json", "[" * 100_000, "not valid JSON"),
        ("x.eaf", "<a>", "Open it in ELAN"),
        ("x.xlsx", "PK\x03\x04", "not a workbook"),
        ("x.numbers", "", "a Numbers document. Export it as CSV"),
        ("x.xls", "<html><table>", "a web page.*save it as .xlsx"),
        ("x.xml", "<tiers><tier start='1'/></tiers>", "XML of <tiers>"),
        ("x.txt", "<annotation><object><bndbox/></object></annotation>", "Pascal VOC"),
        ("x.json", '{"images": [], "annotations": []}', "COCO"),
        ("x.json", '{"results": {"a": []}}', "seems to be detections"),
        ("x.json", '[{"data": {"video": "a.mp4"}, "annotations": [{}]}]', "it lacks 'result'"),
        ("x.csv", "id,actions\na,fall 1 2;sit 3 4\n", "several actions in one cell"),
        ("x.txt", "fall\nsit down\nwalk\n", "not a table of labels"),
        ("x.csv", "video,Von,Bis,Was,ok\na,1,2,x,1\na,3,4,x,1\n", "no column for start"),
        ("a.csv", "time,label\n1,x\n7,y\n9,x\n30,y\n31,x\n", "not evenly spaced.*--point_length_s"),
        ("a.csv", "time,label,state\n1,x,start\n2,x,start\n3,x,stop\n", "line 2.*has no stop"),
        ("a.txt", "0 x\n1 x\n2 y\n3 y\n", "unit of 'column 1' is not clear"),
        ("a.csv", "time,label\n5,x\n21,x\n40,x\n62,x\n80,x\n97,x\n119,x\n", "not evenly spaced"),
        ("a.csv", "start_ms,duration,label\n250,50,x\n", "unit of 'duration' is not clear"),
        ("a.csv", "event_id,start,end,kind\n1,1,2,x\n2,3,4,x\n", "no column for the label"),
        ("a.csv", 'start,end,label,notes\n1,2,x,"odd\n5,6,y,\n', "runs over other rows"),
        ("a.csv", "start,,end,,label\n0,10,1,20,x\n", "after 'start' has numbers and no title"),
        ("a.csv", "frame,hidden,what\n0,0,a\n1,0,a\n2,1,b\n3,1,b\n", "no column for the label"),
        ("annotations.xml", "<annotations><meta/></annotations>", "Name the file after its video"),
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
    assert "Left out 1 point event (1 of blink). There is nothing else of blink" in caplog.text
    assert read(tmp_path / "a.txt", point_length_s=1) == {"a": [("blink", 4.5, 5.5)]}
    table = "start,label\n" + "".join(f"{n}0,blink\n" for n in range(1, 9))
    assert len(read(tmp_path / "a.csv", table, point_length_s=1)["a"]) == 8


def test_a_folder_has_a_file_for_each_video(tmp_path):
    for name, content in {
        "1/a.txt": "1\t2\tx",
        "2/a.txt": "",
        "2/b.csv": "start,end,label\n3,4,x",
    }.items():
        read(tmp_path / name, content or "0\t1\tx")
        (tmp_path / name).write_text(content)
    assert read(tmp_path) == {"1/a": [("x", 1, 2)], "2/a": [], "b": [("x", 3, 4)]}


def test_a_folder_is_read_in_every_format_and_names_what_is_not(tmp_path, caplog):
    read(tmp_path / "a.srt", "1\n00:00:01,200 --> 00:00:02,000\nfall\n")
    assert ssn("check", annotations=tmp_path, output=tmp_path / "converted.json") == 0
    read(tmp_path / "via.json", json.dumps(VIA_PROJECT))
    (tmp_path / "found.json").write_text('{"results": {}}')
    (tmp_path / "b.mat").touch()
    (tmp_path / "notes.txt").write_text("Coded twice, on Monday.")
    assert read(tmp_path) == EXPECTED
    assert "found.json seems to be detections" in caplog.text and "b.mat" in caplog.text


def test_audacitys_labels_are_not_taken_for_thumos14s_by_their_name(tmp_path):
    (tmp_path / "mouse_test.txt").write_text("1.000000\t2.000000\t3\n")
    assert read(tmp_path) == {"mouse_test": [("3", 1, 2)]}


def test_lists_of_paths_come_back_from_a_runs_flag_file(tmp_path):
    given = {"annotations": [tmp_path / "a, b.csv", tmp_path / "c.csv"], "videos": tmp_path}
    config = from_keywords(ShardConfig, **given)
    assert (config.annotations, config.videos) == (tuple(given["annotations"]), (tmp_path,))
    (tmp_path / "x.flags").write_text(flag_file(vars(config)))
    assert from_keywords(ShardConfig, flagfile=tmp_path / "x.flags") == config


def test_a_file_of_only_bad_rows_does_not_make_its_video_background(tmp_path):
    (tmp_path / "a.csv").write_text("start,end,label\n1,2,x\n")
    (tmp_path / "b.csv").write_text("start,end,label\nsoon,2,x\n")
    (tmp_path / "c.csv").write_text("start,end,label\n")
    assert read(tmp_path, skip_bad_rows=True) == {"a": [("x", 1, 2)], "c": []}


def test_labels_and_videos_can_be_given_several_times(tmp_path, capsys):
    for day, names in {"monday": ["0001", "0002"], "tuesday": ["0001"]}.items():
        for name in names:
            write_blank(tmp_path / day / f"{name}.mp4", 4)
    (tmp_path / "a.csv").write_text("video,start,end,label\nmonday/0001,1,2,x\n2,1,2,x\n")
    (tmp_path / "b.csv").write_text("video,start_frame,end_frame,label\ntuesday/0001,5,9,y\n")
    (tmp_path / "x.flags").write_text("--annotations=absent.csv\n--videos=absent\n")
    labels = [f"--annotations={tmp_path / 'a.csv'}", "--annotations", tmp_path / "b.csv"]
    videos = [f"--videos={tmp_path / day}" for day in ("monday", "tuesday", "monday")]
    assert ssn("check", *labels, *videos, flagfile=tmp_path / "x.flags") == 0
    assert "3 videos (0 without actions), 3 actions, 2 classes" in capsys.readouterr().out


def test_frames_that_were_not_labelled_are_not_background(tmp_path):
    write_blank(tmp_path / "a.mp4", 9)
    for marks, span_s in ("0 1 1 0 0 -1 -1", (0, 1)), ("0 1 1 0 0 0 0", (0, 1.4)):
        (tmp_path / "a.csv").write_text("\n".join(["fall", *marks.split()]))
        [video] = read_labels(tmp_path / "a.csv", Context(videos=[tmp_path]))
        assert (video.labelled, [(a.start_s, a.end_s) for a in video.actions]) == (
            (span_s,),
            [(0.2, 0.6)],
        )


def test_more_rows_than_the_video_has_frames_are_refused(tmp_path):
    write_blank(tmp_path / "a.mp4", 9)
    with pytest.raises(InputError, match=r"run to 12 s.*--label_fps"):
        read(tmp_path / "a.txt", "fall\n" * 60, tmp_path)


def test_bouts_of_one_class_overlap_if_their_modifiers_differ(tmp_path):
    table = "time,behavior,Modifier_1,status\n1,x,l,start\n2,x,r,start\n3,x,r,stop\n4,x,l,stop\n"
    assert read(tmp_path / "a.csv", table) == {"a": [("x", 2, 3), ("x", 1, 4)]}


def test_starts_and_stops_pair_by_subject_in_any_order(tmp_path):
    rows = ["2,s1,start", "1,s1,start", "1.5,s2,start", "2,s1,stop", "3,s1,stop", "4,s2,stop"]
    table = "\n".join(["time,subject,status,behavior", *(f"{row},x" for row in rows)])
    assert read(tmp_path / "a.csv", table) == {"a": [("x", 1, 2), ("x", 2, 3), ("x", 1.5, 4)]}


@pytest.mark.parametrize("files", ["a.mp4;b.mp4;c.mp4|player #2:d.mp4", "a.mp4|b.mp4|c.mp4"])
def test_a_playlist_is_timed_by_the_lengths_that_boris_states(tmp_path, files):
    header = "Source,Media duration (s),Subject,Behavior,Behavior type,Time,Media file name\n"
    rows = [
        f"player #1:{files},60;60;60|9,,x,{row}\n" for row in ("START,70,b.mp4", "STOP,125,c.mp4")
    ]
    assert read(tmp_path / "x.csv", header + "".join(rows)) == {
        "b": [("x", 10, 60)],
        "c": [("x", 0, 5)],
    }


def write_book(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return book


def test_a_workbook_with_a_title_and_typed_cells(tmp_path):
    rows = [
        ["Falls on the ward"],
        [],
        [None, "Video", "Start", "End", "Label"],
        [None, "a.mp4", 1.2, 2, "fall"],
        [None, None, datetime.time(0, 1, 2), datetime.timedelta(seconds=64.4), " sit down"],
    ]
    write_book(path := tmp_path / "x.xlsm", Notes=[["Coded twice"]], Ward=rows)
    assert read(path) == EXPECTED
    numbers = {f"{role}_column": str(n) for n, role in enumerate(["video", "start", "end"], 2)}
    assert read(path, **numbers) == EXPECTED
    write_book(path, Ward=rows, Again=rows)
    assert read(path, sheet="ward") == EXPECTED
    with pytest.raises(InputError, match="Choose with --sheet"):
        read(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/large.xml", bytes(201_000_000))
    with pytest.raises(InputError, match="unpacks to over"):
        read(path)


def test_a_time_that_excel_took_for_hours_is_asked_about(tmp_path):
    rows = [["start", "end", "label"], [datetime.time(1, 2), datetime.timedelta(minutes=64), "x"]]
    book = write_book(path := tmp_path / "a.xlsx", Labels=rows)
    assert read(path) == {"a": [("x", 3720, 3840)]}
    book["Labels"]["A2"].number_format, book["Labels"]["B2"].number_format = "h:mm", "[hh]:mm"
    book.save(path)
    with pytest.raises(InputError, match="minutes and seconds"):
        read(path)
    assert read(path, time_unit="mm:ss") == {"a": [("x", 62, 64)]}
    assert read(path, time_unit="hh:mm") == {"a": [("x", 3720, 3840)]}


def test_a_sheet_can_be_named_after_its_video(tmp_path):
    header, path = ["start", "end", "label"], tmp_path / "day.xlsx"
    write_book(path, a=[header, [1, 2, "x"]], b=[header, [3, 4, "x"]], c=[header])
    assert read(path) == {"a": [("x", 1, 2)], "b": [("x", 3, 4)], "c": []}
    write_blank(tmp_path / "day.mp4", 5)  # Then the sheets are more likely one for each coder.
    with pytest.raises(InputError, match="Choose with --sheet"):
        read(path, videos=tmp_path)


def test_excels_old_format():
    assert read(Path(__file__).parent / "fixtures/labels.xls") == EXPECTED


def test_every_odd_table_gives_its_answer(shared, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(shared / "tables")
    for name, answer in json.loads(Path("answers.json").read_bytes()).items():
        caplog.clear()
        flags = *answer.get("flags", ()), "--overwrite"
        if ssn("check", *flags, annotations=name, output=tmp_path / "x.json"):
            assert answer.keys() & {"a_message_about", "or_a_message_about"}, caplog.text
            continue
        found = [
            [video, label, round(start_s, 2), round(end_s, 2)]
            for video, actions in read(tmp_path / "x.json").items()
            for label, start_s, end_s in actions
        ]
        assert found == answer["segments"], name


def test_check_flags_what_would_spoil_a_run(tmp_path, caplog):
    for name in "ab":
        write_blank(tmp_path / f"{name}.mp4", 9)
    rows = [f"a,{n},{n + 1},sit down,train" for n in range(8)] + ["a,1,1.01,Sit_down,", "b,,,,test"]
    (labels := tmp_path / "x.csv").write_text("\n".join(["video,start,end,label,subset", *rows]))
    assert ssn("check", annotations=labels, videos=tmp_path) == 0
    for flagged in (
        "look alike",
        "1 labels are too short",
        "Sit_down (1)",
        "one video under two names",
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
        (
            "datavyu/childhands.csv",
            {"label_column": "hand", "time_unit": "ms", "skip_bad_rows": True},
            [41],
        ),
        ("metrica/game1_events.csv", {"label_column": "Type", "skip_bad_rows": True}, [1095]),
    ],
)
def test_other_tools_real_files(shared, file, options, counts):
    assert list(map(len, read(shared / "formats" / file, **options).values())) == counts


def test_the_times_of_other_tools_real_files(shared):
    folder = shared / "formats"
    [spans] = read(folder / "label_studio/webhook_payload.json").values()
    assert spans == [("Car", 0, 0.4), ("croquet_ball", 0.16, 0.6)]
    assert read(folder / "elan_eaf/example.eaf")["video_01"][0] == ("I", 0.49, 1.59)
    assert ("s", 3.3, 7.75) in read(folder / "boris_project/test.boris")["video_test_25fps_360s"]
    [spans] = read(folder / "cvat/video_0001.xml", label_fps=1).values()
    assert sorted(spans) == [("standing", 0, 364), ("walking", 0, 70), ("walking", 364, 569)]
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
