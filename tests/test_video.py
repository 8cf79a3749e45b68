import threading
from fractions import Fraction

import av
import numpy as np
import pytest

from ssn_tf import InputError
from ssn_tf.core.iterators import prefetched
from ssn_tf.video.decode import read_frames, upright_frames
from ssn_tf.video.discovery import find_videos, match_names, video_id
from ssn_tf.video.encode import write_video
from ssn_tf.video.sampling import Sampling, make_snippets, sample_frames, sample_video


def write_flash(path, times_s, offset_s=0, turns=0):
    """The top left quarter is white from 2 to 3 s."""
    with av.open(str(path), "w") as container:
        rate = Fraction(1 / times_s[1]).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"bf": "2"})
        stream.width, stream.height = (48, 64) if turns % 2 else (64, 48)
        tick = stream.codec_context.time_base = (
            1 / rate if path.suffix == ".avi" else Fraction(1, 9000)
        )
        if turns:
            stream.set_display_rotation(90 * turns)
        for time_s in times_s:
            picture = np.zeros((48, 64, 3), np.uint8)
            picture[:24, :32] = 255 * (2 <= round(time_s, 6) < 3)
            frame = av.VideoFrame.from_ndarray(np.rot90(picture, -turns).copy(), "rgb24")
            frame.pts, frame.time_base = round((time_s + offset_s) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def steady(fps):
    return np.arange(round(4 * fps)) / fps


@pytest.mark.parametrize(
    ("name", "times_s", "options"),
    [
        ("25.mp4", steady(25), {}),
        ("ntsc.mkv", steady(30000 / 1001), {}),
        ("60.mov", steady(60), {}),
        ("slower than the grid.mp4", steady(7), {}),
        ("variable.mp4", np.append(np.arange(0, 1.5, 1 / 12), np.arange(1.5, 4, 1 / 50)), {}),
        ("only changes.mp4", np.array([0, 0.04, 2, 3, 3.92, 3.96]), {}),
        ("late.ts", steady(25), {"offset_s": 8.33}),
        ("b-frames.avi", steady(25), {}),
        ("12:30.mp4", steady(25), {}),
        *((f"turned {turns}.mp4", steady(25), {"turns": turns}) for turns in (1, 2, -1)),
    ],
)
def test_a_boundary_moves_by_less_than_a_snippet(tmp_path, monkeypatch, name, times_s, options):
    monkeypatch.chdir(tmp_path)
    write_flash(tmp_path / name, times_s, **options)
    samples = list(sample_video(name, Sampling(8, 32)))
    lit = np.flatnonzero([sample.picture[:12, :12].mean() > 128 for sample in samples])
    # A picture is taken at its snippet's end, so the flash began inside the first lit snippet.
    assert abs((lit[0] + 0.5) / 8 - 2) < 1 / 8
    assert abs((lit[-1] + 1.5) / 8 - 3) < 1 / 8
    assert samples[-1].known_s == pytest.approx(4, abs=0.09)
    assert all(sample.time_s <= sample.known_s + 1e-6 for sample in samples)


def test_a_crop_is_taken_from_the_upright_picture(tmp_path):
    write_flash(tmp_path / "a.mp4", steady(25), turns=1)
    for crop, level in [((0, 0, 0.4, 0.4), 255), ((0.6, 0, 1, 1), 0), ((0, 0, 1, 0.5), 128)]:
        picture = list(sample_video(tmp_path / "a.mp4", Sampling(2, 32, crop)))[4].picture
        assert picture.mean() == pytest.approx(level, abs=8)


@pytest.mark.parametrize("fps", [10, 15, 25, 60])
def test_steady_change_looks_steady_at_any_frame_rate(tmp_path, fps):
    levels = 20 + 150 * np.arange(round(1.5 * fps)) / fps  # 10 levels a snippet.
    write_video(tmp_path / "a.mp4", (np.full((32, 32, 3), round(v), np.uint8) for v in levels), fps)
    sampling = Sampling(15, 32)
    snippets = make_snippets(sample_video(tmp_path / "a.mp4", sampling), sampling, ["difference"])
    first, *middle, _, _ = (snippet.pixels.mean() for snippet in snippets)
    assert first == 128
    np.testing.assert_allclose(middle, 148, atol=7)


def test_a_source_too_slow_for_the_grid_is_named(tmp_path, caplog):
    write_flash(tmp_path / "a.mp4", steady(2))
    assert len(list(sample_video(tmp_path / "a.mp4", Sampling(15, 32)))) == 60
    assert caplog.text.count("2.0 frames a second, too few") == 1


def test_one_frame_is_one_snippet(tmp_path):
    write_video(tmp_path / "a.mp4", [np.zeros((2, 2, 3), np.uint8)], 25)
    [sample] = sample_video(tmp_path / "a.mp4", Sampling(4, 32))
    assert sample.known_s == pytest.approx(0.04)


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.mp4 cannot be decoded"):
        list(sample_video(tmp_path / "bad.mp4", Sampling(4, 32)))


def test_a_damaged_frame_is_named_and_passed(tmp_path, caplog):
    path = tmp_path / "a.mp4"
    write_flash(path, steady(25))
    with av.open(str(path)) as container:
        place = list(container.demux(video=0))[25].pos
    with path.open("r+b") as file:
        file.seek(place)
        file.write(b"\x7f" * 4)
    assert len(list(sample_video(path, Sampling(8, 32)))) == 32
    assert "a.mp4 has a frame that cannot be decoded near" in caplog.text


def test_repeated_timestamps_do_not_shift_what_follows(tmp_path, caplog):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=16, height=16)
        for index in range(100):
            for packet in stream.encode(av.VideoFrame(16, 16, "yuv420p")):
                packet.pts = packet.dts = index - (index % 10 == 5)
                container.mux(packet)
    assert list(sample_video(tmp_path / "a.mkv", Sampling(8, 32)))[-1].known_s == pytest.approx(4)
    assert "passed over a frame out of order 10 times" in caplog.text


def test_other_tools_test_videos_decode_to_their_length(shared):
    for path in find_videos(shared / "odd_videos").values():
        samples = list(sample_video(path, Sampling(5, 32)))
        with av.open(str(path)) as container:
            times_s = [frame.time for frame in container.decode(video=0)]
        assert samples[-1].known_s == pytest.approx(max(times_s) - min(times_s), abs=1.01), path
        assert {sample.picture.shape for sample in samples} == {(37, 37, 3)}


def test_ids_are_paths_without_extensions(tmp_path):
    for name in ["cam1/0001.MP4", "v1.2 é.mov", "._junk.mp4", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "cam1" / "circle").symlink_to(tmp_path)
    assert list(find_videos(tmp_path)) == ["cam1/0001", "v1.2 é"]
    assert video_id(r".\cam1\take.2") == "cam1/take.2"
    (tmp_path / "cam1/0001.avi").touch()
    with pytest.raises(InputError, match="would both be 'cam1/0001'"):
        find_videos(tmp_path)


def test_a_name_may_be_any_unambiguous_ending():
    ids = ["cam1/0001", "cam2/0001", "cam2/0002", "door"]
    names = ["cam1/0001", "0002", "D:/footage/Door", "002"]
    assert list(match_names(names, ids).values()) == ["cam1/0001", "cam2/0002", "door"]
    with pytest.raises(InputError, match="could be any of cam1/0001, cam2/0001"):
        match_names(["0001"], ids)
    with pytest.raises(InputError, match="could each be '0001'"):
        match_names(["cam1/0001", "cam2/0001"], ["0001"])


def test_prefetching_gives_what_came_before_an_error():
    def items():
        yield from range(5)
        raise InputError("broken")

    batches = prefetched(items(), 3)
    assert [next(batches), next(batches)] == [[0, 1, 2], [3, 4]]
    with pytest.raises(InputError, match="broken"):
        next(batches)


def test_prefetching_ends_its_thread_when_it_is_left():
    threads, go_on = set(threading.enumerate()), threading.Event()

    def items():
        yield 0
        go_on.wait()
        while True:
            yield 1

    batches = prefetched(items(), 1)
    assert next(batches) == [0]
    go_on.set()
    batches.close()
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(("rate_hz", "most"), [(4, 100), (15, 90), (12, 130), (30, 150)])
def test_skipping_a_large_videos_frames_changes_no_picture(tmp_path, rate_hz, most):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        options = {"x264-params": "bframes=3:b-adapt=0:scenecut=0", "preset": "veryfast"}
        stream = container.add_stream("libx264", 30, options, width=640, height=360)
        for number in range(150):
            picture = np.full((360, 640, 3), 50 + number, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    sampling = Sampling(rate_hz, 32)
    some, every = (list(read_frames(path, sampling, grid)) for grid in (sampling.grid, None))
    assert len(some) <= most
    samples = (sample_frames(frames, sampling.grid) for frames in (some, every))
    np.testing.assert_equal(
        *([(sample.time_s, sample.picture) for sample in each] for each in samples)
    )


@pytest.mark.parametrize("matrix", [8, 10, 14], ids=["YCgCo", "BT.2020 constant", "ICtCp"])
def test_a_colour_tag_that_ffmpeg_cannot_convert_is_passed_over(tmp_path, matrix):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32)
        stream.codec_context.colorspace = matrix
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 90, np.uint8), "rgb24")
        container.mux([*stream.encode(frame.reformat(format="yuv420p")), *stream.encode()])
    with av.open(str(path)) as container:
        assert next(container.decode(video=0)).colorspace == matrix
    [sample], [whole] = sample_video(path, Sampling(4, 32)), upright_frames(path)
    assert [sample.picture.mean(), whole.picture().mean()] == pytest.approx([90, 90], abs=3)
