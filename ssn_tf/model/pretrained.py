"""Layers made from weights in timm's layout, which every encoder is built of."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors.numpy
from keras import ops

from ssn_tf.core.errors import InputError
from ssn_tf.model import Shape, Tensor
from ssn_tf.model.backbones import BACKBONES

Weights = Mapping[str, np.ndarray]

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@keras.saving.register_keras_serializable("ssn_tf")
class Convolution(keras.layers.Layer):
    """A convolution and its batch norm, which SSN keeps frozen.

    The norm's scale multiplies the kernel, not the output. That gives the same outputs and the
    same gradients for almost no work, and exports as one plain convolution.
    """

    def __init__(
        self,
        kernel_shape: Sequence[int],
        stride: int = 1,
        padding: str = "same",
        depthwise: bool = False,
        normed: bool = True,
        activation: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_shape, self.stride, self.padding = tuple(kernel_shape), stride, padding
        self.depthwise, self.normed, self.activation = depthwise, normed, activation

    def build(self, input_shape: Shape) -> None:
        outputs = self.kernel_shape[2 if self.depthwise else 3]
        scale_shape = (outputs, 1) if self.depthwise else (outputs,)
        self.kernel = self.add_weight(self.kernel_shape, "zeros", autocast=False, name="kernel")
        self.scale = self.add_weight(
            scale_shape, "ones", trainable=False, autocast=False, name="scale"
        )
        self.bias = self.add_weight((outputs,), "zeros", trainable=not self.normed, name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        kernel = ops.cast(self.kernel * self.scale, self.compute_dtype)
        convolve = ops.depthwise_conv if self.depthwise else ops.conv
        outputs = convolve(inputs, kernel, self.stride, self.padding) + self.bias
        return keras.activations.get(self.activation)(outputs)


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """One network's weights, and how it was trained to see pixels from 0 to 1."""

    weights: Weights
    mean: Sequence[float] = IMAGENET_MEAN
    deviation: Sequence[float] = IMAGENET_DEVIATION
    epsilon: float = 1e-5
    folded: bool = False  # Moves each norm's scale into its kernel, which changes only training.

    @property
    def layers(self) -> Any:
        """Keras's, for the backbones, whose table must import without it."""
        return keras.layers

    def stem(self, images: Tensor, name: str, norm: str, activation: str, pad: bool) -> Tensor:
        """The first convolution, of stride 2, on pixels from 0 to 255.

        For other than three channels, each gets the mean of the colours' kernels, as in temporal
        segment networks (Wang et al., 2016), and 128 stands for nothing.
        """
        mean, deviation = (255 * np.array(values) for values in (self.mean, self.deviation))
        kernel = self.weights[f"{name}.weight"] * (deviation.mean() / deviation)[:, None, None]
        _, _, width, channels = images.shape
        if channels != 3:
            kernel = kernel.mean(axis=1, keepdims=True).repeat(channels, axis=1)
            mean = np.full(channels, 128)
        # Arithmetic broadcast over three channels at a time costs as much as all of a small
        # network. So the mean is taken off a whole row at once, and the kernel does the dividing.
        x = images - np.tile(mean, (width, 1)).astype(np.float32)
        adapted = dataclasses.replace(self, weights={**self.weights, f"{name}.weight": kernel})
        return adapted.convolution(x, name, norm, activation, 2, pad, gain=1 / deviation.mean())

    def convolution(
        self,
        x: Tensor,
        name: str,
        norm: str | None,
        activation: str | None = None,
        stride: int = 1,
        pad: bool = True,
        gain: float = 1.0,
    ) -> Tensor:
        """Its widths, its kernel's size and whether it is depthwise are read from the weights."""
        weights = self.weights
        kernel = weights[f"{name}.weight"]  # [out, in, height, width]
        depthwise = kernel.shape[1] == 1
        kernel = kernel.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
        if norm:
            variance = weights[f"{norm}.running_var"].astype(np.float32) + self.epsilon
            scale = weights[f"{norm}.weight"] / np.sqrt(variance)
            bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        else:
            bias = weights[f"{name}.bias"]
            scale = np.ones(len(bias))
        if pad and stride > 1 and len(kernel) > 1:
            # PyTorch pads both sides alike, where "same" would pad the far side more.
            x = keras.layers.ZeroPadding2D(len(kernel) // 2)(x)
        padding = "same" if pad and stride == 1 else "valid"
        name = name.replace(".", "_")
        layer = Convolution(
            kernel.shape, stride, padding, depthwise, bool(norm), activation, name=name
        )
        x = layer(x)
        scale = scale.reshape(layer.scale.shape)
        layer.kernel.assign(kernel * scale if self.folded else kernel)
        layer.scale.assign(gain * (np.ones_like(scale) if self.folded else scale))
        layer.bias.assign(bias)
        return x


def load_encoder(encoder: str, weights: Path, shape: Shape, name: str) -> keras.Model:
    """Images [N, *shape] from 0 to 255, to features [N, D]."""
    backbone, images = BACKBONES[encoder], keras.Input(shape, name="images")
    try:
        net = Pretrained(safetensors.numpy.load_file(weights), **backbone.settings)
        features = backbone.build(images, net)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{weights} does not hold timm's weights for {encoder} ({error!r}). "
            "Check --encoder and --encoder_weights."
        ) from error
    return keras.Model(images, features, name=name)
