"""The live page, served by `detect` and opened in real browsers."""

import http.client
import http.server
import json
import re
import threading

import numpy as np
import pytest
from browsers import DESKTOP, NASTY, PHONE, Review
from helpers import ssn
from playwright.sync_api import expect
from servers import detecting, free_port, wait_until

from ssn_tf import Camera, Feed, Report
from ssn_tf.runtime.sinks.page import LivePage
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

TOKEN = "0123456789abcdef"


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    try:
        connection.request(
            "GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        reply = connection.getresponse()
        return reply.status, reply.read()
    except ConnectionError:
        return None, b""
    finally:
        connection.close()


@pytest.fixture(scope="module")
def port(bundle, tmp_path_factory):
    """Of a run with a camera that works, and one that is unplugged."""
    folder, port = tmp_path_factory.mktemp("page"), free_port()
    write_video(folder / "hall.mp4", Scene.random(7, 180).pictures(10), 10)
    zones = {NASTY: [0, 0, 1, 1], "tv": {"area": [[0, 0], [0.1, 0], [0, 0.1]], "ignore": True}}
    hall = {"source": "hall.mp4", "crop": [0, 0, 1, 0.95], "zones": zones, "min_score": "jump=0.37"}
    (folder / "cameras.json").write_text(json.dumps({"hall": hall, NASTY: "/dev/video99"}))
    flags = {"cameras": folder / "cameras.json", "clips": folder / "clips", "page_port": port}
    with detecting("--realtime", model=bundle, max_lag_s=30, **flags) as service:
        wait_until(lambda: service.events)
        yield port


def test_a_black_camera_that_has_reconnected_is_shown_as_black(detector):
    """It comes before any browser, whose event loop would take this thread."""
    feed, page = Feed(), LivePage("127.0.0.1", port := free_port(), None)
    watch = detector.watch(feed, blind_s=0.2, timeout_s=0.5, max_lag_s=30)
    health, told = watch.health["feed"], []
    following = threading.Thread(
        target=watch.follow, args=(lambda message: (page.add(message), told.append(message)), False)
    )

    def push_until(condition):
        wait_until(lambda: feed.push(np.zeros((48, 64, 3), np.uint8)) or condition())

    with page.serving(watch, detector.classes, False, []):
        following.start()
        try:
            push_until(lambda: health.blind)
            wait_until(lambda: not health.connected)
            push_until(lambda: health.reconnects and health.connected)
            [camera] = json.loads(get(port, "/state")[1])["cameras"]
        finally:
            feed.close()
            following.join()
    assert camera["detail"] == "The picture is black."
    assert [each.status for each in told[:5]].count("black") == 2


@pytest.mark.parametrize(
    ("name", "device"), [("chromium", DESKTOP), ("chromium", PHONE), ("firefox", DESKTOP)]
)
def test_the_page_shows_the_cameras_and_plays_an_events_clip(
    browsers, port, tmp_path, name, device
):
    with Review.started(browsers(name), tmp_path, device) as review:
        page = review.page
        page.goto(f"http://127.0.0.1:{port}/")
        hall, unplugged = (page.locator(".cameras section").nth(number) for number in (0, 1))
        expect(page.locator("header").first).to_contain_text("1 of 2 cameras live")
        expect(unplugged).to_contain_text("No such file")
        expect(unplugged.locator("h2")).to_have_text(NASTY)
        picture = hall.locator("img")
        wait_until(lambda: picture.evaluate("node => node.naturalWidth") == 160)
        before = picture.get_attribute("src")
        expect(picture).not_to_have_attribute("src", before)
        expect(hall.locator("polygon.zone")).to_have_count(2)
        expect(hall.locator(".outside")).to_have_count(1)
        expect(hall).to_contain_text("tv: ignores all")
        expect(hall.locator(".scores")).to_contain_text(
            re.compile(r"jump\d\.\d\d / 0\.37"), timeout=20_000
        )
        expect(hall.locator(".scores .bad").first).to_be_visible(timeout=20_000)
        expect(hall.locator("rect").first).to_be_attached(timeout=20_000)
        box = picture.bounding_box()
        hall.locator(".view").click(position={"x": box["width"] / 2, "y": box["height"] / 4})
        expect(hall.locator("code")).to_have_text("[[0.5, 0.25]]")
        assert page.evaluate("document.documentElement.scrollWidth") <= device["viewport"]["width"]
        if device is PHONE:
            review.press("Events")
        event = page.locator(".recent button").last
        expect(event).to_contain_text(f"hall · {NASTY}")
        event.click()
        wait_until(lambda: event.locator("img").evaluate("node => node.naturalWidth") == 160)
        wait_until(lambda: page.locator("video").evaluate("node => node.currentTime") > 0.2)
        assert page.title() == "ssn_tf live"


def test_another_site_can_load_nothing_of_it(chromium, port, tmp_path):
    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<!doctype html><body>")

    attempts = """async (base) => {
        const image = Object.assign(new Image(), {src: base + "picture/0"});
        const frame = Object.assign(document.createElement("iframe"), {src: base});
        await new Promise((done) => { frame.onload = done; document.body.append(frame); });
        const results = await Promise.allSettled([image.decode(), fetch(base + "state")]);
        return results.map((each) => each.status);
    }"""
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site,
        Review.started(chromium, tmp_path) as review,
    ):
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        review.page.goto(f"http://127.0.0.1:{site.server_port}/")
        assert review.page.evaluate(attempts, f"http://127.0.0.1:{port}/") == ["rejected"] * 2
        assert not review.page.frames[1].locator(".live").count()
        site.shutdown()
    hosts = {"localhost": 200, "[::1]": 200, "127.0.0.1.rebound.example": 403, "localhost:x": 403}
    assert {host: get(port, "/state", Host=f"{host}:{port}")[0] for host in hosts} == hosts
    assert get(port, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200
    for path in ("/clip/..%2Fcameras.json", "/snapshot/0", "/picture/1", "/picture/2"):
        assert get(port, path)[0] == 404


def test_a_token_guards_all_and_the_page_says_when_the_run_has_gone(
    bundle, video, chromium, tmp_path, monkeypatch
):
    monkeypatch.setenv("PAGE_TOKEN", TOKEN)
    flags = {"model": bundle, "page_port": (port := free_port()), "page_token": "${PAGE_TOKEN}"}
    with Review.started(chromium, tmp_path) as review:
        with detecting(video, "--realtime", **flags):
            wait_until(lambda: get(port, f"/picture/0?token={TOKEN}")[0] == 200)
            for path in ("/", "/state", "/picture/0", "/clip/0", "/state?token=%C3%A9", "/?token="):
                assert get(port, path)[0] == 401
            review.page.goto(f"http://127.0.0.1:{port}/")
            review.page.get_by_label("token").fill(TOKEN)
            review.press("Open")
            expect(review.page.locator("header").first).to_contain_text("1 of 1 camera live")
        expect(review.page.get_by_role("alert")).to_contain_text("has not answered since")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"page_host": "0.0.0.0"}, "needs a --page_token"),
        ({"page_token": "short"}, "at least 16 characters"),
        ({"realtime": False}, "--page_port is for live sources"),
    ],
)
def test_an_unsafe_page_is_refused(bundle, video, caplog, flags, message):
    assert (
        ssn("detect", video, model=bundle, page_port=free_port(), **{"realtime": True} | flags) == 1
    )
    assert message in caplog.text


def test_scores_are_worked_out_only_while_someone_looks_and_reach_the_events(detector, tmp_path):
    write_video(video := tmp_path / "a.mp4", Scene.random(7, 5).pictures(20), 20)
    watch = detector.watch(*(Camera(video, name, realtime=True) for name in "ab"), max_lag_s=30)
    seen = []
    watch.on_progress = lambda: seen.append(watch.views["a"].scores())
    event = next(each for each in list(watch) if isinstance(each, Report) and each.video == "a")
    label = detector.classes.index(event.label)
    scores = [each[label] for each in seen if each]
    assert scores[0] < 0.2 and max(scores) == pytest.approx(event.score, abs=0.1)
    assert watch.views["b"].scores() is None
