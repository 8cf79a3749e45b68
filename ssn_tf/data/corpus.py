"""Labels joined to their videos' shards or features."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

import numpy as np

from ssn_tf.core.errors import listing, require
from ssn_tf.core.grid import Grid, with_gaps, without_gaps
from ssn_tf.core.log import log
from ssn_tf.core.segments import Segments, spans_of
from ssn_tf.data.records import Shard
from ssn_tf.labels.labels import LabelledVideo, class_names
from ssn_tf.labels.review import short_actions
from ssn_tf.labels.split import Split, SplitRecord
from ssn_tf.runtime.events import Chunk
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
    actions: Segments  # In stored snippets, which skip any gaps, and clipped to the video.
    known: tuple[int, int]  # The first snippet that was labelled, and the one after the last.
    labelled_s: float  # How long that is, less any gaps.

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
    def split_record(self) -> SplitRecord:
        subsets = self.training, self.validation
        return SplitRecord.of(
            *([(c.labels, c.source.content_id) for c in clips] for clips in subsets)
        )

    @property
    def action_lengths(self) -> np.ndarray:
        """Of the training actions, in snippets."""
        return np.concatenate([np.diff(clip.actions.spans).ravel() for clip in self.training])


def timed_chunks(features: Iterable[np.ndarray], source: Source, grid: Grid) -> Iterator[Chunk]:
    """Gives a video's stored features, in arrays [N, D], their times. Cuts them at its gaps."""
    indices = with_gaps(np.arange(source.snippets)[:, None] + [0, 1], source.gaps)[:, 0]
    starts = np.array([0, *(end for _, end in source.gaps)])
    origins_s = grid.seconds(starts[np.searchsorted(starts, indices, "right") - 1])
    if isinstance(source, FeatureFile):
        known_s = source.known_s()
    else:
        known_s = np.minimum(grid.seconds(indices + 1.0), source.duration_s)
    done = 0
    for rows in features:
        cuts = np.flatnonzero(np.diff(origins_s[done : done + len(rows)])) + 1
        for part in np.split(rows, cuts):
            yield Chunk(part, known_s[done : done + len(part)], float(origins_s[done]))
            done += len(part)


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
        gaps = sources[video.name].gaps
        require(first_s < last_s, f"The labelled span of {video.name} begins after its end.")
        for action in video.actions:
            start_s, end_s = max(action.start_s, first_s), min(action.end_s, last_s)
            place = f"{action.label} at {action.start_s:g} s in {video.name}"
            span = without_gaps(sampling.grid.snippets(np.array([start_s, end_s])), gaps)
            if span[1] - span[0] <= 1e-9:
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
    if too_short := short_actions(inside.values(), sampling.rate_hz):
        log.warning(too_short)
    if unlearnt := set(class_names(split.validation)) - set(classes):
        log.warning(f"No training video has {listing(sorted(unlearnt))}, so it cannot be learnt.")

    def clip(video: LabelledVideo) -> Clip:
        actions = [action for action in inside[video.name].actions if action.label in classes]
        indices = np.array([classes.index(action.label) for action in actions], int)
        source = sources[video.name]
        spans = without_gaps(sampling.grid.snippets(spans_of(actions)), source.gaps)
        segments = Segments(spans, indices, np.ones(len(actions)))
        labelled = sampling.grid.snippets(np.array(video.labelled or (0, math.inf)))
        start, end = without_gaps(labelled, source.gaps)
        first = min(int(start), source.snippets - 1)
        labelled_s = video.labelled_s(
            source.duration_s, sampling.grid.seconds(np.array(source.gaps))
        )
        return Clip(
            video,
            source,
            segments,
            (first, math.ceil(min(end, source.snippets))),
            float(labelled_s),
        )

    training, validation = map(clip, split.training), map(clip, split.validation)
    return Corpus(sampling, classes, list(training), list(validation))
