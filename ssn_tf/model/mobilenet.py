"""MobileNetV3 (Howard et al., 2019) as a snippet encoder, with weights in timm's layout.

It stops at stride 16, after the expansion that opens the last stage. The later layers know
ImageNet's objects rather than motion: they cost time and overfit small sets.
"""

import dataclasses

import keras

from ssn_tf.model.pretrained import Pretrained, Weights
from ssn_tf.model.types import Tensor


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


def mobilenet(stages: tuple[Stage, ...], images: Tensor, weights: Weights) -> Tensor:
    """Each channel's mean, and then its maximum. The weights say which blocks have a gate."""
    # Its kernels are tiny and its norms multiply by up to 2,000, so any step on them diverges.
    net = Pretrained(weights, folded=True)
    x = net.stem(images, "conv_stem", "bn1", "hard_silu", pad=True)
    for number, stage in enumerate(stages):
        if f"blocks.{number}.{stage.blocks}.conv_dw.weight" in weights:
            raise ValueError(f"stage {number} has more than {stage.blocks} blocks")
        for block in range(stage.blocks):
            stride = stage.stride if block == 0 else 1
            x = _block(x, net, f"blocks.{number}.{block}", stage.activation, stride)
    last = f"blocks.{len(stages)}.0"
    x = net.convolution(x, f"{last}.conv_pw", f"{last}.bn1", "hard_silu")
    pooled = [keras.layers.GlobalAveragePooling2D()(x), keras.layers.GlobalMaxPooling2D()(x)]
    return keras.layers.Concatenate()(pooled)


def _block(inputs: Tensor, net: Pretrained, name: str, activation: str, stride: int) -> Tensor:
    """An inverted residual. The network's first has no expansion."""
    x, expands = inputs, f"{name}.conv_pwl.weight" in net.weights
    norms = (f"{name}.bn{number}" for number in (1, 2, 3))
    if expands:
        x = net.convolution(x, f"{name}.conv_pw", next(norms), activation)
    x = net.convolution(x, f"{name}.conv_dw", next(norms), activation, stride)
    if f"{name}.se.conv_reduce.weight" in net.weights:
        gate = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
        gate = net.convolution(gate, f"{name}.se.conv_reduce", None, "relu")
        x = x * net.convolution(gate, f"{name}.se.conv_expand", None, "hard_sigmoid")
    x = net.convolution(x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))
    return x + inputs if stride == 1 and x.shape == inputs.shape else x
