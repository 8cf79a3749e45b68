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
    Span,
    class_names,
    inside,
    subset_key,
)
from ssn_tf.labels.split import select_subset
from ssn_tf.scoring import metrics, summary
from ssn_tf.scoring.matching import Found, Protocol, Truth
from ssn_tf.scoring.results import UNLABELLED, WHOLE_CURVE_SCORE, Results, apply_video_scores
from ssn_tf.video.discovery import find_videos, match_names, video_id

_USUAL_PROPOSALS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationConfig(LabelOptions):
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
        require(all(0 < tiou <= 1 for tiou in self.tiou or ()), "--tiou must be like 0.3,0.5.")
        require(self.top_classes > 0, "--top_classes must be 1 or more.")
        if self.proposals is not None:
            require(self.proposals > 0, "--proposals must be 1 or more.")
            require(not self.video_scores, "--proposals ignores classes. Leave --video_scores out.")


@dataclasses.dataclass(frozen=True)
class Selection:
    videos: Sequence[LabelledVideo]
    found: Found  # By the names in the labels.
    thresholds: Mapping[str, float]
    durations_s: Mapping[str, float]  # Those that are known.
    started: Found | None  # Early warnings, if they were asked for.
    files: Mapping[str, Path]
    gaps_s: Mapping[str, Sequence[Span]] = dataclasses.field(default_factory=dict)
    caveat: str | None = None  # Why the figures may flatter. It goes wherever they do.

    @property
    def duration_s(self) -> float | None:
        if len(self.durations_s) < len(self.videos):
            return None
        return sum(
            video.labelled_s(self.durations_s[video.name], self.gaps_s.get(video.name, ()))
            for video in self.videos
        )

    @property
    def truth(self) -> Truth:
        return {video.name: video.actions for video in self.videos}

    @property
    def is_unlabelled(self) -> bool:
        return self._detected_classes() == {UNLABELLED}

    def score(self, tious: Sequence[float], protocol: Protocol) -> metrics.Scores:
        classes = set(class_names(self.videos))
        unknown = self._detected_classes() - classes
        _name(unknown, "detected classes have no labelled action here, so no AP")
        if not classes:
            log.warning("These videos have no labelled actions, so there is no mAP.")
        ambiguous = {}
        if protocol == "thumos14":
            ambiguous = {video.name: video.ambiguous for video in self.videos}
            if not any(ambiguous.values()):
                log.warning(
                    "The labels have no Ambiguous spans, so the figures may be below the toolkit's."
                    " For THUMOS14, give the folder of the organisers' files as --annotations."
                )
        return metrics.score(
            self.truth, self.found, tious, self.thresholds, self.duration_s, protocol, ambiguous
        )

    def _detected_classes(self) -> set[str]:
        return {event.label for events in self.found.values() for event in events}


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
        files = find_videos(config.videos, chosen.truth)
        ids = match_names(chosen.truth, files)
        chosen = dataclasses.replace(chosen, files={name: files[ids[name]] for name in ids})
    if config.video_scores:
        found = apply_video_scores(chosen.found, config.video_scores, config.top_classes)
        chosen = dataclasses.replace(chosen, found=found, thresholds={})

    if config.proposals or chosen.is_unlabelled:
        require(any(chosen.truth.values()), "These videos have no labelled actions to recall.")
        most, tious = config.proposals or _USUAL_PROPOSALS, config.tiou or metrics.RECALL_TIOUS
        recall = metrics.average_recall(chosen.truth, chosen.found, most, tious)
        table, figures = summary.format_recall(recall), summary.recall_json(recall)
    else:
        usual = metrics.PROTOCOL_TIOUS.get(config.protocol, metrics.DEFAULT_TIOUS)
        scores = chosen.score(config.tiou or usual, config.protocol or "activitynet")
        table, figures = summary.format_scores(scores), summary.scores_json(scores)
    if chosen.started is not None:
        starts = metrics.score_starts(chosen.truth, chosen.started, chosen.duration_s)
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
    spellings = {name.casefold(): name for name in class_names(videos)}

    def spelt(label: str) -> str:
        return spellings.get(label.casefold(), label)

    def respelt(event: Event) -> Event:
        label = spelt(event.label)
        return event if label == event.label else dataclasses.replace(event, label=label)

    def by_name(events: Found) -> Found:
        return {
            name: list(map(respelt, inside(spans[name], events.get(key, ()))))
            for name, key in present.items()
        }

    return Selection(
        chosen,
        by_name(results.events),
        {spelt(label): threshold for label, threshold in results.passing_scores.items()},
        durations_s,
        None if results.started is None else by_name(results.started),
        {name: results.files[key] for name, key in present.items() if key in results.files},
        {name: results.gaps_s.get(key, ()) for name, key in present.items()},
        caveat,
    )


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
        require(videos, f"None of the labelled videos was among this model's {wanted} videos.")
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
        "others, or give --subset=training to score these all the same.",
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
    if class_names(chosen) and results.highest_cut > WHOLE_CURVE_SCORE:
        log.warning(
            f"Detections scoring under {results.highest_cut:g} were left out, which cuts the mAP "
            f"short. For the whole figure, run detect with --min_score={WHOLE_CURVE_SCORE}."
        )


def _name(names: Collection[str], what: str) -> None:
    if names:
        log.warning(f"{len(names)} {what}: {listing(sorted(names), 4)}.")
