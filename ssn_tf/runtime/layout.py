"""Where the heads' outputs lie in a response, and what else it takes to make events of them."""

import dataclasses
from typing import Any, Literal, get_args

import numpy as np

from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import Pyramid

Mode = Literal["stream", "offline"]
MODES: tuple[Mode, ...] = get_args(Mode)

Candidates = Literal["grid", "sliding", "tag"]


@dataclasses.dataclass(frozen=True)
class HeadLayout:
    """For K classes, a snippet's response is, in this order:

    - for each part that the activity classifier sees, K + 1 logits, background first;
    - for each part of the pyramid, K completeness logits and K pairs of regression outputs;
    - for TAG, the actionness logits, background first.
    """

    classes: tuple[str, ...]
    grid: Grid
    anchors: AnchorGrid
    pyramid: Pyramid
    activity_parts: int  # The activity classifier sees this many of the pyramid's first parts.
    bias: np.ndarray  # [K + 1 activity, K completeness, 2K regression], added after pooling.
    candidates: Candidates = "grid"  # Offline. A stream always takes the grid's.

    def __post_init__(self) -> None:
        if self.bias.shape != (4 * len(self.classes) + 1,):
            raise ValueError(f"{self.bias.size} biases do not fit {len(self.classes)} classes")
        if self.candidates not in get_args(Candidates):
            raise ValueError(f"unknown candidates {self.candidates!r}")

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
        )
