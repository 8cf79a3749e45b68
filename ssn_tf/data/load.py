"""Says what to train on, and makes a data set of it: from videos, shards or features."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, log, progress, require
from ssn_tf.core.grid import choose_pooling, choose_rate_hz
from ssn_tf.core.remote import Place
from ssn_tf.data.dataset import NOTHING_TO_LEARN, Dataset
from ssn_tf.data.shards import ShardSet, existing_shards, update_shards
from ssn_tf.labels.context import Context
from ssn_tf.labels.options import Annotations, LabelOptions, SkipMissing
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.review import locate, name_unlabelled
from ssn_tf.labels.schema import TRAINING, VALIDATION, LabelledVideo, action_lengths_s, pauses_s
from ssn_tf.labels.split import Split, describe_split, split_videos
from ssn_tf.video.discovery import find_all_videos, find_feature_files
from ssn_tf.video.features import FeatureFile, FeatureTiming
from ssn_tf.video.sampling import InputKind, Sampling, check_crop
from ssn_tf.video.untimed import give_rate

DEFAULT_IMAGE_SIZE = 112

_SAMPLING_FIELDS = {
    "snippet_rate": "rate_hz",
    "image_size": "image_size",
    "crop": "crop",
    "framing": "framing",
}
_DURATION_TOLERANCE = 0.1
_MOST_POOLED = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShardConfig(LabelOptions):
    """What `prepare` and `train` share."""

    annotations: Annotations
    videos: Annotated[
        tuple[Place, ...], "The folder of videos. Missing shards are made from it."
    ] = ()
    shards: Annotated[Place | None, "Data: the folder of shards. By default, in the run."] = None
    skip_missing: SkipMissing = False
    train_subset: Annotated[str, "Data: the labels' subset to train on."] = TRAINING
    validation_subset: Annotated[
        str, "Data: the subset to validate on. If there is none, training is cross-validated."
    ] = VALIDATION
    snippet_rate: Annotated[
        float | None, "Data: snippets a second. By default, chosen from the actions' lengths."
    ] = None
    image_size: Annotated[int | None, "Data: the side of the encoder's input, or else 112."] = None
    crop: Annotated[
        tuple[float, ...] | None,
        "The part of the picture to look at: left,top,right,bottom, each from 0 to 1.",
    ] = None
    framing: Annotated[
        bool | None,
        "Data: keeps the pictures' shape and detail for following subjects, and takes the camera's "
        "own motion out. On by default, unless the sparse step makes the shards.",
    ] = None
    data_set: Annotated[
        str | None, "Data: the public data set that the paths are for, to name if they are missing."
    ] = None

    def __post_init__(self) -> None:
        LabelOptions.__post_init__(self)
        rate, size = self.snippet_rate, self.image_size
        require(rate is None or 0.01 <= rate <= 240, "--snippet_rate must be from 0.01 to 240.")
        require(size is None or 32 <= size <= 1024, "--image_size must be from 32 to 1024.")
        if self.crop is not None:
            check_crop(self.crop, "--crop")

    def read_labels(self, prepares: bool = True) -> tuple[list[LabelledVideo], Split]:
        """A worker that does not prepare shards need not see the videos."""
        videos = [folder for folder in self.videos if prepares or folder.exists()]
        stored = None if videos else getattr(self, "features", None) or self.shards
        needed = *self.annotations, *videos, stored
        absent = [path for path in needed if self.data_set and path and not path.exists()]
        require(
            not absent,
            f"The {self.data_set} data set is not here: {listing(absent)} not found. It does not "
            "come with ssn_tf. docs/datasets.md says where to get it, and where its files go.",
        )
        give_rate(videos, self.untimed_fps)
        context = Context(self, [folder for folder in videos if isinstance(folder, Path)])
        labels = read_labels(self.annotations, context)
        split = self.split(labels)
        log.info(describe_split(labels, split))
        return labels, split

    @property
    def is_dense_alone(self) -> bool:
        """The sparse step follows the paper, which neither frames pictures nor pools rows."""
        return True

    def split(self, labels: Sequence[LabelledVideo]) -> Split:
        return split_videos(labels, self.train_subset, self.validation_subset)

    def prepare(
        self, labels: Sequence[LabelledVideo], split: Split, folder: Place, flow: bool, **how: Any
    ) -> Dataset:
        """Makes the split's missing shards. `how` is passed on to `update_shards`."""
        asked = self._asked(flow)
        # Absolute, for Beam's workers.
        folders = [each.absolute() if isinstance(each, Path) else each for each in self.videos]
        files = find_all_videos(folders, [video.name for video in labels])
        ids = locate(split.videos, files, listing(self.videos), self.skip_missing)
        name_unlabelled(labels, files)
        if before := existing_shards(folder):
            sampling, reason = before.sampling, "as in the shards already there"
        else:
            lengths_s = action_lengths_s(split.training)
            require(lengths_s, NOTHING_TO_LEARN)
            sampling = Sampling(choose_rate_hz(lengths_s), DEFAULT_IMAGE_SIZE)
            reason = f"chosen for actions that typically last {np.median(lengths_s):.2g} s"
        asked.setdefault("framing", sampling.framing or self.is_dense_alone)
        sampling = dataclasses.replace(sampling, **asked)
        reason = "as asked" if self.snippet_rate else f"{reason} (--snippet_rate changes it)"
        log.info(f"Snippet rate: {sampling.rate_hz:g} a second, {reason}.")
        shards = update_shards(folder, {key: files[key] for key in ids.values()}, sampling, **how)
        return Dataset.join(split, sampling, {name: shards.videos[ids[name]] for name in ids})

    def _open_shards(self, split: Split, folder: Place, flow: bool) -> Dataset:
        latest = ShardSet.load(folder)
        if not (shards := latest.with_settings(self._asked(flow))):
            require(
                latest.sampling.flow or not flow,
                f"{folder} holds no optical flow. Run `prepare` with --flow, or give --videos.",
            )
            raise InputError(
                f"{folder} was prepared with {latest.sampling}, which the flags contradict. "
                "Leave those flags out, or give --videos to prepare it again."
            )
        ids = locate(split.videos, shards.videos, folder, self.skip_missing)
        sources = {name: shards.videos[ids[name]] for name in ids}
        return Dataset.join(split, shards.sampling, sources)

    def _asked(self, flow: bool) -> dict[str, Any]:
        """The fields of `Sampling` that the flags give."""
        fields = {field: getattr(self, flag) for flag, field in _SAMPLING_FIELDS.items()}
        fields["flow"] = flow or None  # Shards with flow serve without it too.
        return {name: value for name, value in fields.items() if value is not None}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(ShardConfig):
    features: Annotated[
        Path | None,
        "Features: in place of videos, a folder with a .npy file [time, D] for each. Their rows "
        "come at --snippet_rate, or at --feature_stride.",
    ] = None
    feature_stride: Annotated[int | None, "Features: frames from one row to the next."] = None
    feature_window: Annotated[
        int | None, "Features: frames that a row is made from. By default, the stride."
    ] = None
    feature_pooling: Annotated[
        int | None,
        "Features: rows whose mean makes a snippet. By default, chosen from the actions' lengths.",
    ] = None

    def __post_init__(self) -> None:
        ShardConfig.__post_init__(self)
        timing = [v for v in (self.feature_stride, self.feature_window, self.fps) if v is not None]
        if (pooled := self.feature_pooling) is not None:
            require(self.features, "--feature_pooling needs --features.")
            require(0 < pooled <= _MOST_POOLED, f"--feature_pooling must be 1 to {_MOST_POOLED}.")
        if not self.features:
            require(
                self.videos or self.shards,
                "Give --videos, or --shards that `prepare` has made, or --features.",
            )
            require(
                self.feature_stride is None and self.feature_window is None,
                "--feature_stride and --feature_window need --features.",
            )
            return
        require(not (self.videos or self.shards), "Give --features or videos, not both.")
        require(
            self.feature_stride or (self.snippet_rate and not timing),
            "Say how the features are timed: --snippet_rate for rows a second, or "
            "--feature_stride for frames a row.",
        )
        require(
            all(0 < value < 1e4 for value in timing),
            "--feature_stride, --feature_window and --fps must be above 0.",
        )

    def load(
        self,
        labels: Sequence[LabelledVideo],
        split: Split,
        default_shards: Place,
        flow: bool,
        prepares: bool = True,
    ) -> Dataset:
        if self.features:
            return self._open_features(labels, split, self.features)
        if self.videos and prepares:
            return self.prepare(labels, split, self.shards or default_shards, flow)
        return self._open_shards(split, self.shards or default_shards, flow)

    def _open_features(
        self, labels: Sequence[LabelledVideo], split: Split, folder: Path
    ) -> Dataset:
        paths = find_feature_files(folder)
        ids = locate(split.videos, paths, folder, self.skip_missing)
        name_unlabelled(labels, paths)
        videos = [video for video in split.videos if video.name in ids]
        # Where no frame rate is known, opening the first file says so.
        usual_fps = float(np.median([self.fps or video.fps or 1 for video in videos]))
        rate_hz = self.snippet_rate or round(usual_fps / (self.feature_stride or 1), 3)
        pooled = self.feature_pooling or self._usual_pooling(split.training, rate_hz)
        timing = FeatureTiming(rate_hz, self.feature_stride, self.feature_window, pooled)
        files = {
            video.name: FeatureFile.open(paths[ids[video.name]], timing, self.fps or video.fps)
            for video in progress("Opening", "file", videos)
        }
        first = files[videos[0].name]
        for file in files.values():
            require(
                file.size == first.size,
                f"{first.path} has {first.size} features a row, and {file.path} has {file.size}. "
                "Each must be [time, D], with the same D.",
            )
        _check_timing([(video, files[video.name]) for video in videos])
        return Dataset.join(split, timing, files)

    def _usual_pooling(self, videos: Sequence[LabelledVideo], rate_hz: float) -> int:
        if not (self.is_dense_alone and (lengths_s := action_lengths_s(videos))):
            return 1
        lengths, pauses = (np.multiply(each, rate_hz) for each in (lengths_s, pauses_s(videos)))
        return min(_MOST_POOLED, choose_pooling(lengths, pauses))


def sampling_flags(sampling: InputKind) -> dict[str, Any]:
    fields = _SAMPLING_FIELDS | {"feature_pooling": "pooled"}
    return {flag: getattr(sampling, field, None) for flag, field in fields.items()}


def _check_timing(pairs: Sequence[tuple[LabelledVideo, FeatureFile]]) -> None:
    """A wrong rate would otherwise train on labels that lie in the wrong places."""
    ratios = [file.duration_s / video.duration_s for video, file in pairs if video.duration_s]
    if ratios and abs((ratio := float(np.median(ratios))) - 1) > _DURATION_TOLERANCE:
        raise InputError(
            f"Timed as the flags say, the features last {ratio:.2g} times as long as the labels "
            "say that their videos do. Check --snippet_rate, --feature_stride and --fps, and that "
            "the files are [time, D]."
        )
