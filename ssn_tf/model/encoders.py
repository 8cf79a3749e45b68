"""The pretrained encoders, and where their weights come from."""

import dataclasses
import functools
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


@dataclasses.dataclass(frozen=True)
class Architecture:
    build: Callable[[Tensor, Weights], Tensor]
    weights: str  # On Hugging Face.


ENCODERS = {
    "mobilenetv3_small": Architecture(
        functools.partial(mobilenet.mobilenet, mobilenet.SMALL),
        "timm/mobilenetv3_small_100.lamb_in1k",
    ),
    "mobilenetv3_large": Architecture(
        functools.partial(mobilenet.mobilenet, mobilenet.LARGE),
        "timm/mobilenetv3_large_100.ra_in1k",
    ),
    "resnet50": Architecture(resnet50, "timm/resnet50.a1_in1k"),
    "inception_v3": Architecture(inception_v3, "timm/inception_v3.tv_in1k"),
}


def find_weights(encoder: str, weights: str | None = None) -> Path:
    """A local safetensors file, or a model on Hugging Face, which is downloaded once."""
    name = weights or ENCODERS[encoder].weights
    if Path(name).is_file():
        return Path(name)
    if name.endswith(".safetensors"):
        raise InputError(f"{name} is not a file. Correct --encoder_weights.")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except (OSError, ValueError) as error:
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
