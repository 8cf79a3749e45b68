"""Where the heads' outputs lie in a response, and what else it takes to make events of them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np

from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.bouts import BoutLimits
from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.relations import ONE_SOFTMAX, Relations

Mode = Literal["stream", "offline"]
MODES: tuple[Mode, ...] = get_args(Mode)

Candidates = Literal["grid", "sliding", "tag"]


@dataclasses.dataclass(frozen=True)
class OfflineHeads:
    """Where a model has a second network for offline mode, which sees the future too."""

    bias: Sequence[float]
    reach: int  # A response depends on this many snippets to each side.


@dataclasses.dataclass(frozen=True)
class HeadLayout:
    """For K classes, a snippet's response is, in this order:

    - for each part that the activity classifier sees, K + 1 logits, background first;
    - for each part of the pyramid, K completeness logits and K pairs of regression outputs;
    - logits for the snippet alone, background first: TAG's actionness, or K + 1 for the bouts.
    """

    classes: tuple[str, ...]
    grid: Grid
    anchors: AnchorGrid
    pyramid: Pyramid
    activity_parts: int  # The activity classifier sees this many of the pyramid's first parts.
    bias: np.ndarray  # [K + 1 activity, K completeness, 2K regression], added after pooling.
    candidates: Candidates = "grid"  # Offline. A stream always takes the grid's.
    relations: Relations = ONE_SOFTMAX
    bouts: BoutLimits | None = None
    offline: OfflineHeads | None = None

    def __post_init__(self) -> None:
        if self.bias.shape != (4 * len(self.classes) + 1,):
            raise ValueError(f"{self.bias.size} biases do not fit {len(self.classes)} classes")
        if self.candidates not in get_args(Candidates):
            raise ValueError(f"unknown candidates {self.candidates!r}")

    def in_mode(self, mode: Mode) -> "HeadLayout":
        """For the responses of that mode's network."""
        if mode == "stream" or not self.offline:
            return self
        return dataclasses.replace(self, bias=np.array(self.offline.bias, float))

    def likelihoods(self, logits: np.ndarray) -> np.ndarray:
        """[N, K + 1] to P(class) [N, K]: a softmax over it, the background and its competitors."""
        odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=float) + 1e-300
        if not self.relations.coinciding:
            return odds[:, 1:] / odds.sum(axis=1, keepdims=True)
        return odds[:, 1:] / (odds[:, :1] + odds[:, 1:] @ self._competing)

    @functools.cached_property
    def rivals(self) -> np.ndarray:
        """[K, K], as in `Relations`."""
        are_rivals = self.relations.are_rivals
        return np.array([[are_rivals(a, b) for a in self.classes] for b in self.classes])

    @functools.cached_property
    def _competing(self) -> np.ndarray:
        return self.relations.competing(self.classes)

    def split(self, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cuts responses [time, R] into those three. The first two are [time, parts, ...]."""
        classes, time, parts = len(self.classes), len(responses), len(self.pyramid)
        first = self.activity_parts * (classes + 1)
        second = first + parts * 3 * classes
        return (
            responses[:, :first].reshape(time, self.activity_parts, classes + 1),
            responses[:, first:second].reshape(time, parts, 3 * classes),
            responses[:, second:],
        )

    def to_json(self) -> dict[str, Any]:
        """All but the grid, which belongs to the input."""
        return {
            "classes": self.classes,
            "geometry": dataclasses.asdict(self.anchors),
            "pyramid": dataclasses.asdict(self.pyramid),
            "activity_parts": self.activity_parts,
            "bias": self.bias.tolist(),
            "candidates": self.candidates,
            "relations": dataclasses.asdict(self.relations),
            "bouts": self.bouts and dataclasses.asdict(self.bouts),
            "offline": self.offline and dataclasses.asdict(self.offline),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], grid: Grid) -> "HeadLayout":
        return cls(
            tuple(saved["classes"]),
            grid,
            AnchorGrid(**saved["geometry"]),
            Pyramid(**saved["pyramid"]),
            int(saved["activity_parts"]),
            np.array(saved["bias"], float),
            saved["candidates"],
            Relations.from_json(saved.get("relations")),
            BoutLimits(**saved["bouts"]) if saved.get("bouts") else None,
            OfflineHeads(**saved["offline"]) if saved.get("offline") else None,
        )
