"""Decides which videos are trained on, and which are kept for validation."""

import collections
import dataclasses
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.files import fingerprint
from ssn_tf.labels.labels import TRAINING, VALIDATION, LabelledVideo, class_names, subset_key

_HELD_OUT_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Split:
    training: list[LabelledVideo]
    validation: list[LabelledVideo]

    @property
    def videos(self) -> list[LabelledVideo]:
        return self.training + self.validation


def split_videos(
    videos: Sequence[LabelledVideo], train_subset: str = TRAINING, validation: str = VALIDATION
) -> Split:
    """Follows the labels' subsets. Without one for validation, holds out part of training."""
    unstated = [video.name for video in videos if video.subset is None]
    if len(unstated) == len(videos) and subset_key(train_subset) == TRAINING:
        training = list(videos)
    else:
        training = _required(videos, train_subset)
        if unstated:
            raise InputError(
                f"The labels give no subset for {listing(unstated)}. "
                "Give every video a subset, or none."
            )
    if subset_key(train_subset) == subset_key(validation):
        return _hold_out(training)
    if subset_key(validation) == VALIDATION and not any(v.is_in(validation) for v in videos):
        return _hold_out(training)
    return Split(training, _required(videos, validation))


def select_subset(videos: Sequence[LabelledVideo], subset: str) -> list[LabelledVideo]:
    """A subset's videos. `training` and `validation` mean what they did to `train`."""
    if subset_key(subset) in (TRAINING, VALIDATION) and not any(v.is_in(subset) for v in videos):
        split = split_videos(videos)
        return split.training if subset_key(subset) == TRAINING else split.validation
    return _required(videos, subset)


def describe_split(videos: Sequence[LabelledVideo], split: Split) -> str:
    text = f"Videos: {len(split.training)} for training, {len(split.validation)} for validation"
    subsets = {subset_key(video.subset or "") for video in split.videos}
    if split.validation and len(subsets) == 1:
        unit = "group" if any(video.group for video in split.videos) else "video"
        text += f" (held out by {unit}: {listing((video.name for video in split.validation), 4)})"
    unused = len(videos) - len(split.videos)
    return text + (f", {unused} in other subsets." if unused else ".")


def _required(videos: Sequence[LabelledVideo], subset: str) -> list[LabelledVideo]:
    if chosen := [video for video in videos if video.is_in(subset)]:
        return chosen
    present = listing(sorted({video.subset for video in videos if video.subset})) or "none"
    raise InputError(
        f"The labels have no subset '{subset}'. They have: {present}. "
        "Name one of those with the subset flags (see --help)."
    )


def _hold_out(videos: Sequence[LabelledVideo]) -> Split:
    """Holds out about a quarter, in whole groups, and never the last videos of a class.

    The order of choice is a hash of the names, so neither the seed nor the order of the rows
    changes it. Rare classes choose first, so that each is validated if it can be.
    """
    groups = collections.defaultdict(list)
    for video in videos:
        groups[("group", video.group.casefold()) if video.group else video.name].append(video)
    classes = {key: set(class_names(groups[key])) for key in sorted(groups, key=fingerprint)}
    left = collections.Counter(name for names in classes.values() for name in names)
    held: dict[object, list[LabelledVideo]] = {}

    def take_one(having: str | None) -> bool:
        for key, names in classes.items():
            if key not in held and having in {None, *names} and all(left[n] > 1 for n in names):
                held[key] = groups[key]
                left.subtract(names)
                return True
        return False

    for name in sorted(left, key=lambda name: (left[name], name)):
        if not any(name in classes[key] for key in classes if key in held):
            take_one(having=name)
    while len(held) < round(len(groups) * _HELD_OUT_SHARE) and take_one(having=None):
        pass
    names = {video.name for members in held.values() for video in members}
    return Split(
        [video for video in videos if video.name not in names],
        [video for video in videos if video.name in names],
    )
