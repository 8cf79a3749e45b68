"""Gives a recording's frames rising times from 0, whatever their timestamps do."""

import collections
import logging
from collections.abc import Iterator
from typing import cast

import av

log = logging.getLogger(__name__)

LARGEST_JITTER_S = 0.5  # A clock that goes back further than this has started again.


def usual_interval_s(stream: av.VideoStream) -> float:
    """Not each frame's own duration, which may be another's where they are stored out of order."""
    return 1 / float(stream.guessed_rate or 25)


def stamp_s(stream: av.VideoStream, frame: av.VideoFrame) -> float | None:
    # AVI stores no presentation times. The ones that FFmpeg makes up are out of order where there
    # are B-frames, while its decoding times rise with the frames as they are shown.
    stamp = frame.dts if stream.container.format.name == "avi" else frame.pts
    return None if stamp is None else stamp * float(stream.time_base or 0)


def timed_frames(stream: av.VideoStream, name: str) -> Iterator[tuple[float, float, av.VideoFrame]]:
    """Yields each frame with its start and end. Goes on past a bad one as a player does."""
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

    for packet in container.demux(stream):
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
