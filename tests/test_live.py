"""Live sources without a server: clocks, pushed frames, early warnings, and the inputs' flags."""

import contextlib
import functools
import http.server
import json
import os
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import assert_same_events, ssn
from servers import detecting, wait_until

from ssn_tf import Camera, Feed, InputError, Report, Status
from ssn_tf.runtime.live.capture import BlindnessCheck, Capture, Seen
from ssn_tf.runtime.live.sources import Health, Limits
from ssn_tf.video.encode import video_writer, write_video
from ssn_tf.video.generated import Scene


def pictures_of(video):
    with av.open(str(video)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def feeding(timed_pictures):
    feed = Feed(live=False)

    def push():
        for time_s, picture in timed_pictures:
            feed.push(picture, time_s)
        feed.close()

    threading.Thread(target=push, daemon=True).start()
    return feed


def test_sources_in_one_batch_give_what_each_gives_alone(detector, footage):
    videos = sorted((footage / "videos").iterdir())[4:]
    reports = list(detector.watch(*(Camera(video, video.stem) for video in videos)))
    for path in videos:
        together = [report for report in reports if report.video == path.stem]
        assert_same_events(together, list(detector.stream(path)))
    assert len({report.id for report in reports}) == len(reports)


def test_pushed_frames_with_a_crop_give_the_events_of_the_file(detector, video):
    wide = [np.hstack([0 * picture, picture]) for picture in pictures_of(video)]
    feed = feeding((100 + number / 20, picture) for number, picture in enumerate(wide))
    events = list(detector.stream(Camera(feed, crop=(0.5, 0, 1, 1))))
    assert_same_events(events, list(detector.stream(video)), tolerance=0.1)


def test_no_event_spans_a_gap(detector, video):
    action = list(detector.stream(video))[1]
    cut_s = (action.start_s + action.end_s) / 2
    timed = [
        (n / 20 + 60 * (n / 20 > cut_s), picture) for n, picture in enumerate(pictures_of(video))
    ]
    events = list(detector.stream(feeding(timed), min_score=0.01))
    assert all(event.end_s <= cut_s + 0.1 or event.start_s >= cut_s + 60 for event in events)
    assert any(event.start_s > 60 and event.score > 0.5 for event in events)


def test_a_live_feed_never_waits_and_counts_what_it_drops(detector):
    feed, picture = Feed(), np.zeros((48, 64, 4), np.uint8)
    for number in range(100):
        feed.push(picture, number / 20)
    feed.close()
    watch = detector.watch(feed, blind_s=1, max_lag_s=60)
    told = {message.status for message in watch if isinstance(message, Status)}
    assert told == {"connected", "overloaded", "black"}
    assert (watch.health["feed"].frames, watch.health["feed"].dropped_frames) == (32, 68)
    with pytest.raises(InputError, match="must be uint8"):
        Feed().push(picture / 255)


def test_times_that_stand_still_are_replaced_by_arrivals_or_refused(detector, caplog):
    feed, picture = Feed(), np.zeros((48, 64, 3), np.uint8)
    watch = detector.watch(feed, max_lag_s=60)
    watch.start()
    for _ in range(20):
        feed.push(picture, 7)
        time.sleep(0.05)
    feed.close()
    list(watch)
    assert watch.health["feed"].frames == 18 and watch.health["feed"].time_s > 0.8
    assert "a timestamp that does not advance" in caplog.text
    recorded = Feed(live=False)
    for number in range(50):
        recorded.push(picture, number // 25)
    recorded.close()
    with pytest.raises(InputError, match="time_s of feed stands still at 0"):
        list(detector.stream(recorded))


@pytest.mark.parametrize("path", ["snapshot.jpg", "snapshot.cgi", "unsized", "still.png"])
@pytest.mark.parametrize("flags", [{}, {"mode": "offline"}, {"realtime": True}])
def test_the_address_of_one_picture_is_refused(bundle, caplog, path, flags):
    kind = ".png" if path.endswith(".png") else ".jpg"
    picture = cv2.imencode(kind, np.full((48, 64, 3), 128, np.uint8))[1].tobytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if path != "unsized":
                self.send_header("Content-Length", len(picture))
            self.end_headers()
            self.wfile.write(picture)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{path}"
        assert ssn("detect", url, model=bundle, **flags) == 1
        server.shutdown()
    assert "is one picture, and no video" in caplog.text


def test_a_picture_that_is_black_or_frozen_is_noticed_and_a_quiet_one_is_not():
    rng, check = np.random.default_rng(0), BlindnessCheck(patience_s=5)
    room = rng.integers(60, 200, (128, 128, 3), np.uint8)
    stirred, dark = room.copy(), np.zeros_like(room)
    stirred[:8, :8] += 8
    dark[:4, :60] = 255  # The camera's name.
    pictures = [room, stirred] * 5 + [room] * 10 + [dark] * 10 + [room]
    sights = [
        (check.see(picture, second), check.sight)[1] for second, picture in enumerate(pictures)
    ]
    assert "".join(sight[0] for sight in sights) == "v" * 15 + "f" * 5 + "v" * 4 + "b" * 6 + "v"


@pytest.mark.parametrize(("noise", "sights"), [(0.7, []), (0, ["frozen"])])
def test_a_clean_and_still_room_is_not_frozen(detector, tmp_path, noise, sights):
    rng = np.random.default_rng(0)
    room = cv2.resize(rng.integers(60, 200, (18, 32, 3), np.uint8), (1280, 720))
    grain = rng.normal(0, noise, (820, 1280, 3)).astype(np.float32)
    options = {"preset": "veryfast", "qp": "23", "g": "10"}
    with video_writer(tmp_path / "a.mp4", 10, options=options) as write:
        for number, top in enumerate(rng.integers(0, 100, 60)):
            write(cv2.add(room, grain[top : top + 720], dtype=cv2.CV_8U), number / 10)
    watch = detector.watch(feed := Feed(), blind_s=3, max_lag_s=60)
    push_live(watch, feed, pictures_of(tmp_path / "a.mp4"), 10)
    assert [m.status for m in watch if isinstance(m, Status)] == ["connected", *sights]


def push_live(watch, feed, pictures, fps, lost=()):
    """As fast as they are taken. The frames that are `lost` are counted as an overload's."""
    watch.start()
    for number, picture in enumerate(pictures):
        wait_until(lambda: not feed._waiting)
        if number in lost:
            feed.dropped += 1
        else:
            feed.push(picture, number / fps)
    feed.close()


def test_a_live_action_that_goes_on_is_reported_by_default(detector):
    """The box spins on and on."""
    scene = Scene(7, 30, tuple(("spin", 2 + 1.5 * n, 3.5 + 1.5 * n) for n in range(17)))
    watch = detector.watch(feed := Feed(), max_lag_s=60)
    push_live(watch, feed, scene.pictures(20), 20)
    started, ended = (message for message in watch if isinstance(message, Report))
    assert (started.label, started.state) == ("spin", "started") and started.emitted_s < 12
    assert (ended.id, ended.state) == (started.id, "ended") and ended.end_s > 26


@pytest.mark.parametrize(("seen", "of"), [(12, 40), (2, 4)], ids=["long holes", "short ones"])
def test_overload_costs_events_and_invents_none(detector, seen, of):
    scene, watch = Scene.random(21, 30), detector.watch(feed := Feed(), max_lag_s=60)
    push_live(watch, feed, scene.pictures(20), 20, [n for n in range(600) if n % of >= seen])
    messages, withheld = list(watch), watch.health["feed"].dropped_events
    labels = [message.label for message in messages if isinstance(message, Report)]
    if of - seen > 10:
        assert not labels and withheld and f"{withheld} events" in messages[-1].detail
    else:
        assert labels == [label for label, *_ in scene.actions] and not withheld


def test_a_back_ends_failure_is_told_though_a_camera_failed_before(
    bundle, video, monkeypatch, caplog
):
    def fail(*_):
        time.sleep(0.5)
        raise InputError("The GPU has gone.")

    monkeypatch.setattr("ssn_tf.runtime.backends.Backend.encode", fail)
    assert ssn("detect", "/dev/video99", video, model=bundle, realtime=True, reconnect=False) == 1
    assert caplog.text.count("The GPU has gone.") == 1


def test_a_camera_that_never_connected_gives_status_1(bundle, tmp_path):
    with detecting("/dev/video99", model=bundle, jsonl=(log := tmp_path / "a.jsonl")) as service:
        wait_until(lambda: log.exists() and "disconnected" in log.read_text())
        service.terminate()
        assert service.wait(30) == 1


def test_a_first_key_frame_is_waited_for_while_packets_come(tmp_path):
    write_video(path := tmp_path / "a.mp4", [np.zeros((48, 64, 3), np.uint8)] * 2, 10)
    with av.open(path) as container:
        stream = container.streams.video[0]
        key, following, *_ = container.demux(stream)
        capture, now_s = Capture(stream, False, Limits(timeout_s=5), Seen()), time.monotonic()
        for item in [(following, now_s + 9), (key, now_s + 10), (av.Packet(), now_s + 10)]:
            capture._packets.put(item)
        assert next(capture.arrivals(Health(), threading.Event(), now_s, None)).frame.key_frame


def test_a_camera_whose_sound_outlasts_its_picture_is_connected_again(detector):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            sending = types.SimpleNamespace(write=self.wfile.write)
            with contextlib.suppress(OSError, av.FFmpegError):
                options = {"max_interleave_delta": "1", "flush_packets": "1"}
                output = av.open(sending, "w", "mpegts", container_options=options)
                video = output.add_stream(
                    "libx264", 10, {"tune": "zerolatency"}, width=64, height=48
                )
                sound = output.add_stream("mp2", 32000, layout="mono")
                for number in range(600):
                    if number < 15:
                        picture = np.full((48, 64, 3), 100 + number, np.uint8)
                        output.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
                    frame = av.AudioFrame.from_ndarray(np.zeros((1, 3200), np.int16), "s16", "mono")
                    frame.sample_rate, frame.pts = 32000, 3200 * number
                    output.mux(sound.encode(frame))
                    if done.wait(0.1):
                        return

    done = threading.Event()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/live"
        (watch := detector.watch(Camera(url, "hall"), timeout_s=2, max_lag_s=30)).start()
        try:
            wait_until(lambda: watch.health["hall"].reconnects, 30)
        finally:
            done.set()
            watch.stop()
            server.shutdown()
    told = [message for message in watch if isinstance(message, Status)]
    assert [each.status for each in told[:3]] == ["connected", "disconnected", "connected"]
    assert "no video for 2 s" in told[1].detail


@pytest.mark.parametrize("start_score", [None, 0.05])
def test_every_warning_is_settled_under_its_id(detector, video, start_score):
    reports = list(detector.watch(video, early_warning=True, start_score=start_score))
    assert all(isinstance(report, Report) for report in reports)
    assert [report.emitted_s for report in reports] == pytest.approx(
        sorted(report.emitted_s for report in reports)
    )
    ended = [report for report in reports if report.state == "ended"]
    assert_same_events(ended, list(detector.stream(video)))
    stories = {}
    for report in reports:
        stories.setdefault(report.id, []).append(report)
    kinds = {tuple(report.state for report in story) for story in stories.values()}
    assert kinds <= {("started", "ended"), ("started", "cancelled"), ("ended",)}
    assert ("started", "cancelled") in kinds or not start_score
    early = [
        story
        for story in stories.values()
        if story[0].emitted_s < story[-1].end_s and story[-1] in ended
    ]
    assert len(early) > len(ended) / 2


def test_evaluate_measures_the_warnings(bundle, footage, video, tmp_path):
    found, output = tmp_path / "found.json", tmp_path / "scores.json"
    assert ssn("detect", video, model=bundle, early_warning=True, output=found) == 0
    assert ssn("evaluate", annotations=footage / "labels.csv", detections=found, output=output) == 0
    scores = json.loads(output.read_bytes())
    warnings = scores["early_warning"]
    assert warnings["warned_before_end"] > scores["actions"] / 2 > warnings["false_starts"]
    assert 0 < warnings["median_time_to_started_s"] < 1.5


def test_cameras_come_from_a_file_with_names_and_crops(bundle, tmp_path, capsys, caplog):
    scene = Scene.random(7, 5)
    write_video(
        tmp_path / "a.mp4",
        (np.hstack([0 * picture, picture]) for picture in scene.pictures(20)),
        20,
    )
    cameras = tmp_path / "cameras.json"
    entries = {"right": {"source": "a.mp4", "crop": [0.5, 0, 1, 1]}, "unplugged": "/dev/video99"}
    cameras.write_text(json.dumps(entries))
    assert ssn("detect", model=bundle, cameras=cameras, realtime=True, reconnect=False) == 1
    assert "unplugged cannot be read (No such file" in caplog.text
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert (first["video"], first["label"]) == ("right", scene.actions[0][0]) and first["start_utc"]
    for text, message in [
        ('{"a": "a.mp4", "a": "a.mp4"}', "'a' is there twice"),
        ('{"a": {"url": "a.mp4"}}', "unknown key 'url'"),
        ('{"a": {"source": "a.mp4", "crop": [0, 0, 640, 480]}}', "The crop of a must be"),
    ]:
        cameras.write_text(text)
        assert ssn("detect", model=bundle, cameras=cameras) == 1
        assert message in caplog.text


def test_two_channels_of_one_recorder_must_be_named(bundle, caplog):
    urls = [f"rtsp://user:secret@127.0.0.1:1/live?channel={number}" for number in (1, 2)]
    assert ssn("detect", *urls, model=bundle) == 1
    assert "NAME=SOURCE" in caplog.text and "secret" not in caplog.text


def test_motion_jpeg_over_http_is_timed_by_arrival_and_tried_again(detector):
    """It has no timestamps, and FFmpeg would take these 10 frames a second for 25."""
    jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), 128, np.uint8))[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for _ in range(40):
                    self.wfile.write(part + jpeg + b"\r\n")
                    time.sleep(0.1)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        watch = detector.watch(f"http://127.0.0.1:{server.server_port}/video", max_lag_s=30)
        gap = next(
            message for message in watch if isinstance(message, Status) and message.status == "gap"
        )
        server.shutdown()
    assert gap.start_s > 2.2  # At 25 a second, the 40 frames would last 1.6 s.


def test_a_playlist_that_has_frozen_is_played_once(detector, tmp_path, monkeypatch):
    monkeypatch.setattr("ssn_tf.runtime.live.capture.LONGEST_SEGMENT_S", 0)
    monkeypatch.setattr("ssn_tf.video.network.LONGEST_SEGMENT_S", 0)
    write_video(tmp_path / "a.ts", Scene.random(7, 5).pictures(20), 20)
    (tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\na.ts\n")
    fetches = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            fetches.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.m3u8"
        watch = detector.watch(url, timeout_s=1, max_lag_s=30)
        watch.on_progress = lambda: fetches.count("/a.ts") > 2 and watch.stop()
        told = [getattr(message, "status", "event") for message in watch]
        server.shutdown()
    assert sorted(told) == ["connected", "disconnected", "event"]


def test_a_slow_caller_costs_no_snippet(detector, tmp_path):
    write_video(tmp_path / "a.mp4", Scene.random(7, 5).pictures(20), 20)
    watch = detector.watch(Camera(tmp_path / "a.mp4", "a", realtime=True))
    messages, health = iter(watch), watch.health["a"]
    next(messages)
    wait_until(lambda: health.time_s > 3.9, 15)  # While the caller is busy with the first message.
    assert any(isinstance(message, Report) for message in messages)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
@pytest.mark.parametrize("fault", ["2>/dev/full", "2>&-", "broken pipe", "full pipe"])
def test_a_live_run_outlasts_its_standard_error(bundle, tmp_path, fault):
    write_video(tmp_path / "a.mp4", Scene.random(7, 5).pictures(20), 20)
    words = [sys.executable, "-m", "ssn_tf.detect", f"--model={bundle}", "--realtime", "a.mp4"]
    reading, writing = os.pipe()
    line = f'exec "$@" {fault if ">" in fault else ""}'
    with subprocess.Popen(
        ["sh", "-c", line, "sh", *words], cwd=tmp_path, stdout=subprocess.PIPE, stderr=writing
    ) as service:
        if fault == "broken pipe":
            os.close(reading)
        elif fault == "full pipe":
            wait_until(lambda: b"Connected" in os.read(reading, 4096))
            filling = os.open(f"/proc/self/fd/{writing}", os.O_WRONLY | os.O_NONBLOCK)
            with contextlib.suppress(BlockingIOError):
                while os.write(filling, b"."):
                    pass
        try:
            printed, _ = service.communicate(timeout=30)
        finally:
            service.kill()
    assert service.returncode == 0 and b'"label"' in printed
