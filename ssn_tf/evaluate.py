"""Scores detections against labels: mAP, precision, recall, false events an hour, and delay.

python -m ssn_tf.evaluate --annotations=labels.csv --detections=found.json --subset=validation
"""

import dataclasses
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import Annotations
from ssn_tf.cli.writing import ReportOptions
from ssn_tf.core.errors import require
from ssn_tf.core.files import write_json
from ssn_tf.labels.context import Context
from ssn_tf.labels.hints import LabelHints
from ssn_tf.labels.read import read_labels
from ssn_tf.outputs.names import check_place, check_replaceable
from ssn_tf.outputs.report import write_report
from ssn_tf.scoring.matching import Protocol
from ssn_tf.scoring.metrics import DEFAULT_TIOUS, PROTOCOL_TIOUS
from ssn_tf.scoring.recall import RECALL_TIOUS, average_recall
from ssn_tf.scoring.results import read_results
from ssn_tf.scoring.selection import select
from ssn_tf.scoring.starts import score_starts
from ssn_tf.scoring.summary import (
    format_recall,
    format_scores,
    format_starts,
    is_scores_file,
    recall_json,
    scores_json,
    starts_json,
)
from ssn_tf.scoring.video_scores import apply_video_scores
from ssn_tf.video.library import find_videos, match_names

_USUAL_PROPOSALS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReportOptions, LabelHints):
    annotations: Annotations
    detections: Annotated[
        Path, "What `detect --output` wrote: ActivityNet results, or THUMOS14's lines in a .txt."
    ]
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
        "Whose matching and AP to follow, and whose thresholds: 0.5 to 0.95, or 0.1 to 0.5.",
    ] = None
    proposals: Annotated[
        int | None,
        "Gives average recall in place of mAP, whatever the class, with up to this many a video. "
        f"Detections without labels are always scored so, by default with {_USUAL_PROPOSALS}.",
    ] = None
    video_scores: Annotated[
        Path | None,
        "Class scores of whole videos, which choose and rescore the detections' classes.",
    ] = None
    top_classes: Annotated[int, "How many of a video's classes --video_scores keeps."] = 2
    output: Annotated[Path | None, "Also writes the figures here, as JSON."] = None

    def __post_init__(self) -> None:
        LabelHints.__post_init__(self)
        require(all(0 < tiou <= 1 for tiou in self.tiou or ()), "--tiou must be like 0.3,0.5.")
        require(self.top_classes > 0, "--top_classes must be 1 or more.")
        if self.proposals is not None:
            require(self.proposals > 0, "--proposals must be 1 or more.")
            require(not self.video_scores, "--proposals ignores classes. Leave --video_scores out.")


def main(options: Options) -> None:
    if options.output:
        check_place("output", options.output, [".json"])
        inputs = options.annotations, options.detections, options.video_scores
        check_replaceable({options.output: is_scores_file}, inputs, options.overwrite)
    options.check_report()
    labels = read_labels(options.annotations, Context(options, options.videos))
    chosen, scores = select(labels, read_results(options.detections), options.subset), None
    if options.videos:
        files = find_videos(options.videos, chosen.truth)
        ids = match_names(chosen.truth, files)
        chosen = dataclasses.replace(chosen, files={name: files[own] for name, own in ids.items()})
    if options.video_scores:
        found = apply_video_scores(chosen.found, options.video_scores, options.top_classes)
        chosen = dataclasses.replace(chosen, found=found, thresholds={})

    if options.proposals or chosen.is_unlabelled:
        require(any(chosen.truth.values()), "These videos have no labelled actions to recall.")
        most, tious = options.proposals or _USUAL_PROPOSALS, options.tiou or RECALL_TIOUS
        recall = average_recall(chosen.truth, chosen.found, most, tious)
        table, figures = format_recall(recall), recall_json(recall)
    else:
        usual = PROTOCOL_TIOUS[options.protocol] if options.protocol else DEFAULT_TIOUS
        scores = chosen.score(options.tiou or usual, options.protocol or "activitynet")
        table, figures = format_scores(scores), scores_json(scores)
    if chosen.started is not None:
        starts = score_starts(chosen.truth, chosen.started, chosen.duration_s)
        table, figures["early_warning"] = f"{table}\n{format_starts(starts)}", starts_json(starts)
    figures["caveat"] = chosen.caveat
    print(f"{table}\n{chosen.caveat}" if chosen.caveat else table)
    if options.output:
        write_json(options.output, figures)
    if options.report:
        write_report(options.report, chosen, scores, options.report_minutes)
        print(f"\nWrote {options.report}. Open it in a browser.")


if __name__ == "__main__":
    run_command(main, Options)
