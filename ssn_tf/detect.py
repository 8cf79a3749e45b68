"""Finds actions in videos, folders of videos and streams. Prints one JSON object an event.

python -m ssn_tf.detect --model=bundles/first video.mp4
python -m ssn_tf.detect --model=bundles/first rtsp://camera/live
"""

import dataclasses
import functools
import logging
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

from tqdm import tqdm

from ssn_tf.cli.command import check_output, run_command
from ssn_tf.cli.data_options import Fps
from ssn_tf.core.errors import InputError, require
from ssn_tf.core.progress import print_line, progress
from ssn_tf.labels.read import read_labels
from ssn_tf.runtime.bundle import Precision
from ssn_tf.runtime.choice import BackendName
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.readout import Mode
from ssn_tf.scoring.results import Results, event_line, read_proposals, write_results
from ssn_tf.scoring.thumos_text import is_thumos_text, require_thumos_classes
from ssn_tf.video.decode import Source, is_url, source_name
from ssn_tf.video.library import find_feature_files, find_videos, match_names, video_id

log = logging.getLogger("ssn_tf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle that `export` wrote."]
    inputs: Annotated[
        tuple[str, ...], "Video or feature files, folders of them, or one stream's URL."
    ]
    mode: Annotated[
        Mode | None,
        "`stream` reports an action soon after its end, and is the default for a URL. `offline` "
        "waits for more evidence, and is the default for files.",
    ] = None
    backend: Annotated[
        BackendName,
        "What runs the network. `auto` is tensorrt if there is a GPU, else onnxruntime.",
    ] = "auto"
    precision: Annotated[
        Precision | None, "The encoder's. By default fp16 on a GPU, if the bundle offers it."
    ] = None
    min_score: Annotated[
        float | None, "One threshold for every class, in place of the calibrated ones."
    ] = None
    proposal_file: Annotated[
        Path | None, "Spans to score, as ActivityNet results, in place of the model's own. Offline."
    ] = None
    fps: Fps = None
    annotations: Annotated[Path | None, "Labels, which are read only for each video's fps."] = None
    output: Annotated[
        Path | None, "Also writes the events here: ActivityNet's .json, or THUMOS14's .txt."
    ] = None

    def __post_init__(self) -> None:
        require(self.inputs, "Give a video, a folder of videos or a stream's URL. See --help.")
        require(0 <= (self.min_score or 0) <= 1, "--min_score must be from 0 to 1.")
        require(
            not (self.proposal_file and self.mode == "stream"),
            "--proposal_file is for offline mode. Leave --mode=stream out.",
        )


def main(options: Options) -> None:
    for path in (Path(text) for text in options.inputs if not is_url(text)):
        require(path.exists(), f"{path} does not exist. Give a video, a folder or a URL.")
    check_output(
        options.output, options.proposal_file, options.annotations, suffixes=(".json", ".txt")
    )
    with Detector.load(options.model, options.backend, options.precision) as detector:
        log.info(f"Back end: {detector.backend.name}, {detector.backend.precision}.")
        _detect(detector, options)


def _detect(detector: Detector, options: Options) -> None:
    if options.output and is_thumos_text(options.output):
        require_thumos_classes(detector.classes)
    takes_video = detector.bundle.takes_video
    sources = _sources(options.inputs, find_videos if takes_video else find_feature_files)
    proposals_s = read_proposals(options.proposal_file, sources) if options.proposal_file else {}
    stated_fps = _stated_fps(options.annotations, sources) if options.annotations else {}
    mode: Mode = options.mode or ("stream" if any(map(is_url, options.inputs)) else "offline")
    results = Results({}, mode, detector.thresholds[mode], options.min_score)
    count = 0
    for number, (name, source) in enumerate(sources.items(), 1):
        results.events[name] = []
        with progress(f"{name} ({number}/{len(sources)})", None, " s of video") as bar:
            advance = functools.partial(_advance, results.durations_s, name, bar)
            events = detector.stream(
                source,
                mode=mode,
                min_score=options.min_score,
                fps=options.fps or stated_fps.get(name),
                proposals_s=proposals_s.get(name),
                on_progress=advance,
            )
            try:
                for event in events:
                    print_line(event_line(name, event), sys.stdout)
                    count += 1
                    if options.output:  # Otherwise nothing is kept, and a stream can run for ever.
                        results.events[name].append(event)
            except InputError as error:  # One bad file does not cost the others their results.
                results.failures[name] = str(error)
    if results.durations_s:
        minutes = sum(results.durations_s.values()) / 60
        log.info(f"{count} events in {minutes:.1f} minutes of video ({mode} mode).")
        if options.output:
            write_results(options.output, results)
    require(not results.failures, "\n".join(results.failures.values()))


def _advance(durations_s: dict[str, float], name: str, bar: "tqdm[Any]", done_s: float) -> None:
    durations_s[name] = done_s
    bar.update(int(done_s) - bar.n)


def _stated_fps(annotations: Path, ids: Collection[str]) -> dict[str, float | None]:
    fps = {video.name: video.fps for video in read_labels(annotations)}
    return {known: fps[name] for name, known in match_names(fps, ids).items()}


def _sources(inputs: Sequence[str], find: Callable[[Path], dict[str, Path]]) -> dict[str, Source]:
    """Every video to read, by its id."""
    sources: dict[str, Source] = {}
    for text in inputs:
        found: dict[str, Source]
        if is_url(text):
            found = {source_name(text): text}
        elif (path := Path(text)).is_dir():
            found = dict(find(path))
        else:
            found = {video_id(path.name): path}
        for name, source in found.items():
            if sources.setdefault(name, source) != source:
                raise InputError(
                    f"{source_name(sources[name])} and {source_name(source)} would both be "
                    f"'{name}'. Give a folder that holds both, or rename one."
                )
    return sources


if __name__ == "__main__":
    run_command(main, Options)
