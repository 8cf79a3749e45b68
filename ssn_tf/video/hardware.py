"""Decodes on a GPU or a media engine, once that has given the same pictures as the CPU."""

import collections
import contextlib
import functools
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.video.reformatter import VideoReformatter

from ssn_tf.core import nvidia
from ssn_tf.core.errors import log
from ssn_tf.video.scale import is_mirrored, rgb

_FEWEST_LARGE_PIXELS = 200_000  # Below this, decoding costs less than the network.
_DEVICES = ("cuda", "videotoolbox", "d3d11va", "vaapi")
_FRAMES_COMPARED, _MOST_HELD = 8, 40
_SIDE, _LARGEST_DIFFERENCE = 64, 1.5  # Of the pictures that are compared, and in mean levels.
_MOST_REPLAYED = 1000  # Packets since the last key frame.

choices: dict[str, None] = {}  # What has been said of the decoders, each once.


def is_large(stream: av.VideoStream) -> bool:
    return stream.codec_context.width * stream.codec_context.height >= _FEWEST_LARGE_PIXELS


class Decoder:
    """A stream's own software decoder or, if it is allowed and proves itself, one in hardware.

    Both take the first packets, and their frames are held until they have been compared. So
    nothing is lost, whichever goes on. A live source's first frames are late by that many.
    """

    def __init__(self, stream: av.VideoStream, may_use_hardware: bool) -> None:
        self._stream, self._software = stream, stream.codec_context
        found = may_use_hardware and is_large(stream) and _open_hardware(stream)
        self._device = found[0] if found else ""
        self._hardware: Any = found[1] if found else None
        self._held: tuple[list[av.VideoFrame], ...] | None = ([], []) if found else None
        self._since_key = collections.deque[av.Packet](maxlen=_MOST_REPLAYED)
        self._last_pts: int | None = None

    def skip_frames(self, which: Any) -> None:
        for context in filter(None, (self._software, self._hardware)):
            context.skip_frame = which

    def decode(self, packet: av.Packet) -> list[av.VideoFrame]:
        if not self._hardware:
            return self._after_last(self._stream.decode(packet))
        if packet.is_keyframe:
            self._since_key.clear()
        self._since_key.append(packet)
        if self._held:
            return self._compare(packet, self._hardware, *self._held)
        try:
            frames = self._hardware.decode(packet)
        except av.FFmpegError as error:  # H.264 calls it invalid data if the GPU has no room.
            return self._replay(error)
        self._last_pts = frames[-1].pts if frames else self._last_pts
        return frames

    def _compare(
        self,
        packet: av.Packet,
        hardware: Any,
        ours: list[av.VideoFrame],
        theirs: list[av.VideoFrame],
    ) -> list[av.VideoFrame]:
        ours += self._stream.decode(packet)  # If this raises, neither gets the packet.
        try:
            theirs += hardware.decode(packet)
        except av.FFmpegError as error:
            self._give_up(f"failed ({error.strerror})")
            return ours
        count = min(len(ours), len(theirs), _FRAMES_COMPARED)
        if count < _FRAMES_COMPARED and len(ours) < _MOST_HELD and packet.size:
            return []
        if ours and (ours[0].rotation or is_mirrored(ours[0])):
            self._give_up("would not turn this video")  # Only the container's decoder is told to.
            return ours
        if not count or not all(map(_are_alike, ours[:count], theirs)):
            self._give_up("gave other pictures than the CPU")
            return ours
        _say(f"Decoding {self._software.name} in hardware, with {self._device}.")
        self._held, self._last_pts = None, theirs[-1].pts
        return theirs

    def _replay(self, error: av.FFmpegError) -> list[av.VideoFrame]:
        """Software goes on from the last key frame."""
        self._give_up(f"failed ({error.strerror})")
        self._software.flush_buffers()
        self._software.skip_frame = "DEFAULT"
        frames = []
        for packet in self._since_key:
            with contextlib.suppress(av.FFmpegError):
                frames += self._after_last(self._stream.decode(packet))
        return frames

    def _after_last(self, frames: list[av.VideoFrame]) -> list[av.VideoFrame]:
        """Without those that the hardware has given already."""
        if (last := self._last_pts) is None:
            return frames
        frames = [frame for frame in frames if frame.pts is None or frame.pts > last]
        self._last_pts = None if frames else last
        return frames

    def _give_up(self, reason: str) -> None:
        _say(f"Decoding {self._software.name} on the CPU, since {self._device} {reason}.")
        self._hardware = self._held = None


def _open_hardware(stream: av.VideoStream) -> tuple[str, Any] | None:
    software = stream.codec_context
    for device in _devices():
        # With TensorRT's context, or each decoder would take hundreds of megabytes for its own.
        options: dict[str, object] = {"primary_ctx": "1"} if device == "cuda" else {}
        try:
            hardware: Any = av.CodecContext.create(
                software.codec.canonical_name, "r", HWAccel(device, None, False, options)
            )
        except (av.FFmpegError, ValueError) as error:  # The second is for a codec of another name.
            _say(f"Decoding on the CPU, since {device} cannot be opened ({error}).")
            continue
        if hardware.is_hwaccel:
            hardware.extradata, hardware.reorder_depth = software.extradata, software.reorder_depth
            hardware.thread_count = 1
            return device, hardware
        _say(f"Decoding {software.name} on the CPU, since {device} cannot.")
    return None


@functools.cache
def _devices() -> list[str]:
    """A Jetson's decoder is not the one that FFmpeg knows."""
    if int(av.__version__.split(".")[0]) < 18:  # Its frames from hardware lose their colour space.
        return []
    usable = [device for device in _DEVICES if device in hwdevices_available()]
    has_nvdec = "cuda" in usable and nvidia.driver().gpu and not nvidia.is_jetson()
    return [device for device in usable if device != "cuda" or has_nvdec]


def _are_alike(ours: av.VideoFrame, theirs: av.VideoFrame) -> bool:
    """As the network would see them, in RGB."""
    if any(getattr(ours, name) != getattr(theirs, name) for name in ("pts", "width", "height")):
        return False
    first, second = (
        rgb(VideoReformatter(), frame, _SIDE, _SIDE, interpolation="AREA").astype(int)
        for frame in (ours, theirs)
    )
    return bool(np.abs(first - second).mean() <= _LARGEST_DIFFERENCE)


def _say(choice: str) -> None:
    if choice not in choices:
        choices[choice] = None
        log.info(choice)
