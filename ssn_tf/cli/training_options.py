"""The flags that say what to train on, and how."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ssn_tf.cli.data_options import DataOptions, Fps
from ssn_tf.core.errors import require
from ssn_tf.core.log import log
from ssn_tf.core.remote import Place
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.labels.split import Split
from ssn_tf.training.folder import RunFolder
from ssn_tf.training.recipe import Recipe

if TYPE_CHECKING:
    from ssn_tf.data.corpus import Corpus


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions(Recipe, DataOptions):
    videos: Annotated[Place | None, "The folder of videos. Missing shards are made from it."] = None
    shards: Annotated[Place | None, "The folder of shards. By default, inside the run."] = None
    features: Annotated[
        Path | None,
        "In place of videos, a folder with a .npy file [time, D] for each. Their rows come at "
        "--snippet_rate, or at --feature_stride.",
    ] = None
    feature_stride: Annotated[int | None, "Frames from one row of features to the next."] = None
    feature_window: Annotated[
        int | None, "Frames that a row is made from. By default, the stride."
    ] = None
    fps: Fps = None

    def __post_init__(self) -> None:
        Recipe.__post_init__(self)
        DataOptions.__post_init__(self)
        timing = self.feature_stride, self.feature_window, self.fps
        if not self.features:
            require(
                self.videos or self.shards,
                "Give --videos, or --shards that `prepare` has made, or --features.",
            )
            require(
                timing == (None,) * 3,
                "--feature_stride, --feature_window and --fps need --features.",
            )
            return
        require(not (self.videos or self.shards), "Give --features or videos, not both.")
        for name in ("encoder", "encoder_weights", "streams", "image_size", "crop"):
            if getattr(self, name) != getattr(TrainingOptions, name):
                log.warning(f"--{name} is for videos, and has no effect on --features.")
        require(
            self.feature_stride or (self.snippet_rate and timing == (None,) * 3),
            "Say how the features are timed: --snippet_rate for rows a second, or "
            "--feature_stride for frames a row.",
        )
        require(
            all(own is None or 0 < own < 1e4 for own in timing),
            "--feature_stride, --feature_window and --fps must be above 0.",
        )

    def corpus(self, folder: RunFolder) -> "Corpus":
        """Reads the labels, and prepares or opens what they are about."""
        return self.join(*self.read(self.videos, self.features or self.shards), folder)

    def prepared_corpus(self, default_shards: Place) -> "Corpus":
        """The same, from shards that someone else has made. Writes nothing."""
        videos = self.videos if self.videos and self.videos.exists() else None
        shards = None if self.features else self.shards or default_shards
        opening = dataclasses.replace(self, videos=None, shards=shards)
        return opening.join(*self.read(videos), RunFolder(Path()))

    def join(self, labels: list[LabelledVideo], split: Split, folder: RunFolder) -> "Corpus":
        # TensorFlow takes seconds to import, so a mistake in the flags or labels is reported first.
        from ssn_tf.data.corpus import join
        from ssn_tf.data.sources import open_features, open_shards, prepare_shards
        from ssn_tf.model.encoders import find_weights

        if self.features:
            timing = self.snippet_rate, self.feature_stride, self.feature_window, self.fps
            return join(*open_features(labels, split, self.features, self.skip_missing, *timing))
        find_weights(self.encoder, self.encoder_weights)  # Before minutes of decoding.
        shards, asked = self.shards or folder.shards, self.asked_sampling("flow" in self.streams)
        if self.videos:
            return join(
                *prepare_shards(labels, split, self.videos, self.skip_missing, shards, asked)
            )
        return join(*open_shards(split, shards, self.skip_missing, asked))
