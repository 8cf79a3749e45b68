"""Scores detections against labels: mAP, precision, recall, false events an hour, and delay.

ssn_tf evaluate --annotations=labels.csv --detections=found.json
"""

import dataclasses
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.io import write_json
from ssn_tf.outputs.files import check_place, check_replaceable
from ssn_tf.outputs.report import ReportOptions, write_report
from ssn_tf.scoring.evaluation import EvaluationConfig, evaluate
from ssn_tf.scoring.results import read_results
from ssn_tf.scoring.summary import is_scores_file


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReportOptions, EvaluationConfig):
    detections: Annotated[
        Path, "What `detect --output` wrote: ActivityNet results, or THUMOS14's lines in a .txt."
    ]
    output: Annotated[Path | None, "Also writes the figures here, as JSON."] = None


def main(options: Options) -> None:
    if options.output:
        check_place("output", options.output, [".json"])
        inputs = *options.annotations, options.detections, options.video_scores
        check_replaceable({options.output: is_scores_file}, inputs, options.overwrite)
    options.check_report()
    result = evaluate(options, read_results(options.detections))
    print(result)
    if options.output:
        write_json(options.output, result.figures)
    if options.report:
        shown = result.selection, result.labels, result.scores
        write_report(options.report, *shown, options.report_minutes)
        print(f"\nWrote {options.report}. Open it in a browser.")


if __name__ == "__main__":
    run_command(main, Options)
