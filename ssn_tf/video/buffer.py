"""Holds a live source's recent video as packets, and writes a part of them as an MP4 file."""

import collections
import contextlib
import dataclasses
import io
import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np

from ssn_tf.video.scale import Scale, player_scale
from ssn_tf.video.tracks import is_unstamped, stamp_s

_MOST_BYTES = 64_000_000
# For each codec that is copied: the mask and shift of a unit's type, and the types of parameters.
_PARAMETER_SETS = {"h264": (0x1F, 0, (7, 8)), "hevc": (0x7E, 1, (32, 33, 34))}
_START_CODE, _AS_IN_MP4 = b"\0\0\1", b"\1"  # The second begins parameters of packets without them.
_LONGEST_GROUP_S = 30.0  # Some encoders refresh the picture in strips, and send no key frame.
_TICK_S = Fraction(1, 10_000)
_LARGEST_SIDE, _SHORTEST_STEP_S, _KEY_FRAME_S = 960, 0.05, 2.0  # Of what we encode.
_CHEAP = {"preset": "ultrafast", "tune": "zerolatency", "crf": "26", "forced-idr": "1"}
_MOST_REORDERED_S, _MOST_UNTIMED = 2.0, 2000


class _Format:
    """The codec and rotation of a run of packets. It outlives their connection."""

    def __init__(self, like: av.VideoStream | None) -> None:
        """Like a source's stream, or else of the H.264 that we encode."""
        holder = av.open(io.BytesIO(), "w", "mp4")  # PyAV has no stream without a container.
        weakref.finalize(self, holder.close)
        self.stream = holder.add_stream_from_template(like) if like else holder.add_stream("h264")
        self._codec = self.stream.codec_context.codec.canonical_name
        self._parameters = self.stream.codec_context.extradata or b""

    def packet(self, packet: av.Packet, time_s: float, frame: av.VideoFrame) -> "Packet":
        """A stream may tell its size and parameters only after it is opened, and change them."""
        data = bytes(packet)
        if packet.is_keyframe and not self._parameters.startswith(_AS_IN_MP4):
            self._parameters = _parameter_sets(data, self._codec) or self._parameters
        size = frame.width, frame.height
        return Packet(data, time_s, packet.is_keyframe, self, size, self._parameters)


def _parameter_sets(data: bytes, codec: str) -> bytes:
    """Those in a packet that has start codes, if it has every kind."""
    mask, shift, kinds = _PARAMETER_SETS[codec]
    typed = [((unit[0] & mask) >> shift, unit) for unit in data.split(_START_CODE)[1:] if unit]
    if not {kind for kind, _ in typed}.issuperset(kinds):
        return b""
    return b"".join(_START_CODE + unit for kind, unit in typed if kind in kinds)


@dataclasses.dataclass(slots=True)
class Packet:
    data: bytes
    time_s: float  # When it is shown, on the source's clock.
    is_key: bool
    format: _Format
    size: tuple[int, int]
    parameters: bytes  # What a decoder must be told before it can begin here.


class PacketBuffer:
    """At least the last `held_s`, unless that is over 64 MB. One thread adds, and any may cut.

    H.264 and H.265 are held as they come, even the packets that were dropped before decoding. From
    any other source, the frames are encoded.
    """

    def __init__(self, held_s: float) -> None:
        self.is_open = False  # Whether more may follow the last packet.
        self.last_s = -math.inf
        self._held_s, self._bytes = held_s, 0
        self._groups = collections.deque[list[Packet]]()  # Each begins with a key frame.
        self._copied: _Format | None = None
        self._untimed: list[tuple[av.Packet, float | None]] = []  # With their timestamps.
        self._encoder: _Encoder | None = None
        self._key_s: float | None = None

    @contextlib.contextmanager
    def connected(self, stream: av.VideoStream | None) -> Iterator[None]:
        """For one connection. Pushed frames have no stream."""
        self.is_open, self._key_s = True, None
        self._encoder = _Encoder(player_scale(stream, most=_LARGEST_SIDE))
        if (
            stream
            and stream.codec_context.codec.canonical_name in _PARAMETER_SETS
            and not is_unstamped(stream)
        ):
            self._copied = _Format(stream)
        try:
            yield
        finally:
            self.is_open, self._untimed, self._copied, self._encoder = False, [], None, None

    def add_packet(self, packet: av.Packet) -> None:
        """Before it is decoded. It is held once a frame has tied its timestamp to the clock."""
        if self._copied and packet.size:
            self._untimed.append((packet, stamp_s(cast(av.VideoStream, packet.stream), packet)))
            del self._untimed[:-_MOST_UNTIMED]

    def add_frame(self, frame: av.VideoFrame, frame_s: float | None, time_s: float) -> None:
        """Takes its timestamp, and the time that the source's clock has given it."""
        self._key_s = time_s if self._key_s is None else self._key_s
        if self._copied:
            self._copy(self._copied, frame, frame_s, time_s)
            if time_s - self._key_s > _LONGEST_GROUP_S or self._bytes > _MOST_BYTES:
                self._copied, self._untimed = None, []
        elif self._encoder:
            for packet in self._encoder.encode(frame, time_s):
                self._hold(packet)
        self.last_s = time_s

    def cut(self, start_s: float, end_s: float, margin_s: float) -> list[Packet]:
        """What is held of a span and its margins, from a key frame on, and of one connection."""
        groups = itertools.groupby(self._groups.copy(), lambda group: group[0].format)
        runs = [list(run) for _, run in groups]

        def shared_s(run: list[list[Packet]]) -> float:
            return min(run[-1][-1].time_s, end_s) - max(run[0][0].time_s, start_s)

        if not runs or shared_s(run := max(runs, key=shared_s)) < 0:
            return []
        first = max(0, sum(group[0].time_s <= start_s - margin_s for group in run) - 1)
        packets = list(itertools.chain.from_iterable(run[first:]))
        while packets and packets[-1].time_s > end_s + margin_s:
            packets.pop()
        return packets

    def _copy(
        self, copied: _Format, frame: av.VideoFrame, frame_s: float | None, time_s: float
    ) -> None:
        """Holds the packets up to the frame's own, which a B-frame's references come before."""
        stamps_s = [at_s for _, at_s in self._untimed]
        if frame_s in stamps_s:
            count = stamps_s.index(frame_s) + 1
        else:  # It is held already, or the decoder has made its timestamp up.
            count = sum(1 for _ in itertools.takewhile(lambda at_s: at_s is None, stamps_s))
        earliest_s = max(self.last_s, time_s - self._held_s) - _MOST_REORDERED_S
        for packet, at_s in self._untimed[:count]:
            later_s = 0.0 if at_s is None or frame_s is None else at_s - frame_s
            shown_s = min(max(time_s + later_s, earliest_s), time_s + _MOST_REORDERED_S)
            self._hold(copied.packet(packet, shown_s, frame))
        del self._untimed[:count]

    def _hold(self, packet: Packet) -> None:
        groups = self._groups
        if packet.is_key:
            groups.append([packet])
            self._key_s = packet.time_s
        elif groups and groups[-1][0].format is packet.format:
            groups[-1].append(packet)
        else:  # It cannot be decoded.
            return
        self._bytes += len(packet.data)
        while len(groups) > 1 and (
            self._bytes > _MOST_BYTES or groups[1][0].time_s < packet.time_s - self._held_s
        ):
            self._bytes -= sum(len(each.data) for each in groups.popleft())


class _Encoder:
    """Opens at its first frame, so it costs nothing beside a source that is copied."""

    def __init__(self, scale: Scale) -> None:
        self._scale, self._last_s, self._key_s = scale, -math.inf, -math.inf
        self._opened: tuple[av.VideoCodecContext, _Format] | None = None

    def encode(self, frame: av.VideoFrame, time_s: float) -> list[Packet]:
        if time_s - self._last_s < _SHORTEST_STEP_S - 0.005:
            return []
        frame, self._last_s = av.VideoFrame.from_ndarray(self._scale(frame), "rgb24"), time_s
        codec, kind = self._opened = self._opened or self._open(frame)
        frame.pts, frame.time_base = round(time_s / _TICK_S), _TICK_S
        if time_s - self._key_s >= _KEY_FRAME_S:
            frame.pict_type, self._key_s = av.video.frame.PictureType.I, time_s
        packets = codec.encode(frame)  # Without latency, so they are this frame's.
        return [kind.packet(packet, time_s, frame) for packet in packets]

    @staticmethod
    def _open(frame: av.VideoFrame) -> tuple[av.VideoCodecContext, _Format]:
        codec = av.CodecContext.create("libx264", "w")
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, "yuv420p"
        codec.time_base, codec.framerate = _TICK_S, Fraction(15)
        codec.options, codec.thread_count = dict(_CHEAP), 1
        return codec, _Format(None)


def write_packets(path: Path, packets: Sequence[Packet]) -> None:
    """The earliest is shown at 0."""
    times_s = np.array([packet.time_s for packet in packets])
    order, steps = np.argsort(times_s, kind="stable"), np.arange(len(packets))
    ticks = np.round((times_s[order] - times_s.min()) / float(_TICK_S)).astype(int)
    ticks = np.maximum.accumulate(ticks - steps) + steps  # No two may be the same.
    shown = ticks[np.argsort(order)]
    decoded = ticks - (ticks - shown).max()  # As evenly, and each before it is shown.
    lengths = np.diff(decoded, append=2 * decoded[-1] - decoded[-2:][0])
    with av.open(str(path), "w", "mp4", container_options={"movflags": "faststart"}) as output:
        stream = output.add_stream_from_template(packets[0].format.stream)
        stream.time_base = _TICK_S
        codec = stream.codec_context
        (codec.width, codec.height), codec.extradata = packets[0].size, packets[0].parameters
        # Apple's players take no other tag, but it allows only one set of parameters.
        if codec.codec.canonical_name == "hevc" and len({each.parameters for each in packets}) == 1:
            codec.codec_tag = "hvc1"
        for held, *timing in zip(
            packets, shown.tolist(), decoded.tolist(), lengths.tolist(), strict=True
        ):
            packet = av.Packet(held.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, _TICK_S, held.is_key
            packet.pts, packet.dts, packet.duration = timing
            output.mux(packet)
