"""The network, in Keras: backbones, the temporal model, STPP, heads and losses."""

from typing import Any

Tensor = Any  # A tensor of whichever library Keras runs on.
Shape = tuple[Any, ...]
