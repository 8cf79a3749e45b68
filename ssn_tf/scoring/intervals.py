"""90% intervals, by resampling groups or videos.

Resampling alone says too little of a small set: three right of three are right in every resample.
So its variance widens a score interval (Wilson, 1927), which the count alone would give.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.labels.split import unit_name, units

Interval = tuple[float, float]

_Z = 1.6449  # The normal distribution's 95th percentile.
IF_NONE_SEEN = _Z**2  # The top of the interval for a count of 0.
_STUDENTS_T = {1: 6.314, 2: 2.920, 3: 2.353}  # By degrees of freedom, where a series is too coarse.
_RESAMPLES = 400
_MOST_BLOCKS = 200


@dataclasses.dataclass(frozen=True)
class Bootstrap:
    """Draws blocks of videos. A block is one unit or, in a large set, a few."""

    unit: str  # "group" or "video"
    units: int
    blocks: Mapping[str, int]  # By video.
    hours: np.ndarray | None  # [blocks], if every video's length is known.
    is_one_group: bool = False
    is_for_ensemble: bool = False  # One fold's heads found each event, but all will run together.

    @classmethod
    def of(cls, videos: Sequence[LabelledVideo], labelled_s: Mapping[str, float]) -> "Bootstrap":
        members = units(videos)
        blocks = {v.name: n % _MOST_BLOCKS for n, unit in enumerate(members) for v in unit}
        hours = None
        if blocks and blocks.keys() <= labelled_s.keys():
            hours = np.bincount(list(blocks.values()), [labelled_s[name] / 3600 for name in blocks])
        groups = {(video.group or "").casefold() for video in videos}
        return cls(unit_name(videos), len(members), blocks, hours, len(groups) == 1 and all(groups))

    @property
    def size(self) -> int:
        return max(1, min(self.units, _MOST_BLOCKS))

    @property
    def total_hours(self) -> float | None:
        return None if self.hours is None else float(self.hours.sum()) or None

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """[resamples, blocks]: how often each is drawn."""
        evenly = np.full(self.size, 1 / self.size)
        return np.random.default_rng(0).multinomial(self.size, evenly, _RESAMPLES).astype(float)

    def margin(self, resampled: np.ndarray) -> float:
        """Half the width of a plain interval. NaN is a resample in which the figure is unknown."""
        known, freedom = resampled[~np.isnan(resampled)], self.size - 1
        if not (freedom and len(known)):
            return 0.0
        series = _Z + 1.524 / freedom + 1.420 / freedom**2
        return _STUDENTS_T.get(freedom, series) * math.sqrt(known.var() * self.size / freedom)

    def share(self, value: float, resampled: np.ndarray, count: float) -> Interval:
        """For a figure from 0 to 1 that rests on `count` actions or events."""
        variance = value * (1 - value)
        spread = self.margin(resampled) ** 2 / variance if variance > 1e-9 else 0.0
        spread = max(spread, _Z**2 / count)
        centre, half = value + spread / 2, math.sqrt(spread * (variance + spread / 4))
        return max(0.0, (centre - half) / (1 + spread)), min(1.0, (centre + half) / (1 + spread))

    def hopeful(self, interval: Interval, odds: float) -> Interval:
        """A share's interval, with room at its top for an ensemble, which multiplies its odds."""
        low, high = interval
        return (low, odds * high / (odds * high + 1 - high)) if self.is_for_ensemble else interval

    def ratio(self, part: np.ndarray, whole: np.ndarray) -> Interval | None:
        """For the share that `part` is of `whole`. Both are counts by block."""
        if not (count := whole.sum()):
            return None
        return self.share(float(part.sum() / count), self.ratios(part, whole), float(count))

    def rate(self, counts: np.ndarray) -> Interval | None:
        """For events an hour, from their counts by block."""
        if self.hours is None or not (hours := self.total_hours):
            return None
        count, margin = float(counts.sum()), self.margin(self.ratios(counts, self.hours)) * hours
        spread = max(_Z**2, margin**2 / count if count else 0.0)
        centre, half = count + spread / 2, math.sqrt(spread * (count + spread / 4))
        return max(0.0, centre - half) / hours, (centre + half) / hours

    def percentile(self, values: np.ndarray, blocks: np.ndarray, rank: float) -> Interval | None:
        """For a percentile, from 0 to 100, of values that each came from a block."""
        if len(values) < 2:
            return None
        share = rank / 100
        below = values <= np.percentile(values, rank)
        counts = (np.bincount(blocks, each, self.size) for each in (below, np.ones(len(values))))
        # Woodruff (1952): the interval for the share below it, read back as values.
        low, high = np.quantile(values, self.share(share, self.ratios(*counts), len(values)))
        return float(low), float(high)

    def ratios(self, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """In each resample, from sums by block."""
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = (self.weights @ part) / (self.weights @ whole)
        return np.where(np.isfinite(ratios), ratios, np.nan)
