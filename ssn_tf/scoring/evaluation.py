"""Scores detections against labels, as `evaluate` is asked to."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.labels.context import Context
from ssn_tf.labels.extent import check_videos_extent
from ssn_tf.labels.options import Annotations, LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import (
    LabelledVideo,
    class_names,
)
from ssn_tf.scoring import metrics, summary
from ssn_tf.scoring.lineup import respelt_thresholds, select, warn_of
from ssn_tf.scoring.matching import Protocol
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.results import UNLABELLED, Results, apply_video_scores
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.thresholds import ThresholdOptions, choose_thresholds
from ssn_tf.video.discovery import files_by_name

_USUAL_PROPOSALS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationConfig(ThresholdOptions, LabelOptions):
    annotations: Annotations
    videos: Annotated[
        tuple[Path, ...], "The folder of videos, if they are not where `detect` found them."
    ] = ()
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
    labels: Sequence[LabelledVideo]  # All that were read, scored or not.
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
    whole = [video for video in chosen.videos if video.name not in chosen.failures]
    check_videos_extent(whole, chosen.durations_s)
    if config.videos:
        chosen = dataclasses.replace(chosen, files=files_by_name(config.videos, chosen.truth))
    if config.video_scores:
        found, rest = (
            rankings and apply_video_scores(rankings, config.video_scores, config.top_classes)
            for rankings in (chosen.found, chosen.unlabelled)
        )
        chosen = dataclasses.replace(
            chosen, found=found, unlabelled=rest, thresholds={}, mode=None, cuts={}
        )
    detected = {event.label for events in chosen.found.values() for event in events}
    if config.min_score is not None or config.false_per_hour:
        asked = _asked_thresholds(config, results, {*detected, *class_names(labels)})
        chosen = dataclasses.replace(chosen, thresholds=respelt_thresholds(asked, labels))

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
        if len(scores.segmentation.classes) > 1:
            table += f"\n\n{summary.format_confusion(scores.segmentation)}"
    if chosen.started is not None:
        starts = metrics.score_starts(chosen.truth, chosen.started, chosen.bootstrap)
        table += f"\n{summary.format_starts(starts)}"
        figures["early_warning"] = summary.starts_json(starts)
    return Evaluation(chosen, labels, scores, figures | {"caveat": chosen.caveat}, table)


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


def _say_what_has_no_ap(chosen: Selection, detected: set[str], protocol: Protocol | None) -> None:
    classes = set(class_names(chosen.videos))
    warn_of(detected - classes, "detected classes have no labelled action here, so no AP")
    if not classes:
        log.warning("These videos have no labelled actions, so there is no mAP.")
    if protocol == "thumos14" and not any(video.ambiguous for video in chosen.videos):
        log.warning(
            "The labels have no Ambiguous spans, so the figures may be below the toolkit's. For "
            "THUMOS14, give the folder of the organisers' files as --annotations."
        )
