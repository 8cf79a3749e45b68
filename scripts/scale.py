"""Gives each command's time and most memory on ActivityNet's labels, and on a tenth of them.

The features are generated: noise, and a pattern for each class while its actions last. For Linux.

python scripts/scale.py --annotations=activity_net.v1-2.json --work=runs/scale
"""

import dataclasses
from pathlib import Path
from typing import Annotated

import numpy as np
from benchmarks.measure import command

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import progress
from ssn_tf.core.grid import Grid
from ssn_tf.core.io import write_json
from ssn_tf.labels.formats.activitynet import to_activitynet
from ssn_tf.labels.options import Annotations
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import TRAINING, VALIDATION, LabelledVideo, class_names

_GRID, _FEATURES = Grid(1.0), 256
_RECIPE = "--training=sparse,dense", "--sparse_steps=100", "--steps=600", "--longest_s=240"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    annotations: Annotations
    work: Annotated[Path, "A new folder for the features, runs and bundles."]
    parts: Annotated[tuple[int, ...], "Each takes one video in so many."] = (10, 1)


def main(options: Options) -> None:
    labels = read_labels(options.annotations)
    classes = class_names(labels)
    for every in options.parts:
        folder, videos = options.work / str(every), list[LabelledVideo]()
        for subset in (TRAINING, VALIDATION):
            members = [video for video in labels if video.is_in(subset) and video.actions]
            members = sorted(members, key=lambda video: video.actions[0].label)[
                ::every
            ]  # Every class stays.
            _generate(members, classes, folder / "features" / subset)
            videos += members
        write_json(folder / "labels.json", to_activitynet(videos))
        run, bundle, found = folder / "run", folder / "bundle", folder / "found.json"
        given = f"--annotations={folder / 'labels.json'}"
        features = f"--features={folder / 'features'}", f"--snippet_rate={_GRID.rate_hz}"
        print(f"{len(videos)} videos, {len(class_names(videos))} classes")
        commands: dict[str, list[object]] = {
            "train": [given, *features, *_RECIPE, f"--run={run}"],
            "export": [f"--run={run}", f"--output={bundle}"],
            "detect": [f"--model={bundle}", f"--output={found}", folder / "features" / VALIDATION],
            "evaluate": [given, f"--detections={found}", f"--output={folder / 'scores.json'}"],
        }
        for name, arguments in commands.items():
            print("  {:9}{:6.0f} s{:7.0f} MB".format(name, *command(name, *arguments)), flush=True)


def _generate(videos: list[LabelledVideo], classes: list[str], folder: Path) -> None:
    rng = np.random.default_rng(0)
    patterns = dict(zip(classes, rng.normal(0, 0.5, (len(classes), _FEATURES)), strict=True))
    folder.mkdir(parents=True)
    for video in progress("Generating", "video", videos):
        rng = np.random.default_rng(list(video.name.encode()))
        features = rng.standard_normal((_GRID.count(video.duration_s or 1), _FEATURES))
        for action in video.actions:
            start, end = (
                round(_GRID.snippets(time_s)) for time_s in (action.start_s, action.end_s)
            )
            features[start:end] += patterns[action.label]
        np.save(folder / f"{video.name}.npy", features.astype(np.float16))


if __name__ == "__main__":
    run_command(main, Options)
