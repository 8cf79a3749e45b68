"""Reads the recordings of a `detect` run, here or on Beam, and goes on after an interruption."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from ssn_tf.cli.detect_options import DetectOptions
from ssn_tf.core.errors import log, progress, require
from ssn_tf.core.io import fingerprint, sha256
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.outputs.files import Journal
from ssn_tf.outputs.tables import write_scores
from ssn_tf.runtime.archive import Job, Outcome, read_on_beam, read_together
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.live.sources import Camera, Health
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.scoring.results import read_proposals
from ssn_tf.video.discovery import match_names
from ssn_tf.video.untimed import given_rate


@dataclasses.dataclass(frozen=True)
class Recordings:
    options: DetectOptions
    detector: Detector
    settings: dict[str, Any]  # Of `Detector.watch`.
    journal: Journal | None
    send: Callable[[Message], object]

    def read(
        self,
        recordings: Sequence[Camera],
        labels: Sequence[LabelledVideo],
        repeat: Callable[[Report], object],
    ) -> Generator[tuple[Camera, Outcome], None, None]:
        """What an interrupted run has finished comes from the journal, and goes to `repeat`."""
        options, names = self.options, [camera.name for camera in recordings]
        proposals_s = read_proposals(options.proposal_file, names) if options.proposal_file else {}
        stated_fps, jobs = _stated_fps(labels, names), list[tuple[Job, str | None]]()
        keeps = {
            "keeps_ranking": options.keeps_tail or bool(options.scores),
            "is_ranking_whole": bool(options.scores),
            "keeps_reports": bool(self.journal),
        }
        for camera in recordings:
            given = given_rate(camera.source) if isinstance(camera.source, Path) else None
            fps = options.fps or given or stated_fps.get(camera.name)
            spans_s = proposals_s.get(camera.name)
            job = Job(camera, self.settings | {"fps": fps, "proposals_s": spans_s}, **keeps)
            jobs.append((job, self._key(camera, fps, spans_s)))
        finished = {key: done for job, key in jobs if key and (done := self._finished(job, key))}
        new = [(job, key) for job, key in jobs if key not in finished]
        with contextlib.closing(self._on_beam(new) if options.runner else self._here(new)) as read:
            for job, key in jobs:
                if outcome := finished.pop(key or "", None):
                    log.info(f"{job.camera.name} was finished before the interruption.")
                    for report in outcome.reports:
                        repeat(report)
                else:
                    self._keep(job, key, outcome := next(read))
                yield job.camera, outcome

    def _finished(self, job: Job, key: str) -> Outcome | None:
        table = self.options.scores_table(job.camera.name)
        entry = self.journal.get(key) if self.journal else None
        is_whole = not table or (entry and table.is_file() and sha256(table) == entry["table"])
        return Outcome.from_json(entry) if entry and is_whole else None

    def _here(self, jobs: Sequence[tuple[Job, str | None]]) -> Generator[Outcome, None, None]:
        def show(health: Health) -> None:
            if bar is not None:
                bar.update(int(health.time_s) - bar.n)

        bar = None
        readings = read_together([job for job, _ in jobs], self.detector, show)
        with (
            contextlib.closing(readings),
            progress("Detecting", "video", total=len(jobs), disable=len(jobs) < 2) as done,
        ):
            for (job, _), reading in zip(jobs, readings, strict=True):
                with progress(job.camera.name, " s of video") as bar:
                    outcome = reading.finish(self.send)
                bar = None
                done.update()
                yield outcome

    def _on_beam(self, jobs: Sequence[tuple[Job, str | None]]) -> Generator[Outcome, None, None]:
        options, journal = self.options, cast(Journal, self.journal)
        require(all(key for _, key in jobs), "--runner reads only files.")
        by_outcome = {}
        for job, key in jobs:  # Absolute, for the workers.
            camera = dataclasses.replace(
                job.camera, source=cast(Path, job.camera.source).absolute()
            )
            by_outcome[journal.folder / f"{key}.json"] = dataclasses.replace(job, camera=camera)
        model = options.model.absolute(), options.backend, self.detector.backend.precision
        outcomes = read_on_beam(by_outcome, model, options.beam_flags)
        for (job, _), outcome in zip(jobs, outcomes, strict=True):
            if failure := outcome.health.failure:
                given = cast(Path, job.camera.source)
                outcome.health.failure = failure.replace(str(given.absolute()), str(given))
            for report in outcome.reports:
                self.send(report)
            yield outcome

    def _keep(self, job: Job, key: str | None, outcome: Outcome) -> None:
        if outcome.health.failure:
            return
        if (table := self.options.scores_table(job.camera.name)) and outcome.ranking:
            scores = self.detector.scores_of(outcome.ranking, outcome.health)
            write_scores(table, self.detector.classes, *scores)
        if self.journal and key:
            self.journal.add(key, outcome.to_json() | {"table": table and sha256(table)})

    def _key(self, camera: Camera, fps: float | None, proposals_s: np.ndarray | None) -> str | None:
        """Of all that a file's events depend on."""
        if not (self.journal and (file := camera.stored)):
            return None
        options, status = self.options, file.stat()
        return fingerprint(
            (camera.name, status.st_size, status.st_mtime_ns, camera.crop, fps),
            repr((camera.zones, camera.min_score, camera.false_per_hour, camera.start_score)),
            None if proposals_s is None else proposals_s.tolist(),
            (self.detector.bundle.checksums, self.detector.backend.precision),
            (self.settings["mode"], self.settings["min_score"], options.keeps_tail),
            (options.early_warning, options.start_score, str(options.scores)),
        )


def _stated_fps(labels: Sequence[LabelledVideo], ids: Sequence[str]) -> dict[str, float | None]:
    fps = {video.name: video.fps for video in labels if video.fps}
    return {known: fps[name] for name, known in match_names(fps, ids).items()}
