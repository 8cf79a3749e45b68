"""Reports on this machine's GPU and libraries and, given a bundle, tries it there.

ssn_tf doctor --model=bundles/first --video=videos/monday.mp4
"""

import contextlib
import dataclasses
import functools
import importlib.metadata
import os
import platform
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, cast

import numpy as np

from ssn_tf.cli.command import run_command
from ssn_tf.core import nvidia
from ssn_tf.core.errors import InputError, require, warnings_given
from ssn_tf.core.io import begins_with, write_text
from ssn_tf.core.segments import Event, iou, spans_of
from ssn_tf.outputs.files import Overwrite, check_replaceable
from ssn_tf.runtime.archive import Job, Reading
from ssn_tf.runtime.backends import offline_cores
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.detector import BackendName, Detector, open_backend
from ssn_tf.runtime.live.sources import Camera
from ssn_tf.runtime.self_check import self_check, timings
from ssn_tf.runtime.tensorrt.cuda import import_tensorrt, open_gpu
from ssn_tf.scoring.ranking import Ranking
from ssn_tf.video import hardware
from ssn_tf.video.encode import write_video
from ssn_tf.video.framing import resized
from ssn_tf.video.generated import Scene

_TITLE = "ssn_tf doctor"
_LIBRARIES = re.compile(r"(?i)ssn.tf|av|numpy|onnxruntime.*|opencv.*|pycuda|tensorrt.*")
_PATH = re.compile(r"(?<![\w)])(?:[A-Za-z]:)?[/\\][^\s:,)']+")
_SAME_IOU = 0.7
_LEAST_SHARE = 0.9  # Of the events, on both back ends. One near a threshold may be on only one.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[
        Path | None,
        "A bundle, whose precisions are each built, checked, timed and compared with the CPU.",
    ] = None
    video: Annotated[
        Path | None, "A short one with actions, to compare events on. By default, a generated one."
    ] = None
    seconds: Annotated[float, "How long each kind of call is timed."] = 1.0
    output: Annotated[Path, "The report, which names no path, machine, user, video or class."] = (
        Path("ssn_tf-doctor.txt")
    )
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        require(0 <= self.seconds <= 3600, "--seconds must be from 0 to 3600.")
        require(self.model or not self.video, "--video needs --model.")
        require(not self.video or self.video.is_file(), f"{self.video} is not a file.")


@dataclasses.dataclass(frozen=True)
class Findings:
    events: Sequence[Event]
    scores: np.ndarray  # [time, classes]


class Examination:
    """The report is written again before each step, so that a crash leaves its place in it."""

    def __init__(self, options: Options) -> None:
        self._options, self._parts, self.failures = options, [f"{_TITLE}\n"], list[str]()
        self._on_the_cpu: Findings | None = None

    def step(self, title: str, work: Callable[[], Iterator[str]]) -> bool:
        self._write(f"## {title}\nThe process ended during this step.\n")
        lines, warned = [f"## {title}"], len(warnings_given)
        try:
            lines.extend(work())
        except Exception as error:  # Whatever a device does is what this is here to tell.
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            lines.append(f"FAILED: {kind}{self._private(str(error))}")
            self.failures.append(title)
        lines += (f"warning: {self._private(text)}" for text in warnings_given[warned:])
        self._parts.append("\n".join(lines) + "\n")
        print(self._parts[-1], flush=True)
        self._write()
        return title not in self.failures

    def try_backend(
        self, bundle: Bundle, name: BackendName, precision: Precision, video: Path | None
    ) -> Iterator[str]:
        with Detector(bundle, open_backend(bundle, name, precision)) as detector:
            yield f"Self-check passed. Errors: {self_check(detector.backend, bundle)}."
            yield timings(detector.backend, bundle, self._options.seconds)
            if not video:
                return
            found = _findings(detector, video, hardware_decoding=name == "tensorrt")
        yield f"{len(found.events)} events in the video."
        if name == "onnxruntime":
            self._on_the_cpu = found
        elif self._on_the_cpu:
            yield from list(hardware.choices) or ["Decoding on the CPU."]
            yield from _compared(found, self._on_the_cpu)

    def _write(self, *unfinished: str) -> None:
        write_text(self._options.output, "\n".join([*self._parts, *unfinished]))

    def _private(self, text: str) -> str:
        options = self._options
        for name, path in (("BUNDLE", options.model), ("VIDEO", options.video), ("~", Path.home())):
            for spelling in (str(path.absolute()), str(path)) if path and path.name else ():
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", name, text)
        return _PATH.sub(lambda path: f".../{Path(path[0]).name}", text)


def main(options: Options) -> None:
    bundle = Bundle.load(options.model) if options.model else None
    is_ours = functools.partial(begins_with, pattern=_TITLE.encode())
    inputs = [options.video, *(bundle.files if bundle else ())]
    check_replaceable({options.output: is_ours}, inputs, options.overwrite)
    examination = Examination(options)
    examination.step("Machine", _machine)
    has_tensorrt = nvidia.driver().has_gpu and examination.step("GPU", _gpu)
    if bundle:
        with _video(options.video, bundle) as video:
            trials: list[tuple[BackendName, Precision]] = [("onnxruntime", "fp32")]
            trials += [("tensorrt", precision) for precision in bundle.variants if has_tensorrt]
            examination.step("Bundle", lambda: _bundle(bundle))
            for trial in trials:
                work = functools.partial(examination.try_backend, bundle, *trial, video)
                examination.step(", ".join(trial), work)
    print(f"Wrote {options.output}." + " To try a bundle too, give --model." * (not bundle))
    require(not examination.failures, f"These failed: {'; '.join(examination.failures)}.")


def _machine() -> Iterator[str]:
    cores = f", with {off} switched off" if (off := offline_cores()) else ""
    yield f"{platform.system()} {platform.release()}, {platform.machine()}"
    yield f"{os.cpu_count()} cores{cores}"
    yield f"Python {platform.python_version()}"
    found = {each.name: each.version for each in importlib.metadata.distributions() if each.name}
    yield from (f"{name} {found[name]}" for name in sorted(found) if _LIBRARIES.fullmatch(name))
    if not nvidia.driver().has_gpu:
        yield "No NVIDIA GPU."


def _gpu() -> Iterator[str]:
    driver = nvidia.driver()
    for path in (nvidia.JETSON_RELEASE, Path("/sys/module/nvidia/version")):
        yield from [f"Driver: {path.read_text().splitlines()[0]}"] if path.is_file() else []
    yield from ["The driver runs CUDA {}.{}.".format(*driver.cuda)] if driver.cuda else []
    if driver.fault:
        raise InputError(driver.fault)
    yield f"{driver.gpu}"
    yield str(import_tensorrt())
    yield f"Compute capability {open_gpu().capability}."


def _bundle(bundle: Bundle) -> Iterator[str]:
    yield f"{bundle.sampling}"
    yield f"{len(bundle.layout.classes)} classes, from {', '.join(bundle.modalities)}."
    yield f"Precisions: {', '.join(bundle.variants)}."


@contextlib.contextmanager
def _video(given: Path | None, bundle: Bundle) -> Iterator[Path | None]:
    if given or not bundle.image_shape:
        yield given
        return
    with tempfile.TemporaryDirectory() as folder:
        # Large enough to be decoded in hardware.
        pictures = (resized(picture, (640, 480)) for picture in Scene.random(0, 8).pictures(15))
        write_video(video := Path(folder, "generated.mp4"), pictures, 15)
        yield video


def _findings(detector: Detector, video: Path, hardware_decoding: bool) -> Findings:
    settings = {"mode": "offline", "hardware_decoding": hardware_decoding}
    job = Job(Camera(video), settings, keeps_ranking=True, is_ranking_whole=True)
    outcome = Reading(job, detector).finish()
    if outcome.health.failure:
        raise InputError(outcome.health.failure)
    _, scores = detector.scores_of(cast(Ranking, outcome.ranking), outcome.health)
    return Findings(outcome.reports, scores)


def _compared(found: Findings, cpu: Findings) -> Iterator[str]:
    def is_found(event: Event) -> bool:
        rivals = [each for each in found.events if each.label == event.label]
        return bool(rivals) and iou(spans_of([event]), spans_of(rivals)).max() >= _SAME_IOU

    same, most = sum(map(is_found, cpu.events)), max(len(found.events), len(cpu.events))
    require(found.scores.shape == cpu.scores.shape, "It read another length of video than the CPU.")
    difference = np.abs(found.scores - cpu.scores)
    yield (
        f"{same} of the CPU's {len(cpu.events)} events are the same. Scores over time differ by "
        f"{difference.mean():.4f} on average, and by {difference.max():.3f} at most."
    )
    require(same >= min(_LEAST_SHARE * most, most - 1), "Its events are not the CPU's.")


if __name__ == "__main__":
    run_command(main, Options)
