"""Saving changes only what the user changed, and no slip changes anything."""

import os
import re
from pathlib import Path

import pytest
from browsers import PHONE, Review, evaluate, spans, write_numbered
from helpers import ssn
from playwright.sync_api import expect

from ssn_tf.labels.context import Context
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action
from ssn_tf.outputs.report import write_report
from ssn_tf.scoring.selection import Selection

LAB = """\
Grooming study, cohort 2\r
\r
File;Scorer;Onset;Offset;Behaviour;Room;Notes;Weight\r
a.mp4;AB;10;29;groom;r1;"left paw; then\r
the right";21,5\r
a.mp4;AB;35;;jump;r1;a point;21,5\r
a.mp4;CD;50;69;Groom;r1;déjà vu;21,5\r
a.mp4;CD;70;79;none;r1;;21,5\r
a.mp4;CD;95;90;rear;r1;ends before it starts;21,5\r
;;;;;;;\r
b.mp4;AB;20;39;rear;r2;=1+1;19\r
Total;;;;;;;\r
"""
LAB_FLAGS = {"time_unit": "frames", "inclusive_end": True, "skip_bad_rows": True}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Two of 10 s, at 10 frames a second."""
    folder = tmp_path_factory.mktemp("saving") / "videos"
    for name in "ab":
        write_numbered(folder / f"{name}.mp4", 10)
    return folder


def page_for(labels, videos, name="page.html", **flags):
    page = labels.with_name(name)
    assert ssn("check", annotations=labels, videos=videos, report=page, **flags) == 0
    return page


def actions_in(path, videos, **flags):
    labels = read_labels(path, Context(LabelOptions(**flags), [videos]))
    return {
        video.name: sorted((a.label, round(a.start_s, 3), round(a.end_s, 3)) for a in video.actions)
        for video in labels
    }


def test_a_labs_table_comes_back_with_only_the_two_cells_changed(each_review, videos, tmp_path):
    review, flags = each_review, LAB_FLAGS | {"point_length_s": 0.4}
    (labels := tmp_path / "lab.csv").write_bytes(LAB.encode("cp1252"))
    review.open(page_for(labels, videos, **flags))
    review.drag(0.298, 0.25, "labels")
    review.click(0.6, "labels")
    review.page.get_by_label("Class of the selected").select_option("rear")
    is_asked = review.page.context.browser.browser_type.name == "firefox"
    saved = review.download(*["It has not changed"] * is_asked)
    expected = LAB.replace("10;29;", "10;24;").replace("Groom;r1", "rear;r1")
    assert saved.read_bytes() == expected.encode("cp1252")
    expect(review.message).to_contain_text("Saved lab.csv, with 4 actions in 2 videos: 0 added, 2")
    assert actions_in(saved, videos, **flags)["a"] == [
        ("groom", 1, 2.5),
        ("jump", 3.3, 3.7),
        ("rear", 5, 7),
    ]


@pytest.mark.parametrize(
    ("given", "expected", "flags"),
    [
        (
            "video,start,end,label\na,1.00,3.00,x\na,5.00,6.00,x",
            "video,start,end,label\na,1.00,3.50,x\na,8.00,9.00,x\nb,1.00,2.00,x",
            {},
        ),
        (
            "video\tstart\tduration\tlabel\na\t0:01,0\t0:02,0\tx\na\t0:05,0\t0:01,0\tx\n",
            "video\tstart\tduration\tlabel\na\t0:01,0\t0:02,5\tx\na\t0:08,0\t0:01,0\tx\n"
            "b\t0:01,0\t0:01,0\tx\n",
            {},
        ),
        (
            "video,in,out,length,label\na,1000 ms,3000 ms,2s,x\na,5000 ms,6000 ms,1s,x\n",
            "video,in,out,length,label\na,1000 ms,3500 ms,2.5s,x\na,8000 ms,9000 ms,1s,x\n"
            "b,1000 ms,2000 ms,1s,x\n",
            {},
        ),
        (
            "video,start,end,label\na,00:00:01:00,00:00:02:09,x\na,00:00:05:00,00:00:05:09,x\n",
            "video,start,end,label\na,00:00:01:00,00:00:03:04,x\na,00:00:08:00,00:00:08:09,x\n"
            "b,00:00:01:00,00:00:01:09,x\n",
            {"inclusive_end": True},
        ),
        (
            "video,start_min,start_s,end_min,end_s,label\na,0,1,0,3,x\na,0,5,0,6,x\n",
            "video,start_min,start_s,end_min,end_s,label\na,0,1,0,3.5,x\na,0,8,0,9,x\nb,0,1,0,2,x\n",
            {},
        ),
        (
            "video,start,end,label\na,0.01,0.03,x\na,0.05,0.06,x\n",
            "video,start,end,label\na,0.01,0.035,x\na,0.08,0.09,x\nb,0.01,0.02,x\n",
            {"time_unit": "mm.ss"},
        ),
        (
            "video,fps,start_frame,end_frame,label\na.mp4,20,100,120,x\n,,20,60,x\n",
            "video,fps,start_frame,end_frame,label\na.mp4,20,20,70,x\n,,160,180,x\nb.mp4,10,10,20,x\n",
            {},
        ),
        (
            "a.mp4 1 3 big jump\na.mp4  5 6 big jump\n",
            'a.mp4 1 3.5 big jump\na.mp4  8 9 "big jump"\nb.mp4  1 2 "big jump"\n',
            {},
        ),
        (
            "video,rater,start,end,label\na,r1,1,3,x\na,r1,5,6,x\na,r2,1,4,x\n",
            "video,rater,start,end,label\na,r1,1,3.5,x\na,r1,8,9,x\na,r2,1,4,x\nb,r1,1,2,x\n",
            {"rater": "r1"},
        ),
    ],
)
def test_new_times_and_rows_are_written_as_the_others_are(
    review, videos, tmp_path, given, expected, flags
):
    (labels := tmp_path / "given.csv").write_text(given, "utf-16")
    review.open(page_for(labels, videos, **flags))
    review.rows.filter(has_text=re.compile("^a")).click()
    review.drag(0.298, 0.35, "labels")
    review.click(0.55, "labels")
    review.press("Delete label")
    review.drag(0.8, 0.9, "labels")
    review.rows.filter(has_text=re.compile("^b")).click()
    review.drag(0.1, 0.2, "labels")
    review.press("All reviewed")
    saved = review.download()
    assert saved.read_bytes() == expected.encode("utf-16")
    flags = {name: (value,) if name == "rater" else value for name, value in flags.items()}
    found = {
        name: [a[1:] for a in each] for name, each in actions_in(saved, videos, **flags).items()
    }
    assert found == {"a": [(1, 3.5), (8, 9)], "b": [(1, 2)]}


def test_a_video_stays_listed_and_a_group_gets_its_column(review, videos, tmp_path):
    (labels := tmp_path / "x.csv").write_text("video,start,end,label\na,1,3,x\nb,1,3,x\n")
    review.open(page_for(labels, videos))
    review.click(0.2, "labels")
    review.keys("Delete")
    review.page.get_by_label("group").press_sequentially("p1\n")
    saved = review.download("Save each as a new group").read_text()
    assert saved == "video,start,end,label,group\na,,,,p1\nb,1,3,x,b\n"


def test_time_that_was_not_labelled_can_be_reviewed(review, videos, tmp_path):
    (labels := tmp_path / "x.csv").write_text("video,start,end,label\na,1,3,x\na,4,8,skip\n")
    review.open(page_for(labels, videos, unlabelled="skip"))
    review.rows.filter(has_text=re.compile("^a")).click()
    review.press("All reviewed")
    review.click(0.595, "axis")
    review.press("Reviewed to here")
    saved = review.download()
    assert saved.read_text() == labels.read_text() + "a,4,6,labelled\n"
    [video] = read_labels(saved, Context(LabelOptions(unlabelled=("skip",)), [videos]))
    assert video.labelled == ((0, 6), (8, 10))


def test_another_format_is_saved_beside_and_read_by_the_same_flags(review, videos, tmp_path):
    (labels := tmp_path / "x.json").write_text(
        '{"database": {"a": {"annotations": [{"label": "x", "segment": [10, 30]}]}}}'
    )
    review.open(page_for(labels, videos, time_unit="frames"))
    saved = review.download()
    expect(review.message).to_contain_text("Keep x.json, and give x-edited.csv as --annotations")
    assert actions_in(saved, videos, time_unit="frames") == {"a": [("x", 1, 3)]}


def test_a_workbook_is_saved_beside_with_all_its_cells(review, tmp_path):
    workbook = Path(__file__).parent / "fixtures/labels.xls"
    [first, *_] = labels = read_labels(workbook)
    write_numbered(tmp_path / f"videos/{first.name}.mp4", first.actions[-1].end_s + 1, 2)
    flags = {"videos": tmp_path / "videos", "report": tmp_path / "a.html", "skip_missing": True}
    assert ssn("check", annotations=workbook, **flags) == 0
    review.open(flags["report"])
    assert list(review.save().values()) == labels
    expect(review.message).to_contain_text("Keep labels.xls, and give labels-edited.csv")


@pytest.fixture
def two_pages(videos, tmp_path):
    """Of one table. The second shows only the video b."""
    (labels := tmp_path / "x.csv").write_text("video,start,end,label\na,1,3,x\nb,1,3,x\n")
    (only_b := tmp_path / "only").mkdir()
    (only_b / "b.mp4").write_bytes((videos / "b.mp4").read_bytes())
    second = page_for(labels, only_b, "second.html", skip_missing=True)
    return labels, page_for(labels, videos), second


def test_a_second_page_keeps_the_first_ones_mends_and_says_so(review, two_pages):
    _, first, second = two_pages
    review.open(first)
    for row in range(2):
        review.rows.nth(row).click()
        review.drag(0.298, 0.4, "labels")
    review.download()
    review.open(second)
    expect(review.page.get_by_text("is taken over from another page")).to_be_visible()
    review.drag(0.102, 0.2, "labels")
    assert review.download().read_text() == "video,start,end,label\na,1,4,x\nb,2,4,x\n"
    expect(review.message).to_contain_text("what another page saved of 1 video")


def test_a_page_of_older_labels_does_not_save_unasked(review, two_pages, videos):
    labels, _, second = two_pages
    review.open(second)
    review.drag(0.298, 0.4, "labels")
    labels.write_text(labels.read_text().replace("a,1,3", "a,1,5"))
    os.utime(labels, (labels.stat().st_mtime + 5,) * 2)
    review.open(page_for(labels, videos, "newer.html"))
    assert review.download().read_text() == "video,start,end,label\na,1,5,x\nb,1,4,x\n"
    review.open(second)
    review.press("Save labels")
    expect(review.page.get_by_role("dialog")).to_contain_text("x.csv has changed since")


def test_work_stays_in_its_project(review, two_pages, videos, tmp_path):
    labels, first, _ = two_pages
    review.open(first)
    review.drag(0.298, 0.4, "labels")
    (other := tmp_path / "other/x.csv").parent.mkdir()
    other.write_text(labels.read_text())
    review.open(page_for(other, videos))
    assert review.download().read_text() == labels.read_text()


def test_undo_survives_a_reload(each_review, two_pages):
    review = each_review
    review.open(two_pages[1])
    review.drag(0.298, 0.4, "labels")
    review.page.reload()
    review.press("Undo")
    review.page.reload()
    review.press("Redo")
    review.click(0.2, "labels")
    expect(review.details).to_contain_text("0:01.000 to 0:04.000")


def test_no_slip_edits_a_label(review, tmp_path):
    labels = {"v": {"annotations": spans(("a", 10, 20), ("stand", 40, 50))}}
    found = spans(("a", 70, 80, 0.9), ("a", 10, 13, 0.8))
    review.open(evaluate(tmp_path, labels, {"v": found}))
    review.keys("n")
    review.page.get_by_role("button", name="Reject").dblclick()
    expect(review.details).to_contain_text("poor boundaries")
    review.press("Confirm", "Cancel", "Reject")
    expect(review.details).to_contain_text("missed label")
    expect(review.page.get_by_role("button", name="Reject")).to_be_disabled()
    review.click(0.55, "axis")
    review.page.get_by_label("Class to show").press_sequentially("se")
    assert review.save()["v"].actions == (Action("a", 10, 20), Action("stand", 40, 50))


def test_a_pinch_draws_nothing(chromium, two_pages, tmp_path):
    with Review.started(chromium, tmp_path, PHONE) as review:
        review.open(two_pages[1])
        screen = review.page.context.new_cdp_session(review.page)
        touches = [("Start", [0.6]), ("Start", [0.6, 0.7]), ("Move", [0.5, 0.9]), ("End", [])]
        for kind, shares in touches:
            points = [
                {"id": n, **dict(zip("xy", review.point(share, "labels"), strict=True))}
                for n, share in enumerate(shares)
            ]
            screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        expect(review.page.get_by_role("button", name="Undo")).to_be_disabled()


def test_a_page_has_the_table_as_it_was_read_though_it_has_changed_since(review, videos, tmp_path):
    (path := tmp_path / "x.csv").write_text("video,start,end,label\na,1,3,x\n")
    labels = read_labels(path)
    path.write_text("A title\nvideo,start,end,label\na,1,3,x\n")
    write_report(tmp_path / "a.html", Selection(labels, {}, files={"a": videos / "a.mp4"}), labels)
    review.open(tmp_path / "a.html")
    review.drag(0.298, 0.4, "labels")
    assert review.download().read_text() == "video,start,end,label\na,1,4,x\n"


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("x,1,3\n", {"label_column": "1", "start_column": "2", "end_column": "3"}),
        ("what,t0,t1\nx,1,3\n", {"label_column": "what", "start_column": "t0", "end_column": "t1"}),
    ],
)
def test_a_new_video_beside_a_file_for_each_is_read_by_the_same_flags(
    review, videos, tmp_path, content, flags
):
    (folder := tmp_path / "labels").mkdir()
    (folder / "a.csv").write_text(content)
    review.open(page_for(folder, videos, **flags))
    review.drag(0.1, 0.2, "labels")
    review.press("All reviewed")
    review.download().rename(folder / "labels-new.csv")
    expect(review.message).to_contain_text("Give labels-new.csv as --annotations too")
    assert actions_in(folder, videos, **flags) == {"a": [("x", 1, 3)], "b": [("x", 1, 2)]}


def test_an_empty_file_in_a_folder_leaves_the_others_their_own(review, videos, tmp_path):
    (folder := tmp_path / "labels").mkdir()
    (folder / "a.csv").write_text("start,end,label,note\n-0.5,3,x,hm\n")
    (folder / "b.csv").touch()
    review.open(page_for(folder, videos))
    review.drag(0.298, 0.4, "labels")
    assert review.download().read_text() == "start,end,label,note\n-0.5,4,x,hm\n"


def test_a_short_action_keeps_a_frame_and_a_video_that_was_left_out_comes_in(
    review, videos, tmp_path
):
    (labels := tmp_path / "x.csv").write_text("video,start,end,label\na,1,3,x\nb,0,10,skip\n")
    flags = {"time_unit": "frames", "label_fps": 1}
    review.open(page_for(labels, videos, unlabelled="skip", **flags))
    review.drag(0.5, 0.53, "labels")
    review.press("All reviewed")
    options = LabelOptions(unlabelled=("skip",), **flags)
    [_, video] = read_labels(review.download(), Context(options, [videos]))
    assert (video.actions, video.labelled) == ((Action("x", 5, 6),), ((0, 10),))


def test_new_videos_of_one_name_are_saved_with_their_folders(review, tmp_path):
    for day, answers in {"day2": [], "day3": ["Keep them in this file"]}.items():
        write_numbered(tmp_path / day / "C0001.mp4", 10)
        assert ssn("check", videos=tmp_path / day, report=tmp_path / f"{day}.html") == 0
        review.open(tmp_path / f"{day}.html")
        review.press("All reviewed")
        saved = review.save(*answers)
    assert list(saved) == ["day2/C0001", "day3/C0001"]


def test_a_page_asks_if_an_older_one_has_saved_since_it_was_made(review, two_pages, videos):
    labels, _, second = two_pages
    labels.write_text(labels.read_text().replace("a,1,3", "a,1,5"))
    os.utime(labels, (labels.stat().st_mtime - 60,) * 2)
    newer = page_for(labels, videos, "newer.html")
    review.open(second)
    review.download()
    review.open(newer)
    review.press("Save labels")
    expect(review.page.get_by_role("dialog")).to_contain_text("another page has saved it")
