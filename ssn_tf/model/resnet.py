"""ResNet-50 (He et al., 2016) as a snippet encoder, with weights in timm's layout."""

import keras

from ssn_tf.model.pretrained import Pretrained, Weights
from ssn_tf.model.types import Tensor

_BLOCKS = (3, 4, 6, 3)


def resnet50(images: Tensor, weights: Weights) -> Tensor:
    net = Pretrained(weights)
    x = net.stem(images, "conv1", "bn1", "relu", pad=True)
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate(_BLOCKS, 1):
        if f"layer{stage}.{blocks}.conv1.weight" in weights:
            raise ValueError(f"stage {stage} has more than {blocks} blocks")
        for block in range(blocks):
            stride = 2 if block == 0 and stage > 1 else 1
            x = _bottleneck(x, net, f"layer{stage}.{block}", stride)
    return keras.layers.GlobalAveragePooling2D()(x)


def _bottleneck(inputs: Tensor, net: Pretrained, name: str, stride: int) -> Tensor:
    x = net.convolution(inputs, f"{name}.conv1", f"{name}.bn1", "relu")
    x = net.convolution(x, f"{name}.conv2", f"{name}.bn2", "relu", stride)
    x = net.convolution(x, f"{name}.conv3", f"{name}.bn3")
    if x.shape != inputs.shape:
        shortcut = f"{name}.downsample"
        inputs = net.convolution(inputs, f"{shortcut}.0", f"{shortcut}.1", stride=stride)
    return keras.layers.ReLU()(x + inputs)
