"""Checks labels before any training: against the videos that are there, and for oddities."""

import collections
import itertools
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, log
from ssn_tf.core.remote import Place
from ssn_tf.labels.identity import UNSEEN, Identity, SplitRecord
from ssn_tf.labels.schema import Action, LabelledVideo, class_names, joined
from ssn_tf.video.discovery import match_names, video_id

_FEWEST_SNIPPETS = 2
_FEWEST_ACTIONS = 5
_ROUNDING_S = 0.2  # A frame at 5 a second.
_LEAST_BACKGROUND = 0.2  # Of the labelled time.


def locate(
    videos: Sequence[LabelledVideo],
    ids: Collection[str],
    folder: Place | str,
    skip_missing: bool = False,
) -> dict[str, str]:
    """The id of each labelled video, by its name. Each must be among the `ids`, or be skipped."""
    found = match_names([video.name for video in videos], ids)
    missing = [video.name for video in videos if video.name not in found]
    if missing and not (skip_missing and found):
        raise InputError(
            f"{len(missing)} labelled videos are not in {folder}: {listing(missing)}. Add them, or "
            "correct their labels"
            + (", or go on without them with --skip_missing." if found else ".")
        )
    if missing:
        log.warning(
            f"Skipping {len(missing)} of {len(videos)} labelled videos, which are not in {folder}: "
            f"{', '.join(missing)}."
        )
    return found


def match_labels(
    labels: Sequence[LabelledVideo],
    ids: Collection[str],
    files: Mapping[str, Path],
    identities: Mapping[str, Identity],
    split: SplitRecord | None,
) -> dict[str, LabelledVideo]:
    """The labels of each video that has any, by its id. Cameras give many videos one file name.

    So labels are another video's if the model knows another video by their name, or if a folder
    above the file has another file of their name.
    """
    namesakes = collections.defaultdict(list)
    for key in ids:
        namesakes[_file_name(key)].append(key)

    def may_mean(video: LabelledVideo, key: str) -> bool:
        if split and (is_meant := split.means(video, identities.get(key, UNSEEN))) is not None:
            return is_meant
        if not (file := files.get(key)):
            return True
        others = (folder / f"{video.name}{file.suffix}" for folder in file.absolute().parents[1:])
        return all(other.samefile(file) for other in others if other.is_file())

    def may_be_here(video: LabelledVideo) -> bool:
        keys = namesakes.get(_file_name(video.name))
        return not keys or any(may_mean(video, key) for key in keys)

    by_name = {video.name: video for video in labels if may_be_here(video)}
    matched = match_names(by_name, ids).items()
    return {key: by_name[name] for name, key in matched if may_mean(by_name[name], key)}


def _file_name(name: str) -> str:
    return name.casefold().rpartition("/")[2].removeprefix("v_")


def with_folder(name: str, file: Path | None, taken: Collection[str] = ()) -> str:
    """A new video's name among labels, where its file's name alone may come to mean another."""
    whole = Path(os.path.abspath(file or ""))  # noqa: PTH100
    if not (file and video_id(str(whole)).endswith(f"/{name}")):  # The user has named it.
        return name
    folder = whole.parents[name.count("/")]
    says_nothing = "/" in name or folder == Path.cwd() or folder.name.casefold() == "videos"
    if folder == Path.home() or (says_nothing and name not in taken):
        return name
    return video_id(f"{folder.name}/{name}")


def name_unlabelled(videos: Sequence[LabelledVideo], ids: Collection[str]) -> None:
    """Says which videos the labels do not mention. They are not taken for background."""
    mentioned = match_names([video.name for video in videos], ids).values()
    if skipped := sorted(set(ids) - set(mentioned)):
        log.warning(
            f"Skipping {len(skipped)} videos that the labels do not mention: {listing(skipped)}. "
            "To use one as background, give it a row with no start, end or label."
        )


def oddities(
    videos: Sequence[LabelledVideo],
    training: Sequence[LabelledVideo],
    rate_hz: float | None,
    frames_s: Mapping[str, float],
) -> Iterator[str]:
    """`frames_s` has the length of a frame, for the videos that were opened."""
    odd = collections.defaultdict[str, list[str]](list)
    for video in videos:
        for action, copies in collections.Counter(video.actions).items():
            place = [f"{action.label} at {action.start_s:g} s in {video.name}"] * copies
            if not action.length_s:
                odd["have no length, and will not be trained on"] += place
            if action.start_s < 0 or runs_past(
                action, video.duration_s, frames_s.get(video.name, 0)
            ):
                odd["run past their video, and will be clipped for training"] += place
            odd["repeat another exactly"] += place[1:]
        ordered = sorted(set(video.actions), key=lambda action: (action.label, action.start_s))
        odd["overlap another of their class, as two raters' would"] += [
            f"{after.label} at {after.start_s:g} s in {video.name}"
            for before, after in itertools.pairwise(ordered)
            if before.label == after.label and after.start_s < before.end_s - _ROUNDING_S
        ]
    for what, places in odd.items():
        if places:
            yield f"{len(places)} labels {what}: {listing(places, 3)}."
    if rate_hz and (too_short := short_actions(videos, rate_hz)):
        yield too_short
    if scarce := scarce_background(training):
        yield scarce

    counts = collections.Counter(action.label for video in training for action in video.actions)
    if rare := [
        f"{name} ({counts[name]})" for name in class_names(videos) if counts[name] < _FEWEST_ACTIONS
    ]:
        yield f"Too rare to learn, with under {_FEWEST_ACTIONS} training actions: {listing(rare)}."


def runs_past(action: Action, duration_s: float | None, frame_s: float) -> bool:
    """By more than a frame, or than rounding explains."""
    return action.end_s > (duration_s or math.inf) + max(frame_s, _ROUNDING_S)


def short_actions(videos: Iterable[LabelledVideo], rate_hz: float) -> str | None:
    places = [
        f"{action.label} at {action.start_s:g} s in {video.name}"
        for video in videos
        for action in video.actions
        if 0 < action.length_s * rate_hz < _FEWEST_SNIPPETS
    ]
    what = f"are too short for {rate_hz:g} snippets a second (see --snippet_rate)"
    return f"{len(places)} labels {what}: {listing(places, 3)}." if places else None


def _background(videos: Sequence[LabelledVideo]) -> tuple[float, float] | None:
    """The labelled time without an action, and its share. None unless every length is known."""
    if not (videos and all(video.duration_s for video in videos)):
        return None
    labelled_s = background_s = 0.0
    for video in videos:
        spans_s = joined((action.start_s, action.end_s) for action in video.actions)
        labelled_s += video.labelled_s(video.duration_s or 0)
        background_s += video.labelled_s(video.duration_s or 0, spans_s)
    return background_s, background_s / (labelled_s or 1)


def describe_background(videos: Sequence[LabelledVideo]) -> str | None:
    if not (background := _background(videos)):
        return None
    return (
        f"{background[1]:.0%} of the labelled time ({background[0]:.0f} s) has no action, and is "
        "taken as background."
    )


def scarce_background(videos: Sequence[LabelledVideo]) -> str | None:
    """A warning, if actions fill nearly all of the labelled time."""
    background_s, share = _background(videos) or (0, 1)
    if share >= _LEAST_BACKGROUND:
        return None
    return (
        f"Background is scarce: only {background_s:.0f} s of the training videos "
        f"({share:.0%}) have no action. If a camera will see quiet times too, "
        "expect more false events than the figures show, and add videos in which nothing happens."
    )
