"""Plots accuracy against delay: trains each run again with other look-aheads, on its features.

python scripts/delay.py --output=docs/delay.svg runs/golf runs/falls
"""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.flags import from_keywords
from ssn_tf.run.folder import FEATURES, FLAGS, RunFolder
from ssn_tf.training.fit import FitConfig, train_model
from ssn_tf.training.plan import Plan


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    inputs: Annotated[tuple[str, ...], "Finished runs. Each is a line, under its folder's name."]
    output: Annotated[Path, "The picture."]
    look_aheads: Annotated[tuple[int, ...], "In snippets."] = (1, 2, 4, 8)


def main(options: Options) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for run in map(Path, options.inputs):
        delays_s, maps = zip(*_points(RunFolder(run), options.look_aheads), strict=True)
        axes.plot(delays_s, maps, "o-", label=run.name)
    axes.set(xlabel="median delay after an action's end, s", ylabel="average mAP, %", ylim=(0, 100))
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(options.output, metadata={"Date": None})


def _points(run: RunFolder, look_aheads: tuple[int, ...]) -> Iterator[tuple[float, float]]:
    config = from_keywords(FitConfig, flagfile=run.path / FLAGS)
    dataset = config.dataset(run)
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        (folder.path / FEATURES).symlink_to(run.path.absolute() / FEATURES)
        for snippets in look_aheads:
            look_ahead_s = dataset.sampling.grid.seconds(float(snippets))
            plan = Plan.make(dataclasses.replace(config, look_ahead_s=look_ahead_s), dataset)
            scores = train_model(plan, folder).calibrate(["stream"]).scores["stream"]
            delay_s, percent = scores.delay_s(50) or 0, 100 * (scores.average_map or 0)
            print(f"{run.path.name}, {look_ahead_s:.2f} s ahead: {percent:.1f}% at {delay_s:.2f} s")
            yield delay_s, percent


if __name__ == "__main__":
    run_command(main, Options)
