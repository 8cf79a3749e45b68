"""The mean of any span of a signal, at a few look-ups whatever its length."""

import itertools

import numpy as np

_START_AND_END = np.array([-1.0, 1.0])
_CACHED = 32_768  # Sums looked up at once, so that they stay in the processor's cache.


class RunningSum:
    """Prefix sums over the recent rows of a signal for each part, which is zero outside its rows.

    The sums are float64 and are added up in order, so they do not depend on the chunks that
    the rows came in, and a year of rows costs less precision than the network's float32.
    """

    def __init__(self, parts: int, channels: int, history: int) -> None:
        """`history` is how many rows before the latest chunk can still be asked about."""
        self._history = history
        self._sums = np.zeros((1, parts, channels))
        self._first = 0  # The position that _sums[0] belongs to.
        self._last = 0  # The last index of _sums that is in use. The rest is room to grow.

    def extend(self, rows: np.ndarray) -> None:
        """Appends rows [time, parts, channels]."""
        if self._last + len(rows) >= len(self._sums):
            kept = self._sums[max(0, self._last - self._history) : self._last + 1]
            self._sums = np.empty((2 * self._history + len(rows) + 1, *kept.shape[1:]))
            self._sums[: len(kept)] = kept
            self._first, self._last = self._first + self._last + 1 - len(kept), len(kept) - 1
        sums = self._sums[self._last : self._last + len(rows) + 1]
        sums[1:] = rows
        # np.cumsum goes down one column at a time, which takes twice as long.
        for before, row in itertools.pairwise(sums):
            row += before
        self._last += len(rows)

    def pooled(self, spans: np.ndarray) -> np.ndarray:
        """A span for each part, [N, parts, 2], to the sum of their means, [N, channels].

        A row counts by its share inside the span.
        """
        _, parts, channels = self._sums.shape
        position = np.minimum(np.maximum(spans - self._first, 0), self._last)
        below = position.astype(int)
        share, signs = position - below, _START_AND_END / (spans[..., 1:] - spans[..., :1])
        rows = np.concatenate([below, np.minimum(below + 1, self._last)], axis=-1)
        weights = np.concatenate([(1 - share) * signs, share * signs], axis=-1)
        index = (rows * parts + np.arange(parts)[:, None]).reshape(-1, 4 * parts)
        weights, flat = weights.reshape(-1, 1, 4 * parts), self._sums.reshape(-1, channels)
        pooled, block = np.empty((len(spans), 1, channels)), _CACHED // (4 * parts * channels) + 1
        for first in range(0, len(spans), block):
            own = slice(first, first + block)
            np.matmul(weights[own], flat.take(index[own], axis=0), out=pooled[own])
        return pooled[:, 0]
