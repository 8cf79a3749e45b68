"""Decodes a video into frames, and scales the wanted ones into pictures."""

import contextlib
import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from ssn_tf.core.errors import InputError
from ssn_tf.video.timeline import timed_frames

log = logging.getLogger(__name__)

Source = str | os.PathLike[str]
Crop = tuple[float, float, float, float]  # Left, top, right, bottom, as shares of the picture.
WHOLE_PICTURE: Crop = (0.0, 0.0, 1.0, 1.0)

_URL_TIMEOUT_S = 20.0
# Threads wait for each other's frames, so FFmpeg's own choice of cores + 1 leaves cores idle.
_DECODER_THREADS = min(16, 2 * (os.cpu_count() or 1) + 1)
_SECRETS_BEGIN = re.compile(r"[?&;#]|pass\w*=", re.IGNORECASE)
_SCALING = Interpolation.AREA | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND


@dataclasses.dataclass(frozen=True)
class Frame:
    """A frame whose picture is made only if someone asks for it."""

    time_s: float
    end_s: float  # When it stops being shown, if it is the last.
    picture: Callable[[], np.ndarray]


def is_url(source: Source) -> bool:
    return isinstance(source, str) and "://" in source


def source_name(source: Source) -> str:
    """How a source is named in output. A URL loses its password and query, which may be secret."""
    if not is_url(source):
        return str(source)
    scheme, _, rest = str(source).partition("://")
    return f"{scheme}://{_SECRETS_BEGIN.split(rest.rpartition('@')[2])[0]}"


def read_frames(source: Source, side: int, crop: Crop) -> Iterator[Frame]:
    """Yields frames at rising times from 0. Pictures are upright RGB, uint8 [side, side, 3]."""
    name, scaler, last = source_name(source), VideoReformatter(), None
    with _video_track(source, lambda: f" after {last.end_s:.1f} s" if last else "") as stream:
        for time_s, end_s, frame in timed_frames(stream, name):
            scale = functools.partial(_picture, scaler, frame, side, crop)
            last = Frame(time_s, end_s, functools.cache(scale))
            yield last
        stated_s = _stated_duration_s(stream)
    if last is None:
        raise InputError(f"{name} has no frame that can be decoded. Replace it or leave it out.")
    if stated_s and last.end_s < 0.9 * stated_s - 1:
        log.warning(f"{name} ends at {last.end_s:.1f} s of {stated_s:.1f} s. Was it cut off?")


def stated_duration_s(source: Source) -> float | None:
    """The length that a video claims, if any. Nothing is decoded."""
    with _video_track(source) as stream:
        return _stated_duration_s(stream)


@contextlib.contextmanager
def _video_track(source: Source, place: Callable[[], str] = str) -> Iterator[av.VideoStream]:
    """Opens a source. FFmpeg's errors, in the block too, become one that names it and `place()`."""
    # Absolute, or FFmpeg takes the start of "12:30.mp4" for a protocol.
    address = str(source if is_url(source) else Path(source).absolute())
    name, timeout_s = source_name(source), _URL_TIMEOUT_S if is_url(source) else None
    try:
        with av.open(address, timeout=timeout_s, metadata_errors="ignore") as container:
            cover_art = av.stream.Disposition.attached_pic
            tracks = [own for own in container.streams.video if not own.disposition & cover_art]
            if not tracks or tracks[0].codec_context is None:
                raise InputError(f"{name} has no video that FFmpeg can decode. Leave it out.")
            # A thread a frame is faster, but holds that many frames of a live source back.
            tracks[0].thread_type = "SLICE" if is_url(source) else "AUTO"
            tracks[0].thread_count = _DECODER_THREADS
            yield tracks[0]
    except av.FFmpegError as error:
        # Not chained: FFmpeg's own message repeats the URL with its password.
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


def _picture(scaler: VideoReformatter, frame: av.VideoFrame, side: int, crop: Crop) -> np.ndarray:
    """Stretches the crop to a square, with one pass for scaling and colour."""
    left, top, right, bottom = crop
    width, height = round(side / (right - left)), round(side / (bottom - top))
    turns = round(frame.rotation / 90) % 4
    stored = (height, width) if turns % 2 else (width, height)
    scaled = scaler.reformat(frame, *stored, "rgb24", interpolation=_SCALING, threads=1)
    x, y = min(round(left * width), width - side), min(round(top * height), height - side)
    return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), turns)[y : y + side, x : x + side])
