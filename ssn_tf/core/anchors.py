"""The anchors: candidate spans that can be known before a video ends. Units are snippets."""

import dataclasses
import functools
import math

import numpy as np

from ssn_tf.core.pyramid import CONTEXT

LONGEST_CANDIDATE = 1024  # Training holds windows half as long again in memory.
POSITIVE_IOU = 0.5  # From here on, the dense step teaches a candidate as its action.

_LENGTH_GROWTH = 1.25
_ENDS_PER_LENGTH, _COARSE_ENDS_PER_LENGTH = 10, 2


@dataclasses.dataclass(frozen=True)
class AnchorGrid:
    """The candidates that a model was trained for, and how long a stream waits for them."""

    shortest: float
    longest: float
    look_ahead: int  # Snippets seen after a candidate's end before it is scored.
    hold: int  # Further snippets that a stream waits for a better candidate.

    def __post_init__(self) -> None:
        if not (0 < self.shortest <= self.longest and self.look_ahead >= 1 and self.hold >= 0):
            raise ValueError(f"impossible {self}")

    @classmethod
    def for_actions(
        cls,
        lengths: np.ndarray,
        look_ahead: int | None = None,
        limit: float = LONGEST_CANDIDATE,
        unnoticed: float = 0,
    ) -> "AnchorGrid":
        """Covers these actions with room to spare. Looks ahead a fifth of a typical one.

        It looks as far as a third, where that is within a delay that goes `unnoticed`.
        """
        lengths = np.minimum(lengths, limit / _LENGTH_GROWTH)
        if look_ahead is None:
            typical = float(np.median(lengths))
            look_ahead = max(4, round(typical / 5), round(min(typical / 3, unnoticed)))
        shortest = max(1.0, float(lengths.min()) / _LENGTH_GROWTH)
        longest = max(shortest, float(lengths.max()) * _LENGTH_GROWTH)
        return cls(shortest, longest, look_ahead, hold=look_ahead // 2)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        steps = math.ceil(math.log(self.longest / self.shortest, _LENGTH_GROWTH))
        return np.geomspace(self.shortest, self.longest, steps + 1)

    @property
    def strides(self) -> np.ndarray:
        """For each length, the snippets from one candidate's end to the next's."""
        return np.maximum(1, self.lengths // _ENDS_PER_LENGTH)

    @property
    def reach(self) -> int:
        """The most snippets that the stages of one candidate touch."""
        return math.ceil(self.longest * (1 + CONTEXT)) + self.look_ahead

    def candidates(self, first_end: int, last_end: int) -> np.ndarray:
        """The spans [N, 2] that end from `first_end` to `last_end` inclusive, in order of end.

        One may begin a little before the video, so that an action at its very start is covered.
        """
        ends, lengths = np.arange(first_end, last_end + 1)[:, None], self.lengths
        wanted = (ends % self.strides == 0) & (ends * _LENGTH_GROWTH >= lengths)
        end_index, length_index = np.nonzero(wanted)
        kept_ends = ends[end_index, 0]
        return np.stack([kept_ends - lengths[length_index], kept_ends], -1)

    def are_coarse(self, candidates: np.ndarray) -> np.ndarray:
        """Which [N] lie on a sparser grid, with every other length and a fifth of the ends."""
        starts, ends = candidates.T
        index = np.searchsorted(self.lengths, ends - starts - 1e-6)
        strides = self.strides
        strides = strides * np.maximum(
            1, np.round(self.lengths / _COARSE_ENDS_PER_LENGTH / strides)
        )
        return (index % 2 == 0) & (ends % strides[index] == 0)
