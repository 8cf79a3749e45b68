"""Measures ssn_tf, its baselines and its floor side by side, and prints their ratios.

python scripts/benchmark.py --run=runs/golf --model=bundles/golf --annotations=golf/labels.csv \\
    --videos=golf/videos --signals=thumos14/signals --work=runs/benchmark
"""

import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Literal, get_args

from benchmarks import feeding, growth, scoring, tag, video
from benchmarks.measure import Row

from ssn_tf import Detector
from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import log
from ssn_tf.scoring.summary import format_table

Part = Literal[
    "start", "growth", "profile", "proposals", "after", "tag", "files", "archive", "feeding"
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    run: Annotated[Path, "The run that the bundle was exported from."]
    model: Annotated[Path, "The bundle."]
    annotations: Annotated[Path, "The videos' labels."]
    videos: Annotated[Path, "A folder of footage, which is joined and scaled."]
    work: Annotated[Path, "A new folder for the scaled footage, which later runs use again."]
    signals: Annotated[Path | None, "THUMOS14's signals. TAG runs on the test videos'."] = None
    parts: Annotated[tuple[Part, ...], "What to measure."] = get_args(Part)
    seconds: Annotated[int, "The length of the footage."] = 30
    rounds: Annotated[int, "How often each way is timed."] = 3


def main(options: Options) -> None:
    detector, rounds, work = Detector.load(options.model), options.rounds, options.work

    def footage(height: int = 720, seconds: int = options.seconds) -> Path:
        return video.scaled_footage(options.videos, work, height, seconds)

    signals = sorted(options.signals.glob("*test*.npy")) if options.signals else []
    parts: dict[Part, Callable[[], Iterable[Row]]] = {
        "start": lambda: growth.start(options.model, footage(seconds=1), rounds),
        "growth": lambda: growth.growth(options.model, footage(), options.videos, work),
        "profile": lambda: video.profile(detector, footage(), rounds),
        "proposals": lambda: scoring.proposals(rounds),
        "after": lambda: scoring.after_the_network(detector, footage(), rounds),
        "tag": lambda: tag.tag(signals) if signals else [("TAG needs --signals", "", "", "")],
        "files": lambda: video.files(detector, options.run, [footage(), footage(1080)], rounds),
        "archive": lambda: video.archive(options.model, options.videos, work, rounds),
        "feeding": lambda: feeding.feeding(options.annotations, options.videos, work, rounds),
    }
    rows: list[Row] = [("work; against", "ours", "the other", "ratio")]
    for part in options.parts:
        log.info(f"Measuring: {part}.")
        rows += parts[part]()
    streams = ", ".join(detector.bundle.modalities)
    print(f"{os.cpu_count()} cores; {detector.backend.name}; {streams}\n\n{format_table(rows)}")


if __name__ == "__main__":
    run_command(main, Options)
