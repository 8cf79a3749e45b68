"""Decodes a video into frames, whose pictures are made only if they are wanted."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from ssn_tf.core.errors import InputError, log, require
from ssn_tf.core.grid import Grid
from ssn_tf.core.iterators import Lookahead
from ssn_tf.video.clock import REORDERED_FRAMES, Clock
from ssn_tf.video.discovery import Source, source_name
from ssn_tf.video.hardware import Decoder, is_large
from ssn_tf.video.scale import Scale, Scaling, picture_scale, player_scale
from ssn_tf.video.tracks import (
    can_jump,
    container_of,
    frame_interval_s,
    is_avi,
    is_unstamped,
    open_recording,
    stamp_s,
    stated_rate,
    undecodable,
)

LONGEST_UNBLENDED = 1.05  # In snippets, between two frames. Timestamps are often rounded.

_PLAYED_BY_BROWSERS = {
    *((ending, "h264") for ending in (".mp4", ".m4v", ".mov")),
    *((".webm", codec) for codec in ("vp8", "vp9")),
}
_WITNESSES = 600  # Packets. One bad timestamp in Matroska moves a cluster of several seconds.


@dataclasses.dataclass(frozen=True)
class Frame:
    """A frame whose picture is made only if someone asks for it."""

    time_s: float
    end_s: float  # When it stops being shown, if no other follows.
    picture: Callable[[], np.ndarray]


def lazy_frame(scale: Scale, decoded: av.VideoFrame, time_s: float, length_s: float) -> Frame:
    return Frame(time_s, time_s + length_s, functools.cache(functools.partial(scale, decoded)))


def read_frames(
    source: Source,
    scaling: Scaling,
    grid: Grid | None = None,
    hardware_decoding: bool = False,
    **opening: Any,
) -> Iterator[Frame]:
    """Yields frames at rising times from 0. With a `grid`, those that it skips need not come."""
    with open_recording(source, **opening) as stream:
        scale = picture_scale(scaling, stream)
        yield from frames_of(stream, source_name(source), scale, grid, hardware_decoding)


def upright_frames(
    path: Path, least: float = 0, most: float = math.inf
) -> Generator[Frame, None, None]:
    """At the size that `player_scale` gives them."""
    with open_recording(path) as stream:
        yield from frames_of(stream, str(path), player_scale(stream, least, most), None)


def picture_at(path: Path, time_s: float, most: float) -> np.ndarray | None:
    """The first from that timestamp on, or else the last. It decodes from the key frame before."""
    with open_recording(path, live=True, decoder_threads=1) as stream:
        container, frame = container_of(stream), None
        container.seek(round(time_s / float(stream.time_base or 1)), stream=stream)
        for frame in container.decode(stream):
            if frame.time >= time_s - 1e-3:
                break
        return player_scale(stream, most=most)(frame) if frame else None


def frames_of(
    stream: av.VideoStream,
    name: str,
    scale: Scale,
    grid: Grid | None,
    hardware_decoding: bool = False,
) -> Iterator[Frame]:
    """Goes on past a bad frame, as a player does. A damaged tail ends the recording."""
    clock = Clock(name, frame_interval_s(stream), can_jump(stream))
    decoder = Decoder(stream, hardware_decoding)
    thinner = _Thinner(stream, decoder, grid)
    packets, last, position = Lookahead(container_of(stream).demux(stream)), None, 0
    in_decoder: collections.deque[float | None] = collections.deque(maxlen=4 * REORDERED_FRAMES)

    def stamps_after(frame_s: float | None) -> Iterator[float]:
        stamps = list(in_decoder)
        stamps = stamps[stamps.index(frame_s) + 1 :] if frame_s in stamps else []
        stamps += (stamp_s(stream, packet) for packet in packets.peek(_WITNESSES))
        yield from (stamp for stamp in stamps if stamp is not None)

    try:
        for packet in packets:
            position = max(position, packet.pos or 0)
            if thinner.is_needed(packet, clock.origin_s):
                in_decoder.append(stamp_s(stream, packet))
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:  # Each decoder has its own error for a bad packet.
                clock.count("a frame that cannot be decoded")
                continue
            for frame in frames:
                frame_s = stamp_s(stream, frame)
                if (time_s := clock.time_s(frame_s, stamps_after(frame_s))) is not None:
                    yield (last := lazy_frame(scale, frame, time_s, clock.interval_s))
    except av.FFmpegError as error:
        if last and last.time_s == 0:  # FFmpeg calls the end of a reply without a size an error.
            refuse_still(stream, name)
        if last is None or isinstance(error, (OSError, av.ExitError)):  # The disk or the network.
            raise undecodable(name, error, f" after {last.end_s:.1f} s" if last else "") from None
        log.warning(
            f"{name} is damaged after {last.end_s:.1f} s ({error.strerror}), and was read to there."
        )
    else:
        require(last, f"{name} has no frame that can be decoded. Replace it or leave it out.")
        if cast(Frame, last).time_s == 0:
            refuse_still(stream, name)
        _check_whole(stream, name, cast(Frame, last).end_s, position)
    clock.log_totals()


def refuse_still(stream: av.VideoStream, name: str) -> None:
    """For a stream that has ended after one frame. The same formats can hold a run of pictures."""
    kind = stream.container.format.name
    require(
        not (kind in ("image2", "mjpeg") or kind.endswith("_pipe")),
        f"{name} is one picture, and no video. Give a video, or a camera's RTSP or Motion JPEG "
        "address.",
    )


def _check_whole(stream: av.VideoStream, name: str, end_s: float, position: int) -> None:
    size = container_of(stream).size or 0
    if not can_jump(stream):
        if (stated_s := _stated_duration_s(stream)) and end_s < stated_s - 1:
            log.warning(f"{name} ends at {end_s:.1f} s of {stated_s:.1f} s. Was it cut off?")
    elif stream.container.format.name == "mpegts" and position < 0.9 * size - 1e5:
        log.warning(f"{name} has no more video after {end_s:.1f} s, {position / size:.0%} into it.")


def measure_duration_s(source: Source) -> float | None:
    """A video's length, if that can be known without decoding it."""
    with open_recording(source) as stream:
        if not (can_jump(stream) or is_unstamped(stream)):
            return _stated_duration_s(stream)
        last_s = None
        with contextlib.suppress(av.FFmpegError):  # A damaged tail ends it.
            for _, time_s in timed_packets(stream):
                last_s = time_s
        return None if last_s is None else last_s + frame_interval_s(stream)


def stated_fps(source: Source) -> float:
    with open_recording(source) as stream:
        return stated_rate(stream)


def plays_in_browsers(video: Path) -> bool:
    """Whether every common browser plays the file, and from the moment that we call 0."""
    try:
        with open_recording(video) as stream:
            codec, is_prompt = stream.codec_context, not stream.start_time
            kind = video.suffix.lower(), codec.codec.canonical_name
            return (
                is_prompt
                and kind in _PLAYED_BY_BROWSERS
                and codec.pix_fmt in ("yuv420p", "yuvj420p")
            )
    except InputError:
        return False


def first_frame_s(source: Source) -> float:
    """When a player shows the first frame, which is late where the sound begins before it."""
    with open_recording(source) as stream:
        start_s = (container_of(stream).start_time or 0) / av.time_base
        return max(0.0, float((stream.start_time or 0) * (stream.time_base or 0)) - start_s)


def timed_packets(stream: av.VideoStream) -> Iterator[tuple[av.Packet, float]]:
    """Each packet, and when it is due from the first. Nothing is decoded."""

    def due_s(packet: av.Packet) -> float | None:
        return None if packet.dts is None or is_made_up else float(packet.dts * packet.time_base)

    is_made_up = is_unstamped(stream)
    clock = Clock(None, frame_interval_s(stream), can_jump(stream))
    for packet in (packets := Lookahead(container_of(stream).demux(stream))):
        later_s = (at for later in packets.peek(_WITNESSES) if (at := due_s(later)) is not None)
        if packet.size:
            clock.time_s(due_s(packet), later_s)
        yield packet, clock.last_s or 0.0


def _stated_duration_s(stream: av.VideoStream) -> float | None:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    container = container_of(stream)
    # The container's length is the longest track's, which may be the sound.
    alone = container.duration and len(container.streams) == 1
    return cast(int, container.duration) / av.time_base if alone else None


class _Thinner:
    """Lets the decoder skip a frame that no other refers to, unless a snippet would take it.

    Such frames, half of a usual H.264 file's, are stored after both of their neighbours. Taking a
    neighbour in their place would skip more, but it costs short actions several points of mAP.
    """

    def __init__(self, stream: av.VideoStream, decoder: Decoder, grid: Grid | None) -> None:
        self._decoder, self._tick_s = decoder, float(stream.time_base or 0)
        self._grid = grid if is_large(stream) and not is_avi(stream) else None
        self._certain_s: collections.deque[float] = collections.deque(maxlen=REORDERED_FRAMES)

    def is_needed(self, packet: av.Packet, origin_s: float | None) -> bool:
        """Tells the decoder too, so it must be asked just before the packet is decoded."""
        if not self._grid:
            return True
        spare = False
        if packet.pts is not None:
            at_s = packet.pts * self._tick_s
            before_s = max((other for other in self._certain_s if other < at_s), default=-math.inf)
            after_s = min((other for other in self._certain_s if other > at_s), default=math.inf)
            if origin_s is not None and self._grid.snippets(after_s - before_s) < LONGEST_UNBLENDED:
                # It can be the nearest frame only up to halfway to each neighbour.
                first, last = (
                    self._grid.snippets((at_s + other) / 2 - origin_s)
                    for other in (before_s, after_s)
                )
                spare = math.floor(last + 1e-4) < math.ceil(first - 1e-4)
            if not spare:
                self._certain_s.append(at_s)
        self._decoder.skip_frames("NONREF" if spare else "DEFAULT")
        return not spare
