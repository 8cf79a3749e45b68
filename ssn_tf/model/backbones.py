"""The image backbones, with weights in timm's layout. `BACKBONES` lists them."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssn_tf.core.errors import InputError
from ssn_tf.model import Tensor

if TYPE_CHECKING:
    from ssn_tf.model.pretrained import Pretrained

_RESNET_BLOCKS = (3, 4, 6, 3)
_FILE = "model.safetensors"


Stages = tuple[tuple[int, int, str], ...]  # Of MobileNet: blocks, stride and activation.
SMALL = (1, 2, "relu"), (2, 2, "relu"), (3, 2, "hard_silu"), (2, 1, "hard_silu")
LARGE = (1, 1, "relu"), (2, 2, "relu"), (3, 2, "relu"), (4, 2, "hard_silu"), (2, 1, "hard_silu")


def mobilenet(stages: Stages, images: Tensor, net: "Pretrained") -> Tensor:
    """MobileNetV3 (Howard et al., 2019): each channel's mean, and then its maximum.

    It stops at stride 16, after the expansion that opens the last stage. The later layers know
    ImageNet's objects rather than motion: they cost time and overfit small sets.
    """
    x = net.stem(images, "conv_stem", "bn1", "hard_silu", pad=True)
    for stage, (blocks, stride, activation) in enumerate(stages):
        if f"blocks.{stage}.{blocks}.conv_dw.weight" in net.weights:
            raise ValueError(f"stage {stage} has more than {blocks} blocks")
        for block in range(blocks):
            name = f"blocks.{stage}.{block}"
            x = _inverted_residual(x, net, name, activation, 1 if block else stride)
    last = f"blocks.{len(stages)}.0"
    x = net.convolution(x, f"{last}.conv_pw", f"{last}.bn1", "hard_silu")
    pooled = [net.layers.GlobalAveragePooling2D()(x), net.layers.GlobalMaxPooling2D()(x)]
    return net.layers.Concatenate()(pooled)


def _inverted_residual(
    inputs: Tensor, net: "Pretrained", name: str, activation: str, stride: int
) -> Tensor:
    """An inverted residual. The network's first has no expansion."""
    x, expands = inputs, f"{name}.conv_pwl.weight" in net.weights
    norms = (f"{name}.bn{number}" for number in (1, 2, 3))
    if expands:
        x = net.convolution(x, f"{name}.conv_pw", next(norms), activation)
    x = net.convolution(x, f"{name}.conv_dw", next(norms), activation, stride)
    if f"{name}.se.conv_reduce.weight" in net.weights:
        gate = net.layers.GlobalAveragePooling2D(keepdims=True)(x)
        gate = net.convolution(gate, f"{name}.se.conv_reduce", None, "relu")
        x = x * net.convolution(gate, f"{name}.se.conv_expand", None, "hard_sigmoid")
    x = net.convolution(x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))
    return x + inputs if stride == 1 and x.shape == inputs.shape else x


def resnet50(images: Tensor, net: "Pretrained") -> Tensor:
    """ResNet-50 (He et al., 2016)."""
    x = net.stem(images, "conv1", "bn1", "relu", pad=True)
    x = net.layers.MaxPooling2D(3, 2)(net.layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate(_RESNET_BLOCKS, 1):
        if f"layer{stage}.{blocks}.conv1.weight" in net.weights:
            raise ValueError(f"stage {stage} has more than {blocks} blocks")
        for block in range(blocks):
            stride = 2 if block == 0 and stage > 1 else 1
            x = _bottleneck(x, net, f"layer{stage}.{block}", stride)
    return net.layers.GlobalAveragePooling2D()(x)


def _bottleneck(inputs: Tensor, net: "Pretrained", name: str, stride: int) -> Tensor:
    x = net.convolution(inputs, f"{name}.conv1", f"{name}.bn1", "relu")
    x = net.convolution(x, f"{name}.conv2", f"{name}.bn2", "relu", stride)
    x = net.convolution(x, f"{name}.conv3", f"{name}.bn3")
    if x.shape != inputs.shape:
        shortcut = f"{name}.downsample"
        inputs = net.convolution(inputs, f"{shortcut}.0", f"{shortcut}.1", stride=stride)
    return net.layers.ReLU()(x + inputs)


def inception_v3(images: Tensor, net: "Pretrained") -> Tensor:
    """Inception-v3 (Szegedy et al., 2016), the paper's backbone."""
    x = net.stem(images, "Conv2d_1a_3x3.conv", "Conv2d_1a_3x3.bn", "relu", pad=False)
    x = _unit(_unit(x, net, "Conv2d_2a_3x3", pad=False), net, "Conv2d_2b_3x3")
    x = _unit(net.layers.MaxPooling2D(3, 2)(x), net, "Conv2d_3b_1x1")
    x = net.layers.MaxPooling2D(3, 2)(_unit(x, net, "Conv2d_4a_3x3", pad=False))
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
    return net.layers.GlobalAveragePooling2D()(x)


@dataclasses.dataclass(frozen=True)
class _Block:
    """Parallel branches on one input, side by side in the output."""

    inputs: Tensor
    net: "Pretrained"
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
        layers = self.net.layers
        # PyTorch counts the padding in the average, which "same" would not.
        pooled = layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D(1)(self.inputs))
        first, last = self._unit(self.inputs, "1x1"), self._unit(pooled, "_pool")
        return layers.Concatenate()([first, *branches, last])

    def halving(self, *branches: Tensor) -> Tensor:
        pooled = self.net.layers.MaxPooling2D(3, 2)(self.inputs)
        return self.net.layers.Concatenate()([*branches, pooled])

    def _unit(self, x: Tensor, unit: str, stride: int = 1) -> Tensor:
        return _unit(x, self.net, f"Mixed_{self.name}.branch{unit}", stride, pad=stride == 1)


def _unit(x: Tensor, net: "Pretrained", name: str, stride: int = 1, pad: bool = True) -> Tensor:
    return net.convolution(x, f"{name}.conv", f"{name}.bn", "relu", stride, pad)


@dataclasses.dataclass(frozen=True)
class Backbone:
    build: Callable[[Tensor, "Pretrained"], Tensor]
    weights: str  # On Hugging Face.
    revision: str
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Fields of `Pretrained`.
    smallest_image: int = 32


# Its kernels are tiny and its norms multiply by up to 2,000, so any step on them would diverge.
_MOBILENET = {"folded": True}

BACKBONES = {
    "mobilenetv3_small": Backbone(
        functools.partial(mobilenet, SMALL),
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        _MOBILENET,
    ),
    "mobilenetv3_large": Backbone(
        functools.partial(mobilenet, LARGE),
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        _MOBILENET,
    ),
    "resnet50": Backbone(
        resnet50, "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"
    ),
    "inception_v3": Backbone(
        inception_v3,
        "timm/inception_v3.tv_in1k",
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        {"mean": [0.5] * 3, "deviation": [0.5] * 3, "epsilon": 1e-3},
        smallest_image=75,
    ),
}


def find_weights(encoder: str, weights: str | None = None) -> Path:
    """A local safetensors file, or a model on Hugging Face, which is downloaded once."""
    import huggingface_hub

    name = weights or BACKBONES[encoder].weights
    if (path := Path(name).expanduser()).is_file():
        return path
    is_model_name = re.fullmatch(r"(\w[\w.\-]*/)?\w[\w.\-]*", name) and not path.exists()
    if not is_model_name or path.suffix in (".safetensors", ".bin", ".pt", ".pth", ".h5"):
        raise InputError(f"{name} is not a file. Correct --encoder_weights.")
    revision = {each.weights: each.revision for each in BACKBONES.values()}.get(name)
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, _FILE, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(name, _FILE, revision=revision))
    except Exception as error:  # Its HTTP library's errors have no narrower base in common.
        raise InputError(
            f"Could not download model.safetensors of '{name}' from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, or fetch the file "
            "elsewhere and give its path as --encoder_weights."
        ) from error
