"""Chooses the videos to score, lines the detections up with their labels, and scores them."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.segments import Event
from ssn_tf.labels.formats import read_labels
from ssn_tf.labels.options import Annotations, Context, LabelOptions
from ssn_tf.labels.schema import (
    ALL,
    TRAINING,
    VALIDATION,
    LabelledVideo,
    class_names,
    inside,
    subset_key,
)
from ssn_tf.labels.split import select_subset
from ssn_tf.scoring import metrics, summary
from ssn_tf.scoring.matching import Found, Protocol
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.results import UNLABELLED, Results, apply_video_scores
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.thresholds import ThresholdOptions, choose_thresholds
from ssn_tf.video.discovery import files_by_name, match_names, video_id

_USUAL_PROPOSALS = 200
_HARMLESS_CUT = 0.1  # Of a tail, which has kept the video's best.
_WHERE = "Its figures on videos that it had not seen are in its run: open report.html there."


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationConfig(ThresholdOptions, LabelOptions):
    annotations: Annotations
    videos: Annotated[
        Path | None, "The folder of videos, if they are not where `detect` found them."
    ] = None
    subset: Annotated[
        str | None,
        "The subset to score, or `all`. By default, each one that the detections have a video of, "
        "less the videos that the model learnt from.",
    ] = None
    tiou: Annotated[
        tuple[float, ...] | None, "The thresholds of overlap. By default 0.3,0.4,0.5,0.6,0.7."
    ] = None
    protocol: Annotated[
        Protocol | None,
        "Benchmarks: whose matching, AP and thresholds to follow: 0.5 to 0.95, or 0.1 to 0.5.",
    ] = None
    proposals: Annotated[
        int | None,
        "Benchmarks: average recall in place of mAP, with up to this many detections a video. "
        f"Detections without labels are always scored so, by default with {_USUAL_PROPOSALS}.",
    ] = None
    video_scores: Annotated[
        Path | None,
        "Benchmarks: class scores of whole videos, which choose and rescore the classes.",
    ] = None
    top_classes: Annotated[
        int, "Benchmarks: how many of a video's classes --video_scores keeps."
    ] = 2

    def __post_init__(self) -> None:
        LabelOptions.__post_init__(self)
        ThresholdOptions.__post_init__(self)
        require(all(0 < tiou <= 1 for tiou in self.tiou or ()), "--tiou must be like 0.3,0.5.")
        require(self.top_classes > 0, "--top_classes must be 1 or more.")
        if self.proposals is not None:
            require(self.proposals > 0, "--proposals must be 1 or more.")
            require(not self.video_scores, "--proposals ignores classes. Leave --video_scores out.")


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    """Print it for the table. `figures` has what `evaluate --output` writes."""

    selection: Selection
    scores: metrics.Scores | None  # None for proposals, which get average recall.
    figures: dict[str, Any]
    table: str

    @property
    def average_map(self) -> float | None:
        return self.figures.get("average_map")

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.table, self.selection.caveat]))


def evaluate(config: EvaluationConfig, results: Results) -> Evaluation:
    labels = read_labels(config.annotations, Context(config, config.videos))
    chosen, scores = select(labels, results, config.subset), None
    if config.videos:
        chosen = dataclasses.replace(chosen, files=files_by_name(config.videos, chosen.truth))
    if config.video_scores:
        found = apply_video_scores(chosen.found, config.video_scores, config.top_classes)
        chosen = dataclasses.replace(chosen, found=found, thresholds={}, mode=None)
    detected = {event.label for events in chosen.found.values() for event in events}
    if config.min_score is not None or config.false_per_hour:
        asked = _asked_thresholds(config, results, {*detected, *class_names(labels)})
        chosen = dataclasses.replace(chosen, thresholds=_respelt(asked, labels))

    if config.proposals or detected == {UNLABELLED}:
        require(any(chosen.truth.values()), "These videos have no labelled actions to recall.")
        most, tious = config.proposals or _USUAL_PROPOSALS, config.tiou or metrics.RECALL_TIOUS
        recall = metrics.average_recall(chosen.truth, chosen.found, most, tious)
        table, figures = summary.format_recall(recall), summary.recall_json(recall)
    else:
        usual = metrics.PROTOCOL_TIOUS.get(config.protocol, metrics.DEFAULT_TIOUS)
        _say_what_has_no_ap(chosen, detected, config.protocol)
        scores = chosen.score(config.tiou or usual, config.protocol or "activitynet")
        table, figures = summary.format_scores(scores), summary.scores_json(scores)
    if chosen.started is not None:
        starts = metrics.score_starts(chosen.truth, chosen.started, chosen.bootstrap)
        table += f"\n{summary.format_starts(starts)}"
        figures["early_warning"] = summary.starts_json(starts)
    return Evaluation(chosen, scores, figures | {"caveat": chosen.caveat}, table)


def select(videos: Sequence[LabelledVideo], results: Results, subset: str | None) -> Selection:
    """Takes a subset, or else every subset that the detections touch. Says what is left out."""
    keys = {video_id(key): key for key in results.events}
    has_subset = subset and any(video.is_in(subset) for video in videos)
    candidates = select_subset(videos, subset) if subset and has_subset else videos
    matched = match_names([video.name for video in candidates], keys)
    key_of = {name: keys[known] for name, known in matched.items()}
    if results.split:
        content_ids = {name: results.content_ids.get(key, "") for name, key in key_of.items()}
        seen_in = results.split.subsets(candidates, content_ids)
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

    durations_s = {
        video.name: duration_s
        for video in chosen
        if (duration_s := results.durations_s.get(present.get(video.name, ""), video.duration_s))
    }
    spans = {video.name: video.labelled for video in chosen}
    spellings = _spellings(videos)

    def respelt(event: Event) -> Event:
        label = spellings.get(event.label.casefold(), event.label)
        return event if label == event.label else dataclasses.replace(event, label=label)

    def by_name(events: Found) -> Found:
        return {
            name: list(map(respelt, inside(spans[name], events.get(key, ()))))
            for name, key in present.items()
        }

    return Selection(
        chosen,
        by_name(results.rankings),
        _respelt(results.passing_scores, videos),
        results.mode,
        durations_s,
        {name: results.gaps_s.get(key, ()) for name, key in present.items()},
        {name: results.files[key] for name, key in present.items() if key in results.files},
        None if results.started is None else by_name(results.started),
        caveat,
    )


def _spellings(videos: Sequence[LabelledVideo]) -> dict[str, str]:
    return {name.casefold(): name for name in class_names(videos)}


def _respelt(thresholds: Mapping[str, float], videos: Sequence[LabelledVideo]) -> dict[str, float]:
    spellings = _spellings(videos)
    return {spellings.get(name.casefold(), name): value for name, value in thresholds.items()}


def _asked_thresholds(
    config: EvaluationConfig, results: Results, classes: Collection[str]
) -> dict[str, float]:
    """A budget goes by the model's held-out videos, as in `detect`, and never by those scored."""
    is_rescored = bool(config.video_scores)
    usual = {} if is_rescored else results.passing_scores
    thresholds = choose_thresholds(
        usual or dict.fromkeys(sorted(classes), 0.0),
        None if is_rescored else results.curve,
        config.min_score,
        config.false_per_hour,
    )
    cuts = {} if is_rescored else results.cuts
    cuts = {
        name: cut for name, cut in cuts.items() if max(thresholds[name], WHOLE_CURVE_SCORE) < cut
    }
    if cuts:
        raise InputError(
            f"The detections lack {listing(cuts)} below a score of {max(cuts.values()):.3g}, so a "
            "lower threshold cannot be scored. Run `detect` with it."
        )
    return thresholds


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
    _name(set(results.events) - labelled, "videos of the detections are not among those scored")
    _name(absent, "videos have no entry in the detections, so their actions count as missed")
    _name(results.unfinished, "videos were not reached before `detect` was interrupted")
    _name(set(results.failures) & scored, "videos were not read to the end")
    cut = max(results.cuts.values(), default=0)
    if class_names(chosen) and cut > (_HARMLESS_CUT if results.tail else WHOLE_CURVE_SCORE):
        log.warning(
            f"Some detections scoring under {cut:.2g} were left out, which cuts the mAP short. For "
            f"the whole figure, run detect with --min_score={WHOLE_CURVE_SCORE}."
        )


def _say_what_has_no_ap(chosen: Selection, detected: set[str], protocol: Protocol | None) -> None:
    classes = set(class_names(chosen.videos))
    _name(detected - classes, "detected classes have no labelled action here, so no AP")
    if not classes:
        log.warning("These videos have no labelled actions, so there is no mAP.")
    if protocol == "thumos14" and not any(video.ambiguous for video in chosen.videos):
        log.warning(
            "The labels have no Ambiguous spans, so the figures may be below the toolkit's. For "
            "THUMOS14, give the folder of the organisers' files as --annotations."
        )


def _name(names: Collection[str], what: str) -> None:
    if names:
        log.warning(f"{len(names)} {what}: {listing(sorted(names), 4)}.")
