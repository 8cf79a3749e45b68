"""From frames, at whatever times they come, to the network's snippets.

Training and serving both come through here.
"""

import abc
import dataclasses
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from ssn_tf.core.boxes import WHOLE_PICTURE, Box, uncropped
from ssn_tf.core.errors import log, require
from ssn_tf.core.grid import Grid
from ssn_tf.core.io import Named
from ssn_tf.video.clock import shortest_gap_s
from ssn_tf.video.decode import LONGEST_UNBLENDED, Frame, read_frames
from ssn_tf.video.discovery import Source, find_videos, is_feature_file, source_name
from ssn_tf.video.flow import FLOW_PAIRS, FLOW_RATE_HZ, flow_stacks
from ssn_tf.video.framing import NO_MOTION, Framer, resized
from ssn_tf.video.subjects import MOST_SUBJECTS, Subject

SUBJECT = "subject"  # The modality that is the difference inside a crop which follows the motion.
MODALITY_CHANNELS = {"rgb": 3, "difference": 3, "flow": 2 * FLOW_PAIRS, SUBJECT: 3}

_MARGIN = 8 / 7  # Pictures are this much larger than the network's input, for training to crop.
_DETAIL, _DETAILED_SIDE = 3, 384  # With framing, up to so many times larger, and so many pixels.
_WIDEST = 6.0  # A longer strip is squeezed.
_MEMORY_S, _FEWEST_REMEMBERED = 1.0, 8  # Of motion, for following it. The second is in snippets.
_LONGEST_BLEND = 4.0  # In snippets.
_FEWEST_FRAMES_PER_SNIPPET = 0.45
_SNIPPETS_TO_JUDGE_RATE = 32
_DIFFERENCE_GAIN = 2.0
_OPENING = {"timeout_s", "ca_file", "hardware_decoding", "decoder_threads"}


@dataclasses.dataclass(frozen=True)
class InputKind(abc.ABC):
    """What a model takes: videos, by a `Sampling`, or features, by a `FeatureTiming`.

    Shards, runs and bundles all carry one, and other code asks it where the two differ.
    """

    rate_hz: float

    @property
    def grid(self) -> Grid:
        return Grid(self.rate_hz)

    @property
    @abc.abstractmethod
    def key(self) -> Named: ...

    @abc.abstractmethod
    def find(self, folder: Path) -> dict[str, Path]:
        """The inputs below a folder, by id."""

    @abc.abstractmethod
    def check(self, name: str) -> None:
        """Refuses a source that, by its name, is of the other kind."""

    @abc.abstractmethod
    def read(
        self, source: Source, modalities: Sequence[str], **settings: Any
    ) -> "Iterator[Snippet]":
        """A recording's snippets. Each kind takes what it needs of `Reader`'s settings."""

    @abc.abstractmethod
    def modalities(self, asked: tuple[str, ...]) -> tuple[str, ...]: ...

    def image_shape(self, modalities: Sequence[str]) -> tuple[int, int, int] | None:
        """Of the encoder's input. None where there are no pictures to encode or to augment."""
        return None

    def serving(self, modalities: Sequence[str]) -> "InputKind":
        """The same, without work that these modalities do not need."""
        return self

    def cropped(self, crop: Box | None) -> "InputKind":
        """The same, for a camera that may have a crop of its own."""
        return self


@dataclasses.dataclass(frozen=True)
class Sampling(InputKind):
    """How a video becomes snippets."""

    image_size: int
    crop: Box = WHOLE_PICTURE
    flow: bool = False
    framing: bool = False  # Pictures keep their shape and detail, and are steadied.

    def __post_init__(self) -> None:
        left, top, right, bottom = self.crop
        object.__setattr__(self, "crop", (left, top, right, bottom))  # JSON gives a list.
        if not (self.rate_hz > 0 and self.image_size > 0):
            raise ValueError(f"impossible {self}")

    @property
    def key(self) -> Named:
        # Without `framing`, shards keep the names that format 1 gave them.
        return Named("Sampling", **{k: v for k, v in vars(self).items() if v or k != "framing"})

    @property
    def frames_per_snippet(self) -> int:
        return max(1, round(FLOW_RATE_HZ / self.rate_hz)) if self.flow else 1

    @property
    def frame_grid(self) -> Grid:
        """Where frames are taken. Flow needs more than one a snippet."""
        return Grid(self.rate_hz * self.frames_per_snippet)

    @property
    def square_size(self) -> tuple[int, int]:
        """Of flow, and of pictures without `framing`."""
        return (side := round(self.image_size * _MARGIN)), side

    def picture_size(self, width: float, height: float) -> tuple[int, int]:
        """The width and height to scale a frame to."""
        if not self.framing:
            return self.square_size
        side = min(math.sqrt(width * height), self.image_size * _DETAIL, _DETAILED_SIDE)
        side = max(side, self.square_size[0])
        stretch = math.sqrt(np.clip(width / height, 1 / _WIDEST, _WIDEST))
        return 2 * round(side * stretch / 2), 2 * round(side / stretch / 2)

    def find(self, folder: Path) -> dict[str, Path]:
        return find_videos(folder)

    def check(self, name: str) -> None:
        require(
            not is_feature_file(name),
            f"{name} holds features, but this model takes video. Give the video, or train with "
            "--features.",
        )

    def read(
        self, source: Source, modalities: Sequence[str], **settings: Any
    ) -> "Iterator[Snippet]":
        opening = {name: settings[name] for name in settings.keys() & _OPENING}
        samples = settings.get("through", iter)(sample_video(source, self, **opening))
        return make_snippets(samples, self, modalities)

    def modalities(self, asked: tuple[str, ...]) -> tuple[str, ...]:
        require(
            self.framing or SUBJECT not in asked,
            "--streams=subject needs shards with --framing. Give --videos, to prepare them again.",
        )
        return tuple(sorted(asked, key=lambda name: name == SUBJECT))

    def image_shape(self, modalities: Sequence[str]) -> tuple[int, int, int]:
        return self.image_size, self.image_size, sum(MODALITY_CHANNELS[name] for name in modalities)

    def serving(self, modalities: Sequence[str]) -> "Sampling":
        return dataclasses.replace(self, flow="flow" in modalities)

    def cropped(self, crop: Box | None) -> "Sampling":
        return dataclasses.replace(self, crop=crop or self.crop)


def check_crop(crop: Sequence[float], what: str) -> None:
    sides = zip(crop[:2], crop[2:], strict=False)
    require(
        len(crop) == 4 and all(0 <= a <= b - 0.049 and b <= 1 for a, b in sides),
        f"{what} must be left,top,right,bottom as shares of the picture, at least 0.05 apart. The "
        "right half is 0.5,0,1,1.",
    )


@dataclasses.dataclass(frozen=True)
class Sample:
    """The picture at the end of one snippet."""

    picture: np.ndarray  # uint8 [height, width, 3], RGB
    time_s: float  # When it was taken: up to half a snippet off the grid.
    known_s: float  # The latest frame that it depends on. For the last sample, the video's end.
    flow: np.ndarray | None = None  # As `flow_stacks` makes it.
    index: int = 0  # Its place on the video's grid. Those of a gap are skipped.
    stretch: int = 0  # The index of the first sample after the last gap.


def sample_video(source: Source, sampling: Sampling, **opening: Any) -> Iterator[Sample]:
    """Decodes a video and yields one sample a snippet."""
    frames = read_frames(source, sampling, sampling.frame_grid, **opening)
    return sample(frames, sampling, source_name(source))


def sample(
    frames: Iterable[Frame], sampling: Sampling, name: str, names_gaps: bool = True
) -> Iterator[Sample]:
    """The same, from frames at rising times. A gap has no samples, so its length costs nothing."""
    grid, gaps_s = sampling.grid, list[float]()
    first, end_s = 0, -math.inf

    def stretch_of(frame: Frame) -> int:
        nonlocal first, end_s
        if frame.time_s - end_s > shortest_gap_s(grid):
            first = math.ceil(grid.snippets(frame.time_s) - 1e-6)
            gaps_s.extend([frame.time_s - end_s] if names_gaps and end_s > 0 else [])
        end_s = frame.end_s
        return first

    for stretch, unbroken in itertools.groupby(frames, stretch_of):
        origin_s = grid.seconds(float(stretch))
        shifted = (Frame(f.time_s - origin_s, f.end_s - origin_s, f.picture) for f in unbroken)
        shifted = _minding_rate(shifted, grid, name)
        samples = (
            _sample_with_flow(shifted, sampling) if sampling.flow else sample_frames(shifted, grid)
        )
        for index, taken in enumerate(samples, stretch):
            if taken.known_s > 0:  # Not if the stretch ended before its first snippet began.
                times_s = taken.time_s + origin_s, taken.known_s + origin_s
                yield Sample(taken.picture, *times_s, taken.flow, index, stretch)
    if gaps_s:
        log.warning(f"{name} has {len(gaps_s)} gaps, of {sum(gaps_s):.1f} s in all, with no video.")


def sample_frames(frames: Iterable[Frame], grid: Grid) -> Iterator[Sample]:
    """Takes the nearest frame to each snippet's end.

    Where frames are further apart than snippets, the nearest would repeat, and steady motion would
    look like stillness and then a jump. There, the two frames around the snippet's end are blended.
    A much longer wait is a recorder that had nothing new to show, so only its end is blended.
    """
    done, before = 0, None
    for after in frames:
        while before and (tick_s := grid.seconds(done + 1.0)) < after.time_s + 1e-6:
            gap, wait = (grid.snippets(after.time_s - time_s) for time_s in (before.time_s, tick_s))
            share = max(0.0, 1 - wait / (gap if gap <= _LONGEST_BLEND else 1))
            if gap > LONGEST_UNBLENDED:
                blend = cv2.addWeighted(before.picture(), 1 - share, after.picture(), share, 0)
                yield Sample(blend, tick_s, after.time_s)
            else:
                nearest = after if share > 0.5 - 1e-6 else before
                yield Sample(nearest.picture(), nearest.time_s, after.time_s)
            done += 1
        before = after
    if before:
        for _ in range(done, grid.count(before.end_s)):
            yield Sample(before.picture(), before.time_s, before.end_s)


def _sample_with_flow(frames: Iterable[Frame], sampling: Sampling) -> Iterator[Sample]:
    """The same samples, each with the flow that led up to it, which is taken on a finer grid."""
    grid, per_snippet = sampling.grid, sampling.frames_per_snippet
    fine = sampling.frame_grid
    # Only the pictures are kept: `tee` holds on to dozens of items, and a whole frame is large.
    scaled = (dataclasses.replace(frame, picture=frame.picture().view) for frame in frames)
    for_samples, for_flow = itertools.tee(scaled)
    pictures = (
        (resized(taken.picture, sampling.square_size), taken.time_s)
        for taken in sample_frames(for_flow, fine)
    )
    stacks = flow_stacks(pictures, per_snippet, fine.seconds(1.0))
    for taken in sample_frames(for_samples, grid):
        yield dataclasses.replace(taken, flow=next(stacks))


def _minding_rate(frames: Iterable[Frame], grid: Grid, name: str) -> Generator[Frame, None, None]:
    """Passes frames on, and says once if they come too seldom for the grid."""
    said = False
    for count, frame in enumerate(frames):
        snippets = grid.snippets(frame.time_s)
        slow = snippets > _SNIPPETS_TO_JUDGE_RATE and count < snippets * _FEWEST_FRAMES_PER_SNIPPET
        if slow and not said:
            log.warning(
                f"{name} has {count / frame.time_s:.1f} frames a second, too few for "
                f"{grid.rate_hz:g} snippets a second. Short actions in it may be missed."
            )
            said = True
        yield frame


@dataclasses.dataclass(frozen=True)
class Snippet:
    """What the network takes at one step. The times and indices are those of `Sample`.

    It has one row or, with the subject modality, a row for each subject.
    """

    pixels: np.ndarray  # uint8 [rows, size, size, channels], by modality. Or features [1, D].
    known_s: float
    index: int = 0
    stretch: int = 0
    arrived_s: float | None = None  # On `time.monotonic`. None for a recording, which can wait.
    utc_offset_s: float | None = None
    subjects: np.ndarray | None = None  # [slots, 5]: a box and its motion, which is 0 if unused.

    @property
    def idle(self) -> np.ndarray:
        """The row that stands for a slot without a subject."""
        return np.full_like(self.pixels[:1], NO_MOTION)


def make_snippets(
    samples: Iterable[Sample], sampling: Sampling, modalities: Sequence[str]
) -> Iterator[Snippet]:
    """Yields a snippet a sample. The first has nothing to differ from, and shows no motion."""
    for sample, framer in framed(samples, sampling, SUBJECT in modalities):
        planes = []
        for modality in modalities:
            if modality == "flow":
                planes.append(framer.by_subject(cast(np.ndarray, sample.flow)))
            else:
                ways = {"rgb": framer.rgb, "difference": framer.differences}
                planes.append(ways.get(modality, framer.close_ups)())
        rows = range(len(framer.subjects) or 1)
        pixels = np.stack([cv2.merge([each[row % len(each)] for each in planes]) for row in rows])
        subjects = _by_slot(framer.subjects, sampling.crop)
        yield Snippet(pixels, sample.known_s, sample.index, sample.stretch, subjects=subjects)


def framed(
    samples: Iterable[Sample], sampling: Sampling, follows: bool = True
) -> Iterator[tuple[Sample, Framer]]:
    """Each sample, and a framer that has just seen it."""
    framer, last_time_s, size = None, 0.0, (sampling.image_size, sampling.image_size)
    memory = max(sampling.grid.snippets(_MEMORY_S), _FEWEST_REMEMBERED) if follows else None
    for sample in samples:
        picture = sample.picture
        if not sampling.framing:
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
        framer = framer or Framer(picture, size, sampling.framing, memory)
        # By the time that really passed, so that speed looks the same at any frame rate.
        gain = _DIFFERENCE_GAIN / max(sampling.grid.snippets(sample.time_s - last_time_s), 0.5)
        framer.see(picture, gain)
        yield sample, framer
        last_time_s = sample.time_s


def subject_crops(source: Source, sampling: Sampling) -> Iterator[tuple[float, np.ndarray]]:
    """Each snippet's time, and the boxes [subjects, 4] that its close-ups are cut by."""
    for sample, framer in framed(sample_video(source, sampling), sampling):
        crops = np.array([subject.crop for subject in framer.subjects.values()])
        yield sample.time_s, uncropped(crops.clip(0, 1), sampling.crop)


def _by_slot(subjects: Mapping[int, Subject], crop: Box) -> np.ndarray | None:
    if not subjects:
        return None
    table = np.zeros((MOST_SUBJECTS, 5), np.float32)
    for slot, subject in subjects.items():
        table[slot] = *uncropped(subject.box, crop), subject.motion
    return table
