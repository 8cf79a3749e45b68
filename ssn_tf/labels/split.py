"""Decides which videos are trained on, and which are held out: once, or each in its turn."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.io import fingerprint
from ssn_tf.labels.groups import GROUP
from ssn_tf.labels.identity import Identity, with_twins
from ssn_tf.labels.schema import ALL, TRAINING, VALIDATION, LabelledVideo, class_names, subset_key

USUAL_FOLDS = 4

_MOST_ACTIONS_TO_CROSS_VALIDATE = 2000  # A quarter of more is enough to measure on.
_HELD_OUT_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Split:
    training: list[LabelledVideo]
    validation: list[LabelledVideo]
    folds: int = 1  # If more, the training videos are cross-validated, and there are no others.
    why_one_part: str = ""  # Where the labels name no validation subset.

    @property
    def videos(self) -> list[LabelledVideo]:
        return self.training + self.validation

    def keeping_twins_together(self, files: Mapping[str, Identity]) -> "Split":
        """A validation video that is also a training video is one of those."""
        videos, count = with_twins(self.videos, files), len(self.training)
        learnt = {video.name for video in self.training}
        moved = [video for video in videos[count:] if video.twin_of in learnt]
        held_out = [video for video in videos[count:] if video.twin_of not in learnt]
        return dataclasses.replace(self, training=videos[:count] + moved, validation=held_out)


def split_videos(
    videos: Sequence[LabelledVideo],
    train_subset: str = TRAINING,
    validation: str = VALIDATION,
    folds: int | None = None,
) -> Split:
    """Follows the labels' subsets. Without one for validation, or with `folds`, cross-validates."""
    split = _by_subsets(videos, train_subset, validation)
    if ungrouped := [video for video in split.videos if video.grouped_by and not video.group]:
        require(
            len(ungrouped) == len(split.videos),
            f"The labels give no {ungrouped[0].grouped_by} for "
            f"{listing(video.name for video in ungrouped)}, but do for other videos, so one group "
            "could be both learnt and scored. Fill it in, with a name of its own where none fits, "
            "or give --group_column=none.",
        )
    if split.validation and (folds or 1) == 1:
        return split
    pooled = sorted(split.videos, key=lambda video: video.name)
    actions, most = sum(len(video.actions) for video in pooled), _MOST_ACTIONS_TO_CROSS_VALIDATE
    if folds == 1:
        reason = "as asked"
    elif not folds and actions > most:
        reason = f"since over {most} actions are enough for that"
    elif dealt := deal_folds(pooled, folds or USUAL_FOLDS):
        return Split(pooled, [], len(dealt))
    else:
        reason = f"since only one {unit_name(pooled)} has actions"
    return dataclasses.replace(_hold_out(pooled, _has_groups(pooled)), why_one_part=reason)


def select_subset(videos: Sequence[LabelledVideo], subset: str) -> list[LabelledVideo]:
    """A subset's videos. If the labels lack it, those that a bundle of format 1 had in it."""
    if subset_key(subset) == ALL and not any(video.is_in(subset) for video in videos):
        return list(videos)
    if subset_key(subset) in (TRAINING, VALIDATION) and not any(v.is_in(subset) for v in videos):
        split = _by_subsets(videos, TRAINING, VALIDATION)
        if not split.validation:  # Those bundles knew a group by no other title.
            split = _hold_out(split.training, videos[0].grouped_by == GROUP)
        return split.training if subset_key(subset) == TRAINING else split.validation
    return _required(videos, subset)


def units(videos: Sequence[LabelledVideo]) -> list[list[LabelledVideo]]:
    """What varies independently: the groups if there are several, or else the videos."""
    return list(_units(videos, _has_groups(videos)).values())


def unit_name(videos: Sequence[LabelledVideo]) -> str:
    return "group" if _has_groups(videos) else "video"


def deal_folds(videos: Sequence[LabelledVideo], most: int) -> list[list[str]]:
    """Whole units, by their videos' names, so that each fold has its share of every class.

    Neither the seed nor the order of the rows changes them. There are none unless two units have
    actions.
    """
    counted = [
        (collections.Counter(a.label for v in unit for a in v.actions), [v.name for v in unit])
        for unit in units(videos)
    ]
    if sum(bool(counts) for counts, _ in counted) < 2:
        return []
    totals = collections.Counter(action.label for video in videos for action in video.actions)
    folds = [(collections.Counter[str](), list[str]()) for _ in counted[:most]]
    for counts, names in sorted(counted, key=lambda u: (-u[0].total(), fingerprint(min(u[1])))):
        crowding = [
            (
                sum(held[label] * counts[label] / totals[label] ** 2 for label in sorted(counts)),
                len(members),
            )
            for held, members in folds
        ]
        held, members = folds[crowding.index(min(crowding))]
        held.update(counts)
        members += names
    return [sorted(members) for _, members in folds]


def describe_split(videos: Sequence[LabelledVideo], split: Split) -> str:
    """A line on the split, and a line on what its figures can show."""
    if split.folds > 1:
        text = f"Videos: {len(split.training)}, cross-validated in {split.folds} folds"
    else:
        text = f"Videos: {len(split.training)} for training, {len(split.validation)} for validation"
    unused = len(videos) - len(split.videos)
    text += f", {unused} in other subsets." if unused else "."
    if split.validation and split.why_one_part:
        names = listing((video.name for video in split.validation), 4)
        text += f" One part is held out, {split.why_one_part}: {names}."
    if _has_groups(split.videos) and not split_caveat(split):
        names = listing(unit[0].group for unit in units(split.videos))
        text += f"\nThe groups are those of the column '{split.videos[0].grouped_by}': {names}."
    return "\n".join(filter(None, [text, split_caveat(split)]))


def split_caveat(split: Split) -> str | None:
    """What the held-out videos cannot show."""
    if not _has_groups(split.videos):
        return (
            "A split by video cannot show how the model does on a new person or place. For that, "
            "add a column such as `person` or `room`, with two or more values."
        )
    learnt = {video.group.casefold() for video in split.training if video.group}
    shared = {v.group for v in split.validation if v.group and v.group.casefold() in learnt}
    if not shared:
        return None
    return (
        f"Training and validation share the {split.videos[0].grouped_by} {listing(sorted(shared))}"
        f", so the figures cannot show how the model does on a new one. --folds={USUAL_FOLDS} can."
    )


def _has_groups(videos: Sequence[LabelledVideo]) -> bool:
    return len({video.group.casefold() for video in videos if video.group}) > 1


def _units(videos: Sequence[LabelledVideo], by_group: bool) -> dict[object, list[LabelledVideo]]:
    groups = collections.defaultdict[object, list[LabelledVideo]](list)
    by_name = {video.name: video for video in videos}
    for video in videos:
        first = by_name.get(video.twin_of or video.name, video)
        key = ("group", first.group.casefold()) if by_group and first.group else first.name
        groups[key].append(video)
    return groups


def _by_subsets(videos: Sequence[LabelledVideo], train_subset: str, validation: str) -> Split:
    """As the labels say, which may leave nothing for validation."""
    unstated = [video.name for video in videos if video.subset is None]
    if len(unstated) == len(videos) and subset_key(train_subset) == TRAINING:
        training = list(videos)
    else:
        training = _required(videos, train_subset)
        require(
            not unstated,
            f"The labels give no subset for {listing(unstated)}. "
            "Give every video a subset, or none.",
        )
    if subset_key(train_subset) == subset_key(validation):
        return Split(training, [])
    if subset_key(validation) == VALIDATION and not any(v.is_in(validation) for v in videos):
        return Split(training, [])
    return Split(training, _required(videos, validation))


def _required(videos: Sequence[LabelledVideo], subset: str) -> list[LabelledVideo]:
    if chosen := [video for video in videos if video.is_in(subset)]:
        return chosen
    present = listing(sorted({video.subset for video in videos if video.subset})) or "none"
    raise InputError(
        f"The labels have no subset '{subset}'. They have: {present}. "
        "Name one of those with the subset flags (see --help)."
    )


def _hold_out(videos: Sequence[LabelledVideo], by_group: bool) -> Split:
    """Holds out about a quarter, in whole groups, and never the last videos of a class.

    The order of choice is a hash of the names, so neither the seed nor the order of the rows
    changes it. Rare classes choose first, so that each is validated if it can be.
    """
    groups = _units(videos, by_group)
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
