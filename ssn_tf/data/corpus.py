"""Labels joined to their videos' shards or features."""

import dataclasses
import math
from collections.abc import Mapping
from typing import cast

import numpy as np

from ssn_tf.core.errors import listing, require
from ssn_tf.core.log import log
from ssn_tf.core.segments import Segments, spans_of
from ssn_tf.data.records import Shard
from ssn_tf.labels.labels import LabelledVideo, class_names
from ssn_tf.labels.split import Split
from ssn_tf.video.feature_files import FeatureFile, FeatureTiming
from ssn_tf.video.sampling import Sampling

Source = Shard | FeatureFile

NOTHING_TO_LEARN = (
    "No training video has an action with a length inside it, so there is nothing to learn. "
    "Check that the labels have starts and ends, in seconds."
)


@dataclasses.dataclass(frozen=True)
class Clip:
    labels: LabelledVideo  # As they were given.
    source: Source
    actions: Segments  # On the grid, and clipped to the video.
    known: tuple[int, int]  # The first snippet that was labelled, and the one after the last.

    @property
    def shard(self) -> Shard:
        """For a corpus of videos."""
        return cast(Shard, self.source)

    @property
    def identity(self) -> object:
        """Changes when the snippets would. A shard is named after what it was made from."""
        if isinstance(self.source, Shard):
            return self.source.path.name
        file = self.source
        return self.labels.name, file.modified_ns, file.rows, file.step_s


@dataclasses.dataclass(frozen=True)
class Corpus:
    sampling: Sampling | FeatureTiming
    classes: tuple[str, ...]
    training: list[Clip]
    validation: list[Clip]

    @property
    def clips(self) -> list[Clip]:
        return self.training + self.validation

    @property
    def feature_size(self) -> int:
        """For a corpus of features."""
        return cast(FeatureFile, self.training[0].source).size

    @property
    def action_lengths(self) -> np.ndarray:
        """Of the training actions, in snippets."""
        return np.concatenate([np.diff(clip.actions.spans).ravel() for clip in self.training])


def join(split: Split, sampling: Sampling | FeatureTiming, sources: Mapping[str, Source]) -> Corpus:
    """Puts the actions on the grid, where their video has a source. Names those that do not fit."""
    split = Split(
        *(
            [video for video in own if video.name in sources]
            for own in (split.training, split.validation)
        )
    )
    clipped, empty, inside = [], [], {}
    for video in split.videos:
        first_s, last_s = video.labelled or (0, math.inf)
        last_s, kept = min(last_s, sources[video.name].duration_s), []
        require(first_s < last_s, f"The labelled span of {video.name} begins after its end.")
        for action in video.actions:
            start_s, end_s = max(action.start_s, first_s), min(action.end_s, last_s)
            place = f"{action.label} at {action.start_s:g} s in {video.name}"
            if end_s <= start_s:
                empty.append(place)
                continue
            if end_s - start_s < action.length_s - 1e-3:
                clipped.append(place)
            kept.append(dataclasses.replace(action, start_s=start_s, end_s=end_s))
        inside[video.name] = dataclasses.replace(video, actions=tuple(kept))
    if clipped:
        log.warning(
            f"Clipped {len(clipped)} labels that run past their video: {listing(clipped, 3)}."
        )
    if empty:
        log.warning(
            f"Left {len(empty)} labels out of training, as they have no length inside their "
            f"video: {listing(empty, 3)}."
        )
    classes = tuple(class_names(inside[video.name] for video in split.training))
    require(classes, NOTHING_TO_LEARN)
    if unlearnt := set(class_names(split.validation)) - set(classes):
        log.warning(f"No training video has {listing(sorted(unlearnt))}, so it cannot be learnt.")

    def clip(video: LabelledVideo) -> Clip:
        actions = [action for action in inside[video.name].actions if action.label in classes]
        indices = np.array([classes.index(action.label) for action in actions], int)
        segments = Segments(
            sampling.grid.snippets(spans_of(actions)), indices, np.ones(len(actions))
        )
        source = sources[video.name]
        start, end = sampling.grid.snippets(np.array(video.labelled or (0, math.inf)))
        first = min(int(start), source.snippets - 1)
        return Clip(video, source, segments, (first, math.ceil(min(end, source.snippets))))

    training, validation = map(clip, split.training), map(clip, split.validation)
    return Corpus(sampling, classes, list(training), list(validation))
