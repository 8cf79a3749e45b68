"""The mean of any span of a signal, at two look-ups whatever its length."""

import numpy as np


class RunningSum:
    """Prefix sums over the recent rows of a signal, which is zero before and after its rows.

    The sums are float64 and are added up in order, so they do not depend on the chunks that
    the rows came in, and a year of rows costs less precision than the network's float32.
    """

    def __init__(self, channels: int, history: int) -> None:
        """`history` is how many rows before the latest chunk can still be asked about."""
        self._history = history
        self._sums = np.zeros((1, channels))
        self._first = 0  # The position that _sums[0] belongs to.

    def extend(self, rows: np.ndarray) -> None:
        """Appends rows [time, channels]."""
        dropped = max(0, len(self._sums) - 1 - self._history)
        added = np.cumsum(np.concatenate([self._sums[-1:], rows]), axis=0)
        self._sums = np.concatenate([self._sums[dropped:-1], added])
        self._first += dropped

    def mean(self, spans: np.ndarray) -> np.ndarray:
        """Spans [N, 2] to means [N, channels]. A row counts by its share inside the span."""
        last = len(self._sums) - 1
        position = np.clip(spans - self._first, 0, last)
        row = position.astype(int)
        below, above = self._sums[row], self._sums[np.minimum(row + 1, last)]
        sums = below + (position - row)[..., None] * (above - below)
        return (sums[:, 1] - sums[:, 0]) / (spans[:, 1:] - spans[:, :1])
