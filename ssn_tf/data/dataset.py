"""The data set: labels joined to their videos' shards or features."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ssn_tf.core.errors import listing, log, progress, require
from ssn_tf.core.grid import Gaps, Grid, with_gaps, without_gaps
from ssn_tf.core.segments import Segments, spans_of
from ssn_tf.labels.extent import check_videos_extent
from ssn_tf.labels.identity import Identity, SplitRecord
from ssn_tf.labels.review import describe_background, runs_past, scarce_background, short_actions
from ssn_tf.labels.schema import ENDLESS_S, Action, LabelledVideo, Span, class_names
from ssn_tf.labels.split import Split, deal_folds
from ssn_tf.runtime.responses import Chunk, Encoded
from ssn_tf.video.sampling import InputKind, Snippet

Example = dict[str, np.ndarray]

NOTHING_TO_LEARN = (
    "No training video has an action with a length inside it, so there is nothing to learn. "
    "Check that the labels have starts and ends, in seconds."
)


class Stored(Protocol):
    """One video's snippets on disk: a `Shard` of pictures, or a `FeatureFile`."""

    @property
    def snippets(self) -> int: ...
    @property
    def duration_s(self) -> float: ...
    @property
    def gaps(self) -> Gaps: ...
    @property
    def content_id(self) -> str | None: ...

    def find_trace(self) -> str | None: ...

    def key(self, name: str) -> object:
        """Changes when the snippets would."""

    def known_s(self, ends_s: np.ndarray) -> np.ndarray:
        """When each snippet's last frame had been seen, given where they end on the grid."""

    def inputs(self, sampling: Any, modalities: Sequence[str]) -> Iterator[Snippet]:
        """In order."""


@dataclasses.dataclass(frozen=True)
class VideoRecord:
    labels: LabelledVideo  # As they were given.
    source: Stored
    grid: Grid
    actions: Segments  # In stored snippets, which skip any gaps, and clipped to the video.

    @classmethod
    def of(
        cls, labels: LabelledVideo, source: Stored, grid: Grid, classes: Sequence[str]
    ) -> "VideoRecord":
        actions = [action for action in _fitted(labels, source, grid) if action.label in classes]
        spans = without_gaps(grid.snippets(spans_of(actions)), source.gaps)
        indices = np.array([classes.index(action.label) for action in actions], int)
        return cls(labels, source, grid, Segments(spans, indices, np.ones(len(actions))))

    @property
    def name(self) -> str:
        return self.labels.name

    @property
    def learnt(self) -> LabelledVideo:
        """Its labels as far as they were recorded, with its length."""
        actions = tuple(_fitted(self.labels, self.source, self.grid))
        return dataclasses.replace(self.labels, actions=actions, duration_s=self.source.duration_s)

    @property
    def identity(self) -> Identity:
        return _identity(self.source).labelled(self.labels)

    @property
    def snippets_key(self) -> object:
        """A shard that is decoded again keeps its name, but may get other times."""
        return self.source.key(self.name), self.source.snippets, self.source.gaps

    @functools.cached_property
    def known(self) -> list[tuple[int, int]]:
        """Of each labelled span, the first stored snippet and the one after the last."""
        labelled = self.grid.snippets(np.array(self.labels.labelled or [(0, math.inf)]))
        spans, count = without_gaps(labelled, self.source.gaps).tolist(), self.source.snippets
        known = [(min(int(start), count - 1), math.ceil(min(end, count))) for start, end in spans]
        return [(first, max(stop, first + 1)) for first, stop in known]

    @property
    def known_snippets(self) -> int:
        return sum(stop - first for first, stop in self.known)

    @property
    def gaps_s(self) -> list[Span]:
        return [
            (self.grid.seconds(float(a)), self.grid.seconds(float(b))) for a, b in self.source.gaps
        ]

    def chunks(self, features: Iterable[Encoded]) -> Iterator[Chunk]:
        """Gives its features their times. Cuts them at its gaps."""
        source, done = self.source, 0
        _, ends = with_gaps(np.arange(source.snippets)[:, None] + [0, 1], source.gaps).T
        origins = np.array([0, *(end for _, end in source.gaps)])
        origins_s = self.grid.seconds(origins[np.searchsorted(origins, ends) - 1])
        known_s = source.known_s(self.grid.seconds(ends))
        for whole in features:
            cuts = np.flatnonzero(np.diff(origins_s[done : done + len(whole.rows)])) + 1
            for first, stop in itertools.pairwise([0, *cuts, len(whole.rows)]):
                rows, subjects = whole.take(slice(first, stop))
                yield Chunk(
                    rows, known_s[done : done + len(rows)], subjects, float(origins_s[done])
                )
                done += len(rows)


@dataclasses.dataclass(frozen=True)
class Dataset:
    sampling: InputKind
    classes: tuple[str, ...]
    training: list[VideoRecord]
    validation: list[VideoRecord]
    folds: Sequence[Sequence[str]] = ()  # The training videos' names, if they are cross-validated.
    labels: Sequence[LabelledVideo] = ()  # All that were read, as they were written.

    @classmethod
    def join(cls, split: Split, sampling: InputKind, sources: Mapping[str, Stored]) -> "Dataset":
        """Takes the videos that have a source. Names the labels that do not fit theirs."""
        opened = progress("Comparing", "video", sources.items(), delay=1)
        split = split.keeping_twins_together({name: _identity(source) for name, source in opened})
        grid, subsets = sampling.grid, (split.training, split.validation)
        training, validation = ([v for v in videos if v.name in sources] for videos in subsets)
        lengths_s = {name: source.duration_s for name, source in sources.items()}
        check_videos_extent(training + validation, lengths_s)
        fitted = _fit_and_report(training + validation, sources, grid)
        classes = tuple(class_names(fitted[: len(training)]))
        require(classes, NOTHING_TO_LEARN)
        if unlearnt := sorted(set(class_names(validation)) - set(classes)):
            log.warning(f"No training video has {listing(unlearnt)}, so it cannot be learnt.")
        learnt = fitted[: len(training)]
        timed = [dataclasses.replace(v, duration_s=lengths_s[v.name]) for v in learnt]
        if scarce := scarce_background(timed):
            log.warning(scarce)
        elif background := describe_background(timed):
            log.info(background)

        def records(videos: Sequence[LabelledVideo]) -> list[VideoRecord]:
            return [VideoRecord.of(video, sources[video.name], grid, classes) for video in videos]

        folds = deal_folds(learnt, split.folds) if split.folds > 1 else []
        return cls(sampling, classes, records(training), records(validation), folds)

    def fold(self, index: int) -> "Dataset":
        """With that fold for validation, and the others for training."""
        names = set(self.folds[index])
        training = [video for video in self.training if video.name not in names]
        validation = [video for video in self.training if video.name in names]
        return Dataset(self.sampling, self.classes, training, validation)

    @property
    def fold_indices(self) -> dict[str, int]:
        return {name: index for index, names in enumerate(self.folds) for name in names}

    @property
    def held_out(self) -> list[VideoRecord]:
        """Those that some model has not learnt from."""
        return self.training if self.folds else self.validation

    @property
    def split(self) -> Split:
        training, validation = (
            [v.labels for v in each] for each in (self.training, self.validation)
        )
        return Split(training, validation, max(1, len(self.folds)))

    @property
    def videos(self) -> list[VideoRecord]:
        return self.training + self.validation

    @property
    def split_record(self) -> SplitRecord:
        subsets = self.training, self.validation
        return SplitRecord(*([video.identity for video in videos] for videos in subsets))

    @property
    def feature_size(self) -> int:
        """Of the user's own features."""
        return next(self.training[0].source.inputs(self.sampling, ())).pixels.shape[1]

    @property
    def actions(self) -> Segments:
        """Those of the training videos."""
        return Segments.concatenate([video.actions for video in self.training])


def _identity(source: Stored) -> Identity:
    return Identity(source.content_id, source.find_trace())


def _fitted(video: LabelledVideo, source: Stored, grid: Grid) -> Iterator[Action]:
    """The actions that have a length inside what was recorded and labelled, clipped to that."""
    stated = [span for span in video.labelled[-2:] if span[1] < ENDLESS_S]  # Not "to its end".
    require(
        all(first_s < source.duration_s for first_s, _ in (*video.labelled[:1], *stated)),
        f"A labelled span of {video.name} begins after its end.",
    )
    for action in video.actions:
        for first_s, last_s in video.labelled_around(action):
            span_s = max(action.start_s, first_s), min(action.end_s, last_s, source.duration_s)
            if np.diff(without_gaps(grid.snippets(np.array(span_s)), source.gaps)) > 1e-9:
                yield Action(action.label, *span_s)


def _fit_and_report(
    videos: Sequence[LabelledVideo], sources: Mapping[str, Stored], grid: Grid
) -> list[LabelledVideo]:
    fitted, clipped, empty = [], [], []
    frame_s = grid.seconds(1.0)  # Shards do not say, and less than a snippet changes nothing.
    for video in videos:
        kept: list[Action] = []
        for action in video.actions:
            alone = dataclasses.replace(video, actions=(action,))
            place = f"{action.label} at {action.start_s:g} s in {video.name}"
            if not (inside := list(_fitted(alone, sources[video.name], grid))):
                empty.append(place)
            elif inside[0].start_s > action.start_s + 1e-3 or runs_past(
                action, inside[0].end_s, frame_s
            ):
                clipped.append(place)
            kept += inside
        fitted.append(dataclasses.replace(video, actions=tuple(kept)))
    if clipped:
        log.warning(
            f"Clipped {len(clipped)} labels that run past their video: {listing(clipped, 3)}."
        )
    if empty:
        log.warning(
            f"Left {len(empty)} labels out of training, as they have no length inside their "
            f"video: {listing(empty, 3)}."
        )
    if too_short := short_actions(fitted, grid.rate_hz):
        log.warning(too_short)
    return fitted
