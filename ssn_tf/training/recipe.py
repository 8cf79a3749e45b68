"""The settings that decide what is learnt. Each is a flag of `train`."""

import dataclasses
from typing import Annotated, Literal

from ssn_tf.core.errors import InputError, require
from ssn_tf.video.snippets import STREAMS


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    encoder: Annotated[
        Literal["mobilenetv3_small", "mobilenetv3_large"], "The pretrained network for snippets."
    ] = "mobilenetv3_small"
    encoder_weights: Annotated[
        str | None,
        "A model's name on Hugging Face, or a local .safetensors file, in timm's layout. "
        "By default, the encoder's ImageNet weights.",
    ] = None
    streams: Annotated[
        tuple[str, ...], "The streams to train. One that does not help on validation is dropped."
    ] = STREAMS
    look_ahead_s: Annotated[
        float | None,
        "Seconds seen after an action's end before it is scored; a stream reports it half as "
        "long again after that. By default, chosen from the actions' lengths.",
    ] = None
    channels: Annotated[int, "The width of the causal block."] = 64
    dilations: Annotated[tuple[int, ...], "One for each layer of the causal block."] = (1, 2, 4)
    views: Annotated[
        int | None,
        "Versions of each training video to encode, all but the first altered at random. "
        "By default up to 4, and fewer for a large set.",
    ] = None
    steps: Annotated[int | None, "Updates. By default 4 an action, and at least 600."] = None
    batch_size: Annotated[int, "Windows an update, over all devices together."] = 8
    learning_rate: Annotated[float, "The peak of AdamW's one-cycle schedule."] = 3e-3
    weight_decay: Annotated[float, "AdamW's weight decay."] = 0.05
    dropout: Annotated[float, "The share of feature channels hidden in each window."] = 0.5
    seed: Annotated[int, "Decides the first weights, the views and the examples."] = 0

    def __post_init__(self) -> None:
        if not self.streams or sorted(self.streams) != sorted(set(self.streams) & set(STREAMS)):
            raise InputError(f"--streams must be one or more of {','.join(STREAMS)}.")
        for name in ("look_ahead_s", "channels", "views", "steps", "batch_size", "learning_rate"):
            value = getattr(self, name)
            require(value is None or 0 < value < 1e9, f"--{name} must be a number above 0.")
        require(min(self.dilations, default=0) > 0, "--dilations must be like 1,2,4.")
        require(0 <= self.dropout < 1, "--dropout must be at least 0 and below 1.")
        require(self.weight_decay >= 0, "--weight_decay must not be negative.")
        require(0 <= self.seed < 2**32, "--seed must be from 0 to 4294967295.")
