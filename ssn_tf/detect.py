"""Finds actions in videos, folders of videos and live cameras. Prints one JSON object an event.

ssn_tf detect --model=bundles/first video.mp4
ssn_tf detect --model=bundles/first hall=rtsp://camera/live door=/dev/video0
"""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from ssn_tf.cli.cameras import expand_folders, named_apart, read_inputs
from ssn_tf.cli.command import run_command, stopping_on_signals
from ssn_tf.cli.delivery import Delivery
from ssn_tf.cli.detect_options import DetectOptions as Options
from ssn_tf.cli.recordings import Recordings
from ssn_tf.core.boxes import Box
from ssn_tf.core.errors import log, require
from ssn_tf.core.io import content_id
from ssn_tf.labels.context import Context
from ssn_tf.labels.identity import Identity
from ssn_tf.labels.read import read_labels
from ssn_tf.outputs.files import Journal, check_place, check_replaceable
from ssn_tf.outputs.formats import SUFFIXES, output_paths, write_output
from ssn_tf.outputs.tables import write_summary
from ssn_tf.runtime.archive import Outcome
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.layout import Mode
from ssn_tf.runtime.live.sources import Camera, Limits
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.scoring.ranking import Ranking
from ssn_tf.scoring.results import is_thumos_text, require_thumos_classes
from ssn_tf.video.discovery import source_name
from ssn_tf.video.sampling import SUBJECT, Sampling
from ssn_tf.video.untimed import give_rate


def main(options: Options) -> None:
    crop = cast(Box | None, options.crop)
    shared = {"crop": crop, "realtime": options.realtime, "ca_file": options.ca_file}
    cameras = read_inputs(options.sources, options.cameras, shared)
    give_rate(
        (each.source for each in cameras if isinstance(each.source, Path)), options.untimed_fps
    )
    mode = _mode(options, is_live := any(camera.is_live for camera in cameras))
    if options.output:
        check_place("output", options.output, SUFFIXES)
    if options.jsonl:
        check_place("jsonl", options.jsonl, (".jsonl", ".ndjson", ".log"))
        # It is only appended to.
        check_replaceable({options.jsonl: lambda _: True}, _tables_read(options), False)
    options.check_report()
    options.check_summary()
    delivery = Delivery(options, _command(options, cameras), is_live)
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


def _command(options: Options, cameras: Sequence[Camera]) -> list[str]:
    """What makes two runs the same one: the model's place and the sources, without passwords."""

    def place(source: object) -> str:
        return str(source.absolute()) if isinstance(source, Path) else source_name(str(source))

    return [place(options.model), *sorted(f"{each.name}={place(each.source)}" for each in cameras)]


def _tables_read(options: Options) -> tuple[Path | None, ...]:
    """No output may replace one of them."""
    return options.proposal_file, *options.annotations, options.cameras


def _mode(options: Options, is_live: bool) -> Mode:
    mode = options.mode or ("stream" if is_live or options.early_warning else "offline")
    require(
        mode == "offline" or not options.proposal_file, "--proposal_file is for --mode=offline."
    )
    require(mode == "stream" or not options.early_warning, "--early_warning is for --mode=stream.")
    for flag in ("metrics_port", "page_port", "home_assistant"):
        require(
            not getattr(options, flag) or (is_live and mode == "stream"),
            f"--{flag} is for live sources. To play a file as one, add --realtime.",
        )
    return mode


class Detection:
    """One run: the recordings, several at once, and then the live sources together."""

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
        self._journal = Journal(options.first_output) if options.first_output else None
        self._results = detector.new_results(mode, options.min_score, options.false_per_hour)
        self._results.started = {} if options.early_warning else None

    def run(self, cameras: Sequence[Camera]) -> list[str]:
        """Returns the errors: one bad source does not cost the others their results."""
        options, results, journal = self._options, self._results, self._journal
        if self._labels and self._detector.bundle.image_shape:
            cameras = named_apart(cameras, self._labels, results.split)
        names = [camera.name for camera in cameras]
        files = {each.name: each.source for each in cameras if isinstance(each.source, Path)}
        results.files.update(files if self._detector.bundle.image_shape else {})
        live = [camera for camera in cameras if camera.is_live and self._mode == "stream"]
        live_names = {camera.name for camera in live}
        if journal:
            inputs = *_tables_read(options), *self._detector.bundle.files
            options.check_outputs(
                names,
                results.files,
                live_names,
                self._detector.classes,
                inputs,
                journal.has_written,
            )
        require(not (live and options.scores), "--scores needs files. Record a live source first.")
        try:
            self._read_all([camera for camera in cameras if camera.name not in live_names])
        except (KeyboardInterrupt, OSError):
            results.unfinished.extend(name for name in names if name not in results.events)
            if journal and journal.folder.exists() and not results.durations_s:
                log.warning("The same command goes on with the videos that are not finished.")
            if journal and results.durations_s:
                log.warning(
                    f"{self._write_partial(names, journal)}: {len(results.events)} of {len(names)} "
                    "videos are finished, and the same command goes on from there."
                )
            raise
        unseen = self._watch_live(live) if live else []
        failures = [
            line for text in results.failures.values() for line in text.splitlines()
        ] + unseen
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
                results, self._detector.classes, followed, live_names, self._labels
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
            write_output(output, self._results, self._labels)
            self._journal.note_written(output_paths(output, names))

    @property
    def _settings(self) -> dict[str, Any]:
        """Of `Detector.watch`."""
        names = [
            "early_warning",
            "start_score",
            *(each.name for each in dataclasses.fields(Limits)),
        ]
        settings = {name: getattr(self._options, name) for name in names}
        return settings | {"mode": self._mode, "min_score": self._results.applied}

    def _read_all(self, cameras: Sequence[Camera]) -> None:
        brief = not self._options.early_warning

        def repeat(report: Report) -> None:  # The sinks have had it.
            self._count += report.state == "ended"
            self._delivery.print(report, brief)

        send = functools.partial(self._send, brief=brief)
        recordings = Recordings(self._options, self._detector, self._settings, self._journal, send)
        with contextlib.closing(recordings.read(cameras, self._labels, repeat)) as outcomes:
            for camera, outcome in outcomes:
                self._record(camera, outcome)

    def _watch_live(self, cameras: Sequence[Camera]) -> list[str]:
        """Returns a line for each camera that gave no picture at the end, and has not failed."""
        options, detector = self._options, self._detector
        rankings = {camera.name: Ranking() for camera in cameras if options.keeps_tail}
        settings: dict[str, Any] = self._settings | {"fps": options.untimed_fps}
        watch = detector.watch(*cameras, rankings=rankings, clips=options.clips, **settings)
        with (
            self._delivery.live(watch, detector.classes, bool(options.clips)),
            stopping_on_signals(watch.stop),
        ):
            reports = watch.follow(self._send, options.keeps_live_events)
        for camera in cameras:
            found = [report for report in reports if report.video == camera.name]
            self._record(
                camera, Outcome(watch.health[camera.name], found, rankings.get(camera.name))
            )
        return [
            f"{name} {'was lost' if health.frames else 'never connected'}. "
            + (health.outage or "It was still being tried.")
            for name, health in watch.health.items()
            if (health.outage or not (health.frames or health.snippets)) and not health.failure
        ]

    def _send(self, message: Message, brief: bool = False) -> None:
        self._delivery.send(message, brief)
        self._count += isinstance(message, Report) and message.state == "ended"

    def _record(self, camera: Camera, outcome: Outcome) -> None:
        results, name, health = self._results, camera.name, outcome.health
        file = camera.stored if self._journal and health.time_s else None
        file_id = content_id(file) if file else None
        results.add(name, health.time_s, health.gaps_s, Identity(file_id, health.trace))
        if health.failure:
            results.failures[name] = health.failure
        if results.started is not None:
            results.started[name] = [each for each in outcome.reports if each.state == "started"]
        results.events[name] = [each for each in outcome.reports if each.state == "ended"]
        if outcome.ranking:
            results.add_tail(name, outcome.ranking)


if __name__ == "__main__":
    run_command(main, Options)
