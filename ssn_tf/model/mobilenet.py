"""MobileNetV3 (Howard et al., 2019) as a snippet encoder, with weights in timm's layout.

It stops at stride 16, after the expansion that opens the last stage. The later layers know
ImageNet's objects rather than motion: they cost time and overfit small sets.
"""

import dataclasses
from collections.abc import Mapping

import keras
import numpy as np

from ssn_tf.model.types import Tensor

_MEAN = 255 * np.array([0.485, 0.456, 0.406])
_DEVIATION = 255 * np.array([0.229, 0.224, 0.225])
_BATCH_NORM_EPSILON = 1e-5


@dataclasses.dataclass(frozen=True)
class Stage:
    blocks: int
    stride: int
    activation: str


SMALL = (
    Stage(1, 2, "relu"),
    Stage(2, 2, "relu"),
    Stage(3, 2, "hard_silu"),
    Stage(2, 1, "hard_silu"),
)
LARGE = (
    Stage(1, 1, "relu"),
    Stage(2, 2, "relu"),
    Stage(3, 2, "relu"),
    Stage(4, 2, "hard_silu"),
    Stage(2, 1, "hard_silu"),
)


def build_mobilenet(
    stages: tuple[Stage, ...], weights: Mapping[str, np.ndarray], image_size: int, name: str
) -> keras.Model:
    """Images [N, H, W, 3] from 0 to 255, to each channel's mean and then its maximum [N, D].

    The widths, the kernel sizes and which blocks have a gate are read from the weights.
    """
    images = keras.Input((image_size, image_size, 3), name="images")
    # Arithmetic broadcast over three channels at a time costs as much as all the convolutions. So
    # the mean is taken off a whole row at once, and the first kernel does the dividing.
    x = images - np.tile(_MEAN, (image_size, 1)).astype(np.float32)
    stem = weights["conv_stem.weight"] / _DEVIATION[:, None, None]
    weights = {**weights, "conv_stem.weight": stem}
    x = _convolution(x, weights, "conv_stem", "bn1", "hard_silu", stride=2)
    for number, stage in enumerate(stages):
        if f"blocks.{number}.{stage.blocks}.conv_dw.weight" in weights:
            raise ValueError(f"stage {number} has more than {stage.blocks} blocks")
        for block in range(stage.blocks):
            stride = stage.stride if block == 0 else 1
            x = _block(x, weights, f"blocks.{number}.{block}", stage.activation, stride)
    last = f"blocks.{len(stages)}.0"
    x = _convolution(x, weights, f"{last}.conv_pw", f"{last}.bn1", "hard_silu")
    pooled = [keras.layers.GlobalAveragePooling2D()(x), keras.layers.GlobalMaxPooling2D()(x)]
    return keras.Model(images, keras.layers.Concatenate()(pooled), name=name)


def _block(
    inputs: Tensor, weights: Mapping[str, np.ndarray], name: str, activation: str, stride: int
) -> Tensor:
    """An inverted residual. The network's first has no expansion."""
    x, expands = inputs, f"{name}.conv_pwl.weight" in weights
    norms = (f"{name}.bn{number}" for number in (1, 2, 3))
    if expands:
        x = _convolution(x, weights, f"{name}.conv_pw", next(norms), activation)
    x = _convolution(x, weights, f"{name}.conv_dw", next(norms), activation, stride)
    if f"{name}.se.conv_reduce.weight" in weights:
        gate = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
        gate = _convolution(gate, weights, f"{name}.se.conv_reduce", None, "relu")
        x = x * _convolution(gate, weights, f"{name}.se.conv_expand", None, "hard_sigmoid")
    x = _convolution(x, weights, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))
    return x + inputs if stride == 1 and x.shape == inputs.shape else x


def _convolution(
    x: Tensor,
    weights: Mapping[str, np.ndarray],
    name: str,
    norm: str | None,
    activation: str | None = None,
    stride: int = 1,
) -> Tensor:
    """A convolution with its batch norm, which SSN keeps frozen, folded in."""
    kernel = weights[f"{name}.weight"].astype(np.float32)  # [out, in, height, width]
    if norm:
        variance = weights[f"{norm}.running_var"].astype(np.float32) + _BATCH_NORM_EPSILON
        scale = weights[f"{norm}.weight"] / np.sqrt(variance)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        kernel = kernel * scale[:, None, None, None]
    else:
        bias = weights[f"{name}.bias"]
    size = kernel.shape[-1]
    if stride > 1:  # PyTorch pads both sides alike, where "same" would pad the far side more.
        x = keras.layers.ZeroPadding2D(size // 2)(x)
    options = {
        "kernel_size": size,
        "strides": stride,
        "padding": "valid" if stride > 1 else "same",
        "activation": activation,
        "name": name.replace(".", "_"),
    }
    if name.endswith("conv_dw"):
        layer, kernel = keras.layers.DepthwiseConv2D(**options), kernel.transpose(2, 3, 0, 1)
    else:
        layer, kernel = keras.layers.Conv2D(len(kernel), **options), kernel.transpose(2, 3, 1, 0)
    x = layer(x)
    layer.set_weights([kernel, bias])
    return x
