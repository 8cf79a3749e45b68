"""The pretrained encoders, and where their weights come from."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import keras
import safetensors.numpy

from ssn_tf.core.errors import InputError
from ssn_tf.model import mobilenet
from ssn_tf.model.inception import inception_v3
from ssn_tf.model.pretrained import Weights
from ssn_tf.model.resnet import resnet50
from ssn_tf.model.types import Shape, Tensor

_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Architecture:
    build: Callable[[Tensor, Weights], Tensor]
    weights: str  # On Hugging Face.
    revision: str


ENCODERS = {
    "mobilenetv3_small": Architecture(
        functools.partial(mobilenet.mobilenet, mobilenet.SMALL),
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    ),
    "mobilenetv3_large": Architecture(
        functools.partial(mobilenet.mobilenet, mobilenet.LARGE),
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
    ),
    "resnet50": Architecture(
        resnet50, "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"
    ),
    "inception_v3": Architecture(
        inception_v3, "timm/inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c"
    ),
}


def find_weights(encoder: str, weights: str | None = None) -> Path:
    """A local safetensors file, or a model on Hugging Face, which is downloaded once."""
    name = weights or ENCODERS[encoder].weights
    if (path := Path(name).expanduser()).is_file():
        return path
    is_model_name = re.fullmatch(r"(\w[\w.\-]*/)?\w[\w.\-]*", name) and not path.exists()
    if not is_model_name or path.suffix in (".safetensors", ".bin", ".pt", ".pth", ".h5"):
        raise InputError(f"{name} is not a file. Correct --encoder_weights.")
    revision = {each.weights: each.revision for each in ENCODERS.values()}.get(name)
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


def load_encoder(encoder: str, weights: Path, shape: Shape, name: str) -> keras.Model:
    """Images [N, *shape] from 0 to 255, to features [N, D]."""
    images = keras.Input(shape, name="images")
    try:
        features = ENCODERS[encoder].build(images, safetensors.numpy.load_file(weights))
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{weights} does not hold timm's weights for {encoder} ({error!r}). "
            "Check --encoder and --encoder_weights."
        ) from error
    return keras.Model(images, features, name=name)
