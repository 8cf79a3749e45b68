"""Which classes happen at the same time and which exclude each other, as the labels show it."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ssn_tf.core.segments import Segments

_STRAY_SHARE = 0.02  # Of a class's actions, which may lie in another's by a labeller's slip.
_TELLING = 3.0  # Where chance would give this many coincidences, their absence is no accident.


@dataclasses.dataclass(frozen=True)
class Relations:
    """Two classes share a softmax unless they coincide. If `exclusive`, their events keep apart."""

    coinciding: Sequence[Sequence[str]] = ()  # Pairs.
    exclusive: bool = False

    @classmethod
    def of(cls, videos: Iterable[tuple[Segments, float]], classes: Sequence[str]) -> "Relations":
        """From each video's actions and its length.

        Two actions coincide if one's middle lies in the other, so sloppy borders do not count.
        """
        seen, by_chance = np.zeros((2, len(classes), len(classes)))
        totals = np.zeros(len(classes))
        for actions, length in videos:
            counts = np.bincount(actions.classes, None, len(classes))
            totals += counts
            for label in np.flatnonzero(counts):
                starts, ends = np.sort(actions.spans[actions.classes == label], axis=0).T
                middles = actions.spans.mean(axis=1)
                is_inside = starts.searchsorted(middles) > ends.searchsorted(middles, "right")
                seen[label] += np.bincount(actions.classes, is_inside, len(classes))
                by_chance[label] += counts * min(1, (ends - starts).sum() / length)
        seen, by_chance = (np.triu(np.maximum(each, each.T), 1) for each in (seen, by_chance))
        together = seen > _STRAY_SHARE * np.minimum.outer(totals, totals)
        if together.any():  # Then any pair may, unless it had its chances.
            together |= np.triu(by_chance < _TELLING, 1)
        pairs = tuple((classes[first], classes[second]) for first, second in np.argwhere(together))
        return cls(pairs, bool(by_chance[~together].sum() >= _TELLING))

    @classmethod
    def from_json(cls, saved: Mapping[str, Any] | None) -> "Relations":
        if not saved:
            return cls()
        return cls(tuple((a, b) for a, b in saved["coinciding"]), bool(saved["exclusive"]))

    def competing(self, classes: Sequence[str]) -> np.ndarray:
        """[K, K]: 1 where two classes share a softmax, as each does with itself."""
        return np.array([[not self._coincide(a, b) for a in classes] for b in classes], np.float32)

    def are_rivals(self, first: str, second: str) -> bool:
        """Whether one subject cannot have events of both at once."""
        return first == second or (self.exclusive and not self._coincide(first, second))

    def _coincide(self, first: str, second: str) -> bool:
        return bool(self.coinciding) and (first.casefold(), second.casefold()) in self._pairs

    @functools.cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        """In any letter case, since `evaluate` spells a class as its labels do."""
        pairs = {(first.casefold(), second.casefold()) for first, second in self.coinciding}
        return pairs | {(second, first) for first, second in pairs}


ONE_SOFTMAX = Relations()  # As in the paper. Only events of one class keep apart.
