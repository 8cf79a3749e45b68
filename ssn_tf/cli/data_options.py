"""The flags that `prepare` and `train` share."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from ssn_tf.core.errors import listing, require
from ssn_tf.core.log import log
from ssn_tf.core.remote import Place
from ssn_tf.labels.context import Context
from ssn_tf.labels.hints import LabelHints
from ssn_tf.labels.labels import TRAINING, VALIDATION, LabelledVideo
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.split import Split, describe_split, split_videos
from ssn_tf.video.feature_files import FeatureTiming
from ssn_tf.video.sampling import Sampling, check_crop

_SAMPLING_FIELDS = {"snippet_rate": "rate_hz", "image_size": "image_size", "crop": "crop"}

Annotations = Annotated[
    Path, "The labels: a table, a labelling tool's export, ActivityNet JSON, or a folder of files."
]

SkipMissing = Annotated[
    bool, "Goes on without the labelled videos that are not there, and lists them."
]
Fps = Annotated[
    float | None,
    "The frame rate of every video, for features with a stride. By default, each one's `fps` in "
    "the labels.",
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataOptions(LabelHints):
    annotations: Annotations
    data_set: Annotated[
        str | None, "The public data set that the paths are for, to name if they do not exist."
    ] = None
    skip_missing: SkipMissing = False
    train_subset: Annotated[str, "The labels' subset to train on."] = TRAINING
    validation_subset: Annotated[
        str, "The subset to validate on. If there is none, a quarter of training is held out."
    ] = VALIDATION
    snippet_rate: Annotated[
        float | None, "Snippets a second. By default, chosen from the actions' lengths."
    ] = None
    image_size: Annotated[int | None, "The side of the encoder's input. By default 112."] = None
    crop: Annotated[
        tuple[float, ...] | None,
        "The part of the picture to look at: left,top,right,bottom, each from 0 to 1.",
    ] = None

    def __post_init__(self) -> None:
        LabelHints.__post_init__(self)
        rate, size = self.snippet_rate, self.image_size
        require(rate is None or 0.01 <= rate <= 240, "--snippet_rate must be from 0.01 to 240.")
        require(size is None or 32 <= size <= 1024, "--image_size must be from 32 to 1024.")
        if self.crop is not None:
            check_crop(self.crop, "--crop")

    def asked_sampling(self, flow: bool) -> dict[str, Any]:
        """The fields of `Sampling` that the flags give."""
        fields = {field: getattr(self, flag) for flag, field in _SAMPLING_FIELDS.items()}
        fields["flow"] = flow or None  # Shards with flow serve without it too.
        return {name: value for name, value in fields.items() if value is not None}

    def read(
        self, videos: Place | None, footage: Place | None = None
    ) -> tuple[list[LabelledVideo], Split]:
        """`footage` is a folder of shards or features, where there are no `videos`."""
        absent = [
            path for path in (self.annotations, videos or footage) if path and not path.exists()
        ]
        require(
            not (self.data_set and absent),
            f"The {self.data_set} data set is not here: {listing(absent)} not found. It does not "
            "come with ssn_tf. docs/datasets.md says where to get it, and where its files go.",
        )
        labels = read_labels(
            self.annotations, Context(self, videos if isinstance(videos, Path) else None)
        )
        split = split_videos(labels, self.train_subset, self.validation_subset)
        log.info(describe_split(labels, split))
        return labels, split


def sampling_flags(sampling: Sampling | FeatureTiming) -> dict[str, Any]:
    return {flag: getattr(sampling, field, None) for flag, field in _SAMPLING_FIELDS.items()}
