"""Labels joined to their videos' shards."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.grid import choose_rate_hz
from ssn_tf.core.segments import Segments
from ssn_tf.data.records import Shard
from ssn_tf.data.shards import ShardSet, existing_shards, update_shards
from ssn_tf.labels.labels import LabelledVideo, action_lengths_s, class_names
from ssn_tf.labels.locate import locate, name_unlabelled
from ssn_tf.labels.split import Split
from ssn_tf.video.library import find_videos
from ssn_tf.video.sampling import Sampling

log = logging.getLogger(__name__)

DEFAULT_IMAGE_SIZE = 112


@dataclasses.dataclass(frozen=True)
class Clip:
    labels: LabelledVideo  # As they were given.
    shard: Shard
    actions: Segments  # On the grid, and clipped to the video.


@dataclasses.dataclass(frozen=True)
class Corpus:
    sampling: Sampling
    classes: tuple[str, ...]
    training: list[Clip]
    validation: list[Clip]

    @property
    def action_lengths(self) -> np.ndarray:
        """Of the training actions, in snippets."""
        return np.concatenate([np.diff(clip.actions.spans).ravel() for clip in self.training])


def prepare_shards(
    labels: Sequence[LabelledVideo],
    split: Split,
    videos: Path,
    folder: Path,
    asked: Mapping[str, Any],
) -> ShardSet:
    """Makes the split's missing shards. `asked` holds the fields of `Sampling` that were given."""
    files = find_videos(videos)
    ids = locate(split.videos, files, videos)
    name_unlabelled(labels, files)
    if before := existing_shards(folder):
        sampling = dataclasses.replace(before.sampling, **asked)
        reason = "as in the shards already there"
    else:
        lengths_s = action_lengths_s(split.training)
        if not lengths_s:
            raise _nothing_to_learn()
        chosen = Sampling(choose_rate_hz(lengths_s), DEFAULT_IMAGE_SIZE)
        sampling = dataclasses.replace(chosen, **asked)
        reason = f"chosen for actions that typically last {np.median(lengths_s):.2g} s"
    reason = "as asked" if "rate_hz" in asked else f"{reason} (--snippet_rate changes it)"
    log.info(f"Snippet rate: {sampling.rate_hz:g} a second, {reason}.")
    return update_shards(folder, {name: files[name] for name in ids.values()}, sampling)


def open_shards(folder: Path, asked: Mapping[str, Any]) -> ShardSet:
    """Opens shards that must already be as `asked`."""
    shards = ShardSet.load(folder)
    if dataclasses.replace(shards.sampling, **asked) != shards.sampling:
        raise InputError(
            f"{folder} was prepared with {shards.sampling}, which the flags contradict. "
            "Leave those flags out, or give --videos to prepare it again."
        )
    return shards


def join(split: Split, shards: ShardSet) -> Corpus:
    """Puts the actions on the shards' grid. Says which had to be clipped or left out."""
    ids = locate(split.videos, shards.videos, shards.folder)
    clipped, empty, inside = [], [], {}
    for video in split.videos:
        duration_s, kept = shards.videos[ids[video.name]].duration_s, []
        for action in video.actions:
            start_s, end_s = max(action.start_s, 0), min(action.end_s, duration_s)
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
    if not classes:
        raise _nothing_to_learn()
    if unlearnt := set(class_names(split.validation)) - set(classes):
        log.warning(f"No training video has {listing(sorted(unlearnt))}, so it cannot be learnt.")

    def clip(video: LabelledVideo) -> Clip:
        actions = [action for action in inside[video.name].actions if action.label in classes]
        spans_s = np.array([(action.start_s, action.end_s) for action in actions]).reshape(-1, 2)
        indices = np.array([classes.index(action.label) for action in actions], int)
        segments = Segments(shards.sampling.grid.snippets(spans_s), indices, np.ones(len(actions)))
        return Clip(video, shards.videos[ids[video.name]], segments)

    training, validation = map(clip, split.training), map(clip, split.validation)
    return Corpus(shards.sampling, classes, list(training), list(validation))


def _nothing_to_learn() -> InputError:
    return InputError(
        "No training video has an action with a length inside it, so there is nothing to learn. "
        "Check that the labels have starts and ends, in seconds."
    )
