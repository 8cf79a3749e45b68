"""Scores detections against labels: mAP, precision, recall, false events an hour, and delay.

python -m ssn_tf.evaluate --annotations=labels.csv --detections=found.json --subset=validation
"""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from ssn_tf.cli.command import check_json_output, run_command
from ssn_tf.cli.data_options import Annotations
from ssn_tf.core.errors import require
from ssn_tf.core.files import write_json
from ssn_tf.labels.read import read_labels
from ssn_tf.scoring.metrics import DEFAULT_TIOUS, PROTOCOL_TIOUS
from ssn_tf.scoring.results import read_results
from ssn_tf.scoring.selection import score_results
from ssn_tf.scoring.summary import format_scores, scores_json


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    annotations: Annotations
    detections: Annotated[Path, "What `detect --output` wrote, or any ActivityNet results."]
    subset: Annotated[
        str | None, "The subset to score. By default, each one that the detections have a video of."
    ] = None
    tiou: Annotated[
        tuple[float, ...] | None, "The thresholds of overlap. By default 0.3,0.4,0.5,0.6,0.7."
    ] = None
    protocol: Annotated[
        Literal["activitynet"] | None, "Takes the protocol's own thresholds: 0.5 to 0.95."
    ] = None
    output: Annotated[Path | None, "Also writes the figures here, as JSON."] = None

    def __post_init__(self) -> None:
        require(all(0 < tiou <= 1 for tiou in self.tiou or ()), "--tiou must be like 0.3,0.5.")


def main(options: Options) -> None:
    check_json_output(options.output, options.annotations, options.detections)
    tious = options.tiou or (
        PROTOCOL_TIOUS[options.protocol] if options.protocol else DEFAULT_TIOUS
    )
    labels, results = read_labels(options.annotations), read_results(options.detections)
    scores = score_results(labels, results, options.subset, tious)
    print(format_scores(scores))
    if options.output:
        write_json(options.output, scores_json(scores))


if __name__ == "__main__":
    run_command(main, Options)
