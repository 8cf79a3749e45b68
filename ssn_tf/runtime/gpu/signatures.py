"""The inputs and outputs of a bundle's graphs, and the shapes that their engines are built for."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ssn_tf.runtime.backends import BATCH
from ssn_tf.runtime.bundle import Bundle, Graph

Shapes = Mapping[str, tuple[int, ...]]

# An engine's optimisation profiles: for any shape, and for exactly one snippet of one stream.
ANY_SHAPE, ONE_SNIPPET = 0, 1


@dataclasses.dataclass(frozen=True)
class Signature:
    dtype: type  # Of the inputs. Outputs are float32 in every precision.
    smallest: Shapes
    usual: Shapes
    largest: Shapes
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, bundle: Bundle, graph: Graph) -> "Signature":
        if graph == "encoder":
            snippet, batch = ({"snippets": (n, *bundle.snippet_shape)} for n in (1, BATCH))
            return cls(np.uint8, snippet, batch, batch, ("features",))
        one, usual, most = (
            {
                "features": (streams, time, bundle.feature_size),
                "state": (streams, *bundle.state_shape),
            }
            for streams, time in ((1, 1), (1, BATCH), (BATCH, BATCH))
        )
        return cls(np.float32, one, usual, most, ("responses", "next_state"))

    @property
    def profiles(self) -> list[tuple[Shapes, Shapes, Shapes]]:
        """The least, best and most shapes, for ANY_SHAPE and ONE_SNIPPET."""
        return [(self.smallest, self.usual, self.largest), (self.smallest,) * 3]
