"""How a span is cut into stages and parts (sections 3.1 and 3.2). All units are snippets.

     start               end
|------|------------------|------|
starting      course       ending
       |---------|--------|            the second level
       |-|                |-|          the edges, if any
"""

import dataclasses
import functools
from typing import Any

import numpy as np

CONTEXT = 0.5  # The starting and ending stages, as a share of the course.


@dataclasses.dataclass(frozen=True)
class Pyramid:
    """The defaults are the paper's (1,2)-1.

    An edge is a part of fixed length just after a border. There, a temporal model has seen both
    sides, and its verdict is not diluted by the length of the span.
    """

    levels: tuple[int, ...] = (1, 2)  # The parts in each level of the course.
    context: bool = True
    edge: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(self.levels))  # JSON gives a list.

    @property
    def course_parts(self) -> int:
        return sum(self.levels)

    def __len__(self) -> int:
        return self.course_parts + 2 * self.context + 2 * bool(self.edge)

    def parts(self, spans: Any, look_ahead: int, ops: Any = np) -> Any:
        """Spans [..., 2] to [..., parts, 2]: the course by level, the context, and the edges.

        Nothing reaches further than `look_ahead` past the end, so a stream need not wait for more.
        `ops` is NumPy or `keras.ops`: training and serving share this one definition.
        """
        start, end = spans[..., :1, None], spans[..., 1:, None]
        shares, is_edge = self._layout
        borders = start + (end - start) * shares + is_edge * min(self.edge, look_ahead)
        return ops.minimum(borders, end + look_ahead)

    @functools.cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's borders [parts, 2] as shares of the span, and which lie an edge later."""
        shares = [(n / count, (n + 1) / count) for count in self.levels for n in range(count)]
        shares += [(-CONTEXT, 0), (1, 1 + CONTEXT)] * self.context
        edges = [(0, 0), (1, 1)] * bool(self.edge)
        is_edge = [(0, 0)] * len(shares) + [(0, 1)] * len(edges)
        return np.array([*shares, *edges], np.float32), np.array(is_edge, np.float32)
