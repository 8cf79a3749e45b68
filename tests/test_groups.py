"""Which column is the group, and how videos are dealt to folds."""

import json

import numpy as np
import pytest
from helpers import ssn

from ssn_tf import InputError
from ssn_tf.labels.context import Context
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.labels.split import deal_folds, describe_split, select_subset, split_videos


def read(tmp_path, titles, *cells, **options):
    """The videos are a, a, b and c."""
    rows = [
        f"{name},{n},{n + 1},x,{row}"
        for n, (name, row) in enumerate(zip("aabc", cells, strict=True))
    ]
    (path := tmp_path / "labels.csv").write_text(
        "\n".join([f"video,start,end,label,{titles}", *rows])
    )
    return read_labels(path, Context(LabelOptions(**options)))


def groups(videos):
    return videos[0].grouped_by, [video.group for video in videos]


@pytest.mark.parametrize(
    ("title", "word"),
    [
        ("person", "person"),
        ("Subject ID", "subject"),
        ("participantId", "participant"),
        ("Animal #", "animal"),
        ("room_name", "room"),
    ],
)
def test_a_column_of_who_or_where_is_the_group(tmp_path, title, word):
    videos = read(tmp_path, title, "p1", "", "p2", "p1")
    assert groups(videos) == (word, ["p1", "p2", "p1"])
    assert f"the column '{word}': p1, p2" in describe_split(videos, split_videos(videos))


@pytest.mark.parametrize(
    ("titles", "cells", "options", "expected"),
    [
        ("room,person", ["r,p", "r,P", "r,q", "s,q"], {}, "person"),
        ("room,person", ["r,p", "r,q", "r,q", "s,q"], {}, "room"),
        ("room,person", ["r,p", "r,p", "r,p", "s,p"], {}, "room"),
        ("group,person", ["g,p", "g,p", "g,q", "h,q"], {}, "group"),
        ("day,person", ["1,p", "1,p", "1,q", "2,q"], {"group_column": "Day"}, "Day"),
        ("group,person", ["g,p", "g,p", "g,q", "h,q"], {"group_column": "None"}, None),
        ("labeller,personal notes", ["a,p", "a,p", "b,q", "b,q"], {}, None),
    ],
)
def test_the_choice_among_columns(tmp_path, titles, cells, options, expected):
    assert groups(read(tmp_path, titles, *cells, **options))[0] == expected


def test_json_and_a_folder_of_files_have_groups_too(tmp_path):
    database = {name: {"annotations": [], "Subject": number} for number, name in enumerate("ab")}
    (tmp_path / "a.json").write_text(json.dumps({"database": database}))
    (tmp_path / "a.csv").write_text("video,start,end,label,subject\na,1,2,x,0")
    (tmp_path / "b.csv").write_text("video;start;end;label;Subject ID\nb;1;2;x;1")
    for path in (tmp_path / "a.json", tmp_path):
        assert groups(read_labels(path)) == ("subject", ["0", "1"])


@pytest.mark.parametrize("title", ["group", "person"])
@pytest.mark.parametrize("last", "pq")
def test_a_video_without_a_group_among_others_is_refused(tmp_path, title, last):
    with pytest.raises(InputError, match=f"give no {title} for b, but do for other"):
        split_videos(read(tmp_path, title, "p", "p", "", last))


def test_what_a_split_cannot_show_is_said(tmp_path):
    for titles, cells, words in [
        ("person", ["p"] * 4, "A split by video cannot show"),
        ("person,subset", ["p,train", "p,train", "q,train", "p,val"], "share the person p"),
    ]:
        videos = read(tmp_path, titles, *cells)
        assert words in describe_split(videos, split_videos(videos))


def test_a_bundle_of_format_1_was_split_without_the_inferred_groups(tmp_path):
    for people in ("ppqq", "ppqp", "pppq"):
        grouped, plain = (read(tmp_path, title, *people) for title in ("person", "other"))
        names = [[v.name for v in select_subset(each, "validation")] for each in (grouped, plain)]
        assert names[0] == names[1] and len(names[0]) == 1


@pytest.mark.parametrize("seed", range(20))
def test_folds_hold_each_video_once_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    people, folds = int(rng.integers(2, 12)), int(rng.integers(2, 6))
    videos = [
        LabelledVideo(
            f"v{number:02}",
            tuple(
                Action(label, 0, 1) for label in rng.choice([*"xyz"], rng.integers(number < 2, 4))
            ),
            group=f"p{number % people}",
        )
        for number in range(30)
    ]
    dealt = deal_folds(videos, folds)
    assert len(dealt) == min(people, folds) and all(dealt)
    assert sorted(name for names in dealt for name in names) == [video.name for video in videos]
    assert sum(len({int(name[1:]) % people for name in names}) for names in dealt) == people
    assert deal_folds(videos[::-1], folds) == dealt


def test_when_it_cross_validates():
    def split(counts, subsets=(), **flags):
        subsets = subsets or [None] * len(counts)
        videos = [
            LabelledVideo(f"v{number}", (Action("x", 0, 1),) * count, subset)
            for number, (count, subset) in enumerate(zip(counts, subsets, strict=True))
        ]
        made = split_videos(videos, **flags)
        return len(made.training), len(made.validation), made.folds

    named = ["train", "train", "train", "val", "test"]
    assert split([1] * 8) == (8, 0, 4) and split([1, 1, 0]) == (3, 0, 3)
    assert split([1] * 5, named) == (3, 1, 1) and split([1] * 5, named, folds=2) == (4, 0, 2)
    assert split([600] * 4) == (3, 1, 1) and split([600] * 4, folds=4) == (4, 0, 4)
    assert split([5, 0]) == (2, 0, 1)


@pytest.mark.parametrize(("duration_s", "is_scarce"), [(11, True), (15, False)])
def test_check_says_when_background_is_scarce(tmp_path, caplog, duration_s, is_scarce):
    actions = [{"label": "x", "segment": span} for span in ([0, 8], [1, 2], [4, 10])]
    database = {"a": {"annotations": actions, "duration": duration_s}}
    (tmp_path / "a.json").write_text(json.dumps({"database": database}))
    assert ssn("check", annotations=tmp_path / "a.json") == 0
    assert ("Background is scarce: only 1 s" in caplog.text) == is_scarce
