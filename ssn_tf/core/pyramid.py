"""How a span is cut into stages and parts (sections 3.1 and 3.2). All units are snippets.

     start               end
|------|------------------|------|
starting      course       ending
       |---------|--------|            the second level
       |-|                |-|          the edges, if any
"""

import dataclasses
from typing import Any

import numpy as np

CONTEXT = 0.5  # The starting and ending stages, as a share of the course.


@dataclasses.dataclass(frozen=True)
class Pyramid:
    """The defaults are the paper's (1,2)-1.

    An edge is a part of fixed length just after a border. There, a causal block has seen both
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
        start, end = spans[..., 0], spans[..., 1]
        length = end - start
        parts = [
            (start + length * (index / count), start + length * ((index + 1) / count))
            for count in self.levels
            for index in range(count)
        ]
        if self.context:
            context = length * CONTEXT
            parts += [(start - context, start), (end, end + ops.minimum(context, look_ahead))]
        if self.edge:
            parts += [(border, border + min(self.edge, look_ahead)) for border in (start, end)]
        return ops.stack([ops.stack(borders, -1) for borders in zip(*parts, strict=True)], -1)
