"""The settings that decide what is learnt."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from ssn_tf.core.errors import listing, require
from ssn_tf.labels.relations import Coinciding
from ssn_tf.model.backbones import BACKBONES
from ssn_tf.video.sampling import SUBJECT

WHOLE_PICTURE_STREAMS = "rgb", "difference"
_MOST_PARTS = 32
_MOST_FOLDS = 50


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSettings:
    training: Annotated[
        tuple[Literal["sparse", "dense"], ...],
        "Model: the steps. `sparse` is the paper's: proposals, nine snippets each, linear heads. "
        "`dense` trains a causal TCN and heads on a fixed encoder. `sparse,dense` does both.",
    ] = ("dense",)
    encoder: Annotated[
        str, f"Model: the pretrained backbone for snippets: {', '.join(BACKBONES)}."
    ] = "mobilenetv3_small"
    encoder_weights: Annotated[
        str | None,
        "Model: a model's name on Hugging Face, or a local .safetensors file, in timm's layout. "
        "By default, the encoder's ImageNet weights.",
    ] = None
    streams: Annotated[
        tuple[Literal["rgb", "difference", "flow", "subject"], ...] | None,
        "Model: any of rgb, difference, flow and subject, which is the difference in a crop that "
        "follows each moving thing. By default rgb, difference and, for the dense step alone with "
        "--framing, subject. Of the first three, one that does not help is dropped.",
    ] = None
    look_ahead_s: Annotated[
        float | None,
        "Seconds seen after an action's end before it is scored; a stream reports it half as "
        "long again after that. By default, chosen from the actions' lengths.",
    ] = None
    shortest_s: Annotated[
        float | None, "Model: the shortest candidate. By default, a little under the short actions."
    ] = None
    longest_s: Annotated[
        float | None,
        "Model: the longest candidate. By default, a little over the longest action "
        "that is not left to --states.",
    ] = None
    pyramid: Annotated[tuple[int, ...], "Model: the parts in each level of the course."] = (1, 2)
    context: Annotated[bool, "Model: pools a starting and an ending stage too."] = True
    edge_s: Annotated[float, "Model: also pools this long after the start and after the end."] = 0.0
    standardise: Annotated[
        bool, "Model: gives each feature a mean of 0 and a deviation of about 1."
    ] = True
    views: Annotated[
        int | None,
        "Model: versions of each training video that a fixed encoder sees, all but the first "
        "augmented. By default up to 4, and fewer for a large set.",
    ] = None
    folds: Annotated[
        int | None,
        "Cross-validates the training and validation videos in this many folds. By default 4, "
        "unless the labels have a validation subset. 1 holds out one part instead.",
    ] = None
    seed: Annotated[int, "Decides the first weights, the views and the examples."] = 0
    checkpoint_steps: Annotated[int, "Model: updates from one checkpoint to the next."] = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class DenseSettings:
    channels: Annotated[int, "Dense: the width of the TCN."] = 64
    dilations: Annotated[
        tuple[int, ...] | None,
        "Dense: one for each layer of that TCN. By default 1,2,4 and so on, until it reaches "
        "over the long actions.",
    ] = None
    offline_model: Annotated[
        bool,
        "Dense: trains a second TCN, which sees the future too, for offline mode. Without it, that "
        "mode uses the stream's, and training is quicker.",
    ] = True
    states: Annotated[
        bool,
        "Dense: makes one event of a bout that outlasts the candidates, and holds an event back "
        "while its bout goes on. Without it, a stream's delay is fixed.",
    ] = True
    coinciding: Coinciding = None
    steps: Annotated[
        int | None, "Dense: updates. By default 4 an action, or 2 for --features, and at least 600."
    ] = None
    batch_size: Annotated[int, "Dense: windows an update, over all devices together."] = 8
    learning_rate: Annotated[float, "Dense: the peak of AdamW's one-cycle schedule."] = 3e-3
    weight_decay: Annotated[
        float | None, "Dense: AdamW's weight decay. By default 1, or 0.05 with --noframing."
    ] = None
    incomplete_iou: Annotated[
        float,
        "Dense: a candidate's score is taught to rise from 0 at this overlap to 1 at 0.9. Raise it "
        "if the labels' borders are exact.",
    ] = 0.3
    dropout: Annotated[
        float | None,
        "Dense: the share of features hidden in each window. By default 0.6, or 0.5 with "
        "--noframing, or 0 if there are under 64.",
    ] = None
    blend: Annotated[
        float | None,
        "Dense: the largest share of another window that is mixed into one, so that the model "
        "learns to doubt single snippets. By default 0.6, or 0.7 for --features, or 0 with "
        "--noframing.",
    ] = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class SparseSettings:
    proposals: Annotated[
        Literal["tag", "sliding"], "Sparse: actionness grouping, or sliding windows."
    ] = "tag"
    proposal_file: Annotated[
        Path | None, "Sparse: proposals made elsewhere, as ActivityNet results, in their place."
    ] = None
    actionness: Annotated[
        Literal["binary", "by_class"],
        "Sparse: what TAG groups. `by_class` also parts actions that follow without a pause.",
    ] = "binary"
    end_to_end: Annotated[bool, "Sparse: trains the encoder too."] = True
    mirror: Annotated[
        bool, "Sparse: mirrors half the examples. Switch it off if left and right are two classes."
    ] = True
    pooling: Annotated[
        Literal["average", "max"], "Sparse: inside a part. A `max` run cannot be exported."
    ] = "average"
    classifiers: Annotated[int, "Sparse: 2 for activity and completeness, or 1 for both."] = 2
    incomplete_is_active: Annotated[
        bool,
        "Sparse: the activity classifier learns incomplete proposals as their class, as in Eq. 2. "
        "Switched off, it does not see them.",
    ] = True
    regression: Annotated[bool, "Sparse: learns to move the borders."] = True
    sparse_optimizer: Annotated[
        Literal["adam", "sgd"],
        "Sparse: `sgd`, with momentum, is the paper's. MobileNet needs `adam`.",
    ] = "adam"
    sparse_steps: Annotated[tuple[int, ...], "Sparse: updates, for all streams or each."] = (1000,)
    sparse_learning_rate: Annotated[
        tuple[float, ...],
        "Sparse: the first rate, for all streams or each. On video, SGD warms up to it, and "
        "lowers it in proportion for a batch under 128.",
    ] = (3e-4,)
    sparse_decay_steps: Annotated[
        tuple[int, ...], "Sparse: the rate falls to a tenth this often, for all streams or each."
    ] = (800,)
    sparse_batch_size: Annotated[int, "Sparse: proposals an update, over all devices."] = 128
    sparse_weight_decay: Annotated[
        float, "Sparse: weight decay, as the weight of an L2 penalty under SGD."
    ] = 5e-4
    sparse_dropout: Annotated[float, "Sparse: the share of each snippet's features hidden."] = 0.8


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(SparseSettings, DenseSettings, ModelSettings):
    def __post_init__(self) -> None:
        self._check_numbers()
        object.__setattr__(self, "encoder", self.encoder.lower())
        require(self.encoder in BACKBONES, f"--encoder must be one of {listing(BACKBONES)}.")
        require(
            self.training in (("dense",), ("sparse",), ("sparse", "dense")),
            "--training must be dense, sparse or sparse,dense.",
        )
        require(
            self.folds is None or 1 <= self.folds <= _MOST_FOLDS,
            f"--folds must be from 1 to {_MOST_FOLDS}.",
        )
        require(
            "sparse" not in self.training or (self.folds or 1) == 1,
            "The sparse step is too slow to cross-validate. Leave --folds out.",
        )
        streams = self.streams or WHOLE_PICTURE_STREAMS
        require(len(set(streams)) == len(streams), "--streams must be all different.")
        require(
            "sparse" not in self.training or SUBJECT not in streams,
            "The sparse step cannot follow subjects. Leave subject out of --streams.",
        )
        for name in ("sparse_steps", "sparse_learning_rate", "sparse_decay_steps"):
            require(
                len(getattr(self, name)) in (1, len(streams)) or "sparse" not in self.training,
                f"--{name} needs one value, or one for each of {','.join(streams)}.",
            )
        for name in self.unused:
            step, twin = "sparse" if hasattr(SparseSettings, name) else "dense", f"sparse_{name}"
            remedy = f"Give --{twin}" if hasattr(self, twin) else f"Add --training={step}"
            self._require_default(name, f"is for the {step} step. {remedy}")
        for name in ("pooling", "classifiers", "regression") if "dense" in self.training else ():
            self._require_default(
                name, "cannot be changed for the dense step. Give --training=sparse"
            )

    @property
    def needs_flow(self) -> bool:
        return "flow" in (self.streams or ())

    @property
    def unused(self) -> list[str]:
        """The settings of a step that is not run."""
        steps = {"sparse": SparseSettings, "dense": DenseSettings}
        return [
            field.name
            for step, settings in steps.items()
            for field in dataclasses.fields(settings)
            if step not in self.training
        ]

    def _check_numbers(self) -> None:
        for name in (
            *("look_ahead_s", "longest_s", "pyramid", "views", "channels", "dilations", "steps"),
            *("batch_size", "learning_rate", "sparse_steps", "sparse_learning_rate"),
            *("sparse_decay_steps", "sparse_batch_size", "shortest_s", "checkpoint_steps"),
        ):
            value = getattr(self, name)
            values = value if isinstance(value, tuple) else [1 if value is None else value]
            require(
                all(0 < number < 1e9 for number in values), f"--{name} must be a number above 0."
            )
        for name in ("dropout", "blend", "sparse_dropout"):
            require(0 <= (getattr(self, name) or 0) < 1, f"--{name} must be at least 0, below 1.")
        for name in ("weight_decay", "sparse_weight_decay", "edge_s"):
            require(0 <= (getattr(self, name) or 0) < 1e9, f"--{name} must be a number from 0 up.")
        require(
            sum(self.pyramid) <= _MOST_PARTS, f"--pyramid can have {_MOST_PARTS} parts at most."
        )
        require(0 <= self.incomplete_iou <= 0.8, "--incomplete_iou must be from 0 to 0.8.")
        require(self.classifiers in (1, 2), "--classifiers must be 1 or 2.")
        require(0 <= self.seed < 2**32, "--seed must be from 0 to 4294967295.")

    def _require_default(self, name: str, reason: str) -> None:
        require(
            getattr(self, name) == getattr(TrainConfig, name),
            f"--{name} {reason}, or leave it out.",
        )
