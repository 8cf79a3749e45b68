"""The public way to find actions in a video."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import require
from ssn_tf.core.segments import Event
from ssn_tf.runtime.backends import Backend
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.choice import BackendName, open_backend
from ssn_tf.runtime.live.sources import Camera, Feed, Limits
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.messages import Report
from ssn_tf.runtime.readout import MODES, Mode
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.video.addresses import Source

Spans = Sequence[tuple[float, float]] | np.ndarray


class Detector:
    """A trained model, ready to run. It keeps no state between videos.

    detector = ssn_tf.Detector.load("bundle")
    for event in detector.stream("rtsp://camera/live"):
        print(event.label, event.start_s, event.end_s)
    """

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self.bundle = bundle
        self.backend = backend

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        backend: BackendName = "auto",
        precision: Precision | None = None,
    ) -> "Detector":
        """Opens a bundle: by default on TensorRT if there is a GPU, or else on onnxruntime."""
        bundle = Bundle.load(Path(path))
        return cls(bundle, open_backend(bundle, backend, precision))

    def close(self) -> None:
        """Frees the back end's memory, on the GPU too."""
        self.backend.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.bundle.readout.classes

    def thresholds(self, mode: Mode, min_score: float | None = None) -> dict[str, float]:
        calibrated = self.bundle.variant(self.backend.precision).thresholds[mode]
        return calibrated if min_score is None else dict.fromkeys(calibrated, min_score)

    def detect(
        self,
        source: Camera | Source,
        *,
        mode: Mode = "offline",
        min_score: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
    ) -> list[Event]:
        """Every event of a file, in order of start. The arguments are those of `stream`."""
        events = self.stream(
            source, mode=mode, min_score=min_score, fps=fps, proposals_s=proposals_s
        )
        return sorted(events, key=lambda event: event.start_s)

    def stream(
        self,
        source: Camera | Source | Feed,
        *,
        mode: Mode = "stream",
        min_score: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
    ) -> Iterator[Event]:
        """Yields one source's events as they are found. A live one is followed through outages.

        Args:
            source: A video file, a URL that FFmpeg can open, a /dev/video device or a `Feed`; or a
                .npy file, if the model was trained on features.
            mode: "stream" reports an action soon after its end. "offline" waits for more evidence.
            min_score: One threshold, in place of the classes' calibrated ones.
            fps: The frame rate of the video behind features that are timed by a stride.
            proposals_s: Starts and ends to score, in place of the model's own candidates. Offline.
        """
        camera = Camera.of(source)
        watch = self.watch(camera, mode=mode, min_score=min_score, fps=fps, proposals_s=proposals_s)
        with contextlib.closing(iter(watch)) as messages:
            for report in (message for message in messages if isinstance(message, Report)):
                fields = report.label, report.score, report.start_s, report.end_s, report.emitted_s
                yield report if camera.is_live and mode == "stream" else Event(*fields)

    def watch(
        self,
        *sources: Camera | Source | Feed,
        mode: Mode = "stream",
        min_score: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
        early_warning: bool = False,
        start_score: float | None = None,
        **limits: Any,
    ) -> Watch:
        """Follows many sources at once. Iterate over it for their reports and statuses.

        Args:
            sources: As for `stream`, like the next four. A `Camera` gives one a name or a crop.
            early_warning: Also reports `started` while an action is under way, and `cancelled`.
            start_score: The threshold for `started`, in place of the calibrated one.
            limits: The fields of `Limits`, which are also flags of `detect`.
        """
        if mode not in MODES:
            raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
        require(proposals_s is None or mode == "offline", "Proposals are for offline mode.")
        require(not early_warning or mode == "stream", "Early warnings are for stream mode.")
        cameras, readout, proposals = list(map(Camera.of, sources)), self.bundle.readout, None
        for camera in cameras:
            require(
                mode == "stream" or not camera.cannot_wait,
                f"{camera.name} is live, so it can be read only in stream mode.",
            )
        if proposals_s is not None:
            proposals = readout.grid.snippets(np.reshape(proposals_s, (-1, 2)))
        if start_score is None:
            start_score = self.bundle.variant(self.backend.precision).start_threshold
        new_reporter = functools.partial(
            Reporter,
            readout=readout,
            thresholds=self.thresholds(mode, min_score),
            start_threshold=start_score if early_warning else None,
            mode=mode,
            proposals=proposals,
        )
        return Watch(self.bundle, self.backend, cameras, mode, new_reporter, Limits(**limits), fps)
