"""The flags for the files that `detect` writes at its end, and the writing of them."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import check_output
from ssn_tf.core.errors import InputError, require
from ssn_tf.core.log import log
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.outputs.formats import SUFFIXES, editable_paths, write_output
from ssn_tf.outputs.names import below, check_free, path_for
from ssn_tf.outputs.palette import colours
from ssn_tf.outputs.report import write_report
from ssn_tf.outputs.videos import cut_clips, render
from ssn_tf.scoring.results import Results
from ssn_tf.scoring.selection import Selection


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportOptions:
    report: Annotated[Path | None, "Writes an .html page that plays and shows the results."] = None
    report_minutes: Annotated[
        float, "The page holds small copies of this much video, and links to the other files."
    ] = 60.0

    def check_report(self) -> None:
        check_output(self.report, suffixes=(".html", ".htm"), flag="report")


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
    overwrite: Annotated[bool, "Replaces tables, subtitles, ELAN files and videos."] = False

    @property
    def keeps_events(self) -> bool:
        return bool(self.output or self.report or self.render or self.clips)

    def check_outputs(self, *inputs: Path | None) -> None:
        check_output(self.output, *inputs, suffixes=SUFFIXES)
        self.check_report()

    def check_free(self, videos: Collection[str], files: Mapping[str, Path]) -> None:
        """Before any work. `files` are the videos that are files."""
        require(
            len(files) == len(videos) or not (self.render or self.clips),
            "--render and --clips need video files. Record a live source first.",
        )
        paths = editable_paths(self.output, videos) if self.output else []
        for video in videos:
            paths += filter(None, [self._rendering(video, len(videos)), self._clips(video)])
        check_free(paths, files.values(), self.overwrite)

    def write(self, results: Results, classes: Sequence[str]) -> list[str]:
        """Returns the errors, so that one bad video does not cost the others theirs."""
        if self.output:
            write_output(self.output, results)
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
