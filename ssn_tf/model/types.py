"""Names for what Keras leaves untyped."""

from typing import Any

Tensor = Any  # A tensor of whichever library Keras runs on.
Shape = tuple[Any, ...]
