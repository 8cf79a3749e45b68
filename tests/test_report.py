"""The report, in a real browser with no network."""

import json
import shutil

import pytest
from helpers import ssn
from playwright.sync_api import expect, sync_playwright
from servers import installed, wait_until

NASTY = '</script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        nowhere = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=installed("chromium"), args=[nowhere])


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    yield page
    page.close()
    assert not faults


def plays_until(card, start_s, end_s):
    """Whether the card's player has begun at the start, and stopped by itself at the end."""
    player = card.locator("video")
    wait_until(lambda: player.evaluate("player => player.paused && player.played.length"))
    played = player.evaluate(
        "player => [player.played.start(0), player.currentTime, player.videoWidth]"
    )
    return (
        played[0] == pytest.approx(start_s, abs=0.1)
        and 0 <= played[1] - end_s + 1e-3 < 2
        and played[2] > 0
    )


@pytest.mark.parametrize("minutes", [60, 0], ids=["held", "linked"])
def test_a_click_plays_a_segment(page, bundle, footage, tmp_path, capsys, minutes):
    video = shutil.copy(footage / "videos/box_7.mp4", tmp_path / "a #1.mp4")
    report = tmp_path / "out/report.html"
    assert ssn("detect", video, model=bundle, report=report, report_minutes=minutes) == 0
    second = sorted(
        (json.loads(line) for line in capsys.readouterr().out.splitlines()),
        key=lambda event: event["start"],
    )[1]
    if minutes:
        video.unlink()
    page.goto(report.as_uri())
    page.locator(".detections .bar").nth(1).click()
    assert plays_until(page.locator("article"), second["start"], second["end"])


def test_two_hundred_videos_with_errors_and_markup_in_their_names(page, footage, tmp_path):
    names = [f"{number:03} {NASTY.replace('/', '')}" for number in range(200)]
    labels = {name: {"annotations": [{"label": NASTY, "segment": [2, 4]}]} for name in names}
    found = {
        name: [{"label": NASTY, "score": 0.9, "segment": [2, 4], "emitted": 5}] for name in names
    }
    found[names[150]].append({"label": "__proto__", "score": 0.8, "segment": [10, 11]})
    record = {"files": {names[150]: str(footage / "videos/box_7.mp4")}}
    files = {"annotations": tmp_path / "labels.json", "detections": tmp_path / "found.json"}
    files["annotations"].write_text(json.dumps({"database": labels}))
    files["detections"].write_text(json.dumps({"results": found, "ssn_tf": record}))
    assert ssn("evaluate", **files, report=tmp_path / "report.html") == 0

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("article")).to_have_count(200)
    expect(page.locator("figcaption")).to_contain_text(NASTY)
    expect(page.locator(".headline")).to_contain_text("100.0%average mAP")
    assert page.locator("img").count() == 0 and page.title() == "ssn_tf report"
    page.locator(".errors tr", has_text="background").get_by_role("button").click()
    card = page.locator("article").nth(150)
    expect(card).to_be_in_viewport()
    assert plays_until(card, 10, 11)
    assert page.locator(".timeline").count() < 20
    page.get_by_label("filter").fill("__proto__")
    expect(page.locator("article:visible")).to_have_count(1)
