"""What the report shows and plays."""

import json
import re
import shlex
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from browsers import NASTY, PHONE, Review, evaluate, numbered_pictures, spans, write_numbered
from helpers import ssn
from playwright.sync_api import expect

from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import Action
from ssn_tf.video.encode import video_writer


def random_videos(seed):
    """Times are in tenths, so that many overlaps lie exactly on a limit, and many scores tie."""
    rng, labels, found, classes = np.random.default_rng(seed), {}, {}, ["a", "b 1, c", "d's"]
    for name in "uvwxyz":
        starts = rng.integers(0, 550, 14)
        actions = [
            (str(rng.choice(classes)), s / 10, (s + rng.integers(10, 50)) / 10) for s in starts
        ]
        found[name] = []
        for label, start, end in (actions[n] for n in rng.integers(14, size=70)):
            start, end = sorted(np.round(rng.normal([start, end], 0.7), 1).tolist())
            label = label if rng.random() < 0.7 else str(rng.choice(classes))
            left = float(rng.choice([0, 0.1, 0.6]))
            [event] = spans((label, start, end + 0.1, int(rng.integers(2, 100)) / 100))
            found[name].append(event | {"emitted": round(end + 1), "box": [left, 0, left + 0.3, 1]})
        labels[name] = {"annotations": spans(*actions), "ambiguous": [[20, 22]]}
    labels["u"]["labelled"] = [[0, 30], [40, 70]]
    labels["u"]["annotations"] = spans(("a", 3, 6), ("a", 42, 45))
    record = {
        "thresholds": dict.fromkeys(classes, 0.5),
        "min_score": 0.01,
        "durations_s": dict.fromkeys(labels, 62),
        "gaps_s": {"v": [[5, 15]]},
        "relations": {"coinciding": [classes[:2]], "exclusive": True},
    }
    return labels, found, record


@pytest.mark.parametrize(
    "mode, protocol",
    [("stream", "activitynet"), ("offline", "thumos14"), (None, "activitynet")],
)
def test_its_figures_are_those_of_evaluate_at_any_threshold(review, tmp_path, mode, protocol):
    labels, found, record = random_videos(len(mode or ""))
    given = tmp_path, labels, found, record | {"mode": mode}
    page, rng = review.page, np.random.default_rng(0)
    review.open(evaluate(*given, protocol=protocol, subset="all"))
    expect(page.locator("h1")).to_contain_text(mode or "another tool")
    for _ in range(3):
        review.press("Review", "Thresholds")
        for name in record["thresholds"]:
            page.get_by_label(f"{name} slider").fill(f"{rng.integers(5, 95) / 100:g}")
        [flag] = shlex.split(page.get_by_label("Flag").input_value())
        flags = {"min_score": flag.removeprefix("--min_score="), "report": tmp_path / "other.html"}
        evaluate(*given, protocol=protocol, subset="all", output=tmp_path / "scores.json", **flags)
        scores = json.loads((tmp_path / "scores.json").read_text())
        expect(page.locator(".figures")).to_contain_text(
            [
                f"{each['true_events']} of {each['actions']} actions found, "
                f"{each['false_events']} false event"
                for each in scores["classes"].values()
            ]
        )
        shown = re.findall(r"[\d.]+", page.get_by_label("Present figures").text_content())
        rates = 100 * scores["precision"], 100 * scores["recall"], scores["false_events_per_hour"]
        assert (abs(np.array(shown, float) - rates) <= [0.051, 0.051, 0.501]).all()

        review.press("Accuracy")
        cells = page.locator(".confusion td").all_text_contents()
        counts = np.ravel(scores["confusion"]["counts"])
        assert cells == [str(count or "·") for count in counts]
        correct, *false, missed = map(int, page.locator(".errors b").all_text_contents()[:6])
        assert (correct, sum(false)) == (scores["true_events"], scores["false_events"])
        assert missed == scores["actions"] - correct


def test_each_error_gets_its_kind_and_the_surest_come_first(review, tmp_path):
    labels = {
        "v": {"annotations": spans(("a", 0, 10), ("b", 20, 30), ("a", 40, 50), ("b", 80, 90))}
    }
    found = spans(("a", 0, 10, 0.9), ("a", 1, 10, 0.8), ("a", 20, 29, 0.7), ("a", 40, 43, 0.6))
    review.open(evaluate(tmp_path, labels, {"v": found + spans(("a", 60.125, 70, 0.5))}))
    kinds = ["duplicate", "wrong class", "poor boundaries", "background", "missed"]
    expect(review.rows).to_contain_text(kinds)
    expect(review.rows).to_have_count(5)
    review.keys(*"nnnnnp")
    expect(review.details).to_have_text("a1:00.125 to 1:10.000 (9.875 s)score 0.500background")
    expect(review.rows.nth(3)).to_have_attribute("aria-selected", "true")

    review.page.get_by_label("Filter").fill("duplicate")
    expect(review.rows).to_have_count(1)
    review.click(85 / 90, "labels")  # Its bar is gone too, so the selection stays.
    expect(review.details).to_contain_text("background")
    review.page.get_by_label("Filter").fill("zebra")
    expect(review.page.get_by_role("listbox")).to_have_text("Nothing matches the filter.")


def test_a_video_that_was_not_read_does_not_pass_for_an_empty_one(review, tmp_path):
    names = ["absent", "broken", "quiet", "short"]
    labels = {name: {"annotations": spans(("a", 1, 2))} for name in names}
    record = {
        "failures": {"broken": "broken.mp4 cannot be decoded."},
        "durations_s": {"quiet": 9, "short": 3},
        "files": {"short": write_numbered(tmp_path / "short.mp4", 8).name},
    }
    review.open(evaluate(tmp_path, labels, dict.fromkeys(names[1:], ()), record))
    review.press("Videos")
    unread, short = "length unknown · not read", "0:08 · 0 events before it broke off"
    expect(review.rows).to_contain_text([unread, unread, "0:09 · 0 events ·", short])
    for warning in ["no entry in the detections", "cannot be decoded", "only to 3.0 s of 8.0 s"]:
        expect(review.page.locator(".warnings")).to_contain_text(warning)


@pytest.mark.parametrize("minutes", [60, 0], ids=["held", "linked"])
@pytest.mark.parametrize("first_s", [0, 8], ids=["prompt", "late"])
def test_an_event_plays_to_its_last_frame(each_review, tmp_path, minutes, first_s):
    video, fps = tmp_path / "a #1.mp4", Fraction(30000, 1001)
    with video_writer(video, fps) as write:
        for number, picture in enumerate(numbered_pictures(450)):
            write(picture, first_s + float(number / fps))
    found = {"v": spans(("a", float(90 / fps), float(100 / fps), 0.9))}
    given = {"v": {"annotations": []}}, found, {"files": {"v": video.name}}
    report = evaluate(tmp_path, *given, report_minutes=minutes)
    if minutes:
        video.unlink()
    each_review.open(report)
    each_review.rows.first.click()
    each_review.wait_for_picture(99)
    each_review.keys("ArrowLeft", "ArrowLeft")
    each_review.wait_for_picture(97)


@pytest.mark.parametrize("minutes", [60, 0], ids=["held", "linked"])
def test_uneven_frames_are_stepped_through_one_by_one(each_review, tmp_path, minutes):
    times_s, review = [*np.arange(10) / 30, *(20 + np.arange(10) / 10)], each_review
    with video_writer(tmp_path / "videos/v.mp4", 30) as write:
        for picture, time_s in zip(numbered_pictures(20), times_s, strict=True):
            write(picture, time_s)
    flags = {"videos": tmp_path / "videos", "report": tmp_path / "page.html"}
    assert ssn("check", **flags, report_minutes=minutes) == 0
    review.open(flags["report"])
    review.name_class("a")
    review.keys(*["ArrowRight"] * 3, "i")
    review.wait_for_picture(3)
    review.keys(*["ArrowRight"] * 9, "o")
    review.wait_for_picture(12)
    assert review.save("Save as it is")["v"].actions == (Action("a", 0.1, 20.3),)


def test_a_long_video_keeps_every_event_and_the_pictures_of_the_best(each_review, tmp_path):
    video, review = write_numbered(tmp_path / "v.avi", 400), each_review
    events = spans(("a", 300, 300.5, 0.9), *(("b", n / 20, (n + 1) / 20, 0.5) for n in range(3000)))
    given = {"v": {"annotations": []}}, {"v": events}, {"files": {"v": video.name}}
    review.open(evaluate(tmp_path, *given, report_minutes=0.5))
    expect(review.page.locator("h2").first).to_contain_text("6:40 · 3,001 events")
    assert review.rows.count() < 50
    review.keys("n")
    review.wait_for_picture(3004)
    review.keys(*["Shift+ArrowRight"] * 5)
    expect(review.page.locator(".notice")).to_contain_text("only parts of this long video")


@pytest.mark.parametrize("hours, is_held", [(10, True), (100, False)])
def test_a_gap_of_hours_does_not_cost_the_page(review, tmp_path, hours, is_held):
    times_s = np.arange(40) / 10 + 3600 * hours * (np.arange(40) >= 20)
    with video_writer(tmp_path / "v.mkv", 10) as write:
        for picture, time_s in zip(numbered_pictures(40), times_s, strict=True):
            write(picture, time_s)
    found = {"v": spans(("a", times_s[25], times_s[30], 0.9))}
    review.open(evaluate(tmp_path, {"v": {"annotations": []}}, found, {"files": {"v": "v.mkv"}}))
    review.keys("n")
    if is_held:
        review.wait_for_picture(29)
    else:
        expect(review.page.locator(".warnings")).to_contain_text("a gap of days")


def test_the_copies_are_h264_that_an_iphone_plays(review, tmp_path):
    write_numbered(tmp_path / "videos/v.avi", 2)
    assert ssn("check", videos=tmp_path / "videos", report=tmp_path / "page.html") == 0
    review.open(tmp_path / "page.html")
    codes = review.page.locator("#preview-0").evaluate(
        "block => [...atob(block.textContent)].map(letter => letter.charCodeAt())"
    )
    (tmp_path / "copy.mp4").write_bytes(bytes(codes))
    with av.open(tmp_path / "copy.mp4") as container:
        [track] = container.streams
        kind = track.codec_context.name, track.profile, track.codec_context.pix_fmt, track.frames
    assert kind == ("h264", "Main", "yuv420p", 20)


def test_on_a_phone_a_worst_case_plays_in_sight(chromium, tmp_path):
    names = [f"{number:03} {NASTY.replace('/', '')}" for number in range(200)]
    labels = {name: {"annotations": spans((NASTY, 2, 4))} for name in names}
    found = {name: spans((NASTY, 2, 4, 0.9)) for name in names}
    found[names[150]] += [spans(("__proto__", 5, 5.5, 0.8))[0] | {"box": [0, 0, 1, 0.25]}]
    record = {"files": {names[150]: write_numbered(tmp_path / "v.mp4", 8).name}}
    with Review.started(chromium, tmp_path, PHONE) as review:
        page = review.page
        review.open(evaluate(tmp_path, labels, found, record))
        review.press("Accuracy")
        expect(page.locator(".headline")).to_contain_text("average mAP100.0%")
        expect(page.locator(".stacked")).to_contain_text(NASTY)
        assert page.locator("img").count() == 0 and page.title() == "ssn_tf report"
        tables = page.locator(".scroller:has(.stacked, .errors), html")
        assert tables.evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")
        page.locator(".cases button").tap()
        expect(page.locator("video")).to_be_in_viewport(ratio=1)
        review.wait_for_picture(54)
        expect(page.locator(".boxes rect")).to_have_attribute("height", "8")
        review.press("Events")
        review.rows.nth(3).tap()
        expect(page.locator("video")).to_be_in_viewport(ratio=1)


def test_detect_shows_new_videos_and_saves_them_with_the_old_labels(
    review, bundle, footage, tmp_path, capsys
):
    (tmp_path / "new").mkdir()
    video = shutil.copy(footage / "videos/box_7.mp4", tmp_path / "new/box_0.mp4")  # A namesake.
    (tmp_path / "broken.mp4").write_text("no video")
    flags = {"annotations": footage / "labels.csv", "report": tmp_path / "report.html"}
    assert ssn("detect", video, tmp_path / "broken.mp4", model=bundle, **flags) == 1
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    review.open(flags["report"])
    expect(review.page.locator(".warnings")).to_contain_text("cannot be decoded")
    review.press("All reviewed", "Confirm all")
    saved = review.save()
    assert saved["box_0"] == read_labels(footage / "labels.csv")[0]
    assert set(saved) == {"new/box_0", *(f"box_{n}" for n in range(8))}
    assert (saved["new/box_0"].subset, saved["box_7"].subset) == ("training", "test")
    starts_s = sorted(event["start"] for event in events)
    assert events and [a.start_s for a in saved["new/box_0"].actions] == pytest.approx(
        starts_s, abs=1e-3
    )
