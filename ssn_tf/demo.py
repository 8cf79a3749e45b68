"""Generates a few videos, and runs every step on them: check, train, export, detect, evaluate.

ssn_tf demo
"""

import dataclasses
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import log, progress, require
from ssn_tf.core.io import write_text
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

_SUBSETS = {"training": 8, "validation": 3, "test": 2}
_DURATION_S, _FPS = 24, 20
_MARKER = ".ssn_tf-demo"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    output: Annotated[Path, "The folder for the videos, the run and the bundle."] = Path("demo")


def main(options: Options) -> None:
    folder = options.output
    require(
        (folder / _MARKER).exists() or not any(folder.glob("*")),
        f"{folder} holds files that are not the demo's. Give another --output.",
    )
    write_text(folder / _MARKER, "")
    log.info(f"Generating videos of a box that jumps, spins and swells, in {folder}.")
    _generate(folder)
    labels, videos = f"--annotations={folder / 'labels.csv'}", folder / "videos"
    run, bundle, found = folder / "run", folder / "bundle", folder / "detections.json"
    report = folder / "report.html"
    _call("check", labels, f"--videos={videos}")
    _call("train", labels, f"--videos={videos}", f"--run={run}", "--overwrite")
    _call("export", f"--run={run}", f"--output={bundle}")
    _call("detect", f"--model={bundle}", "--mode=stream", f"--output={found}", str(videos / "test"))
    _call("evaluate", labels, f"--detections={found}", "--subset=test", f"--report={report}")
    print(f"\nFor your own videos, follow docs/guide.md. To see the results, open {report}")


def _generate(folder: Path) -> None:
    subsets = [subset for subset, count in _SUBSETS.items() for _ in range(count)]
    rows = ["video,start,end,label,subset"]
    for seed, subset in enumerate(progress("Generating", "video", subsets)):
        name, scene = f"{subset}/box_{seed:02}.mp4", Scene.random(seed, _DURATION_S)
        write_video(folder / "videos" / name, scene.pictures(_FPS), _FPS)
        rows += [f"{name},{start},{end},{label},{subset}" for label, start, end in scene.actions]
    write_text(folder / "labels.csv", "\n".join(rows) + "\n")


def _call(*words: str) -> None:
    print(f"\n$ ssn_tf {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "ssn_tf", *words]).returncode:
        sys.exit(status)


if __name__ == "__main__":
    run_command(main, Options)
