import concurrent.futures
import dataclasses
import functools
import http.server
import itertools
import json
import shutil
import threading

import av
import numpy as np
import pytest
from helpers import assert_same_events, ssn
from servers import wait_until

import ssn_tf
from ssn_tf.core.boxes import is_same_subject
from ssn_tf.labels.read import read_labels
from ssn_tf.runtime.postprocess import find_events
from ssn_tf.runtime.responses import Chunk, SnippetEncoder, respond
from ssn_tf.runtime.tensorrt.backend import SharedBatches
from ssn_tf.scoring.ranking import events_of
from ssn_tf.scoring.results import read_results
from ssn_tf.scoring.selection import Selection
from ssn_tf.video.decode import read_frames
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene
from ssn_tf.video.sampling import make_snippets, sample_frames, sample_video


def follow(detector, samples, chunk):
    snippets = list(make_snippets(samples, detector.bundle.sampling, detector.bundle.modalities))
    batches = [snippets[start : start + chunk] for start in range(0, len(snippets), chunk)]
    features = (
        Chunk(rows, np.array([snippet.known_s for snippet in batch]), subjects)
        for batch in batches
        for rows, subjects in [SnippetEncoder(detector.backend.encode)(batch)]
    )
    responses = respond(features, detector.backend.respond, detector.bundle.state_shape)
    return list(find_events(responses, detector.bundle.layout, "stream", 0.1))


@pytest.mark.parametrize("mode", ["stream", "offline"])
@pytest.mark.parametrize("fps", [8, 20, 50])
def test_new_footage_is_detected_at_any_frame_rate(detector, footage, tmp_path, mode, fps):
    write_video(tmp_path / "a.mp4", Scene.random(7, 20).pictures(fps), fps)
    labels = read_labels(footage / "labels.csv")[7]
    found = {labels.name: detector.detect(tmp_path / "a.mp4", mode=mode)}
    scores = Selection([labels], found).score()
    assert scores.counts.recall >= 0.75 and scores.counts.precision >= 0.75
    assert mode == "offline" or scores.delay_s(50) < 1


def test_events_do_not_depend_on_the_chunk_size(detector, video):
    samples = list(sample_video(video, detector.bundle.sampling))
    expected = follow(detector, samples, 1)
    assert len(expected) >= 4
    for chunk in (7, 1000):
        assert_same_events(follow(detector, samples, chunk), expected)


def test_an_event_depends_only_on_frames_up_to_its_emitted_time(detector, video):
    sampling, rng = detector.bundle.sampling, np.random.default_rng(0)

    def events(noise_after_s):
        def spoil(frame):
            noise = rng.integers(0, 256, frame.picture().shape, np.uint8)
            late = frame.time_s > noise_after_s
            return dataclasses.replace(frame, picture=noise.view) if late else frame

        frames = map(spoil, read_frames(video, sampling))
        return follow(detector, sample_frames(frames, sampling.grid), 32)

    whole = events(np.inf)
    assert [event.emitted_s for event in whole] == sorted(event.emitted_s for event in whole)
    for cut_s in (event.emitted_s for event in whole[:4]):
        actual, expected = (
            [e for e in found if e.emitted_s <= cut_s] for found in (events(cut_s), whole)
        )
        assert_same_events(actual, expected)


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_a_threshold_picks_its_events_from_the_one_ranking(detector, video, mode):
    ranking = detector.detect(video, mode=mode, min_score=0)
    for min_score in (0.02, 0.5):
        events = detector.detect(video, mode=mode, min_score=min_score)
        thresholds = dict.fromkeys(detector.classes, min_score)
        expected = events_of(ranking, thresholds, mode, detector.bundle.layout.relations)
        assert_same_events(events, sorted(expected, key=lambda event: event.start_s), 1e-9)
        for first, second in itertools.combinations(events, 2):
            is_apart = not is_same_subject(np.array(first.box), np.array(second.box))
            assert first.end_s <= second.start_s or is_apart


def test_evaluate_needs_no_second_pass_for_the_map_or_another_threshold(
    bundle, footage, tmp_path, caplog
):
    def figures(name, detecting, **evaluating):
        found, videos = tmp_path / f"{name}.json", sorted(footage.glob("videos/box_[67].mp4"))
        if not found.exists():
            assert ssn("detect", *videos, model=bundle, output=found, **detecting) == 0
        return ssn_tf.score(footage / "labels.csv", found, **evaluating).figures

    plain, whole = figures("plain", {}), figures("whole", {"min_score": 0.01})
    assert plain == whole and "cuts the mAP short" not in caplog.text
    for number, flags in enumerate([{"min_score": "0.03,JUMP=0.9"}, {"false_per_hour": 900}]):
        assert figures("plain", {}, **flags) == figures(f"again {number}", flags) != plain
    low = figures("again 0", {})
    rows = read_results(tmp_path / "again 0.json").events.values()
    assert low["true_events"] + low["false_events"] == sum(map(len, rows))
    assert (low["classes"]["jump"]["threshold"], low["classes"]["spin"]["threshold"]) == (0.9, 0.03)


def test_two_videos_can_share_a_detector(detector, footage, video):
    sources = video, footage / "videos/box_6.mp4"
    together = itertools.zip_longest(*map(detector.stream, sources))
    for source, events in zip(sources, zip(*together, strict=True), strict=True):
        assert_same_events(list(filter(None, events)), list(detector.stream(source)))


def test_the_command_prints_events_and_writes_a_key_for_every_input(
    bundle, video, tmp_path, capsys
):
    write_video(tmp_path / "videos/cam/still.mp4", Scene(0, 2, ()).pictures(20), 20)
    assert ssn("detect", video, tmp_path / "videos", model=bundle, output=tmp_path / "d.json") == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert list(lines[0]) == ["video", "label", "score", "start", "end", "emitted", "box"]
    written = json.loads((tmp_path / "d.json").read_bytes())
    assert written["results"]["cam/still"] == []
    segments = [event["segment"] for event in written["results"]["box_7"]]
    assert segments == [[line["start"], line["end"]] for line in lines]
    record = written["ssn_tf"]
    assert (record["mode"], record["min_score"]) == ("offline", None)
    assert all(line["score"] >= record["thresholds"][line["label"]] for line in lines)


def test_one_bad_file_does_not_lose_the_others(bundle, video, tmp_path, caplog):
    (tmp_path / "a.mp4").write_bytes(b"no video")
    shutil.copy(video, tmp_path / "b.mp4")
    assert ssn("detect", tmp_path, model=bundle, output=tmp_path / "d.json") == 1
    assert "a.mp4 cannot be decoded" in caplog.text
    written = json.loads((tmp_path / "d.json").read_bytes())
    assert written["results"]["b"] and list(written["ssn_tf"]["failures"]) == ["a"]


@pytest.fixture
def archive(footage, tmp_path):
    """More files than are read at once, one of them bad."""
    folder = shutil.copytree(
        footage / "videos", tmp_path / "archive", ignore=lambda _, names: sorted(names)[5:]
    )
    (folder / "box_1.mp4").write_bytes(b"no video")
    return folder


def printed_events(capsys):
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    return [
        (line["video"], line["label"], round(line["start"], 2), round(line["end"], 2))
        for line in lines
    ]


def test_files_that_are_read_together_give_their_own_events_in_order(bundle, archive, capsys):
    for file in sorted(archive.iterdir()):
        ssn("detect", file, model=bundle)
    one_by_one = printed_events(capsys)
    assert ssn("detect", archive, model=bundle) == 1
    assert printed_events(capsys) == one_by_one and len({row[0] for row in one_by_one}) == 4


def test_beam_gives_the_same_events_and_outputs(bundle, archive, tmp_path, capsys, caplog):
    pytest.importorskip("apache_beam", reason='needs pip install ".[beam]"')
    found = []
    for name, flags in {
        "here": [],
        "beam": ["--runner=FnApiRunner", "--", "--direct_num_workers=2"],
    }.items():
        outputs = {"output": tmp_path / name / "found.json", "scores": tmp_path / name}
        assert ssn("detect", archive, *flags, model=bundle, **outputs) == 1
        files = sorted(path.name for path in (tmp_path / name).iterdir())
        scores = np.loadtxt(tmp_path / name / "box_4.csv", delimiter=",", skiprows=1)
        found.append((printed_events(capsys), files, scores))
    assert found[0][:2] == found[1][:2] and found[0][0]
    np.testing.assert_allclose(found[0][2], found[1][2], atol=1e-3)
    assert caplog.text.count("box_1.mp4 cannot be decoded") == 2


def test_calls_that_wait_for_the_encoder_share_a_batch():
    def encode(pixels):
        sizes.append(len(pixels))
        wait_until(lambda: len(sizes) > 1 or len(shared._waiting) == 3)
        return 2 * pixels

    sizes, shared = [], SharedBatches(encode)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        first = pool.submit(shared, np.arange(1))
        wait_until(lambda: sizes)
        results = [*pool.map(shared, map(np.arange, (2, 3, 4))), first.result()]
    assert sizes == [1, 9] and [each.tolist() for each in results] == [
        [0, 2],
        [0, 2, 4],
        [0, 2, 4, 6],
        [0],
    ]


def test_a_url_streams_and_keeps_its_password(bundle, detector, video, tmp_path, capsys, caplog):
    with av.open(str(video)) as source, av.open(str(tmp_path / "a.ts"), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = stream
                copy.mux(packet)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            base = f"http://user:secret@127.0.0.1:{server.server_port}"
            statuses = [ssn("detect", f"{base}/{name}", model=bundle) for name in ("a.ts", "b.ts")]
            printed = capsys.readouterr().out
            (tmp_path / "a.mp4").write_bytes(video.read_bytes())
            statuses.append(ssn("detect", f"{base}/a.mp4", model=bundle))
        finally:
            server.shutdown()
    assert statuses == [0, 1, 0]
    assert "secret" not in printed + caplog.text
    emitted_s = [json.loads(line)["emitted"] for line in printed.splitlines()]
    assert emitted_s == pytest.approx([event.emitted_s for event in detector.stream(video)])
