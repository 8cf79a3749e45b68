"""When each of a video's frames begins, for labels that count frames."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from ssn_tf.video.decode import timed_packets
from ssn_tf.video.tracks import (
    can_jump,
    container_of,
    is_unstamped,
    open_recording,
    stamp_s,
    stated_rate,
)

_EVEN_ENOUGH = 0.2  # Of a frame.


@dataclasses.dataclass(frozen=True, eq=False)
class FrameClock:
    """Frames are numbered from 0. Beyond those that it lists, they follow at its rate."""

    fps: float
    starts_s: np.ndarray | None = None

    @classmethod
    def of(cls, starts_s: Sequence[float], stated_fps: float) -> "FrameClock":
        """Lists them only where they are uneven, as a phone's may be."""
        numbers = np.arange(len(starts_s))
        mean_fps = numbers[-1] / starts_s[-1] if len(starts_s) and starts_s[-1] else stated_fps
        for fps in (stated_fps, mean_fps):
            if abs(np.multiply(starts_s, fps) - numbers).max(initial=0) < _EVEN_ENOUGH:
                return cls(float(fps))
        return cls(1 / max(float(np.median(np.diff(starts_s))), 1e-4), np.asarray(starts_s))

    @property
    def even(self) -> "FrameClock":
        return FrameClock(self.fps)

    def start_s(self, frame: float) -> float:
        if self.starts_s is None or not 0 <= frame < len(self.starts_s) - 1:
            last, last_s = self._last(frame > 0)
            return last_s + (frame - last) / self.fps
        before_s, after_s = self.starts_s[int(frame) : int(frame) + 2]
        return float(before_s + frame % 1 * (after_s - before_s))

    def frame_at(self, time_s: float) -> float:
        """The inverse of `start_s`."""
        if self.starts_s is None or not 0 <= time_s < self.starts_s[-1]:
            last, last_s = self._last(time_s > 0)
            return last + (time_s - last_s) * self.fps
        frame = int(self.starts_s.searchsorted(time_s, "right")) - 1
        before_s, after_s = self.starts_s[frame : frame + 2]
        return float(frame + (time_s - before_s) / (after_s - before_s))

    def later_s(self, time_s: float, frames: float) -> float:
        return self.start_s(self.frame_at(time_s) + frames)

    def _last(self, is_after: bool) -> tuple[int, float]:
        """The listed frame from which one outside the list is counted, and its start."""
        if self.starts_s is None or not is_after:
            return 0, 0.0
        return len(self.starts_s) - 1, float(self.starts_s[-1])


def frame_clock(video: Path) -> FrameClock:
    """By the frames' own timestamps, since a header may state any rate. Nothing is decoded."""
    with open_recording(video) as stream:
        if video.is_dir():  # A missing picture still has its number.
            return FrameClock(float(1 / (stream.time_base or 1)))
        fps, kind = stated_rate(stream), stream.container.format.name
        # Only MP4's average is worked out from all of the frames.
        if is_unstamped(stream) or ("mp4" in kind and stream.average_rate == stream.guessed_rate):
            return FrameClock(fps)
        return FrameClock.of(_frame_starts_s(stream, fps), fps)


def _frame_starts_s(stream: av.VideoStream, fps: float) -> list[float]:
    if can_jump(stream):
        starts_s = [at_s for packet, at_s in timed_packets(stream) if packet.size]
        # Interlaced H.264 may have a packet for each field.
        has_fields = len(starts_s) > 1 and round(2 * fps * np.median(np.diff(starts_s))) == 1
        return starts_s[:: 1 + has_fields]
    packets = (p for p in container_of(stream).demux(stream) if p.size and not p.is_discard)
    stamps_s = sorted(at_s for p in packets if (at_s := stamp_s(stream, p)) is not None)
    return [at_s - stamps_s[0] for at_s in stamps_s]


def first_timecode(video: Path) -> str | None:
    """As its timecode track states it."""
    with open_recording(video) as stream:
        container = container_of(stream)
        tags = stream.metadata, container.metadata, *(each.metadata for each in container.streams)
        return next((each[key] for each in tags for key in each if key.lower() == "timecode"), None)
