"""Finds actions in videos, folders of videos and live cameras. Prints one JSON object an event.

ssn_tf detect --model=bundles/first video.mp4
ssn_tf detect --model=bundles/first hall=rtsp://camera/live door=/dev/video0
"""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from ssn_tf.cli.command import run_command, stopping_on_signals
from ssn_tf.cli.delivery import Delivery
from ssn_tf.cli.detect_options import DetectOptions as Options
from ssn_tf.cli.detect_options import expand_folders, read_inputs
from ssn_tf.core.boxes import Box
from ssn_tf.core.errors import InputError, log, progress, require
from ssn_tf.core.io import content_id, fingerprint, sha256
from ssn_tf.core.segments import Event
from ssn_tf.labels.context import Context
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.outputs.files import Journal, check_place, check_replaceable
from ssn_tf.outputs.formats import SUFFIXES, output_paths, write_output
from ssn_tf.outputs.tables import write_scores, write_summary
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.layout import Mode
from ssn_tf.runtime.live.sources import Camera, Health, Limits
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.reporter import Report
from ssn_tf.scoring.ranking import Ranking, most_kept
from ssn_tf.scoring.results import is_thumos_text, read_proposals, require_thumos_classes
from ssn_tf.video.discovery import match_names
from ssn_tf.video.sampling import SUBJECT, Sampling


def main(options: Options) -> None:
    crop = cast(Box | None, options.crop)
    shared = {"crop": crop, "realtime": options.realtime, "ca_file": options.ca_file}
    cameras = read_inputs(options.inputs, options.cameras, shared)
    mode = _mode(options, any(camera.is_live for camera in cameras))
    if options.output:
        check_place("output", options.output, SUFFIXES)
    if options.jsonl:
        check_place("jsonl", options.jsonl, (".jsonl", ".ndjson", ".log"))
        read = options.proposal_file, *options.annotations, options.cameras
        check_replaceable({options.jsonl: lambda _: True}, read, False)  # It is only appended to.
    options.check_report()
    options.check_summary()
    delivery = Delivery(options)
    try:
        with Detector.load(options.model, options.backend, options.precision) as detector:
            log.info(f"Back end: {detector.backend.name}, {detector.backend.precision}.")
            cameras = expand_folders(cameras, detector.bundle.sampling.find)
            failures = Detection(options, detector, delivery, mode).run(cameras)
    finally:
        for line in (undelivered := delivery.close()):
            log.warning(line)
    require(not failures, "\n".join(failures))
    require(not undelivered, "Not every message was delivered.")


def _mode(options: Options, is_live: bool) -> Mode:
    mode = options.mode or ("stream" if is_live or options.early_warning else "offline")
    require(
        mode == "offline" or not options.proposal_file, "--proposal_file is for --mode=offline."
    )
    require(mode == "stream" or not options.early_warning, "--early_warning is for --mode=stream.")
    require(
        not options.metrics_port or (is_live and mode == "stream"),
        "--metrics_port is for live sources. To play a file as one, add --realtime.",
    )
    return mode


class Detection:
    """One run: the recordings one after another, and then the live sources together."""

    def __init__(
        self, options: Options, detector: Detector, delivery: Delivery, mode: Mode
    ) -> None:
        if options.output and is_thumos_text(options.output):
            require_thumos_classes(detector.classes)
        self._options, self._detector, self._delivery = options, detector, delivery
        self._mode, self._count = mode, 0
        self._labels = (
            read_labels(options.annotations, Context(options, options.videos))
            if options.annotations
            else []
        )
        self._journal = options.first_output and Journal(options.first_output)
        self._results = detector.new_results(mode, options.min_score, options.false_per_hour)
        self._results.started = {} if options.early_warning else None
        self._rankings: dict[str, Ranking] = {}  # Of the sources that are being read.

    def run(self, cameras: Sequence[Camera]) -> list[str]:
        """Returns the errors: one bad source does not cost the others their results."""
        options, results, journal = self._options, self._results, self._journal
        names = [camera.name for camera in cameras]
        files = {each.name: each.source for each in cameras if isinstance(each.source, Path)}
        results.files.update(files if self._detector.bundle.image_shape else {})
        if journal:
            read = options.proposal_file, *options.annotations, options.cameras
            inputs = *read, *self._detector.bundle.files
            options.check_outputs(
                names, results.files, self._detector.classes, inputs, journal.has_written
            )
        live = [camera for camera in cameras if camera.is_live and self._mode == "stream"]
        require(not (live and options.scores), "--scores needs files. Record a live source first.")
        try:
            self._read_all([camera for camera in cameras if not (live and camera in live)])
        except (KeyboardInterrupt, OSError):
            results.unfinished.extend(name for name in names if name not in results.events)
            if journal and results.durations_s:
                log.warning(
                    f"{self._write_partial(names, journal)}: {len(results.events)} of {len(names)} "
                    "videos are finished, and the same command goes on from there."
                )
            raise
        if live:
            watch = self._watch(live)
            with self._delivery.live(watch), stopping_on_signals(watch.stop):
                self._record(live, watch.health, self._follow(watch))
        failures = list(results.failures.values())
        if results.durations_s:
            minutes = sum(results.durations_s.values()) / 60
            log.info(f"{self._count} events in {minutes:.1f} minutes of video ({self._mode} mode).")
            self._write_output(names)
            if journal and options.summary:
                write_summary(options.summary, results, options.summary_bin_s)
                journal.note_written([options.summary])
            bundle = self._detector.bundle
            followed = {
                camera.name: cast(Sampling, bundle.sampling).cropped(camera.crop)
                for camera in cameras
                if SUBJECT in bundle.modalities
            }
            failures += options.write_extras(
                results, self._detector.classes, followed, self._labels
            )
        if journal:
            journal.remove()
        return list(dict.fromkeys(failures))

    def _write_partial(self, names: Sequence[str], journal: Journal) -> str:
        """Says what became of the output. A whole one from an earlier run is worth more."""
        if not (output := self._options.output):
            return "Nothing is written yet"
        whole = [
            p for p in output_paths(output, names) if p.exists() and not journal.has_written(p)
        ]
        if whole and not self._options.overwrite:
            return f"{output} is still the one from an earlier run"
        self._write_output(names)
        return f"{output} is partial"

    def _write_output(self, names: Sequence[str]) -> None:
        if self._journal and (output := self._options.output):
            write_output(output, self._results)
            self._journal.note_written(output_paths(output, names))

    def _read_all(self, recordings: Sequence[Camera]) -> None:
        options, names = self._options, [camera.name for camera in recordings]
        proposals_s = read_proposals(options.proposal_file, names) if options.proposal_file else {}
        fps = _stated_fps(self._labels, names)
        for number, camera in enumerate(recordings, 1):
            with progress(f"{camera.name} ({number}/{len(names)})", " s of video") as bar:
                given = options.fps or fps.get(camera.name), proposals_s.get(camera.name)
                self._read(camera, bar, *given)

    def _read(
        self, camera: Camera, bar: "tqdm[Any]", fps: float | None, proposals_s: np.ndarray | None
    ) -> None:
        """Takes a recording's results from the journal, if an interrupted run has finished it."""
        key, options = self._key(camera, fps, proposals_s), self._options
        table, journal = options.scores_table(camera.name), self._journal
        entry = journal.get(key) if journal and key else None
        if entry and (not table or (table.is_file() and sha256(table) == entry["table"])):
            log.info(f"{camera.name} was finished before the interruption.")
            health = Health(time_s=entry["time_s"], gaps_s=entry["gaps_s"])
            reports = [Report(**fields) for fields in entry["reports"]]
            if options.keeps_tail:
                self._rankings[camera.name] = Ranking(Event(*fields) for fields in entry["ranking"])
            self._count += sum(report.state == "ended" for report in reports)
            for report in reports:  # The sinks have had them.
                self._delivery.print(report, brief=not options.early_warning)
        else:
            watch = self._watch([camera], fps=fps, proposals_s=proposals_s)
            health = watch.health[camera.name]
            watch.on_progress = lambda: bar.update(int(health.time_s) - bar.n)
            reports = self._follow(watch, brief=not options.early_warning)
            if table and not health.failure:
                scores = self._detector.scores_of(self._rankings[camera.name], health)
                write_scores(table, self._detector.classes, *scores)
            if journal and key and not health.failure:
                ranking = self._rankings.get(camera.name, Ranking()).best(most_kept(health.time_s))
                entry = {
                    "time_s": health.time_s,
                    "gaps_s": health.gaps_s,
                    "reports": list(map(vars, reports)),
                    "ranking": [list(vars(detection).values()) for detection in ranking],
                    "table": table and sha256(table),
                }
                journal.add(key, entry)
        self._record([camera], {camera.name: health}, reports)

    def _key(self, camera: Camera, fps: float | None, proposals_s: np.ndarray | None) -> str | None:
        """Of all that a file's events depend on."""
        if not (self._journal and isinstance(camera.source, Path) and camera.source.is_file()):
            return None
        options, status = self._options, camera.source.stat()
        return fingerprint(
            (camera.name, status.st_size, status.st_mtime_ns, camera.crop, fps),
            None if proposals_s is None else proposals_s.tolist(),
            (self._detector.bundle.checksums, self._detector.backend.precision),
            (self._mode, self._results.applied, options.keeps_tail),
            (options.early_warning, options.start_score, str(options.scores)),
        )

    def _watch(self, cameras: Sequence[Camera], **more: Any) -> Watch:
        if (whole := bool(self._options.scores)) or self._options.keeps_tail:
            self._rankings.update((camera.name, Ranking(whole=whole)) for camera in cameras)
        more |= {"min_score": self._results.applied, "rankings": self._rankings}
        names = ["early_warning", "start_score"]
        names += [field.name for field in dataclasses.fields(Limits)]
        settings = {name: getattr(self._options, name) for name in names}
        return self._detector.watch(*cameras, mode=self._mode, **settings, **more)

    def _follow(self, watch: Watch, brief: bool = False) -> list[Report]:
        """Returns the reports only if they will be written, so that a stream can run for ever."""
        reports = []
        try:
            with contextlib.closing(iter(watch)) as messages:
                for message in messages:
                    self._delivery.send(message, brief)
                    if isinstance(message, Report):
                        self._count += message.state == "ended"
                        reports += [message] if self._journal else []
        except InputError as error:
            if not any(health.failure for health in watch.health.values()):  # The back end's.
                for health in watch.health.values():
                    health.failure = str(error)
        return reports

    def _record(
        self, cameras: Sequence[Camera], healths: Mapping[str, Health], reports: Sequence[Report]
    ) -> None:
        results = self._results
        for camera in cameras:
            name, health = camera.name, healths[camera.name]
            found = [report for report in reports if report.video == name]
            file = camera.source if self._journal and health.time_s else None
            identity = content_id(file) if isinstance(file, Path) and file.is_file() else None
            results.add(name, health.time_s, health.gaps_s, identity)
            if health.failure:
                results.failures[name] = health.failure
            if results.started is not None:
                results.started[name] = [report for report in found if report.state == "started"]
            results.events[name] = [report for report in found if report.state == "ended"]
            if ranking := self._rankings.pop(name, None):
                results.add_tail(name, ranking)


def _stated_fps(labels: Sequence[LabelledVideo], ids: Sequence[str]) -> dict[str, float | None]:
    fps = {video.name: video.fps for video in labels if video.fps}
    return {known: fps[name] for name, known in match_names(fps, ids).items()}


if __name__ == "__main__":
    run_command(main, Options)
