"""Clips and snapshots of live events, and the folder that holds them."""

import contextlib
import hashlib
import io
import itertools
import os
import shutil
import time
import types
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from browsers import number_in, numbered_pictures
from helpers import ssn
from servers import MediaMtx, Mosquitto, detecting, wait_until

from ssn_tf import Camera, Event, Feed, InputError, Report
from ssn_tf.runtime.live.recorder import Recorder
from ssn_tf.runtime.live.retention import ClipFolder
from ssn_tf.runtime.live.sources import Limits
from ssn_tf.video.buffer import PacketBuffer, write_packets
from ssn_tf.video.encode import jpeg, write_video
from ssn_tf.video.generated import Scene
from ssn_tf.video.tracks import open_track, stamp_s

FPS = 10
EVERY_2_S = {"g": "20", "sc_threshold": "0"}
SOURCES = {  # The encoder, its options, and whether its packets are copied.
    "b_frames.mp4": ("libx264", EVERY_2_S | {"bf": "3", "b_strategy": "0"}, True),
    "annex_b.ts": ("libx264", EVERY_2_S | {"bf": "0"}, True),
    "hevc.ts": ("libx265", {"x265-params": "keyint=20:open-gop=0:log-level=none"}, True),
    "older.avi": ("mpeg4", {}, False),
    "unstamped.h264": ("libx264", EVERY_2_S | {"bf": "0"}, False),
}


def numbered(path, duration_s, codec="libx264", options=EVERY_2_S, zoom=1):
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, FPS, dict(options), width=96 * zoom, height=32 * zoom)
        for picture in numbered_pictures(duration_s * FPS):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(stream.encode())
    return path


def filling(buffer, video, undecoded=(), from_s=0):
    """As a reader fills it. Yields each frame's time, and passes over some packets as if late."""
    with open_track(video, live=True) as stream, buffer.connected(stream):
        count, first_s = itertools.count(), None
        for index, packet in enumerate(stream.container.demux(stream)):
            buffer.add_packet(packet)
            for frame in stream.decode(packet) if index not in undecoded else ():
                frame_s = stamp_s(stream, frame)
                first_s = frame_s if first_s is None else first_s
                time_s = from_s + (frame_s - first_s if undecoded else next(count) / FPS)
                buffer.add_frame(frame, frame_s, time_s)
                yield time_s


def frames_in(video):
    with av.open(str(video)) as container:
        return [
            (frame.time, frame.to_ndarray(format="gray")) for frame in container.decode(video=0)
        ]


def numbers_in(video):
    return [number_in(picture) for _, picture in frames_in(video)]


def digests(video):
    return [hashlib.sha256(picture.tobytes()).digest() for _, picture in frames_in(video)]


@pytest.mark.parametrize("name", SOURCES)
def test_a_clip_has_every_frame_of_its_span_and_is_copied_where_it_can_be(tmp_path, name):
    codec, options, is_copied = SOURCES[name]
    video, buffer = numbered(tmp_path / name, 12, codec, options), PacketBuffer(60)
    list(filling(buffer, video))
    write_packets(clip := tmp_path / "clip.mp4", buffer.cut(5.5, 7, margin_s=1))
    numbers = numbers_in(clip)
    assert numbers[:38] == list(range(40, 78)) and numbers[-1] <= 84  # From a key frame.
    times_s = [time_s for time_s, _ in frames_in(clip)]
    assert times_s == pytest.approx([(number - 40) / FPS for number in numbers], abs=1e-3)
    assert (digests(clip)[:38] == digests(video)[40:78]) or not is_copied
    with av.open(str(clip)) as container:
        assert container.streams.video[0].codec_context.codec_tag in ("avc1", "hvc1")


@pytest.mark.parametrize("name", ["annex_b.ts", "hevc.ts"])
def test_a_stream_may_be_joined_between_key_frames_and_change_its_size(tmp_path, name):
    codec, options, _ = SOURCES[name]
    seldom = {key: value.replace("20", "100") for key, value in options.items()}
    small = numbered(tmp_path / "a.ts", 14, codec, seldom)
    large = numbered(tmp_path / "b.ts", 6, codec, options, zoom=2)
    with av.open(str(small)) as container:
        skipped = [packet.pos for packet in container.demux(video=0)][2]
    joined = io.BytesIO(
        small.read_bytes()[:564] + small.read_bytes()[skipped:] + large.read_bytes()
    )
    buffer, count = PacketBuffer(60), itertools.count()
    with av.open(joined, options={"analyzeduration": "500000", "probesize": "1000"}) as container:
        stream = container.streams.video[0]
        assert not stream.width
        with buffer.connected(stream):
            for packet in container.demux(stream):
                buffer.add_packet(packet)
                with contextlib.suppress(av.InvalidDataError):
                    for frame in stream.decode(packet):
                        buffer.add_frame(frame, stamp_s(stream, frame), next(count) / FPS)
    for span_s, widths in {(0.5, 1.5): {96}, (7, 9): {192}, (3, 5): {96, 192}}.items():
        write_packets(clip := tmp_path / "clip.mp4", buffer.cut(*span_s, margin_s=0))
        assert {picture.shape[1] for _, picture in frames_in(clip)} == widths
        assert len(set(numbers_in(clip))) > 10


def test_a_clip_has_the_frames_that_were_dropped_before_decoding(tmp_path):
    video, buffer = (
        numbered(tmp_path / "a.ts", 10, options=EVERY_2_S | {"bf": "0"}),
        PacketBuffer(60),
    )
    list(filling(buffer, video, undecoded=range(25, 60)))
    write_packets(clip := tmp_path / "clip.mp4", buffer.cut(2.05, 6.95, margin_s=0))
    assert numbers_in(clip) == list(range(20, 70)) and frames_in(clip)[-1][0] == pytest.approx(4.9)


def test_a_source_without_key_frames_is_encoded_after_a_while(tmp_path):
    video = numbered(tmp_path / "a.ts", 50, options={"g": "1000", "sc_threshold": "0", "bf": "0"})
    list(filling(buffer := PacketBuffer(60), video))
    write_packets(clip := tmp_path / "clip.mp4", buffer.cut(45, 47, margin_s=0))
    assert set(range(451, 470)) <= set(numbers_in(clip)) <= set(range(430, 471))


def test_the_buffer_is_bounded_in_time_and_in_bytes(tmp_path, monkeypatch):
    video = numbered(tmp_path / "a.mp4", 40)
    list(filling(buffer := PacketBuffer(5), video))
    assert 50 <= len(buffer.cut(0, 40, 0)) <= 80 and not buffer.cut(0, 20, 3)
    monkeypatch.setattr("ssn_tf.video.buffer._MOST_BYTES", most := video.stat().st_size // 4)
    list(filling(buffer := PacketBuffer(60), video))
    assert most / 2 < sum(len(packet.data) for packet in buffer.cut(0, 40, 0)) <= most


def test_a_clip_is_of_one_connection(tmp_path):
    video, buffer = numbered(tmp_path / "a.mp4", 4), PacketBuffer(60)
    for from_s in (0, 4.5):
        list(filling(buffer, video, from_s=from_s))
    write_packets(clip := tmp_path / "clip.mp4", buffer.cut(5, 6, margin_s=3))
    assert numbers_in(clip) == list(range(40))


@pytest.fixture
def recorder(detector, tmp_path):
    return Recorder(tmp_path / "clips", ["../hall"], detector.bundle, Limits())


def report(start_s, end_s, state="ended"):
    event = Event("jump", 0.9, start_s, end_s, end_s)
    return Report(**vars(event), id="abcdef01", video="../hall", state=state, utc_offset_s=0)


def test_an_event_has_its_files_at_once_and_its_margin_later(recorder, tmp_path):
    for time_s in filling(recorder.buffers["../hall"], numbered(tmp_path / "a.mp4", 20)):
        recorder.finish_clips()
        if time_s == 7.5:
            started = recorder.record(report(6.5, 7.5, "started"))
            assert 65 <= number_in(cv2.imread(started.snapshot, cv2.IMREAD_GRAYSCALE)) <= 75
        if time_s == 10:
            ended = recorder.record(report(6.5, 9.5))
            assert set(range(35, 98)) <= set(numbers_in(ended.clip)) <= set(range(105))
    assert set(range(35, 122)) <= set(numbers_in(ended.clip)) <= set(range(130))
    assert number_in(cv2.imread(ended.snapshot, cv2.IMREAD_GRAYSCALE)) == 80
    assert Path(ended.clip).name == "1970-01-01_00-00-06Z_jump_abcdef.mp4"
    assert {str(path) for path in tmp_path.glob("clips/*/*")} == {started.clip, started.snapshot}


def test_a_long_action_keeps_the_clip_of_its_beginning(recorder, tmp_path):
    for time_s in filling(recorder.buffers["../hall"], numbered(tmp_path / "a.mp4", 100)):
        recorder.finish_clips()
        if time_s == 6:
            started = recorder.record(report(5, 6, "started"))
        if time_s == 91:
            ended = recorder.record(report(5, 90))
    assert 50 in numbers_in(started.clip) and {400, 900, 925} <= set(numbers_in(ended.clip))


def test_an_alarm_is_sent_though_its_files_cannot_be_written(recorder, tmp_path, caplog):
    (tmp_path / "clips").touch()
    list(filling(recorder.buffers["../hall"], numbered(tmp_path / "a.mp4", 4)))
    assert [recorder.record(report(1, 2)) for _ in range(2)] == [report(1, 2)] * 2
    assert caplog.text.count("cannot be recorded") == 1


def write_pair(folder, second):
    paths = [
        folder.path / "hall" / f"2027-01-02_00-00-{second:02}Z_fall_ab.{end}"
        for end in ("jpg", "mp4")
    ]
    for path in paths:
        with folder.writing(path, 11_000) as draft:
            draft.write_bytes(jpeg(np.zeros((8, 8, 3), np.uint8)).ljust(10_000))
    return paths


def test_the_folder_keeps_its_limits_and_loses_only_our_own_files(tmp_path):
    first = ClipFolder(tmp_path, 100_000, 3600)
    picture, clip = write_pair(first, 0)
    (tmp_path / "kept").mkdir()
    theirs = [
        Path(shutil.copy(clip, tmp_path / "kept")),
        Path(shutil.copy(picture, picture.with_stem(f"{picture.stem} for the doctor"))),
        *write_pair(first, 1),
    ]
    theirs[-1].write_bytes(b"a cut that someone has saved over it")
    theirs[-2].unlink()
    theirs[-2].symlink_to(picture)
    for second in range(2, 12):
        write_pair(first, second)
    assert not clip.exists() and all(map(os.path.lexists, theirs))

    def ours():
        return sorted(set(tmp_path.glob("*/*")) - set(theirs))

    assert 80_000 < sum(path.stat().st_size for path in ours()) <= 100_000
    assert cv2.imread(str(ours()[-2])).shape == (8, 8, 3)
    (draft := tmp_path / "hall" / f".partial-{32 * 'a'}" / clip.name).parent.mkdir()
    draft.touch()
    *old, _, _ = (path for path in ours() if path.is_file())
    for path in (draft, *old, *theirs[:2]):
        os.utime(path, (time.time() - 4000,) * 2)
    ClipFolder(tmp_path, 100_000, 3600).survey()  # As the next run does.
    assert [path.name[17:19] for path in ours()] == ["11", "11"] and all(
        map(os.path.lexists, theirs)
    )


def test_on_a_full_disk_the_oldest_clips_make_room_and_leave_some_for_messages(
    tmp_path, monkeypatch, caplog
):
    def disk_usage(_):
        used = others + sum(path.stat().st_size for path in tmp_path.glob("*/*") if path.is_file())
        return types.SimpleNamespace(total=200_000, free=200_000 - used)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    folder, others = ClipFolder(tmp_path, 1e9, 3600), 100_000
    pairs = [write_pair(folder, second) for second in range(12)]
    assert all(map(Path.exists, pairs[-1] + pairs[-3])) and not any(map(Path.exists, pairs[0]))
    assert disk_usage(0).free >= 20_000
    others += disk_usage(0).free - 15_000  # The messages still have room.
    folder.survey()
    assert disk_usage(0).free == 15_000 and all(map(Path.exists, write_pair(folder, 12)))
    others = 195_000
    with pytest.raises(OSError, match="disk is full"):
        write_pair(folder, 13)
    assert disk_usage(0).free == 5_000 and "oldest clips are removed" in caplog.text


@pytest.mark.parametrize("slow_s", [time.time() - 100, 90 * 86_400], ids=["1970", "months slow"])
def test_a_step_of_the_clock_removes_no_fresh_clip(tmp_path, monkeypatch, caplog, slow_s):
    earlier, now = write_pair(ClipFolder(tmp_path, 1e6, 3600), 0), time.time
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: now() - slow_s)
        (folder := ClipFolder(tmp_path, 1e6, 3600)).survey()
        fresh = write_pair(folder, 1)
        for path in fresh:
            os.utime(path, (time.time(),) * 2)
    folder.survey()
    ClipFolder(tmp_path, 1e6, 3600).survey()  # As the next run does.
    assert all(map(Path.exists, earlier + fresh)) and "Removed" not in caplog.text
    for path, written_s in zip(fresh, (100, now() - 4000), strict=True):
        os.utime(path, (written_s,) * 2)  # The first is of a run whose clock was never set.
    ClipFolder(tmp_path, 1e6, 3600).survey()
    assert list(map(Path.exists, fresh)) == [True, False] and "Removed 1 file" in caplog.text


def test_a_clock_that_went_back_costs_the_next_run_no_clip(tmp_path, monkeypatch):
    pair, now = write_pair(folder := ClipFolder(tmp_path, 1e6, 3600), 0), time.time
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: now() - 365 * 86_400)
        folder.survey()
    ClipFolder(tmp_path, 1e6, 3600).survey()
    assert all(map(Path.exists, pair))


def test_pushed_frames_get_clips_and_nothing_is_recorded_unasked(detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    feeds = {None: Feed(), "clips": Feed()}
    watches = [detector.watch(feed, clips=clips, max_lag_s=30) for clips, feed in feeds.items()]
    for watch in watches:
        watch.start()
    for number, picture in enumerate(Scene.random(7, 5).pictures(20)):
        for watch, feed in zip(watches, feeds.values(), strict=True):
            feed.push(picture, number / 20)
            wait_until(lambda watch=watch, count=number - 20: watch.health["feed"].frames > count)
    for feed in feeds.values():
        feed.close()
    plain, recorded = ([m for m in watch if isinstance(m, Report)] for watch in watches)
    assert plain and not {"clip", "snapshot"} & plain[0].to_json().keys()
    files = {path for event in recorded for path in (event.clip, event.snapshot)}
    assert {str(path) for path in tmp_path.rglob("*.*")} == files and len(files) == 2 * len(plain)
    assert frames_in(recorded[0].clip)[-1][0] > recorded[0].end_s
    with pytest.raises(InputError, match="is for live sources"):
        detector.watch(Camera(recorded[0].clip), clips="clips")


def test_a_file_that_is_played_gets_only_the_live_clips(bundle, tmp_path, capsys):
    write_video(tmp_path / "a.mp4", Scene.random(7, 5).pictures(20), 20)
    assert (
        ssn("detect", tmp_path / "a.mp4", model=bundle, realtime=True, clips=tmp_path / "clips")
        == 0
    )
    printed, files = capsys.readouterr().out, list(tmp_path.glob("clips/a/*"))
    assert len(files) == 2 * printed.count("\n") > 0 and all(str(path) in printed for path in files)


def test_alarms_outlive_a_kill_while_the_broker_is_down(bundle, video, tmp_path):
    with MediaMtx(tmp_path) as camera, Mosquitto(tmp_path) as broker:
        flags = {"model": bundle, "mqtt": broker.url, "clips": tmp_path / "clips", "max_lag_s": 30}
        broker.collect(0, "home/+/events")
        broker.stop()
        with camera.publishing(video, speed=2), detecting(f"hall={camera.url}", **flags) as first:
            wait_until(lambda: len(first.events) >= 3)
        broker.start()
        with camera.publishing(video, speed=2), detecting(f"hall={camera.url}", **flags) as second:
            wait_until(lambda: second.events)
            second.terminate()
            assert second.wait(30) == 0
        printed = first.events + second.events
        received = [event for _, event in broker.collect(len(printed), "home/+/events")]
    assert received == printed
    source, actions = digests(video), Scene.random(7, 20).actions
    for event in received:
        [(start_s, end_s)] = [
            (start_s, end_s)
            for label, start_s, end_s in actions
            if label == event["label"] and start_s < event["end"] and event["start"] < end_s
        ]
        assert set(source[round(20 * start_s) : int(20 * min(end_s, event["end"]))]) <= set(
            digests(event["clip"])
        )
        assert cv2.imread(event["snapshot"]).shape == (120, 160, 3)
