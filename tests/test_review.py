"""Labelling and correcting in the report, and the table that it saves."""

import numpy as np
import pytest
from browsers import NASTY, PHONE, Review, evaluate, spans, write_numbered
from helpers import ssn
from playwright.sync_api import expect

from ssn_tf.core.segments import Event
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.outputs.report import write_report
from ssn_tf.scoring.lineup import select_all
from ssn_tf.scoring.results import Results
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import ACTIONS, Scene


@pytest.fixture
def blank(tmp_path):
    """A page for two videos of 10 s that have no labels."""
    for name in ("=a, 1", "b"):
        write_numbered(tmp_path / f"videos/{name}.mp4", 10)
    assert ssn("check", videos=tmp_path / "videos", report=tmp_path / "label.html") == 0
    return tmp_path / "label.html"


def test_drawing_by_mouse_and_keys_survives_a_reload(each_review, blank, tmp_path):
    review, formula = each_review, f"=1+1; {NASTY}"
    review.open(blank)
    for reserved in ("Labelled", "No_action"):
        review.name_class(reserved)
        expect(review.message).to_contain_text(f'cannot be named "{reserved}"')
    review.name_class(formula)
    review.drag(0.1, 0.3, "labels")
    review.wait_for_picture(29)
    review.drag(0.3, 0.35, "labels")  # Its end.
    review.drag(0.2, 0.25, "labels")  # All of it.
    review.name_class("跌倒")
    review.click(0.6, "axis")
    review.keys("ArrowRight", "i", "Shift+ArrowRight", "o", "Delete", "Control+z", "ArrowLeft", "e")
    review.wait_for_picture(70)
    review.page.reload()
    [video] = review.save("Save as it is").values()
    assert video.name == "=a, 1" and video.labelled == ((1.5, 4), (6.1, 7.1))
    assert video.actions == (Action(formula, 1.5, 4), Action("跌倒", 6.1, 7.1))
    assert '"\'=a, 1",1.5,4,"\'=1+1;' in (tmp_path / "saved.csv").read_text("utf-8")

    review.page.get_by_label("group").press_sequentially("p1\n")
    review.rows.nth(1).click()
    review.press("All reviewed")
    other = review.save("Save each as a new group")["b"]
    assert not other.actions and not other.labelled


def test_drawing_by_touch(chromium, blank, tmp_path):
    with Review.started(chromium, tmp_path, PHONE) as review:
        review.open(blank)
        review.name_class("a")
        screen = review.page.context.new_cdp_session(review.page)
        for first, last in [(0.2, 0.5), (0.2, 0.3)]:
            for kind, share in [("Start", first), ("Move", last), ("End", None)]:
                points = (
                    [dict(zip("xy", review.point(share, "labels"), strict=True))] if share else []
                )
                screen.send(
                    "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
                )
        assert review.save("Save as it is")["=a, 1"].actions == (Action("a", 3, 5),)


def test_decisions_mend_the_labels_and_keep_the_rest(review, tmp_path):
    actions = spans(("a", 0, 10), ("b", 20, 30), ("a", 40, 50), ("b", 80, 100))
    labels = {
        "v": {"annotations": actions, "subset": "test", "person": "p1"},
        "w": {
            "annotations": actions[:1],
            "subset": "training",
            "person": "p2",
            "labelled": [0, 30],
        },
    }
    found = spans(("a", 0, 9, 0.9), ("a", 20, 29, 0.8), ("a", 40, 43, 0.7), ("a", 60, 70, 0.6))
    review.open(evaluate(tmp_path, labels, {"v": found + spans(("b", 72, 75, 0.5))}))
    review.keys("n")
    for _ in range(2):
        review.keys("c")
        review.replace_label()
    review.keys("x", "Control+z", "Control+Shift+z", *"nx")
    expect(review.message).to_contain_text("This is a label.")
    review.keys("Delete")
    review.drag(0.749, 0.78, "events")
    expect(review.page.get_by_role("listbox")).to_have_text("Nothing is left to decide.")
    review.page.get_by_label("Class of the selected").select_option("a")
    v, w = review.save().values()
    kept = [(0, 10), (20, 29), (40, 43), (72, 78)]
    assert v.actions == tuple(Action("a", *span) for span in kept) and not v.labelled
    assert (v.subset, v.group, v.grouped_by) == ("test", "p1", "person")
    assert w == read_labels(tmp_path / "labels.json")[1]


def test_a_correction_changes_no_more_than_it_says(review, tmp_path):
    labels = {"v": {"annotations": spans(("a", 10, 20), ("a", 40, 50)), "labelled": [0, 60]}}
    found = spans(("a", 9, 22, 0.9), ("a", 40, 43, 0.8), ("a", 80, 100, 0.7))
    review.open(evaluate(tmp_path, labels, {"v": found}))
    expect(review.rows).to_contain_text(["poor boundaries", "not labelled"])
    review.press("Events")
    review.keys(*"nsnnc")
    review.replace_label()
    review.keys("x")
    review.press("All reviewed", "I have watched it elsewhere", "Reject all")
    assert review.save()["v"].actions == (Action("a", 9, 20), Action("a", 40, 50))
    expect(review.message).to_contain_text("0 added, 1 changed, 0 deleted")
    expect(review.page.get_by_label("Present figures")).to_contain_text("precision 33.3%")


def test_only_what_was_decided_counts_as_labelled(review, tmp_path):
    events = [Event("a", 0.9, 5, 10), Event("a", 0.52, 20, 25), Event("b", 0.8, 21, 26)]
    tail = [Event("a", 0.45, 40, 45), Event("a", 0.1, 60, 65)]
    thresholds = {"a": 0.5, "b": 0.5}
    results = Results({"v": events, "w": events}, "offline", thresholds, tail={"v": tail})
    results.durations_s = {"v": 100, "w": 100}
    labels = [LabelledVideo("old", group="p1", grouped_by="person")]
    write_report(tmp_path / "page.html", select_all(labels, results), labels)
    review.open(tmp_path / "page.html")
    expect(review.rows).to_contain_text(["0.52", "0.52", "below threshold 0.45", "0.80", "0.90"])
    review.rows.nth(2).click()
    review.keys("x")
    review.rows.nth(0).click()
    review.keys("c")
    saved = review.save("Confirm all", "Save each as a new person")
    assert set(saved) == {"old", "v"} and saved["v"].group == "v"
    assert saved["v"].labelled == ((20, 26), (40, 45))
    assert saved["v"].actions == (Action("a", 20, 25), Action("b", 21, 26))


def test_zoom_keeps_the_playhead_and_each_video_its_place(review, blank):
    review.open(blank)
    review.click(0.8, "axis")
    review.keys("+", "+")
    review.page.get_by_label("group").press_sequentially("p1")  # The next click must not be lost.
    review.rows.nth(1).click()
    review.click(0.5, "axis")
    assert review.frame() == 50
    review.rows.nth(0).click()
    assert review.frame() == 80
    review.click(0.4, "axis")  # It shows 6 to 8.5 s.
    assert review.frame() == 70
    review.keys("Shift+ArrowRight", "Shift+ArrowRight")
    review.click(0.6, "axis")  # It has followed, to the end.
    assert review.frame() == 90


@pytest.mark.slow
def test_label_train_correct_and_train_again(review, tmp_path):
    videos, fps, duration_s = tmp_path / "videos", 20, 12
    scenes = {f"box_{seed}": Scene.random(seed, duration_s) for seed in range(3)}
    for name, scene in scenes.items():
        write_video(videos / f"{name}.mp4", scene.pictures(fps), fps)
    assert ssn("check", videos=videos, report=tmp_path / "label.html") == 0
    review.open(tmp_path / "label.html")
    for label in ACTIONS:
        review.name_class(label)
    for number, scene in enumerate(scenes.values()):
        review.rows.nth(number).click()
        for label, start_s, end_s in scene.actions:
            review.keys(str(1 + ACTIONS.index(label)))
            review.drag(start_s / duration_s, end_s / duration_s, "labels")
        review.press("All reviewed")
    first = review.save(name="first.csv")
    for name, scene in scenes.items():
        drawn = [(a.start_s, a.end_s) for a in first[name].actions]
        assert [a.label for a in first[name].actions] == [label for label, *_ in scene.actions]
        np.testing.assert_allclose(drawn, [span for _, *span in scene.actions], atol=1 / fps)

    def train(labels):
        quick = {"image_size": 32, "views": 1, "steps": 40, "folds": 1, "streams": "difference"}
        flags = {"annotations": tmp_path / labels, "videos": videos, "run": tmp_path / "run"}
        lean = "--noframing", "--nooffline_model", "--overwrite"
        assert ssn("train", *lean, **quick, **flags) == 0
        review.open(tmp_path / "run/report.html")

    train("first.csv")
    review.press("Thresholds")
    for label in ACTIONS:
        review.page.get_by_label(f"{label} slider").press("Home")
    review.press("Events")
    review.rows.filter(has_not_text="label").first.click()
    name = review.page.locator(".screen h2").text_content().split()[0]
    review.keys("f")
    review.click(0.99, "axis")
    end_s = (review.frame() + 1) / fps
    review.press("End here")
    if review.page.get_by_role("dialog").count():  # The event is another reading of a label.
        review.replace_label()
    second = review.save(name="second.csv")
    [corrected] = set(second[name].actions) - set(first[name].actions)
    assert corrected.end_s == pytest.approx(end_s)
    assert all(second[other] == first[other] for other in scenes.keys() - {name})

    train("second.csv")
    assert review.download().read_bytes() == (tmp_path / "second.csv").read_bytes()
