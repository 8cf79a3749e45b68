"""A flash from 10 to 12 s is at the same time in every form that a video comes in."""

import re
from fractions import Fraction

import av
import numpy as np
import pytest

from ssn_tf.video.discovery import find_videos
from ssn_tf.video.sampling import Sampling, sample_video

STEADY_S = np.arange(14 * 25) / 25
VARIABLE_S = np.concatenate(
    [np.arange(0, 9, 1 / 10), np.arange(9, 11, 1 / 50), np.arange(11, 14, 1 / 15)]
)


def write_flash(
    path, codec="libx264", pixels="yuv420p", options=None, times_s=STEADY_S, cover=False
):
    kind = {".mp4": "mp4", ".mov": "mov"}.get(path.suffix.lower())
    with av.open(str(path), "w", kind, {"movflags": "faststart"} if kind else {}) as container:
        if cover:
            art = container.add_stream("mjpeg", 1, width=32, height=32, pix_fmt="yuvj420p")
            art.disposition = av.stream.Disposition.attached_pic
        stream = container.add_stream(codec, 25, options, width=64, height=48, pix_fmt=pixels)
        tick = stream.codec_context.time_base = Fraction(1, 25 if times_s is STEADY_S else 1500)
        if cover:
            white = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 255, np.uint8), "rgb24")
            container.mux([*art.encode(white), *art.encode()])
        for time_s in times_s:
            picture = np.full((48, 64, 3), 230 if 10 <= round(time_s, 6) < 12 else 30, np.uint8)
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def flash_s(path):
    lit = [
        sample.time_s
        for sample in sample_video(path, Sampling(10, 32))
        if sample.picture.mean() > 128
    ]
    return lit[0], lit[-1]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("variable.mkv", {"times_s": VARIABLE_S}),
        ("interlaced.ts", {"options": {"flags": "+ildct+ilme"}}),
        ("interlaced.mpg", {"codec": "mpeg2video", "options": {"flags": "+ildct+ilme"}}),
        ("grey.mkv", {"codec": "ffv1", "pixels": "gray"}),
        ("16-bit grey.mkv", {"codec": "ffv1", "pixels": "gray16le"}),
        ("10-bit.mp4", {"pixels": "yuv420p10le"}),
        ("motion jpeg.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("vp9.webm", {"codec": "libvpx-vp9"}),
        ("cover art.mp4", {"cover": True}),
        ("LOUD.MOV", {}),
        ("v1.2 final.copy.mp4", {}),
        ("跌倒 падение 100%d.mp4", {}),
    ],
)
def test_the_flash_is_at_the_same_time(tmp_path, name, form):
    write_flash(tmp_path / name, **form)
    [(video, path)] = find_videos(tmp_path).items()
    assert video == name.rpartition(".")[0]
    assert flash_s(path) == pytest.approx((10, 11.95), abs=0.11)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("filling", [b"", b"\0"], ids=["cut off", "zeroed"])
def test_a_damaged_tail_keeps_what_came_before_and_is_named(tmp_path, caplog, name, filling):
    write_flash(
        path := tmp_path / name,
        "mjpeg",
        "yuvj420p",
        times_s=np.arange(30 * 25) / 25 if name != "a.avi" else STEADY_S,
    )
    data = path.read_bytes()
    kept = int(len(data) * (0.85 if name == "a.avi" else 0.5))
    path.write_bytes(data[:kept] + filling * (len(data) - kept))
    assert flash_s(path) == pytest.approx((10, 11.95), abs=0.11)
    assert re.search(r"(near|after|at) 1[2-7]\.\d s", caplog.text)
