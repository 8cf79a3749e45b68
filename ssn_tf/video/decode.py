"""Decodes a video into frames, and scales the wanted ones into pictures."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.grid import Grid
from ssn_tf.core.log import log
from ssn_tf.video.addresses import Source, is_device, is_url, source_name
from ssn_tf.video.timeline import timed_frames

Crop = tuple[float, float, float, float]  # Left, top, right, bottom, as shares of the picture.
WHOLE_PICTURE: Crop = (0.0, 0.0, 1.0, 1.0)

TIMEOUT_S = 10.0

# UDP loses packets whenever the machine is busy, and FFmpeg would study a stream for 5 s.
_URL_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
# Before 19, PyAV refuses a video whose title is not UTF-8. Python 3.10 and 3.11 get no newer one.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# Threads wait for each other's frames, so FFmpeg's own choice of cores + 1 leaves cores idle.
_DECODER_THREADS = min(16, 2 * (os.cpu_count() or 1) + 1)
_FULL_CHROMA, _ACCURATE_ROUNDING = 0x2000, 0x40000  # Of swscale. PyAV 17 has no names for them.
_SCALING = int(Interpolation.AREA) | _FULL_CHROMA | _ACCURATE_ROUNDING


@dataclasses.dataclass(frozen=True)
class Frame:
    """A frame whose picture is made only if someone asks for it."""

    time_s: float
    end_s: float  # When it stops being shown, if it is the last.
    picture: Callable[[], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Scaler:
    """Makes upright RGB pictures, uint8 [side, side, 3], of frames of any size."""

    side: int
    crop: Crop
    _reformatter: VideoReformatter = dataclasses.field(default_factory=VideoReformatter)

    def frame(self, time_s: float, end_s: float, decoded: av.VideoFrame) -> Frame:
        return Frame(time_s, end_s, functools.cache(functools.partial(self._picture, decoded)))

    def _picture(self, frame: av.VideoFrame) -> np.ndarray:
        """Stretches the crop to a square, with one pass for scaling and colour."""
        side, (left, top, right, bottom) = self.side, self.crop
        width, height = round(side / (right - left)), round(side / (bottom - top))
        turns = round(frame.rotation / 90) % 4
        stored = (height, width) if turns % 2 else (width, height)
        scaled = self._reformatter.reformat(
            frame, *stored, "rgb24", interpolation=_SCALING, threads=1
        )
        x, y = min(round(left * width), width - side), min(round(top * height), height - side)
        upright = np.rot90(scaled.to_ndarray(), turns)
        return np.ascontiguousarray(upright[y : y + side, x : x + side])


def read_frames(source: Source, side: int, crop: Crop, grid: Grid | None = None) -> Iterator[Frame]:
    """Yields frames at rising times from 0. With a `grid`, those that it skips need not come."""
    name = source_name(source)
    with naming_errors(name), open_track(source) as stream:
        yield from frames_of(stream, name, Scaler(side, crop).frame, grid)


def frames_of(
    stream: av.VideoStream,
    name: str,
    make: Callable[[float, float, av.VideoFrame], Frame],
    grid: Grid | None,
) -> Iterator[Frame]:
    """A recording whose tail is damaged ends there, with a warning."""
    last, damage = None, None
    with naming_errors(name, lambda: f" after {last.end_s:.1f} s" if last else ""):
        try:
            for timed in timed_frames(stream, name, grid):
                yield (last := make(*timed))
        except av.FFmpegError as error:
            if last is None or isinstance(error, (OSError, av.ExitError)):  # The disk or network.
                raise
            damage = error.strerror
    if last is None:
        raise InputError(f"{name} has no frame that can be decoded. Replace it or leave it out.")
    if damage:
        log.warning(
            f"{name} is damaged after {last.end_s:.1f} s ({damage}), and was read to there."
        )
    elif (stated_s := _stated_duration_s(stream)) and last.end_s < stated_s - 1:
        log.warning(f"{name} ends at {last.end_s:.1f} s of {stated_s:.1f} s. Was it cut off?")


def stated_duration_s(source: Source) -> float | None:
    """The length that a video claims, if any. Nothing is decoded."""
    with naming_errors(source_name(source)), open_track(source) as stream:
        return _stated_duration_s(stream)


def stated_fps(source: Source) -> float | None:
    with naming_errors(source_name(source)), open_track(source) as stream:
        return float(stream.average_rate or stream.guessed_rate or 0) or None


@contextlib.contextmanager
def open_track(
    source: Source, timeout_s: float = TIMEOUT_S, live: bool = False
) -> Iterator[av.VideoStream]:
    """FFmpeg's errors repeat the URL with its password, so show only their `strerror`."""
    if is_url(source):
        opened = av.open(str(source), "r", None, _URL_OPTIONS, timeout=timeout_s, **_ANY_METADATA)
    else:  # Absolute, or FFmpeg takes the start of "12:30.mp4" for a protocol.
        kind = "v4l2" if is_device(source) else None
        opened = av.open(str(Path(source).absolute()), "r", kind, **_ANY_METADATA)
    with opened as container:
        cover_art = av.stream.Disposition.attached_pic
        tracks = [own for own in container.streams.video if not own.disposition & cover_art]
        require(
            tracks and tracks[0].codec_context is not None,
            f"{source_name(source)} has no video that FFmpeg can decode. Leave it out.",
        )
        # A thread a frame is faster, but holds that many frames of a live source back.
        decoder = tracks[0].codec_context
        decoder.thread_type = "SLICE" if live else "AUTO"
        decoder.thread_count = min(4, os.cpu_count() or 1) if live else _DECODER_THREADS
        yield tracks[0]


@contextlib.contextmanager
def naming_errors(name: str, place: Callable[[], str] = str) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(
            f"{name} cannot be decoded{place()} ({error.strerror}). "
            "Check that it is a whole video that a player can open."
        ) from None


def _stated_duration_s(stream: av.VideoStream) -> float | None:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    container = cast(av.container.InputContainer, stream.container)
    # The container's length is the longest track's, which may be the sound.
    alone = container.duration and len(container.streams) == 1
    return cast(int, container.duration) / av.time_base if alone else None
