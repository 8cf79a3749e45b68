"""Files, cameras and pushed frames get their times by one rule."""

import json
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import assert_same_events, ssn

from ssn_tf import Camera, Detector, Event, Feed, Report
from ssn_tf.data.shards import ShardSet
from ssn_tf.outputs.formats import write_output
from ssn_tf.scoring.results import Results
from ssn_tf.video.clock import Clock, LiveClock
from ssn_tf.video.decode import measure_duration_s
from ssn_tf.video.generated import Scene
from ssn_tf.video.sampling import Sampling, sample_video

STEADY = np.arange(40) / 10


def shifted(first, stop, by_s):
    stamps = STEADY + 1000
    stamps[first:stop] += by_s
    return stamps


def write_stamped(path, pictures, stamps_s, fps):
    """Stores any timestamps in an MPEG-TS file, which a muxer would refuse to."""
    with av.open(str(path), "w", "mpegts") as container:
        stream = container.add_stream("libx264", fps, {"bf": "0"})
        for number, picture in enumerate(pictures):
            if not number:
                stream.height, stream.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    data, at = bytearray(path.read_bytes()), 0
    for stamp_s in stamps_s:
        at, ticks = data.index(b"\0\0\1\xe0", at) + 9, round(stamp_s * 90_000)
        bits = 2 << 36 | ticks >> 30 << 33 | (ticks >> 15 & 0x7FFF) << 17 | (ticks & 0x7FFF) << 1
        data[at : at + 5] = (bits | 1 << 32 | 1 << 16 | 1).to_bytes(5, "big")
    path.write_bytes(data)


@pytest.mark.parametrize("is_live", [False, True], ids=["recorded", "live"])
@pytest.mark.parametrize(
    ("stamps", "repairs"),
    [
        pytest.param(shifted(10, 11, 2982.6), 1, id="one far ahead"),
        pytest.param(shifted(10, 11, 1.456), 1, id="one a little ahead"),
        pytest.param(shifted(10, 11, -700), 1, id="one behind"),
        pytest.param(shifted(10, 25, 65.5), 1, id="a cluster ahead"),
        pytest.param(shifted(10, 40, -900), 1, id="a clock that starts again"),
        pytest.param(shifted(0, 1, 500), 1, id="the first ahead"),
        pytest.param(shifted(0, 1, -500), 1, id="the first behind"),
        pytest.param(shifted(39, 40, 500), 1, id="the last ahead"),
        pytest.param(shifted(10, 12, np.array([1000, 3000])), 2, id="two ahead"),
        pytest.param(shifted(10, 12, np.array([-2000, -1000])), 2, id="two behind"),
        pytest.param(shifted(10, 12, np.array([3000, -2000])), 2, id="ahead and behind"),
        pytest.param(shifted(0, 0, 0), 0, id="steady"),
    ],
)
def test_false_timestamps_move_no_frame(stamps, repairs, is_live, caplog):
    clock, times_s = LiveClock("camera") if is_live else Clock("camera", 0.1), []
    if is_live:
        clock.connect(0.1)
    for number, stamp_s in enumerate(stamps):
        arrival = [STEADY[number]] if is_live else []
        times_s.append(
            (clock.arrive if is_live else clock.time_s)(stamp_s, *arrival, stamps[number + 1 :])
        )
    assert times_s == pytest.approx(STEADY)
    assert clock.repairs.total() == repairs and ("has a timestamp" in caplog.text) == bool(repairs)


@pytest.mark.parametrize("fault", [slice(20, 21), slice(20, 40)], ids=["one", "the rest"])
def test_a_fault_soon_after_a_real_gap_does_not_erase_it(fault):
    clock, stamps = Clock("camera", 0.1), shifted(10, 40, 3600)
    expected = stamps - 1000
    stamps[fault] -= 1491.3
    times_s = [clock.time_s(stamp_s, stamps[number + 1 :]) for number, stamp_s in enumerate(stamps)]
    assert times_s == pytest.approx(expected)


@pytest.mark.parametrize(
    ("stamps", "arrivals", "expected"),
    [
        pytest.param([50, 50.1, 50.2], [0, 0.4, 0.4], [0, 0.1, 0.2], id="jitter"),
        pytest.param([0, 0.1, 3600, 3600.1], [0, 0.1, 0.2, 0.3], [0, 0.1, 0.2, 0.3], id="jump"),
        pytest.param([95443.6, 0, 0.1], [0, 0.1, 0.2], [0, 0.1, 0.2], id="wrap"),
        pytest.param([0, 0.1, 8], [0, 0.1, 8], [0, 0.1, 8], id="gap"),
        pytest.param([0, 0.1, 0.2, 8], [0, 7.9, 7.9, 8], [0, 0.1, 0.2, 8], id="backlog, then gap"),
        pytest.param([70, 70.1, 0], [0, 0.1, 8], [0, 0.1, 8], id="restart after silence"),
        pytest.param([0, 0.1, 0.1, 0.2], [0, 0.1, 0.1, 0.2], [0, 0.1, None, 0.2], id="repeat"),
        pytest.param([None, 7, None, 7.2], [0, 0.5, 0.5, 0.5], [0, 0.1, 0.2, 0.3], id="no stamp"),
    ],
)
def test_arrivals_judge_a_live_sources_timestamps(stamps, arrivals, expected):
    (clock := LiveClock("camera")).connect(0.1)
    assert list(map(clock.arrive, stamps, arrivals)) == pytest.approx(expected)


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_utc_follows_a_drifting_camera_for_a_day(drift, monkeypatch):
    clock, delays_s = LiveClock("camera"), np.random.default_rng(0).exponential(0.1, 86400)
    for second, delay_s in enumerate(delays_s.tolist()):
        time_s = clock.arrive(second * (1 + drift), second + delay_s)
    monkeypatch.setattr("time.monotonic", lambda: 86400.0)
    monkeypatch.setattr("time.time", lambda: 1e9 + 86400.0)
    assert time_s + clock.utc_offset_s == pytest.approx(1e9 + 86399, abs=0.05)


@pytest.mark.parametrize(
    ("name", "duration_s", "flashes_s"),
    [
        ("clock_goes_back.ts", 24, [8, 20]),
        ("one_bad_stamp.ts", 12, [8]),
        ("stream_id_changes.ts", 24, [8, 20]),
        ("picture_after_sound.mp4", 12, [8]),
    ],
)
def test_recordings_with_faulty_clocks(shared, name, duration_s, flashes_s):
    samples = list(sample_video(path := shared / "clocks" / name, Sampling(10, 32)))
    is_lit = np.array([sample.picture.mean() > 200 for sample in samples], int)
    starts_s = [samples[index + 1].time_s for index in np.flatnonzero(np.diff(is_lit) > 0)]
    assert starts_s == pytest.approx(flashes_s, abs=0.11)
    lengths_s = [samples[-1].known_s, measure_duration_s(path)]
    assert lengths_s == pytest.approx([duration_s] * 2, abs=0.11)


def test_subtitles_follow_the_players_clock(shared, tmp_path):
    files = {"a": shared / "clocks/picture_after_sound.mp4"}
    write_output(tmp_path / "a.vtt", Results({"a": [Event("flash", 1, 8, 10)]}, files=files))
    assert "00:00:13.000 --> 00:00:15.000" in (tmp_path / "a.vtt").read_text()


def test_a_file_and_a_feed_repair_alike(bundle, tmp_path):
    detector, pictures = Detector.load(bundle), list(Scene.random(7, 20).pictures(20))
    true_s = 600 + np.arange(400) / 20
    false_s = true_s - 500 * (true_s > 612) + 2982.6 * (np.arange(400) == 100)
    for name, stamps_s in {"true.ts": true_s, "false.ts": false_s}.items():
        write_stamped(tmp_path / name, pictures, stamps_s, 20)
    expected = list(detector.stream(tmp_path / "true.ts"))
    assert_same_events(list(detector.stream(tmp_path / "false.ts")), expected)

    with av.open(str(tmp_path / "true.ts")) as file:  # With the same losses from compression.
        pictures = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    feed = Feed(live=False)
    watch = iter(detector.watch(feed))
    pusher = threading.Thread(target=lambda: [*map(feed.push, pictures, false_s), feed.close()])
    pusher.start()
    assert_same_events(list(watch), expected, tolerance=0.2)


def test_a_file_played_live_does_not_wait_for_a_false_timestamp(bundle, tmp_path):
    pictures = list(Scene.random(7, 5).pictures(10))
    write_stamped(
        tmp_path / "a.ts", pictures, np.arange(50) / 10 + 2982.6 * (np.arange(50) == 9), 10
    )
    watch = Detector.load(bundle).watch(Camera(tmp_path / "a.ts", "a", realtime=True), timeout_s=5)
    assert any(isinstance(message, Report) for message in list(watch))
    assert watch.health["a"].time_s == pytest.approx(5, abs=0.2)


@pytest.mark.slow
def test_a_real_gap_stays_a_gap_and_costs_nothing(tmp_path, caplog):
    """A recorder that is triggered by motion has left out ten hours of each video."""
    (videos := tmp_path / "videos").mkdir()
    rows, gap_s = ["video,start,end,label,subset"], 36_000.03
    for seed, subset in enumerate(["training"] * 3 + ["validation"]):
        scenes = Scene.random(2 * seed, 10), Scene.random(2 * seed + 1, 10)
        pictures = [picture for scene in scenes for picture in scene.pictures(10)]
        stamps_s = np.arange(200) / 10 + gap_s * (np.arange(200) >= 100)
        write_stamped(videos / f"{seed}.ts", pictures, stamps_s, 10)
        for scene, at_s in zip(scenes, (0, 10 + gap_s), strict=True):
            rows += [
                f"{seed},{a + at_s},{b + at_s},{name},{subset}" for name, a, b in scene.actions
            ]
    (labels := tmp_path / "labels.csv").write_text("\n".join(rows))
    run, bundle, found, scores = (tmp_path / name for name in ("r", "b", "d.json", "s.json"))
    quick = {"image_size": 64, "views": 1, "steps": 200, "streams": "difference", "snippet_rate": 8}
    assert (
        ssn("train", annotations=labels, videos=videos, run=run, offline_model=False, **quick) == 0
    )
    assert "has 1 gaps, of 36000.0 s" in caplog.text
    assert {shard.snippets for shard in ShardSet.load(run / "shards").videos.values()} == {160}
    assert ssn("export", run=run, output=bundle, precisions="fp32") == 0
    assert ssn("detect", videos, model=bundle, min_score=0.01, output=found) == 0
    assert ssn("evaluate", annotations=labels, detections=found, output=scores) == 0

    validated = json.loads((run / "validation.json").read_bytes())["offline"]
    for figures in (validated, json.loads(scores.read_bytes())):
        assert figures["map"]["0.5"] > 0.7
        assert figures["false_events_per_hour"] == pytest.approx(
            180 * figures["false_events"], 0.02
        )
    spans = np.array([event["segment"] for event in json.loads(found.read_bytes())["results"]["3"]])
    assert ((spans[:, 1] <= 10.01) | (spans[:, 0] >= 10 + gap_s)).all()
