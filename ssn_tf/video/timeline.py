"""Gives a recording's frames rising times from 0, whatever their timestamps do."""

import collections
import logging
import math
from collections.abc import Iterator
from typing import cast

import av

log = logging.getLogger(__name__)

LARGEST_JITTER_S = 0.5  # A clock that goes back further than this has started again.

_FEWEST_PIXELS_TO_THIN = 200_000  # Below this, decoding costs less than the network.
_REORDERED = 16  # The most frames that a codec holds back.


def usual_interval_s(stream: av.VideoStream) -> float:
    """Not each frame's own duration, which may be another's where they are stored out of order."""
    return 1 / float(stream.guessed_rate or 25)


def stamp_s(stream: av.VideoStream, frame: av.VideoFrame) -> float | None:
    stamp = frame.dts if _is_avi(stream) else frame.pts  # Which rises as AVI's frames are shown.
    return None if stamp is None else stamp * float(stream.time_base or 0)


def timed_frames(
    stream: av.VideoStream, name: str, spacing_s: float = 0.0
) -> Iterator[tuple[float, float, av.VideoFrame]]:
    """Yields frames with their starts and ends. Goes on past a bad one as a player does.

    It may leave frames out, where those on either side are no more than `spacing_s` apart.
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

    for packet in _thinning(stream, container.demux(stream), spacing_s):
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


def _thinning(
    stream: av.VideoStream, packets: Iterator[av.Packet], spacing_s: float
) -> Iterator[av.Packet]:
    """Lets the decoder skip each frame that is not needed, if no other frame refers to it.

    Such frames, half of a usual H.264 file's, are stored after both of their neighbours.
    """
    decoder, spacing = stream.codec_context, spacing_s / float(stream.time_base or 1)
    if decoder.width * decoder.height < _FEWEST_PIXELS_TO_THIN or _is_avi(stream):
        spacing = 0
    certain: collections.deque[int] = collections.deque(maxlen=_REORDERED)
    for packet in packets:
        if spacing:
            spare, stamp = False, packet.pts
            if stamp is not None:
                before = max((own for own in certain if own < stamp), default=-math.inf)
                after = min((own for own in certain if own > stamp), default=math.inf)
                if not (spare := after - before <= spacing):
                    certain.append(stamp)
            decoder.skip_frame = "NONREF" if spare else "DEFAULT"
        yield packet


def _is_avi(stream: av.VideoStream) -> bool:
    """AVI stores no presentation times, and the ones that FFmpeg makes up are out of order."""
    return stream.container.format.name == "avi"
