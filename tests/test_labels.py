import json

import pytest
from helpers import ssn

from ssn_tf import InputError
from ssn_tf.labels.context import Context
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action, LabelledVideo, class_names
from ssn_tf.labels.split import select_subset, split_videos

HEADER = "video,start,end,label\n"
CLEAN = HEADER + "a.mp4,1.5,62.25,café\na.mp4,70,1075.5,sit down\nb.mp4,,,\n"
EXPECTED = [
    LabelledVideo("a", (Action("café", 1.5, 62.25), Action("sit down", 70, 1075.5))),
    LabelledVideo("b"),
]


def read(tmp_path, content, name="labels.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n,,,\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "Ward 3, second week\n\n" + CLEAN,
        CLEAN + HEADER,
        CLEAN.replace(HEADER, "File Name,Start (s),END_TIME,Behaviour\n"),
        CLEAN.replace("b.mp4,,,", "b"),
        'label,note,end,start,video\ncafé,"x,\ny",62.25,1.5,a\nsit down,,1075.5,70,a\n,,,,b\n',
        "video;start;end;label\na;1,500;62,250;café\na;70;1.075,5;sit down\nb;;;\n",
        HEADER + 'a,"1,5","62,25",café\na,70,"1075,5",sit down\nb,NA,NA,NA\n',
        HEADER + 'a,1.5 s,62.25,café\na,70,"1,075.5",sit  down\nb\n',
        HEADER + 'a,0:01.5,"00:01:02,250",café\na,1:10,17:55.5,sit down\nb\n',
        "video,start_ms,end_ms,label\na,1500,62250,café\na,70000,1075500,sit down\nb\n",
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "    ").replace("sit down", '"sit down"'),
        "Start and end of each action\n" + CLEAN.replace(",", " "),
        CLEAN.replace("a.mp4,70", ",70"),
        HEADER + "a.mp4\n,1.5,62.25,café\n,70,1075.5,sit down\nb.mp4\n",
        CLEAN.replace("label", "Label (Main)"),
        CLEAN + "Total,71.5,1137.75,2\n,,1066.25,Total\n# Coded twice.\n",
        CLEAN + "a,62.25,70,Background\nb,0,9,no_action\nb,,,background\n",
        "video,start,end,label\n,(ms),(ms),\na,1500,62250,café\na,70000,1075500,sit down\nb\n",
        "video,start,,end,,label\n,min,sec,min,sec\n"
        "a,0,1.5,1,2.25,café\na,1,10,17,55.5,sit down\nb",
        "video;start_ms;end_ms;label\na;1.500;62.250;café\na;70.000;1.075.500;sit down\nb\n",
        "video,time,duration,label\na,1.5,60.75,café\na,70,1005.5,sit down\nb\n",
        "video,start_frame,start,end,label\na,9,1.5,62.25,café\na,9,70,1075.5,sit down\nb\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no videos"),
        (HEADER, "lists no videos"),
        ("video,start,label\na,1,x\n", "no column for the end"),
        (HEADER + "a,1,2,x\n\na,5,3,x\n", "line 4: 'x' ends at 3 s, before its start at 5 s"),
        (HEADER + "a,soon,3,x\n", "line 2: the start 'soon' is not a time"),
        (HEADER + "a,1,1e999,x\n", "Give real times"),
        (HEADER + "a,00:00:01:12,3,x\n", "counts frames"),
        (HEADER + "a,1,,x\n", "line 2: it has no end"),
        (HEADER + "a,1,2,\n", "line 2: .* has no label"),
        (HEADER + ",1,2,x\n", "line 2: it names no video"),
        (HEADER + "a,1,5,2,5,x\n", "more cells than the header"),
        (HEADER + 'a,1,2,"x\na,3,4,y\n', "Close its quote"),
        (HEADER + 'a,900,"1,200",x\n', "decimal or a thousands comma"),
        ("video,start_frame,end_frame,label\na,1,2,x\n", "counts frames"),
        (HEADER + "a,1,2,x\na,3,4,x\n,5,6,x\nb,7,8,x\n", "line 4: it names no video"),
        (HEADER + "a,2:03:10 PM,2:03:20 PM,x\n", "a time of day"),
        (HEADER + "a,28846,157944,x\n", "more than a day.*--time_unit=ms"),
        (HEADER + "a,1700000000,1700000009,x\n", "more than a day"),
        ("video,start,end,action,class\na,1,2,x,y\n", "could each be the label"),
        ("video,start,end,label,subset\na,1,2,x,train\na,3,4,x,test\n", "can be in only one"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_a_table_that_cannot_be_trusted_gets_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("label", ["跌倒跌倒跌倒", "падение", "chute à terre", "🙂"])
def test_utf_8_is_never_taken_for_something_else(tmp_path, label):
    assert class_names(read(tmp_path, HEADER + f"a,1,2,{label}\n" * 3)) == [label]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("gbk", "跌倒 坐下 行走"),
        ("big5", "跌倒 坐下 行走"),
        ("cp932", "転倒 歩く 座る"),
        ("cp949", "낙상 걷기 앉기"),
        ("cp1252", "caída señal élévation"),
    ],
)
def test_a_code_page_is_found_and_named(tmp_path, caplog, encoding, labels):
    rows = "".join(f"a,{n},{n + 1},{label}\n" for n, label in enumerate(labels.split() * 20))
    assert class_names(read(tmp_path, (HEADER + rows).encode(encoding))) == sorted(labels.split())
    assert "give --encoding" in caplog.text


def test_a_stated_encoding_leaves_unicode_alone(tmp_path):
    for name, encoding in ("a", "cp1251"), ("b", "utf-8"):
        (tmp_path / f"{name}.csv").write_text(HEADER + f"{name},1,2,падение\n", encoding)
    videos = read_labels(tmp_path, Context(LabelOptions(encoding="cp1251")))
    assert class_names(videos) == ["падение"]
    with pytest.raises(InputError, match="--encoding=zip is not known"):
        LabelOptions(encoding="zip")


def test_every_bad_row_is_listed_and_can_be_skipped(tmp_path, caplog):
    with pytest.raises(InputError, match=r"(?s)3 rows.*line 5.*line 6.*line 7.*--skip_bad_rows"):
        read(tmp_path, CLEAN + "a,soon,3,x\nc,1,2,\na,5,3,x\n")
    assert (
        read_labels(tmp_path / "labels.csv", Context(LabelOptions(skip_bad_rows=True))) == EXPECTED
    )
    assert "3 rows skipped" in caplog.text


def test_background_is_no_class_unless_other_labels_are_named_for_it(tmp_path):
    assert class_names(read(tmp_path, HEADER + "a,1,2,None\na,3,4,SIL\n")) == ["SIL"]
    context = Context(LabelOptions(background=("sil",)))
    assert class_names(read_labels(tmp_path / "labels.csv", context)) == ["None"]


@pytest.mark.parametrize(
    ("common", "rare", "is_flagged"),
    [
        ("fall", "fall.", True),
        ("fall", "falls", True),
        ("sit down", "sit_down", True),
        ("grooming", "gromming", True),
        ("grooming", "groomnig", True),
        ("phase 1", "phase 2", False),
        ("walking", "talking", False),
    ],
)
def test_labels_that_look_alike_are_flagged(tmp_path, caplog, common, rare, is_flagged):
    assert len(class_names(read(tmp_path, HEADER + f"a,1,2,{common}\n" * 3 + f"a,3,4,{rare}"))) == 2
    assert ("look alike" in caplog.text) == is_flagged


def test_labels_that_differ_in_case_are_one_class(tmp_path, caplog):
    assert class_names(read(tmp_path, HEADER + "a,1,2,Fall\na,3,4,fall\nb,1,2,fall\n")) == ["fall"]
    assert "'Fall' as 'fall'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "not ActivityNet JSON"),
        ('{"database": {}}', "lists no videos"),
        ('{"database": {"a": {"annotations": []}, "a": {}}}', "two entries 'a'"),
        ('{"database": {"a": {"annotations": [{"label": "x", "segment": "12"}]}}}', "not a start"),
        ('{"database": {"a": {}}}', "video 'a'.*annotations"),
        ('{"database": {"a": {"annotations": [{"label": "x", "segment": [2, 1]}]}}}', "before"),
    ],
)
def test_bad_json_gets_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, "labels.json")


def test_check_reports_the_labels_and_writes_them_as_json(tmp_path, capsys):
    read(tmp_path, CLEAN)
    assert ssn("check", annotations=tmp_path / "labels.csv", output=tmp_path / "out.json") == 0
    assert "2 videos (1 without actions), 2 actions, 2 classes" in capsys.readouterr().out
    assert json.loads((tmp_path / "out.json").read_bytes())["database"]["b"] == {"annotations": []}
    assert read_labels(tmp_path / "out.json") == EXPECTED


def test_check_counts_the_odd_labels_of_activitynet(shared, caplog):
    assert ssn("check", annotations=shared / "activitynet/activity_net.v1-2.json") == 0
    assert "9 labels have no length" in caplog.text
    assert " 1 labels run past their video" in caplog.text  # And 171 by a rounding.


def video(name, *labels, **fields):
    return LabelledVideo(name, tuple(Action(label, 0, 1) for label in labels), **fields)


def test_subsets_are_followed_in_any_spelling():
    videos = [video(name, "x", subset=name) for name in ("Train", "VAL", "test")]
    split = split_videos(videos)
    assert (split.training, split.validation) == (videos[:1], videos[1:2])
    assert split_videos(videos, "validation", "testing").validation == videos[2:]
    with pytest.raises(InputError, match="no subset 'dev'"):
        split_videos(videos, validation="dev")
    with pytest.raises(InputError, match="no subset for extra"):
        split_videos([*videos, video("extra")])


def test_one_part_can_be_held_out_in_whole_groups():
    videos = [video(f"v{n:02}", "x", group=f"p{n % 8}", grouped_by="group") for n in range(24)]
    split = split_videos(videos, folds=1)
    assert len(split.validation) == 6
    assert not {each.group for each in split.training} & {each.group for each in split.validation}
    assert split_videos(videos[::-1], folds=1).validation == split.validation
    assert select_subset(videos, "validation") == split.validation


def test_a_class_is_validated_if_it_can_be_and_always_trained():
    videos = [video(f"v{index}", "common") for index in range(12)]
    rare = video("a", "twice"), video("b", "twice"), video("c", "once")
    split = split_videos([*videos, *rare], folds=1)
    assert class_names(split.training) == ["common", "once", "twice"]
    assert class_names(split.validation) == ["common", "twice"]
    assert split_videos(videos[:1]).validation == []


def test_json_takes_the_same_way_to_classes_as_a_table(tmp_path):
    labels = "sit down", "sit\u00a0down", " Sit  Down", "\uff53it down\u200b", "background"
    actions = [{"label": label, "segment": [1, 2]} for label in labels]
    actions.append({"label": "blink", "segment": [3, 3]})
    (tmp_path / "a.json").write_text(json.dumps({"database": {"a": {"annotations": actions}}}))
    [video] = read_labels(tmp_path / "a.json")
    assert video.actions == (Action("sit down", 1, 2),) * 4
