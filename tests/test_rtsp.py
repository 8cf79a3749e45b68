"""`detect` as a service, against a real RTSP server."""

import contextlib
import datetime
import gc
import itertools
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import ssn
from servers import PASSWORD, MediaMtx, detecting, free_port, wait_until

from ssn_tf import Camera, Detector, Report, Status
from ssn_tf.video.encode import video_writer, write_video
from ssn_tf.video.generated import Scene


@pytest.fixture
def video(footage):
    return footage / "videos/box_7.mp4"


@contextlib.contextmanager
def collecting(watch):
    messages = []
    thread = threading.Thread(target=lambda: messages.extend(watch))
    thread.start()
    try:
        yield messages
    finally:
        watch.stop()
        thread.join()


def statuses(messages, video):
    return [
        message for message in messages if isinstance(message, Status) and message.video == video
    ]


def test_rtsp_gives_the_events_of_the_file(bundle, video, tmp_path):
    detector = Detector.load(bundle)
    with MediaMtx(tmp_path) as server, server.publishing(video, speed=3, loops=1):
        watch = detector.watch(server.url, reconnect=False, max_lag_s=30)
        live = [message for message in watch if isinstance(message, Report)]
    recorded = list(detector.stream(video))
    assert len(live) >= 4 and [event.label for event in live] == [event.label for event in recorded]
    spans = ([(event.start_s, event.end_s) for event in events] for events in (live, recorded))
    np.testing.assert_allclose(*spans, atol=detector.bundle.layout.grid.seconds(1.0))


def test_a_server_stops_and_returns_at_another_size_while_a_second_runs_on(bundle, video, tmp_path):
    larger = tmp_path / "larger.mp4"
    write_video(
        larger,
        (picture.repeat(2, 0).repeat(2, 1) for picture in Scene.random(7, 20).pictures(20)),
        20,
    )
    with MediaMtx(tmp_path) as first, MediaMtx(tmp_path) as second, second.publishing(video):
        cameras = Camera(first.url, "first"), Camera(second.url, "second")
        watch = Detector.load(bundle).watch(*cameras, max_lag_s=30)
        with collecting(watch) as messages:
            with first.publishing(video):
                wait_until(lambda: watch.health["first"].time_s > 5)
                first.stop()
            before_s = watch.health["second"].time_s
            time.sleep(10)
            assert watch.health["second"].time_s > before_s + 5
            first.start()
            with first.publishing(larger):
                wait_until(
                    lambda: any(report.start_s > 15 for report in reports(messages, "first"))
                )
    told = statuses(messages, "first")
    told = told[[status.status for status in told].index("connected") :]
    assert [status.status for status in told[:4]] == [
        "connected",
        "disconnected",
        "connected",
        "gap",
    ]
    assert told[0].detail != told[2].detail and watch.health["first"].reconnects == 1
    gap = told[3]
    assert gap.end_s - gap.start_s >= 10
    for event in reports(messages, "first"):
        assert event.end_s <= gap.start_s + 0.1 or event.start_s >= gap.end_s
    assert [status.status for status in statuses(messages, "second")] == ["connected"]


def reports(messages, video):
    return [
        message for message in messages if isinstance(message, Report) and message.video == video
    ]


def test_a_source_faster_than_the_model_keeps_its_lag_and_its_times(bundle, video, tmp_path):
    detector = Detector.load(bundle)
    recorded, encode = list(detector.stream(video)), detector.backend.encode
    slowness_s = 1.5 * detector.bundle.layout.grid.seconds(1.0) / 2
    detector.backend.encode = lambda snippets: (
        time.sleep(slowness_s * len(snippets)) or encode(snippets)
    )
    with MediaMtx(tmp_path) as server, server.publishing(video, speed=2, loops=1):
        watch = detector.watch(Camera(server.url, "fast"), reconnect=False)
        messages = list(watch)
    health = watch.health["fast"]
    assert health.dropped_snippets > health.snippets / 5 and health.time_s > 19.5
    assert max(health.lags_s) < 2.5  # Without dropping, it would reach 5 s.
    assert "overloaded" in [status.status for status in statuses(messages, "fast")]
    middles = [
        (report.label, (report.start_s + report.end_s) / 2) for report in reports(messages, "fast")
    ]
    found = [
        e
        for e in recorded
        if any(e.label == name and e.start_s < t < e.end_s for name, t in middles)
    ]
    assert len(found) > len(recorded) / 2


def test_a_source_that_connects_and_sends_nothing_holds_up_no_other(bundle, video, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute, MediaMtx(tmp_path) as server:
        cameras = [
            Camera(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/live", "never answers"),
            Camera(server.url, "never sends"),
            Camera(video, "plays", realtime=True),
        ]
        watch = Detector.load(bundle).watch(*cameras, timeout_s=1)
        with server.publishing(video, loops=0, linger_s=60), collecting(watch) as messages:
            wait_until(
                lambda: (
                    reports(messages, "plays")
                    and all(statuses(messages, camera.name) for camera in cameras)
                )
            )
    for name in ("never answers", "never sends"):
        [told] = statuses(messages, name)
        assert told.status == "disconnected" and "no video for 1 s" in told.detail


def test_a_wrong_password_is_not_tried_again_or_shown(bundle, tmp_path, caplog):
    with MediaMtx(tmp_path) as server:
        assert ssn("detect", server.url.replace(PASSWORD, "mistaken"), model=bundle) == 1
    assert "401" in caplog.text and "mistaken" not in caplog.text


def test_the_service_outlasts_a_refused_password_and_seldom_tries_it(bundle, tmp_path):
    unit = (Path(__file__).parents[1] / "export/ssn_tf.service").read_text()
    flags = re.search(r"^ExecStart=.* --backend=\w+ (.*)--flagfile", unit, re.MULTILINE)[1].split()
    with MediaMtx(tmp_path) as server:
        url, log = server.url.replace(PASSWORD, "mistaken"), tmp_path / "a.jsonl"
        with detecting(url, *flags, model=bundle, jsonl=log) as service:
            wait_until(lambda: log.exists() and "failed" in log.read_text())
            time.sleep(1)
            assert service.poll() is None and "next try is in 30 s" in log.read_text()
        assert server.log.read_text().count("] opened") == 1


def test_a_changed_password_is_named_and_seldom_tried(bundle, video, tmp_path, monkeypatch):
    monkeypatch.setattr("ssn_tf.runtime.live.reader._PAUSES_IF_REFUSED_S", (1, 600))
    with MediaMtx(tmp_path) as server:
        watch = Detector.load(bundle).watch(Camera(server.url, "hall"))
        messages = []
        following = threading.Thread(target=watch.follow, args=(messages.append, False))
        following.start()
        with server.publishing(video):
            wait_until(lambda: watch.health["hall"].frames > 5)
            server.stop()
        server.config.write_text(server.config.read_text().replace(PASSWORD, "changed"))
        server.start()
        wait_until(lambda: any("in 600 s" in each.detail for each in statuses(messages, "hall")))
        time.sleep(1)
        watch.stop()
        following.join()
        assert server.log.read_text().count("] opened") == 2
    assert [each.status for each in statuses(messages, "hall")][-2:] == ["failed", "failed"]
    assert "no longer takes its password" in watch.health["hall"].failure  # So `detect` gives 1.


def test_a_server_that_stalls_is_lost_after_one_timeout(bundle, video, tmp_path, monkeypatch):
    """FFmpeg's own timeout ends with one more packet, which must not start the wait again."""
    monkeypatch.setattr("ssn_tf.runtime.live.capture._POLL_S", 0.9)  # So that FFmpeg's is first.
    with MediaMtx(tmp_path) as server, server.publishing(video):
        watch = Detector.load(bundle).watch(Camera(server.url, "hall"), timeout_s=3, max_lag_s=5)
        with collecting(watch) as messages:
            wait_until(lambda: watch.health["hall"].time_s > 2.4)
            with server.stalled():
                wait_until(lambda: statuses(messages, "hall")[-1].status == "disconnected")
    lost = statuses(messages, "hall")[-1]
    assert not watch.health["hall"].dropped_snippets
    assert "no video for 3 s" in lost.detail and lost.start_s < watch.health["hall"].time_s + 5.5
    assert reports(messages[: messages.index(lost)], "hall")  # It was pending.


def test_hls_loses_nothing_with_segments_longer_than_its_limits(bundle, tmp_path):
    scene, options = Scene.random(7, 20), {"g": "20", "bf": "0"}
    with video_writer(video := tmp_path / "a.mp4", 20, options=options) as write:
        for number, picture in enumerate(scene.pictures(20)):
            write(picture, number / 20)
    with MediaMtx(tmp_path, segment_s=4) as server, server.publishing(video, waits=False):
        detector = Detector.load(bundle)
        encode, snippet_s = detector.backend.encode, detector.bundle.layout.grid.seconds(1.0)
        detector.backend.encode = lambda rows: time.sleep(snippet_s * len(rows) / 3) or encode(rows)
        time.sleep(4)
        watch = detector.watch(Camera(server.hls_url, "hall"), timeout_s=3)
        with collecting(watch) as messages:
            wait_until(lambda: watch.health["hall"].time_s > 11)
    told, health = [each.status for each in statuses(messages, "hall")], watch.health["hall"]
    assert told[told.index("connected") :] == ["connected"] and reports(messages, "hall")
    assert health.dropped_frames == health.dropped_snippets == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_service_serves_metrics_flushes_on_a_signal_and_keeps_its_password(
    bundle, video, tmp_path, number
):
    port, log, output = free_port(), tmp_path / "events.jsonl", tmp_path / "found.json"
    flags = [f"--model={bundle}", f"--metrics_port={port}", f"--jsonl={log}", f"--output={output}"]
    with MediaMtx(tmp_path) as server, server.publishing(video):
        words = [sys.executable, "-m", "ssn_tf.detect", *flags, "--early_warning", server.url]
        with subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as service:
            try:
                first = service.stdout.readline()
                with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                    metrics = reply.read().decode()
                service.send_signal(number)
                rest, said = service.stdout.read(), service.stderr.read()
                assert service.wait(30) == 0, said
            finally:
                service.kill()
    events = [json.loads(line) for line in [first, *rest.splitlines()]]
    name = server.url.replace(f"user:{PASSWORD}@", "")
    assert events[0]["state"] == "started" and events[0]["video"] == name
    for _, story in itertools.groupby(
        sorted(events, key=lambda event: event["id"]), lambda event: event["id"]
    ):
        assert [each["state"] for each in story][-1] in ("ended", "cancelled")
    emitted = datetime.datetime.strptime(events[0]["emitted_utc"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert 0 < time.time() - emitted.timestamp() < 60
    assert [
        line for line in map(json.loads, log.read_text().splitlines()) if "label" in line
    ] == events
    assert f'ssn_tf_connected{{stream="{name}"}} 1.0' in metrics and 'state="started"' in metrics
    assert PASSWORD not in "".join(
        [first, rest, said, metrics, log.read_text(), output.read_text()]
    )


def test_reconnecting_leaves_no_decoder_behind(bundle, video, tmp_path):
    """A quiet service may not collect its garbage for hours."""

    def decoders():
        return sum(
            type(item) is av.VideoCodecContext and item.is_decoder and item.is_open
            for item in gc.get_objects()
        )

    gc.collect()
    before = decoders()
    gc.disable()
    try:
        with (
            MediaMtx(tmp_path) as server,
            collecting(watch := Detector.load(bundle).watch(Camera(server.url, "a"))),
        ):
            for _ in range(3):
                with server.publishing(video, speed=4):
                    wait_until(lambda: watch.health["a"].connected)
                wait_until(lambda: not watch.health["a"].connected)
        assert decoders() == before
    finally:
        gc.enable()
