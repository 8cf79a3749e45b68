"""The temporal models, which tell each snippet of those before it and, offline, after it."""

import abc
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from ssn_tf.model import Shape, Tensor


class TemporalModel(keras.layers.Layer, abc.ABC):
    """All that the rest of the network knows of one. It must not look ahead."""

    channels: int  # Of its output, and of the input's embedding.

    @property
    @abc.abstractmethod
    def state_shape(self) -> tuple[int, int]:
        """Of one source's state between calls of `step`, which is zeros at first."""

    @abc.abstractmethod
    def call(self, features: Tensor, offset: Tensor = 0.0) -> Tensor:
        """[batch, time, D] to [batch, time, channels]. `offset` is added to the embedding."""

    @abc.abstractmethod
    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The same, going on from a state [batch, *state_shape]. Returns the next state too."""


class TCN(keras.layers.Layer, abc.ABC):
    """A projection, then residual kernel-3 convolutions.

    Each convolution is a dense layer over three shifted views. That exports as plain matrix
    products, and lets the rows that it needs from the past come in as state.
    """

    def __init__(self, channels: int, dilations: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels, self.dilations = channels, tuple(dilations)
        self.projection = keras.layers.Dense(channels, name="projection", dtype=self.dtype_policy)
        self.convolutions = [
            keras.layers.Dense(channels, "silu", name=f"convolution_{i}", dtype=self.dtype_policy)
            for i in range(len(self.dilations))
        ]

    def build(self, input_shape: Shape) -> None:
        self.projection.build(input_shape)
        for convolution in self.convolutions:
            convolution.build((None, None, 3 * self.channels))

    def call(self, features: Tensor, offset: Tensor = 0.0) -> Tensor:
        x = self.projection(features) + offset
        for dilation, convolution in zip(self.dilations, self.convolutions, strict=True):
            x = x + convolution(ops.concatenate([*self._neighbours(x, dilation), x], axis=-1))
        return x

    @abc.abstractmethod
    def _neighbours(self, x: Tensor, dilation: int) -> tuple[Tensor, Tensor]: ...


@keras.saving.register_keras_serializable("ssn_tf")
class CentredTCN(TCN):
    """For offline mode. It looks as far ahead as back."""

    @property
    def reach(self) -> int:
        return sum(self.dilations)

    def _neighbours(self, x: Tensor, dilation: int) -> tuple[Tensor, Tensor]:
        return _delayed(x, dilation), _advanced(x, dilation)


@keras.saving.register_keras_serializable("ssn_tf", "CausalBlock")  # As saved runs name it.
class CausalTCN(TCN, TemporalModel):
    """It looks only backwards."""

    @property
    def state_shape(self) -> tuple[int, int]:
        return 2 * sum(self.dilations), self.channels

    def _neighbours(self, x: Tensor, dilation: int) -> tuple[Tensor, Tensor]:
        return _delayed(x, 2 * dilation), _delayed(x, dilation)

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        x, used, next_state = self.projection(features), 0, []
        for dilation, convolution in zip(self.dilations, self.convolutions, strict=True):
            rows = ops.concatenate([state[:, used : used + 2 * dilation], x], axis=1)
            used += 2 * dilation
            next_state.append(rows[:, -2 * dilation :])
            taps = [rows[:, : -2 * dilation], rows[:, dilation:-dilation], x]
            x = x + convolution(ops.concatenate(taps, axis=-1))
        return x, ops.concatenate(next_state, axis=1)


def _delayed(x: Tensor, snippets: int) -> Tensor:
    """[batch, time, C], later by so many snippets, with zeros before."""
    padded, time = ops.pad(x, [(0, 0), (snippets, 0), (0, 0)]), x.shape[1]
    # The gradient of a slice, as in `step`, would take a tenth of a training step.
    return padded[:, :-snippets] if time is None else ops.split(padded, [time], axis=1)[0]


def _advanced(x: Tensor, snippets: int) -> Tensor:
    """The same, but earlier, with zeros after."""
    padded = ops.pad(x, [(0, 0), (0, snippets), (0, 0)])
    return padded[:, snippets:] if x.shape[1] is None else ops.split(padded, [snippets], axis=1)[1]
