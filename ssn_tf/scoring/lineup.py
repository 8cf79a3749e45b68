"""Chooses the videos to score or to review, and lines their detections up with their labels."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.segments import Event
from ssn_tf.labels.classes import class_key
from ssn_tf.labels.review import match_labels
from ssn_tf.labels.schema import (
    ALL,
    TRAINING,
    VALIDATION,
    LabelledVideo,
    class_names,
    inside,
    outside,
    subset_key,
)
from ssn_tf.labels.split import select_subset
from ssn_tf.scoring.matching import Found
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.results import Results
from ssn_tf.scoring.selection import Selection
from ssn_tf.video.discovery import match_names, video_id

_HARMLESS_CUT = 0.1  # Of a tail, which has kept the video's best.
_WHERE = "Its figures on videos that it had not seen are in its run: open report.html there."


def select(videos: Sequence[LabelledVideo], results: Results, subset: str | None) -> Selection:
    """Takes a subset, or else every subset that the detections touch. Says what is left out."""
    keys = {video_id(key): key for key in results.events}
    has_subset = subset and any(video.is_in(subset) for video in videos)
    candidates = select_subset(videos, subset) if subset and has_subset else videos
    matched = match_names([video.name for video in candidates], keys)
    key_of = {name: keys[known] for name, known in matched.items()}
    if results.split:
        identities = results.identities
        files = {name: identities[key] for name, key in key_of.items()}
        seen_in = results.split.subsets(candidates, files)
        chosen, caveat = _by_record(candidates, key_of, subset, seen_in)
    else:
        chosen, caveat = _without_record(videos, key_of, subset, is_ours=bool(results.mode))
    present = {video.name: key_of[video.name] for video in chosen if video.name in key_of}
    if keys and not present:
        raise InputError(
            f"The detections are for {listing(keys, 3)}, but the labels to score are for "
            f"{listing((video.name for video in chosen), 3)}. Give labels for the same videos."
        )
    _say_what_limits_the_figures(chosen, results, present, set(key_of.values()))

    lined_up = _line_up(chosen, present, results, videos, caveat)
    spans = {video.name: video.labelled for video in chosen}

    def judged(found: Found) -> Found:
        return {name: inside(spans[name], events) for name, events in found.items()}

    started = lined_up.started and judged(lined_up.started)
    rest = {name: outside(spans[name], lined_up.found[name]) for name in present if spans[name]}
    return dataclasses.replace(
        lined_up, found=judged(lined_up.found), started=started, unlabelled=rest
    )


def select_all(labels: Sequence[LabelledVideo], results: Results) -> Selection:
    """Every video of the detections, whole, with its labels if it has any. For review."""
    identities, split, caveat = results.identities, results.split, None
    by_key = match_labels(labels, results.events, results.files, identities, split)
    if split:
        files = {video.name: identities[key] for key, video in by_key.items()}
        learnt = list(split.subsets(by_key.values(), files).values()).count(TRAINING)
        caveat = f"The model learnt from {learnt} of these videos, which flatters its figures."
        caveat = caveat if learnt else None
    by_key |= {key: LabelledVideo(key) for key in results.events if key not in by_key}
    key_of = {by_key[key].name: key for key in results.events}
    return _line_up([by_key[key] for key in results.events], key_of, results, labels, caveat)


def _line_up(
    chosen: Sequence[LabelledVideo],
    key_of: Mapping[str, str],
    results: Results,
    labels: Sequence[LabelledVideo],
    caveat: str | None,
) -> Selection:
    """With the videos and the classes named as in the labels."""
    spellings = _spellings(labels)

    def respelt(event: Event) -> Event:
        label = spellings.get(class_key(event.label), event.label)
        return event if label == event.label else dataclasses.replace(event, label=label)

    def events_by_name(found: Found) -> Found:
        return {name: list(map(respelt, found.get(key, ()))) for name, key in key_of.items()}

    def by_name(by_key: Mapping[str, Any]) -> dict[str, Any]:
        return {name: by_key[key] for name, key in key_of.items() if key in by_key}

    stated_s = {video.name: video.duration_s for video in chosen if video.duration_s}
    return Selection(
        chosen,
        events_by_name(results.rankings),
        respelt_thresholds(results.passing_scores, labels),
        results.mode,
        stated_s | by_name(results.durations_s),
        by_name(results.gaps_s),
        by_name(results.files),
        None if results.started is None else events_by_name(results.started),
        caveat,
        relations=results.relations,
        failures=by_name(results.failures),
        cuts=respelt_thresholds(results.cuts, labels),
    )


def _spellings(videos: Sequence[LabelledVideo]) -> dict[str, str]:
    return {class_key(name): name for name in class_names(videos)}


def respelt_thresholds(
    thresholds: Mapping[str, float], videos: Sequence[LabelledVideo]
) -> dict[str, float]:
    spellings = _spellings(videos)
    return {spellings.get(class_key(name), name): value for name, value in thresholds.items()}


def _by_record(
    videos: Sequence[LabelledVideo],
    detected: Collection[str],
    subset: str | None,
    seen_in: Mapping[str, str],
) -> tuple[Sequence[LabelledVideo], str | None]:
    """A video that the model learnt from counts only in a subset that is asked for as such."""
    wanted = subset_key(subset or "")
    if not subset:
        videos = _touched(videos, detected)
    elif wanted in (TRAINING, VALIDATION) and not any(video.is_in(subset) for video in videos):
        videos = [video for video in videos if seen_in.get(video.name) == wanted]
        require(
            videos, f"None of the labelled videos was among this model's {wanted} videos. {_WHERE}"
        )
    else:
        videos = select_subset(videos, subset)
    learnt = [video.name for video in videos if seen_in.get(video.name) == TRAINING]
    if not learnt:
        return videos, None
    if wanted in (TRAINING, ALL) or (subset and len(learnt) == len(videos)):
        return videos, (
            f"The model learnt from {len(learnt)} of these {len(videos)} videos, so the figures do "
            "not show how it does on new ones."
        )
    videos = [video for video in videos if seen_in.get(video.name) != TRAINING]
    require(
        any(video.name in detected for video in videos),
        f"The model learnt from every video that could be scored: {listing(learnt, 3)}. Detect in "
        f"others, or give --subset=training to score these all the same. {_WHERE}",
    )
    log.info(f"Left out {len(learnt)} videos that the model learnt from: {listing(learnt, 4)}.")
    return videos, None


def _without_record(
    videos: Sequence[LabelledVideo], detected: Collection[str], subset: str | None, is_ours: bool
) -> tuple[Sequence[LabelledVideo], str | None]:
    """For another tool's detections, or a bundle of format 1. Only the labels' subsets can tell."""
    unknown = "The detections do not say which videos the model learnt from"
    doubt = f"{unknown}. If any of these are among them, the figures flatter it."
    subsets = {subset_key(video.subset or "") for video in videos}
    # THUMOS14 is trained on `validation`.
    trained = VALIDATION if TRAINING not in subsets and "test" in subsets else TRAINING
    if subset:
        wanted, caveat = subset_key(subset), doubt if is_ours else None
        if wanted in (trained, TRAINING, ALL):
            caveat = doubt
        elif wanted not in subsets:
            caveat = f"{unknown}. These were held out only if the labels have not changed since."
        return select_subset(videos, subset), caveat
    touched = _touched(videos, detected)
    chosen = [
        video for video in touched if not video.is_in(trained) and (video.subset or not is_ours)
    ]
    require(
        not detected or any(video.name in detected for video in chosen),
        f"{unknown}, and these may be among them. Export its run again, and detect with the new "
        "bundle. Or give --subset=validation for the held-out part of its own labels, or "
        "--subset=all if every video is new to it.",
    )
    if chosen and len(chosen) < len(touched):
        log.info(f"Left out {len(touched) - len(chosen)} videos that it may have learnt from.")
    return chosen or touched, doubt if is_ours or subsets == {""} else None


def _touched(videos: Sequence[LabelledVideo], detected: Collection[str]) -> list[LabelledVideo]:
    subsets = {subset_key(video.subset or "") for video in videos if video.name in detected}
    return [video for video in videos if not subsets or subset_key(video.subset or "") in subsets]


def _say_what_limits_the_figures(
    chosen: Sequence[LabelledVideo], results: Results, present: dict[str, str], labelled: set[str]
) -> None:
    scored, absent = set(present.values()), {video.name for video in chosen} - set(present)
    warn_of(set(results.events) - labelled, "videos of the detections are not among those scored")
    warn_of(absent, "videos have no entry in the detections, so their actions count as missed")
    warn_of(results.unfinished, "videos were not reached before `detect` was interrupted")
    warn_of(set(results.failures) & scored, "videos were not read to the end")
    cut = max(results.cuts.values(), default=0)
    if class_names(chosen) and cut > (_HARMLESS_CUT if results.tail else WHOLE_CURVE_SCORE):
        log.warning(
            f"Some detections scoring under {cut:.2g} were left out, which cuts the mAP short. For "
            f"the whole figure, run detect with --min_score={WHOLE_CURVE_SCORE}."
        )


def warn_of(names: Collection[str], what: str) -> None:
    if names:
        log.warning(f"{len(names)} {what}: {listing(sorted(names), 4)}.")
