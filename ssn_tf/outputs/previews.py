"""Small copies of videos for the page, in H.264, with every frame at its original time."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import av

from ssn_tf.core.errors import InputError, log, progress
from ssn_tf.labels.schema import Span, joined
from ssn_tf.video.decode import plays_in_browsers, upright_frames
from ssn_tf.video.encode import video_writer
from ssn_tf.video.frame_clock import FrameClock, frame_clock
from ssn_tf.video.tracks import container_of, open_recording

_MOST_BYTES = 75_000_000  # 100 MB in base64.
_CONTEXT_S = 2.0  # On both sides of an event, where a video is too long to be held whole.
_LONGEST_EXCERPT_S = 30.0  # Of a longer event, only the beginning and the end are held.
_SIDES = {5 * 60: 640, 20 * 60: 480, math.inf: 320}  # By the seconds of video in the page.
_WHOLE = ((0.0, math.inf),)
_SMALL = {"preset": "veryfast", "crf": "30", "profile": "main", "g": "60"}


@dataclasses.dataclass(frozen=True)
class Original:
    name: str
    file: Path
    duration_s: float | None
    fps: float
    highlights: Sequence[Span]  # What is most worth seeing comes first.


@dataclasses.dataclass(frozen=True)
class Preview:
    file: Path
    excerpts: Sequence[Span] | None  # None if it is whole.
    clock: FrameClock  # Of the original's frames, as far as it was read.
    end_s: float


def make_previews(videos: Sequence[Original], most_s: float, folder: Path) -> dict[str, Preview]:
    """For the videos in their order, as far as `most_s` of them in all."""
    planned, left_s = [], most_s
    for video in videos if most_s > 0 else ():
        if (video.duration_s or 0) <= left_s:
            planned.append((video, tuple[Span, ...](_WHOLE)))
            left_s -= video.duration_s or 0
        elif excerpts := _excerpts(video.highlights, left_s):
            planned.append((video, excerpts))
            left_s -= sum(end_s - start_s for start_s, end_s in excerpts)
    held_s = sum(min(b, v.duration_s or 0) - a for v, spans in planned for a, b in spans)
    side = next(side for limit_s, side in _SIDES.items() if held_s <= limit_s)
    previews, size = dict[str, Preview](), 0
    for video, spans in progress("Copying videos into the page", "video", planned):
        if size >= _MOST_BYTES:
            break
        path = folder / f"{len(previews)}.mp4"
        try:
            is_small = spans == _WHOLE and _is_small(video, side, _MOST_BYTES / max(held_s, 1))
            previews[video.name] = (
                _copy(video, path) if is_small else _write(video, spans, side, path)
            )
            size += path.stat().st_size
        except InputError as error:
            log.warning(f"The report will not play {video.name}: {error}")
    return previews


def _excerpts(highlights: Iterable[Span], most_s: float) -> tuple[Span, ...]:
    """As many as fit, in whole seconds."""
    held, half_s = set[int](), _LONGEST_EXCERPT_S / 2
    for start_s, end_s in highlights:
        first_s, last_s = max(0, start_s - _CONTEXT_S), end_s + _CONTEXT_S
        parts = (first_s, min(last_s, first_s + half_s)), (max(first_s, last_s - half_s), last_s)
        more = {second for a, b in parts for second in range(int(a), math.ceil(b))} - held
        if len(held) + len(more) <= most_s:
            held |= more
    return joined((second, second + 1) for second in held)


def _is_small(video: Original, side: int, most_bytes_per_s: float) -> bool:
    """Whether its own pictures will do, which spares encoding them again."""
    is_light = video.file.stat().st_size <= most_bytes_per_s * (video.duration_s or 0)
    if not (is_light and plays_in_browsers(video.file)):
        return False
    with open_recording(video.file) as stream:
        return stream.codec_context.name == "h264" and max(stream.width, stream.height) <= side


def _copy(video: Original, path: Path) -> Preview:
    """Without its sound and its tags, which may say where it was filmed."""
    with open_recording(video.file) as stream, av.open(str(path), "w") as output:
        copied = output.add_stream_from_template(stream)
        for packet in (packet for packet in container_of(stream).demux(stream) if packet.size):
            packet.stream = copied
            output.mux(packet)
    return Preview(path, None, frame_clock(video.file), video.duration_s or 0)


def _write(video: Original, spans: Sequence[Span], side: int, path: Path) -> Preview:
    """Between two excerpts, a player holds the last frame."""
    waiting, starts_s = collections.deque(spans), list[float]()
    last_s = min(spans[-1][1], video.duration_s or math.inf)
    with (
        video_writer(path, max(1, round(video.fps)), options=_SMALL) as write,
        contextlib.closing(upright_frames(video.file, most=side)) as frames,
        progress(video.name, " s of video", total=last_s // 1) as bar,
    ):
        for frame in frames:
            while waiting and frame.time_s >= waiting[0][1]:
                waiting.popleft()
            if not waiting:
                break
            if not starts_s or frame.end_s > waiting[0][0]:  # The first one sets a player's clock.
                write(frame.picture(), frame.time_s)
            starts_s.append(frame.time_s)
            bar.update(int(frame.time_s) - bar.n)
    clock = FrameClock.of(starts_s, video.fps)
    return Preview(path, None if spans == _WHOLE else spans, clock, frame.end_s)
