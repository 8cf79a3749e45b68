"""Packs what users store in today's formats, for the tests of every later release.

format-N.zip has shards, a run and a bundle, and unfinished-N.zip a run that was killed in its last
step. They are tiny, and made from generated videos and random weights. Run it once for each new
format version, and never replace a released one.

python scripts/make_fixture.py --folder=tests/fixtures --version=2
"""

import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors.numpy

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require
from ssn_tf.model.backbones import SMALL
from ssn_tf.run.folder import WORK
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

_WIDTH = 12
_MODIFIED_S = 10**9  # Shards are named after their video's time, which a .zip does not keep.
_TRAIN = (
    "train --annotations=labels.csv --videos=videos --run=run "
    "--encoder_weights=random.safetensors --image_size=32 --snippet_rate=5 --channels=8"
)
_STEPS = "--training=sparse,dense --sparse_steps=2 --sparse_batch_size=8 --steps=200"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    folder: Annotated[Path, "Where the .zip files go. One that is there is left as it is."]
    version: Annotated[int, "The format version that the commands write."]


def main(options: Options) -> None:
    for name, make in {"format": _finished, "unfinished": _unfinished}.items():
        if not (output := options.folder / f"{name}-{options.version}.zip").exists():
            with tempfile.TemporaryDirectory() as scratch:
                _write_inputs(folder := Path(scratch))
                make(folder)
                shutil.make_archive(str(output.with_suffix("")), "zip", folder)


def _finished(folder: Path) -> None:
    detect = "detect --model=bundle --min_score=0.05 --output=found.json videos"
    for line in (
        f"{_TRAIN} --streams=difference,subject",
        "export --run=run --output=bundle",
        detect,
    ):
        require(_start(line, folder).wait() == 0, f"{line} failed.")
    for path in (folder / "run" / name for name in WORK):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _unfinished(folder: Path) -> None:
    training = _start(f"{_TRAIN} {_STEPS} --streams=difference --checkpoint_steps=100", folder)
    while not any(folder.glob("run/checkpoints/dense-*/checkpoint")):
        require(training.poll() is None, "Training ended early.")
        time.sleep(0.01)
    training.kill()
    training.wait()
    for name in ("logs", "features"):
        shutil.rmtree(folder / "run" / name)
    flags = folder / "run/train.flags"
    flags.write_text(flags.read_text().replace(f"{folder}/", ""))


def _start(line: str, folder: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-m", *f"ssn_tf.{line}".split()], cwd=folder)


def _write_inputs(folder: Path) -> None:
    rows = ["video,start,end,label,subset"]
    for seed, subset in enumerate(["training", "validation"]):
        scene, video = Scene.random(seed, 8), folder / f"videos/{subset}.mp4"
        write_video(video, scene.pictures(10), 10)
        os.utime(video, (_MODIFIED_S, _MODIFIED_S))
        rows += [f"{subset},{start},{end},{label},{subset}" for label, start, end in scene.actions]
    (folder / "labels.csv").write_text("\n".join(rows))
    safetensors.numpy.save_file(_random_weights(), folder / "random.safetensors")


def _random_weights() -> dict[str, np.ndarray]:
    """MobileNet's layers in timm's layout, all narrow."""
    rng, weights = np.random.default_rng(0), {}

    def add(name: str, norm: str, inputs: int, side: int) -> None:
        deviation = (inputs * side**2) ** -0.5
        weights[f"{name}.weight"] = rng.normal(0, deviation, (_WIDTH, inputs, side, side))
        for part, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = np.full(_WIDTH, value)

    add("conv_stem", "bn1", 3, 3)
    for number, (blocks, _, _) in enumerate(SMALL):
        for name in (f"blocks.{number}.{block}" for block in range(blocks)):
            add(f"{name}.conv_dw", f"{name}.bn1", 1, 3)
            add(f"{name}.conv_pw", f"{name}.bn2", _WIDTH, 1)
    last = f"blocks.{len(SMALL)}.0"
    add(f"{last}.conv_pw", f"{last}.bn1", _WIDTH, 1)
    return {name: value.astype(np.float32) for name, value in weights.items()}


if __name__ == "__main__":
    run_command(main, Options)
