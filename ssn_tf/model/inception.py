"""Inception-v3 (Szegedy et al., 2016), the paper's encoder, with weights in timm's layout."""

import dataclasses

import keras

from ssn_tf.model.pretrained import Pretrained, Weights
from ssn_tf.model.types import Tensor


def inception_v3(images: Tensor, weights: Weights) -> Tensor:
    net = Pretrained(weights, mean=[0.5] * 3, deviation=[0.5] * 3, epsilon=1e-3)
    x = net.stem(images, "Conv2d_1a_3x3.conv", "Conv2d_1a_3x3.bn", "relu", pad=False)
    x = _unit(_unit(x, net, "Conv2d_2a_3x3", pad=False), net, "Conv2d_2b_3x3")
    x = _unit(keras.layers.MaxPooling2D(3, 2)(x), net, "Conv2d_3b_1x1")
    x = keras.layers.MaxPooling2D(3, 2)(_unit(x, net, "Conv2d_4a_3x3", pad=False))
    for name in ("5b", "5c", "5d"):
        block = _Block(x, net, name)
        x = block.keeping_size(block.chain("5x5", "12"), block.chain("3x3dbl", "123"))
    block = _Block(x, net, "6a")
    x = block.halving(block.halve(x, "3x3"), block.halve(block.chain("3x3dbl", "12"), "3x3dbl_3"))
    for name in ("6b", "6c", "6d", "6e"):
        block = _Block(x, net, name)
        x = block.keeping_size(block.chain("7x7", "123"), block.chain("7x7dbl", "12345"))
    block = _Block(x, net, "7a")
    x = block.halving(
        block.halve(block.chain("3x3", "1"), "3x3_2"),
        block.halve(block.chain("7x7x3", "123"), "7x7x3_4"),
    )
    for name in ("7b", "7c"):
        block = _Block(x, net, name)
        x = block.keeping_size(
            *block.fork(block.chain("3x3", "1"), "3x3_2"),
            *block.fork(block.chain("3x3dbl", "12"), "3x3dbl_3"),
        )
    return keras.layers.GlobalAveragePooling2D()(x)


@dataclasses.dataclass(frozen=True)
class _Block:
    """Parallel branches on one input, side by side in the output."""

    inputs: Tensor
    net: Pretrained
    name: str

    def chain(self, branch: str, numbers: str) -> Tensor:
        x = self.inputs
        for number in numbers:
            x = self._unit(x, f"{branch}_{number}")
        return x

    def fork(self, x: Tensor, unit: str) -> list[Tensor]:
        return [self._unit(x, unit + side) for side in "ab"]

    def halve(self, x: Tensor, unit: str) -> Tensor:
        return self._unit(x, unit, stride=2)

    def keeping_size(self, *branches: Tensor) -> Tensor:
        # PyTorch counts the padding in the average, which "same" would not.
        pooled = keras.layers.AveragePooling2D(3, 1)(keras.layers.ZeroPadding2D(1)(self.inputs))
        first, last = self._unit(self.inputs, "1x1"), self._unit(pooled, "_pool")
        return keras.layers.Concatenate()([first, *branches, last])

    def halving(self, *branches: Tensor) -> Tensor:
        return keras.layers.Concatenate()([*branches, keras.layers.MaxPooling2D(3, 2)(self.inputs)])

    def _unit(self, x: Tensor, unit: str, stride: int = 1) -> Tensor:
        return _unit(x, self.net, f"Mixed_{self.name}.branch{unit}", stride, pad=stride == 1)


def _unit(x: Tensor, net: Pretrained, name: str, stride: int = 1, pad: bool = True) -> Tensor:
    return net.convolution(x, f"{name}.conv", f"{name}.bn", "relu", stride, pad)
