"""Decides which videos are trained on, and which are kept for validation."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.io import fingerprint
from ssn_tf.labels.schema import ALL, TRAINING, VALIDATION, LabelledVideo, class_names, subset_key

_HELD_OUT_SHARE = 0.25
_STARTS_RECORDED = 6


@dataclasses.dataclass(frozen=True)
class Split:
    training: list[LabelledVideo]
    validation: list[LabelledVideo]

    @property
    def videos(self) -> list[LabelledVideo]:
        return self.training + self.validation


@dataclasses.dataclass(frozen=True)
class SplitRecord:
    """Which videos a model learnt from, and which were held out. It goes wherever the model does.

    Each has its file's content id, which finds it under any name, and the starts of its first
    actions, which tell a converted copy from another video of the same name.
    """

    training: dict[str, dict[str, Any]]
    validation: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, *subsets: Iterable[tuple[LabelledVideo, str | None]]) -> "SplitRecord":
        def entry(video: LabelledVideo, content_id: str | None) -> dict[str, Any]:
            return {"content_id": content_id, "starts_s": _starts_s(video)[:_STARTS_RECORDED]}

        return cls(*({pair[0].name: entry(*pair) for pair in subset} for subset in subsets))

    @classmethod
    def from_json(cls, saved: dict[str, Any] | None) -> "SplitRecord | None":
        return None if saved is None else cls(dict(saved[TRAINING]), dict(saved[VALIDATION]))

    def subsets(
        self, videos: Iterable[LabelledVideo], content_ids: Mapping[str, str]
    ) -> dict[str, str]:
        """Which of the two each video was in, by name. Those that are new are left out."""
        by_content, by_starts, by_file_name = {}, {}, collections.defaultdict(list)
        for subset in (VALIDATION, TRAINING):  # A video that was in both was learnt from.
            for name, entry in getattr(self, subset).items():
                if entry["content_id"]:
                    by_content[entry["content_id"]] = subset
                if len(entry["starts_s"]) > 1:
                    by_starts[tuple(entry["starts_s"])] = subset, entry["content_id"]
                by_file_name[_file_name(name)].append((name.casefold(), subset, entry))

        def subset_of(video: LabelledVideo) -> str | None:
            content_id, name = content_ids.get(video.name), video.name.casefold()
            if content_id in by_content:
                return by_content[content_id]
            alike, starts_s = by_file_name[_file_name(name)], _starts_s(video)
            # Format 1, and frames in memory, can show a renamed video only by its labels.
            found, known_id = by_starts.get(tuple(starts_s[:_STARTS_RECORDED]), (None, None))
            found = None if content_id and known_id else found
            for known, subset, entry in [each for each in alike if each[0] == name] or alike:
                distances_s = abs(np.subtract.outer(entry["starts_s"], starts_s))
                has_same_labels = (distances_s < 0.1).any(axis=1).sum() > len(distances_s) // 3
                is_unproven = not (content_id and entry["content_id"] and distances_s.size)
                is_same_path = f"/{name}".endswith(f"/{known}") or f"/{known}".endswith(f"/{name}")
                if has_same_labels or (is_same_path and is_unproven):
                    found = subset
            return found

        return {video.name: found for video in videos if (found := subset_of(video))}


def _starts_s(video: LabelledVideo) -> list[float]:
    return sorted(round(action.start_s, 2) for action in video.actions)


def _file_name(name: str) -> str:
    return name.casefold().rpartition("/")[2].removeprefix("v_")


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
    """A subset's videos. `training` and `validation` mean what they would to `train`."""
    if subset_key(subset) == ALL and not any(video.is_in(subset) for video in videos):
        return list(videos)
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
