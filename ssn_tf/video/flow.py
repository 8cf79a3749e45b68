"""Stacks of optical flow, by OpenCV's DIS (Kroeger et al., 2016)."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

FLOW_PAIRS = 5
FLOW_RATE_HZ = 25.0  # About a camera's, so that a stack is of consecutive frames, as in the paper.

_STILL = 128
# The usual bound of 20 pixels a frame, at 256 pixels and 30 frames a second.
_FASTEST_SIDES_PER_S = 2.4
_SMALLEST_WORKING_SIDE = 64


@dataclasses.dataclass
class _Pair:
    before: np.ndarray
    after: np.ndarray
    seconds: float
    flow: np.ndarray | None = None  # Computed only if a stack needs it.


def flow_stacks(
    pictures: Iterable[tuple[np.ndarray, float]], per_stack: int, step_s: float
) -> Iterator[np.ndarray]:
    """After every `per_stack` of the (picture, time), yields the latest flows, oldest first.

    A stack is uint8 [side, side, x0 y0 x1 y1 ...]. It measures speed in sides of the picture a
    second, so it depends on neither the frame rate nor the size. Once the pictures have run out,
    the last stack is repeated.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    pairs: collections.deque[_Pair] = collections.deque(maxlen=FLOW_PAIRS)
    source, last, last_s = iter(pictures), None, 0.0
    while True:
        for picture, time_s in itertools.islice(source, per_stack):
            if last is None:
                last = picture
                estimator.setFinestScale(max(0, int(math.log2(len(last) / _SMALLEST_WORKING_SIDE))))
                pairs.extend(itertools.repeat(_Pair(last, last, step_s), FLOW_PAIRS))
            pairs.append(_Pair(last, picture, max(time_s - last_s, step_s / 2)))
            last, last_s = picture, time_s
        yield cv2.merge([_flow(pair, estimator) for pair in pairs])


def mirror_flow(stack: np.ndarray) -> np.ndarray:
    """What a mirrored camera would have measured: right becomes left."""
    mirrored = cv2.flip(stack, 1)
    mirrored[..., 0::2] = -np.maximum(mirrored[..., 0::2], 1)  # 256 - x, in bytes.
    return mirrored


def _flow(pair: _Pair, estimator: cv2.DISOpticalFlow) -> np.ndarray:
    if pair.flow is None:
        before, after = (
            cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (pair.before, pair.after)
        )
        pixels = estimator.calc(before, after, None)  # type: ignore[call-overload]
        gain = (_STILL - 1) / (_FASTEST_SIDES_PER_S * len(before) * pair.seconds)
        pair.flow = np.clip(np.rint(pixels * gain) + _STILL, 1, 255).astype(np.uint8)
    return pair.flow
