"""A video's trace: how its picture changes over time, in a few numbers that outlast re-encoding.

At some moments, which thin out as the video goes on, a tiny grey picture is reduced to four random
sums. No picture can be made from them. Other videos from the same camera share its background and
the drift of its light, so only what the moments before and after do not explain is kept. The text
of a trace is the video's length in snippets, a colon, and those remainders in base64.
"""

import base64
import itertools
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from ssn_tf.video.sampling import Sample

_SIDE, _SUMS = 8, 4
# The stream of this generator never changes, and stored traces depend on that.
_WEIGHTS = np.random.RandomState(0).standard_normal((_SIDE * _SIDE, _SUMS)) / _SIDE
_LEAST_CONTRAST = 8.0  # In grey levels. A flatter picture's noise is not magnified.
_LEAST_CHANGE = 0.005  # Of a picture's contrast. Less is the encoder's noise.
_FEWEST_CHANGES = 6  # Something that is seen at one moment makes three.


def moments(snippets: int) -> list[int]:
    return list(itertools.takewhile(lambda moment: moment < snippets, _all_moments()))


def _all_moments() -> Iterator[int]:
    moment = 1
    while True:
        yield moment
        moment += 2 + moment // 8


def trace_of(pictures: Iterable[np.ndarray], snippets: int) -> str | None:
    """From the pictures at the `moments` of a video. None if it is too short or still to tell."""
    return _text(list(map(_sums, pictures)), snippets)


class Tracer:
    """Takes the same trace from samples that are on their way elsewhere."""

    def __init__(self) -> None:
        self._sums, self._snippets = list[np.ndarray](), 0
        self._moments = _all_moments()
        self._next = next(self._moments)

    def passing(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        for sample in samples:
            if self._snippets == self._next:
                self._sums.append(_sums(sample.picture))
                self._next = next(self._moments)
            self._snippets += 1
            yield sample

    @property
    def trace(self) -> str | None:
        return _text(self._sums, self._snippets)


def parse_trace(trace: str) -> tuple[int, np.ndarray]:
    """The length in snippets, and the remainders [moments - 2, 4]."""
    snippets, _, sums = trace.partition(":")
    return int(snippets), np.frombuffer(base64.b64decode(sums), np.int8).reshape(-1, _SUMS)


def _sums(picture: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    tiny = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
    return (tiny - tiny.mean()) / max(tiny.std(), _LEAST_CONTRAST) @ _WEIGHTS


def _text(sums: Sequence[np.ndarray], snippets: int) -> str | None:
    if len(sums) < _FEWEST_CHANGES + 2:
        return None
    steps = np.diff(moments(snippets))[:, None]
    slopes = np.diff(sums, axis=0) / steps
    remainders = np.diff(slopes, axis=0) * steps[:-1] * steps[1:] / (steps[:-1] + steps[1:])
    sizes = np.sqrt(np.square(remainders).mean(axis=1, keepdims=True))
    if (sizes > _LEAST_CHANGE).sum() < _FEWEST_CHANGES:
        return None
    limit = np.sort(sizes, axis=None)[-_FEWEST_CHANGES]  # So that no few moments decide a match.
    remainders /= np.maximum(sizes, limit)
    scaled = np.round(remainders * 127 / abs(remainders).max()).astype(np.int8)
    return f"{snippets}:{base64.b64encode(scaled.tobytes()).decode()}"
