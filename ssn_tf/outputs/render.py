"""Videos of the results: the whole with its events drawn on it, and each event cut out."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from ssn_tf.core.errors import progress, require
from ssn_tf.core.io import content_id
from ssn_tf.core.iterators import Lookahead
from ssn_tf.core.segments import Event
from ssn_tf.core.text import printable
from ssn_tf.outputs.files import safe_name
from ssn_tf.video.decode import Frame, stated_fps, upright_frames
from ssn_tf.video.discovery import read_mark
from ssn_tf.video.encode import Write, video_writer

_SMALLEST_RENDERING = 480  # So that the text can be read.
_MOST_LANES, _MOST_CAPTIONS = 8, 4
_INK, _PAPER, _WHITE = (16, 16, 16), (40, 40, 44), (255, 255, 255)
# Okabe and Ito's colours, which stay apart for the colour-blind, and then three more.
COLOURS = "#56b4e9 #e69f00 #009e73 #cc79a7 #f0e442 #0072b2 #d55e00 #999999 #a6d854 #b3a2f2"


def render(
    video: Path,
    events: Sequence[Event],
    duration_s: float,
    colours: Mapping[str, str],
    path: Path,
    crops: Iterable[tuple[float, np.ndarray]] = (),
) -> None:
    """Names and boxes the actions that are going on, and adds a timeline below the picture.

    `crops` are what the model looked at closely, as `subject_crops` gives them.
    """
    require(
        hasattr(cv2, "FontFace"), "--render needs OpenCV 5: pip install -U opencv-python-headless"
    )
    rgb = {label: as_rgb(colour) for label, colour in colours.items()}
    font, timeline = cv2.FontFace("sans"), None
    coming, shown = Lookahead(crops), np.zeros((0, 4))
    with video_writer(path, _fps(video), mark=_mark("rendering", video)) as write:
        for frame in _with_progress(upright_frames(video, least=_SMALLEST_RENDERING), path):
            picture = frame.picture()
            width, unit = picture.shape[1], max(picture.shape) // 64 * 2  # A line of text.
            if timeline is None:
                timeline = _timeline(events, duration_s, rgb, width, unit, font)
            while any(time_s <= frame.time_s + 1e-6 for time_s, _ in coming.peek(1)):
                _, shown = next(coming)
            for crop in shown:
                outline(picture, crop, _WHITE, 1)
            current = [event for event in events if event.start_s <= frame.time_s < event.end_s]
            for event in current:
                if event.box:
                    outline(picture, np.array(event.box), rgb[event.label], max(2, unit // 6))
            for line, event in enumerate(sorted(current, key=lambda e: -e.score)[:_MOST_CAPTIONS]):
                text = f"{printable(event.label)}  {event.score:.2f}"
                at = (unit, unit * (2 + 2 * line))
                x, _, wide, _ = cv2.getTextSize((0, 0), text, at, font, unit)
                corner = x - unit // 3, at[1] - unit * 6 // 5
                opposite = x + wide + unit // 3, at[1] + unit // 2
                cv2.rectangle(picture, corner, opposite, rgb[event.label], cv2.FILLED)
                cv2.putText(picture, text, at, _INK, font, unit)
            strip, x = timeline.copy(), _position(frame.time_s, duration_s, width)
            cv2.line(strip, (x, 0), (x, len(strip)), _WHITE, 2)
            write(np.vstack([picture, strip]), frame.time_s)


def outline(picture: np.ndarray, box: np.ndarray, colour: Sequence[int], thickness: int) -> None:
    corners = box.reshape(2, 2) * np.subtract(picture.shape[1::-1], 1)
    first, second = corners.round().astype(int).tolist()
    cv2.rectangle(picture, first, second, colour, thickness)


def _timeline(
    events: Sequence[Event],
    duration_s: float,
    rgb: Mapping[str, tuple[int, ...]],
    width: int,
    unit: int,
    font: "cv2.FontFace",
) -> np.ndarray:
    labels, lane = sorted({event.label for event in events}), unit + 4
    strip = np.full((lane * min(max(1, len(labels)), _MOST_LANES), width, 3), _PAPER, np.uint8)
    for event in events:
        top = labels.index(event.label) % _MOST_LANES * lane
        left, right = (
            _position(time_s, duration_s, width) for time_s in (event.start_s, event.end_s)
        )
        cv2.rectangle(strip, (left, top + 2), (right, top + lane - 3), rgb[event.label], cv2.FILLED)
    for number, label in enumerate(labels if len(labels) <= _MOST_LANES else ()):
        cv2.putText(
            strip, printable(label), (4, number * lane + unit - 1), _WHITE, font, unit * 3 // 4
        )
    return strip


def _position(time_s: float, duration_s: float, width: int) -> int:
    return round(time_s / max(duration_s, 1e-3) * (width - 1))


def cut_clips(video: Path, events: Sequence[Event], folder: Path) -> None:
    """In one pass. Each is named by its times and label, and has at least one frame.

    They take the place of all earlier clips of the same video.
    """
    mark, clips = _mark("clip", video), {_clip_name(event): event for event in events}
    waiting = sorted(clips, key=lambda name: -clips[name].start_s)
    cutting: dict[str, tuple[float, Write, contextlib.ExitStack]] = {}  # From when, and with what.
    with contextlib.ExitStack() as everything:
        frames = itertools.takewhile(lambda _: waiting or cutting, upright_frames(video))
        for frame in _with_progress(frames, folder):
            for name in [name for name in cutting if clips[name].end_s <= frame.time_s]:
                cutting.pop(name)[2].close()
            while waiting and clips[waiting[-1]].start_s < frame.end_s - 1e-6:
                name, stack = waiting.pop(), everything.enter_context(contextlib.ExitStack())
                write = stack.enter_context(video_writer(folder / name, _fps(video), mark=mark))
                cutting[name] = frame.time_s, write, stack
            for origin_s, write, _ in cutting.values():
                write(frame.picture(), frame.time_s - origin_s)
    for earlier in clips_in(folder):
        if earlier.name not in clips and read_mark(earlier) == mark:
            earlier.unlink()


def clips_in(folder: Path) -> list[Path]:
    """The files that are named as a clip could be."""
    return sorted(folder.glob("[0-9]*.[0-9][0-9]-[0-9]*.[0-9][0-9]_*.mp4"))


def is_made_from(kind: Literal["rendering", "clip"], video: Path, output: Path) -> bool:
    return read_mark(output) == _mark(kind, video)


def _mark(kind: Literal["rendering", "clip"], video: Path) -> str:
    return f"{kind} of {content_id(video)}"


def _clip_name(event: Event) -> str:
    return f"{event.start_s:08.2f}-{event.end_s:08.2f}_{safe_name(event.label)}.mp4"


def _fps(video: Path) -> Fraction:
    return Fraction(min(max(stated_fps(video), 1), 1000)).limit_denominator(1001)


def _with_progress(frames: Iterator[Frame], path: Path) -> Iterator[Frame]:
    with progress(f"Writing {path}", " s of video") as bar:
        for frame in frames:
            yield frame
            bar.update(int(frame.time_s) - bar.n)


def colours(classes: Iterable[str]) -> dict[str, str]:
    return dict(zip(sorted(set(classes)), itertools.cycle(COLOURS.split()), strict=False))


def as_rgb(colour: str) -> tuple[int, ...]:
    """One of `COLOURS`, to draw with."""
    return tuple(bytes.fromhex(colour[1:]))
