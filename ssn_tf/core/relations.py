"""Which classes happen at the same time and which exclude each other."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Relations:
    """Two classes share a softmax unless they coincide. If `exclusive`, their events keep apart."""

    coinciding: Sequence[Sequence[str]] = ()  # Pairs.
    exclusive: bool = False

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
