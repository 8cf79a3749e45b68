"""Augmentation: other ways that a camera might have seen a training video."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np

from ssn_tf.core.grid import Grid
from ssn_tf.video.decode import Frame
from ssn_tf.video.flow import mirror_flow
from ssn_tf.video.sampling import Sample, sample_frames

_SMALLEST_CROP = 0.82
_BRIGHTNESS_RANGE = (0.65, 1.3)
_SLOW_CAMERA_FPS = 9.0
_NOISE_LEVELS, _NOISY_SIDE = 4.0, 128
_EMPTY_CROPS = (0.1, 0.7)  # Of the picture's side.
_EMPTY_TRIES = 8


def is_mirrored(number: int) -> bool:
    return number % 2 == 1


def augment_video(
    samples: Iterable[Sample], grid: Grid, number: int, rng: np.random.Generator, flow: bool = False
) -> Iterator[Sample]:
    """Yields as many samples as it takes: cropped, brighter or darker, and in some views worse.

    What is costly to miss in a few views goes by the view's `number`, not by chance. Stored `flow`
    cannot be measured again as a slower camera would have seen it.
    """
    altered = map(random_augmentation(rng, is_mirrored(number), noisy=number % 3 == 1), samples)
    if number % 3 == 2 and grid.rate_hz > _SLOW_CAMERA_FPS and not flow:
        return sample_frames(_slow_camera(altered, grid, rng), grid)
    return altered


def random_augmentation(
    rng: np.random.Generator, mirrored: bool, noisy: bool = False
) -> Callable[[Sample], Sample]:
    """One crop and one brightness, for all the samples that it is given."""
    size = rng.uniform(_SMALLEST_CROP, 1, 2)
    corner = rng.uniform(0, 1 - size)
    gain = np.exp(rng.uniform(*np.log(_BRIGHTNESS_RANGE)))
    noise = rng.uniform(0, _NOISE_LEVELS) if noisy else 0.0

    def cropped(image: np.ndarray) -> np.ndarray:
        corners = np.array([corner, corner + size]) * image.shape[:2]
        (top, left), (bottom, right) = corners.round().astype(int)
        return image[top:bottom, left:right]

    def alter(sample: Sample) -> Sample:
        picture = cropped(sample.picture)
        flow = None if sample.flow is None else cropped(sample.flow)
        if mirrored:
            picture, flow = cv2.flip(picture, 1), None if flow is None else mirror_flow(flow)
        grain = rng.integers(0, 256, picture.shape, np.uint8) if noise else picture
        # 74 is the standard deviation of a random byte. Scaling down will average some away.
        strength = noise / 74 * max(1.0, math.sqrt(picture.size / 3) / _NOISY_SIDE)
        picture = cv2.addWeighted(picture, gain, grain, strength, -127.5 * strength)
        return dataclasses.replace(sample, picture=picture, flow=flow)

    return alter


def empty_pictures(
    frames: Sequence[Sample], grid: Grid, rng: np.random.Generator
) -> Iterator[Iterator[Sample]]:
    """Without end: still cameras on parts of a video in which little moves. One in four is dark.

    They see only a part, since a whole frame may show an action that is itself still, like sitting.
    """
    greys = [cv2.cvtColor(frame.picture, cv2.COLOR_RGB2GRAY) for frame in frames]
    motion = np.std(greys, axis=0, dtype=np.float32)
    sides = np.array(motion.shape)
    flow = None if frames[0].flow is None else np.full_like(frames[0].flow, 128)
    while True:
        height, width = np.ceil(rng.uniform(*_EMPTY_CROPS, 2) * sides).astype(int)
        corners = rng.integers(0, sides - (height, width) + 1, (_EMPTY_TRIES, 2))
        parts = (np.s_[top : top + height, left : left + width] for top, left in corners)
        quietest = min(parts, key=lambda part: motion[part].mean())
        part = frames[int(rng.integers(len(frames)))].picture[quietest]
        picture = cv2.resize(part, motion.shape[::-1])
        if rng.random() < 0.25:
            picture = cv2.convertScaleAbs(picture, alpha=rng.uniform(0, 0.5))
        alter = random_augmentation(rng, mirrored=False, noisy=rng.random() < 0.5)
        yield map(alter, _held(picture, flow, grid))


def _held(picture: np.ndarray, flow: np.ndarray | None, grid: Grid) -> Iterator[Sample]:
    return (Sample(picture, at_s, at_s, flow) for at_s in map(grid.seconds, itertools.count(1.0)))


def _slow_camera(
    samples: Iterable[Sample], grid: Grid, rng: np.random.Generator
) -> Iterator[Frame]:
    """Some of the samples, as frames. The first and last stay, so the length does not change."""
    skipped = None
    for index, sample in enumerate(samples):
        time_s = grid.seconds(index + 1.0)
        frame = Frame(time_s, time_s, sample.picture.view)
        if index == 0:
            yield Frame(0.0, 0.0, frame.picture)
        keep = skipped is not None or rng.random() < _SLOW_CAMERA_FPS / grid.rate_hz
        skipped = None if keep else frame
        if keep:
            yield frame
    if skipped:
        yield skipped
