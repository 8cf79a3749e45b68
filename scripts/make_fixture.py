"""Packs shards, a run and a bundle of today's formats, for the tests of every later release.

They are tiny, and made from generated videos and random weights. Run it once for each new format
version, and never replace a released one.

python scripts/make_fixture.py --output=tests/fixtures/format-1.zip
"""

import dataclasses
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors.numpy

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require
from ssn_tf.model import mobilenet, run_files
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

_WIDTH = 12


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    output: Annotated[Path, "A .zip file that does not exist yet."]


def main(options: Options) -> None:
    require(not options.output.exists(), f"{options.output} exists, and may have been released.")
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), ["video,start,end,label,subset"]
        for seed, subset in enumerate(["training", "validation"]):
            scene = Scene.random(seed, 8)
            write_video(folder / f"videos/{subset}.mp4", scene.pictures(10), 10)
            rows += [
                f"{subset},{start},{end},{label},{subset}" for label, start, end in scene.actions
            ]
        (folder / "labels.csv").write_text("\n".join(rows))
        safetensors.numpy.save_file(_random_weights(), folder / "random.safetensors")
        for line in (
            "train --annotations=labels.csv --videos=videos --run=run --streams=difference "
            "--encoder_weights=random.safetensors --image_size=32 --snippet_rate=5 --channels=8",
            "export --run=run --output=bundle",
            "detect --model=bundle --min_score=0.05 --output=found.json videos",
        ):
            subprocess.run(
                [sys.executable, "-m", *f"ssn_tf.{line}".split()], cwd=folder, check=True
            )
        for path in (folder / "run" / name for name in run_files.WORK):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        shutil.make_archive(str(options.output.with_suffix("")), "zip", folder)


def _random_weights() -> dict[str, np.ndarray]:
    """MobileNet's layers in timm's layout, all narrow."""
    rng, weights = np.random.default_rng(0), {}

    def add(name: str, norm: str, inputs: int, side: int) -> None:
        deviation = (inputs * side**2) ** -0.5
        weights[f"{name}.weight"] = rng.normal(0, deviation, (_WIDTH, inputs, side, side))
        for part, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = np.full(_WIDTH, value)

    add("conv_stem", "bn1", 3, 3)
    for number, stage in enumerate(mobilenet.SMALL):
        for name in (f"blocks.{number}.{block}" for block in range(stage.blocks)):
            add(f"{name}.conv_dw", f"{name}.bn1", 1, 3)
            add(f"{name}.conv_pw", f"{name}.bn2", _WIDTH, 1)
    last = f"blocks.{len(mobilenet.SMALL)}.0"
    add(f"{last}.conv_pw", f"{last}.bn1", _WIDTH, 1)
    return {name: value.astype(np.float32) for name, value in weights.items()}


if __name__ == "__main__":
    run_command(main, Options)
