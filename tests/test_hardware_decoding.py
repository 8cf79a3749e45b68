"""The choice of a decoder. FFmpeg's software one stands in for the hardware, and gives NV12."""

import av
import numpy as np
import pytest

from ssn_tf.core import nvidia
from ssn_tf.video import hardware
from ssn_tf.video.decode import read_frames
from ssn_tf.video.encode import write_video
from ssn_tf.video.framing import resized
from ssn_tf.video.generated import Scene
from ssn_tf.video.sampling import Sampling

SAMPLING = Sampling(5, 64, framing=True)


class Device:
    def __init__(self, software, spoil):
        self.context, self.spoil, self.count = av.CodecContext.create(software.name, "r"), spoil, 0
        self.context.extradata, self.context.thread_count = software.extradata, 1

    skip_frame = property(fset=lambda self, which: setattr(self.context, "skip_frame", which))

    def decode(self, packet):
        self.count += 1
        frames = self.spoil(self.count, self.context.decode(packet))
        return [frame.reformat(format="nv12") for frame in frames]


def failing_at(number):
    def spoil(count, frames):
        if count == number:
            raise av.InvalidDataError(0, "out of memory")
        return frames

    return spoil


def blackened(_, frames):
    frames = [frame.reformat(format="rgb24") for frame in frames]
    for frame in frames:
        frame.to_ndarray()[:] = 0
    return frames


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "a.mp4"
    write_video(path, (resized(each, (640, 480)) for each in Scene.random(0, 3).pictures(20)), 20)
    return path


def pictures(path, **how):
    frames = read_frames(path, SAMPLING, SAMPLING.grid, **how)
    return {round(frame.time_s, 3): frame.picture().astype(int) for frame in frames}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda _, frames: frames, "in hardware, with double"),
        (blackened, "since double gave other pictures"),
        (lambda count, frames: frames * (count != 5), "since double gave other pictures"),
        (lambda *_: [], "since double gave other pictures"),
        (failing_at(3), "since double failed (out of memory)"),
        (failing_at(45), "since double failed (out of memory)"),
    ],
    ids=["right", "black", "a frame lost", "silent", "fails at once", "fails later"],
)
def test_whatever_the_hardware_does_the_pictures_are_the_cpus(
    large, monkeypatch, caplog, spoil, said
):
    def open_device(stream):
        return "double", Device(stream.codec_context, spoil)

    monkeypatch.setattr(hardware, "_open_hardware", open_device)
    monkeypatch.setattr(hardware, "choices", {})
    expected = pictures(large)
    assert not caplog.text
    actual = pictures(large, hardware_decoding=True)
    assert said in caplog.text and actual.keys() >= expected.keys()
    assert list(actual) == sorted(actual) and max(actual) == max(expected)
    assert max(np.abs(actual[time_s] - expected[time_s]).mean() for time_s in expected) < 0.5


def test_a_device_that_cannot_be_opened_is_named(large, monkeypatch, caplog):
    monkeypatch.setattr(hardware, "_devices", lambda: ["cuda"])
    monkeypatch.setattr(hardware, "choices", {})
    if "cuda" not in av.codec.hwaccel.hwdevices_available() or nvidia.driver().has_gpu:
        pytest.skip("needs a PyAV with CUDA, and no GPU")
    assert pictures(large, hardware_decoding=True).keys() == pictures(large).keys()
    assert "since cuda cannot be opened" in caplog.text
