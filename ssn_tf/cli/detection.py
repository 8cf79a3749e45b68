"""One run of `detect`: the recordings one after another, and then the live sources together."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ssn_tf.cli.command import stopping_on_signals
from ssn_tf.cli.delivery import Delivery
from ssn_tf.cli.detect_options import DetectOptions
from ssn_tf.core.errors import InputError
from ssn_tf.core.log import log
from ssn_tf.core.progress import progress
from ssn_tf.labels.read import read_labels
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.live.camera import Camera, Limits
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.readout import Mode
from ssn_tf.scoring.results import Results, read_proposals
from ssn_tf.scoring.thumos_text import is_thumos_text, require_thumos_classes
from ssn_tf.video.library import match_names


class Detection:
    def __init__(
        self, options: DetectOptions, detector: Detector, delivery: Delivery, mode: Mode
    ) -> None:
        if options.output and is_thumos_text(options.output):
            require_thumos_classes(detector.classes)
        self._options, self._detector, self._delivery = options, detector, delivery
        self._mode, self._count = mode, 0
        thresholds, warns = detector.thresholds(mode), options.early_warning
        self._results = Results(
            {}, mode, thresholds, options.min_score, started={} if warns else None
        )

    def run(self, cameras: Sequence[Camera]) -> list[str]:
        """Returns the errors: one bad source does not cost the others their results."""
        options, results = self._options, self._results
        results.events.update({camera.name: [] for camera in cameras})
        if self._detector.bundle.takes_video:
            results.files.update(
                {own.name: own.source for own in cameras if isinstance(own.source, Path)}
            )
        options.check_free(results.events, results.files)
        live = [camera for camera in cameras if camera.is_live and self._mode == "stream"]
        self._read_all([camera for camera in cameras if camera not in live])
        if live:
            watch = self._watch(*live)
            with self._delivery.live(watch), stopping_on_signals(watch.stop):
                self._follow(watch)
        failures = list(results.failures.values())
        if results.durations_s:
            minutes = sum(results.durations_s.values()) / 60
            log.info(f"{self._count} events in {minutes:.1f} minutes of video ({self._mode} mode).")
            failures += options.write(results, self._detector.classes)
        return list(dict.fromkeys(failures))

    def _read_all(self, recordings: Sequence[Camera]) -> None:
        options, names = self._options, [camera.name for camera in recordings]
        proposals_s = read_proposals(options.proposal_file, names) if options.proposal_file else {}
        fps = _stated_fps(options.annotations, names) if options.annotations else {}
        for number, camera in enumerate(recordings, 1):
            with progress(f"{camera.name} ({number}/{len(names)})", None, " s of video") as bar:
                self._read(
                    camera, bar, options.fps or fps.get(camera.name), proposals_s.get(camera.name)
                )

    def _read(
        self, camera: Camera, bar: "tqdm[Any]", fps: float | None, proposals_s: np.ndarray | None
    ) -> None:
        def advance(done_s: float) -> None:
            self._results.durations_s[camera.name] = done_s
            bar.update(int(done_s) - bar.n)

        if self._options.early_warning:
            watch = self._watch(camera)
            watch.on_progress = lambda: advance(watch.health[camera.name].time_s)
            self._follow(watch)
            return
        events = self._detector.stream(
            camera,
            mode=self._mode,
            min_score=self._options.min_score,
            fps=fps,
            proposals_s=proposals_s,
            on_progress=advance,
        )
        try:
            for event in events:
                self._take(Report.of(camera.name, event), brief=True)
        except InputError as error:
            self._results.failures[camera.name] = str(error)

    def _watch(self, *cameras: Camera) -> Watch:
        names = ["min_score", "early_warning", "start_score"]
        names += [field.name for field in dataclasses.fields(Limits)]
        return self._detector.watch(
            *cameras, **{name: getattr(self._options, name) for name in names}
        )

    def _follow(self, watch: Watch) -> None:
        failure = None
        try:
            for message in watch:
                self._take(message)
        except InputError as error:  # A source's own, which its health names, or the back end's.
            failure = None if any(own.failure for own in watch.health.values()) else str(error)
        for name, health in watch.health.items():
            if health.time_s:
                self._results.durations_s[name] = health.time_s
            if reason := health.failure or failure:
                self._results.failures[name] = reason

    def _take(self, message: Message, brief: bool = False) -> None:
        self._delivery.send(message, brief)
        if isinstance(message, Report):
            self._count += message.state == "ended"
            by_state = {"ended": self._results.events, "started": self._results.started}
            # Only if they will be written, so that a stream can run for ever.
            if self._options.keeps_events and (kept := by_state.get(message.state)) is not None:
                kept.setdefault(message.video, []).append(message)


def _stated_fps(annotations: Path, ids: Sequence[str]) -> dict[str, float | None]:
    fps = {video.name: video.fps for video in read_labels(annotations)}
    return {known: fps[name] for name, known in match_names(fps, ids).items()}
