"""The flags for the files that `detect` writes at its end, and the writing of them."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.log import log
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.outputs.formats import output_paths
from ssn_tf.outputs.names import below, check_place, check_replaceable, path_for
from ssn_tf.outputs.palette import colours
from ssn_tf.outputs.report import is_report, write_report
from ssn_tf.outputs.videos import clips_in, cut_clips, is_made_from, render
from ssn_tf.scoring.results import Results, is_results_file
from ssn_tf.scoring.selection import Selection

Overwrite = Annotated[
    bool, "Replaces any file but an input. Otherwise, only our own outputs that nobody would edit."
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportOptions:
    report: Annotated[Path | None, "Writes an .html page that plays and shows the results."] = None
    report_minutes: Annotated[
        float, "The page holds small copies of this much video, and links to the other files."
    ] = 60.0
    overwrite: Overwrite = False

    def check_report(self) -> None:
        if self.report:
            check_place("report", self.report, (".html", ".htm"))
            check_replaceable({self.report: is_report}, (), self.overwrite)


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
    clips: Annotated[Path | None, "Cuts each event out, into this folder."] = None

    @property
    def first_output(self) -> Path | None:
        return self.output or self.report or self.render or self.clips

    def check_outputs(
        self,
        videos: Collection[str],
        files: Mapping[str, Path],
        inputs: Iterable[Path | None],
        is_partial: Callable[[Path], bool],
    ) -> None:
        """Before any work. `files` are the videos that are files."""
        require(
            len(files) == len(videos) or not (self.render or self.clips),
            "--render and --clips need video files. Record a live source first.",
        )
        outputs = dict.fromkeys(
            output_paths(self.output, videos) if self.output else (), is_partial
        )
        if self.output and self.output.suffix.lower() in (".json", ".txt"):
            outputs[self.output] = is_results_file
        for video, file in files.items():
            if path := self._rendering(video, len(videos)):
                outputs[path] = functools.partial(is_made_from, "rendering", file)
            if folder := self._clips(video):
                require(not folder.is_file(), f"{folder} is a file, where clips would be written.")
                for path in clips_in(folder):
                    outputs[path] = functools.partial(is_made_from, "clip", file)
        check_replaceable(outputs, [*inputs, *files.values()], self.overwrite)

    def write_extras(self, results: Results, classes: Sequence[str]) -> list[str]:
        """All but the --output. Returns the errors, so that one bad video stops no other."""
        if self.report:
            videos = [LabelledVideo(name) for name in results.events]
            chosen = Selection(
                videos,
                results.events,
                results.passing_scores,
                results.durations_s,
                None,
                results.files,
            )
            write_report(self.report, chosen, None, self.report_minutes)
            log.info(f"Wrote {self.report}. Open it in a browser.")
        failures = []
        for video in (own for own in results.files if own not in results.failures):
            file, events = results.files[video], results.events[video]
            try:
                if path := self._rendering(video, len(results.events)):
                    render(file, events, results.durations_s[video], colours(classes), path)
                if folder := self._clips(video):
                    cut_clips(file, events, folder)
            except InputError as error:
                failures.append(str(error))
        return failures

    def _rendering(self, video: str, count: int) -> Path | None:
        return self.render and path_for(video, self.render, ".mp4", count)

    def _clips(self, video: str) -> Path | None:
        return self.clips and below(self.clips, video)
