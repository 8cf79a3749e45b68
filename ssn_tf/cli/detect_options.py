"""The flags of `detect`."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.delivery import DeliveryOptions
from ssn_tf.core.errors import InputError, log, require
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.outputs.files import below, check_place, check_replaceable, path_for
from ssn_tf.outputs.formats import output_paths
from ssn_tf.outputs.render import clips_in, colours, cut_clips, is_made_from, render
from ssn_tf.outputs.report import ReportOptions, write_report
from ssn_tf.outputs.tables import is_scores_table
from ssn_tf.runtime.bundle import Precision
from ssn_tf.runtime.detector import BackendName, check_start_score
from ssn_tf.runtime.layout import Mode
from ssn_tf.runtime.live.sources import Limits
from ssn_tf.scoring.lineup import select_all
from ssn_tf.scoring.results import Results, is_results_file
from ssn_tf.scoring.thresholds import ThresholdOptions
from ssn_tf.video.sampling import Sampling, subject_crops


@dataclasses.dataclass(frozen=True, kw_only=True)
class WritingOptions(ReportOptions):
    output: Annotated[
        Path | None,
        "Also writes the events here: ActivityNet's .json, .csv, WebVTT's .vtt, ELAN's .eaf, or "
        "THUMOS14's .txt.",
    ] = None
    render: Annotated[
        Path | None, "Writes each video with its events drawn on it: a folder, or one .mp4."
    ] = None
    clips: Annotated[
        Path | None,
        "Cuts each event out, into this folder. Live: as it happens, and with a snapshot.",
    ] = None
    summary: Annotated[
        Path | None,
        "Writes a .csv with each video's and class's count, total and mean duration, share of the "
        "time, and time to the first.",
    ] = None
    summary_bin_s: Annotated[
        float | None, "Cuts each video of the --summary into bins of this many seconds."
    ] = None
    scores: Annotated[
        Path | None,
        "Writes each class's score for every snippet, as a .csv a video in this folder.",
    ] = None

    def check_summary(self) -> None:
        if self.summary:
            check_place("summary", self.summary, [".csv"])
        if self.summary_bin_s is not None:
            require(self.summary, "--summary_bin_s needs --summary.")
            require(1 <= self.summary_bin_s < 1e9, "--summary_bin_s must be a number from 1 up.")

    def scores_table(self, video: str) -> Path | None:
        return self.scores and Path(f"{below(self.scores, video)}.csv")

    @property
    def first_output(self) -> Path | None:
        return (
            self.output or self.report or self.render or self.clips or self.summary or self.scores
        )

    @property
    def keeps_live_events(self) -> bool:
        """Whether they are written at the end. If not, a run can go on for ever."""
        return bool(self.output or self.report or self.render or self.summary)

    @property
    def keeps_tail(self) -> bool:
        """Whether an output has room for the detections that are too weak to be events."""
        return bool(self.report or (self.output and self.output.suffix.lower() == ".json"))

    def check_outputs(
        self,
        videos: Collection[str],
        files: Mapping[str, Path],
        live: Collection[str],
        classes: Sequence[str],
        inputs: Iterable[Path | None],
        is_partial: Callable[[Path], bool],
    ) -> None:
        """Before any work. `files` are the videos that are files, which may be played as `live`."""
        require(
            len(files) == len(videos) or not self.render,
            "--render needs video files. Record a live source first.",
        )
        require(
            not self.clips or {*files, *live} >= {*videos},
            "--clips needs video files, or live sources in stream mode.",
        )
        if self.clips and live:
            require(
                not self.clips.is_file(), f"{self.clips} is a file, where clips would be written."
            )
            check_place("clips", self.clips / "camera" / "clip.mp4")
        paths = output_paths(self.output, videos) if self.output else []
        outputs = dict.fromkeys(paths, is_partial)
        if self.output and self.output.suffix.lower() in (".json", ".txt"):
            outputs[self.output] = is_results_file
        tables = dict.fromkeys(
            filter(None, map(self.scores_table, videos)),
            functools.partial(is_scores_table, classes),
        )
        places = (os.path.realpath(path) for path in (*paths, *tables, self.summary) if path)
        for place, count in collections.Counter(places).items():
            require(count == 1, f"Two outputs would both be {place}. Give one another name.")
        outputs |= tables
        if self.summary:
            outputs[self.summary] = is_partial
        for video, file in files.items():
            if path := self._rendering(video, len(videos)):
                outputs[path] = functools.partial(is_made_from, "rendering", file)
            if folder := self._clips(video, live):
                require(not folder.is_file(), f"{folder} is a file, where clips would be written.")
                for path in clips_in(folder):
                    outputs[path] = functools.partial(is_made_from, "clip", file)
        check_replaceable(outputs, [*inputs, *files.values()], self.overwrite)

    def write_extras(
        self,
        results: Results,
        classes: Sequence[str],
        followed: Mapping[str, Sampling],
        live: Collection[str],
        labels: Sequence[LabelledVideo],
    ) -> list[str]:
        """The report, renderings and clips. Returns the errors: one bad video stops no other.

        `followed` has the videos in which the model followed subjects. The `live` have their clips.
        """
        if self.report:
            write_report(
                self.report, select_all(labels, results), labels, None, self.report_minutes
            )
            log.info(f"Wrote {self.report}. Open it in a browser.")
        failures = []
        for video in (name for name in results.files if name not in results.failures):
            file, events = results.files[video], results.events[video]
            try:
                if path := self._rendering(video, len(results.events)):
                    crops = subject_crops(file, followed[video]) if video in followed else ()
                    render(file, events, results.durations_s[video], colours(classes), path, crops)
                if folder := self._clips(video, live):
                    cut_clips(file, events, folder)
            except InputError as error:
                failures.append(str(error))
        return failures

    def _rendering(self, video: str, count: int) -> Path | None:
        return self.render and path_for(video, self.render, ".mp4", count)

    def _clips(self, video: str, live: Collection[str]) -> Path | None:
        return below(self.clips, video) if self.clips and video not in live else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectOptions(WritingOptions, ThresholdOptions, DeliveryOptions, Limits, LabelOptions):
    model: Annotated[Path, "The bundle that `export` wrote."]
    inputs: Annotated[
        tuple[str, ...],
        "Video or feature files, folders of them, URLs and /dev/video devices. NAME=SOURCE gives "
        "one a name.",
    ]
    cameras: Annotated[
        Path | None, "More inputs, with names, crops, zones and thresholds, in a JSON file."
    ] = None
    crop: Annotated[
        tuple[float, ...] | None, "In place of the bundle's: left,top,right,bottom, from 0 to 1."
    ] = None
    ca_file: Annotated[
        Path | None, "Live: a PEM certificate to trust too, such as a camera's own."
    ] = None
    realtime: Annotated[bool, "Plays files at their own speed, all at once, as cameras."] = False
    mode: Annotated[
        Mode | None,
        "`stream` reports an action soon after its end, and is the default for a camera. `offline` "
        "sees the future too, and is the default for files.",
    ] = None
    backend: Annotated[
        BackendName,
        "Model: what runs the network. `auto` is tensorrt if there is a GPU, else onnxruntime.",
    ] = "auto"
    precision: Annotated[
        Precision | None, "Model: the encoder's. By default fp16 on a GPU, if the bundle offers it."
    ] = None
    early_warning: Annotated[
        bool, "Reports `started` while an action is under way, and then `ended` or `cancelled`."
    ] = False
    start_score: Annotated[
        float | None, "The threshold for `started`, in place of the calibrated one."
    ] = None
    proposal_file: Annotated[
        Path | None,
        "Model: spans to score, as ActivityNet results, in place of the model's own. Offline.",
    ] = None
    runner: Annotated[
        str | None,
        "Reads the files on Apache Beam with this runner, and not on this machine. More flags for "
        "Beam go after a bare --.",
    ] = None
    annotations: Annotated[
        tuple[Path, ...],
        "Your labels so far, for the --report to show and to save with the new ones, and for the "
        "groups of a .csv. For features, they also give each video's fps.",
    ] = ()
    videos: Annotated[
        tuple[Path, ...],
        "Labels: the folder of the videos that are labelled so far, if their labels count frames.",
    ] = ()

    def __post_init__(self) -> None:
        DeliveryOptions.__post_init__(self)
        Limits.__post_init__(self)
        LabelOptions.__post_init__(self)
        require(
            self.sources or self.cameras,
            "Give a video, a folder of videos or a stream's URL. See --help.",
        )
        ThresholdOptions.__post_init__(self)
        check_start_score(self.start_score)
        require(
            self.early_warning or self.start_score is None, "--start_score needs --early_warning."
        )
        require(
            not self.runner or (self.first_output and not self.realtime),
            "--runner is for files, and needs an --output whose folder the workers can write to.",
        )

    @property
    def sources(self) -> list[str]:
        return [text for text in self.inputs if not (self.runner and text.startswith("--"))]

    @property
    def beam_flags(self) -> list[str]:
        return [f"--runner={self.runner}", *(text for text in self.inputs if text.startswith("--"))]
