"""Gives a recording's frames rising times from 0, whatever their timestamps do."""

import collections
import math
from collections.abc import Iterator
from typing import cast

import av

from ssn_tf.core.grid import Grid
from ssn_tf.core.log import log

LARGEST_JITTER_S = 0.5  # A clock that goes back further than this has started again.
LONGEST_UNBLENDED = 1.05  # In snippets, between two frames. Timestamps are often rounded.

_FEWEST_PIXELS_TO_THIN = 200_000  # Below this, decoding costs less than the network.
_REORDERED = 16  # The most frames that a codec holds back.


def usual_interval_s(stream: av.VideoStream) -> float:
    """Not each frame's own duration, which may be another's where they are stored out of order."""
    return 1 / float(stream.guessed_rate or 25)


def stamp_s(stream: av.VideoStream, frame: av.VideoFrame) -> float | None:
    stamp = frame.dts if _is_avi(stream) else frame.pts  # Which rises as AVI's frames are shown.
    return None if stamp is None else stamp * float(stream.time_base or 0)


def timed_frames(
    stream: av.VideoStream, name: str, grid: Grid | None = None
) -> Iterator[tuple[float, float, av.VideoFrame]]:
    """Yields frames with their starts and ends. Goes on past a bad one as a player does.

    It may leave out frames that are not the nearest to the end of any snippet of a `grid`.
    """
    container, usual_s = (
        cast(av.container.InputContainer, stream.container),
        usual_interval_s(stream),
    )
    origin_s, last_s = None, -usual_s
    passed = collections.Counter[str]()

    def pass_over(fault: str) -> None:
        if not passed[fault]:
            log.warning(f"{name} has a frame {fault} near {max(last_s, 0):.1f} s. Going on.")
        passed[fault] += 1

    thinner = _Thinner(stream, grid)
    for packet in container.demux(stream):
        thinner.prepare(packet, origin_s)
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            pass_over("that cannot be decoded")
            continue
        for frame in frames:
            stamped_s, time_s = stamp_s(stream, frame), last_s + usual_s
            if stamped_s is not None:
                if origin_s is None or stamped_s - origin_s < last_s - LARGEST_JITTER_S:
                    origin_s = stamped_s - time_s
                time_s = stamped_s - origin_s
            if time_s <= last_s:
                pass_over("out of order")
                continue
            last_s = time_s
            yield time_s, time_s + usual_s, frame
    for fault, count in passed.items():
        if count > 1:
            log.warning(f"{name}: passed over a frame {fault} {count} times.")


class _Thinner:
    """Lets the decoder skip a frame that no other refers to, unless a snippet would take it.

    Such frames, half of a usual H.264 file's, are stored after both of their neighbours. Taking a
    neighbour in their place would skip more, but it costs short actions several points of mAP.
    """

    def __init__(self, stream: av.VideoStream, grid: Grid | None) -> None:
        self._decoder, self._tick_s = stream.codec_context, float(stream.time_base or 0)
        is_large = self._decoder.width * self._decoder.height >= _FEWEST_PIXELS_TO_THIN
        self._grid = grid if is_large and not _is_avi(stream) else None
        self._certain_s: collections.deque[float] = collections.deque(maxlen=_REORDERED)

    def prepare(self, packet: av.Packet, origin_s: float | None) -> None:
        if not self._grid:
            return
        spare = False
        if packet.pts is not None:
            own_s = packet.pts * self._tick_s
            before_s = max((other for other in self._certain_s if other < own_s), default=-math.inf)
            after_s = min((other for other in self._certain_s if other > own_s), default=math.inf)
            if origin_s is not None and self._grid.snippets(after_s - before_s) < LONGEST_UNBLENDED:
                # It can be the nearest frame only up to halfway to each neighbour.
                first, last = (
                    self._grid.snippets((own_s + other) / 2 - origin_s)
                    for other in (before_s, after_s)
                )
                spare = math.floor(last + 1e-4) < math.ceil(first - 1e-4)
            if not spare:
                self._certain_s.append(own_s)
        self._decoder.skip_frame = "NONREF" if spare else "DEFAULT"


def _is_avi(stream: av.VideoStream) -> bool:
    """AVI stores no presentation times, and the ones that FFmpeg makes up are out of order."""
    return stream.container.format.name == "avi"
