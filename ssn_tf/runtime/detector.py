"""The public way to find actions in a video."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.segments import Event
from ssn_tf.runtime.backends import BATCH, Backend
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.choice import BackendName, open_backend
from ssn_tf.runtime.events import Chunk, find_events
from ssn_tf.runtime.live.camera import Camera, Limits
from ssn_tf.runtime.live.feed import Feed
from ssn_tf.runtime.live.watch import Thresholds, Watch
from ssn_tf.runtime.messages import Report
from ssn_tf.runtime.prefetch import prefetched
from ssn_tf.runtime.readout import MODES, Mode
from ssn_tf.video.addresses import Source, is_device, is_url, source_name
from ssn_tf.video.feature_files import FeatureFile, FeatureTiming
from ssn_tf.video.library import is_feature_file
from ssn_tf.video.sampling import Sampling, sample_video
from ssn_tf.video.snippets import Snippet, make_snippets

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
        on_progress: Callable[[float], object] = lambda done_s: None,
    ) -> Iterator[Event]:
        """Yields one source's events as they are found. A live one is followed through outages.

        Args:
            source: A video file, a URL that FFmpeg can open, a /dev/video device or a `Feed`; or a
                .npy file, if the model was trained on features.
            mode: "stream" reports an action soon after its end. "offline" waits for more evidence.
            min_score: One threshold, in place of the classes' calibrated ones.
            fps: The frame rate of the video behind features that are timed by a stride.
            proposals_s: Starts and ends to score, in place of the model's own candidates. Offline.
            on_progress: Called now and then with the seconds of video done.
        """
        if mode not in MODES:
            raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
        require(proposals_s is None or mode == "offline", "Proposals are for offline mode.")
        camera, readout = Camera.of(source), self.bundle.readout
        if mode == "stream" and camera.is_live:
            watch = self.watch(camera, min_score=min_score)
            watch.on_progress = lambda: on_progress(watch.health[camera.name].time_s)
            yield from (message for message in watch if isinstance(message, Report))
            return
        lowest, proposals = self.thresholds(mode, min_score), None
        if proposals_s is not None:
            proposals = readout.grid.snippets(np.reshape(proposals_s, (-1, 2)))
        with contextlib.closing(self._features(camera, fps)) as features:
            responses = self.respond(features, on_progress)
            events = find_events(responses, readout, mode, min(lowest.values()), proposals)
            yield from (event for event in events if event.score >= lowest[event.label])

    def watch(
        self,
        *sources: Camera | Source | Feed,
        min_score: float | None = None,
        early_warning: bool = False,
        start_score: float | None = None,
        **limits: Any,
    ) -> Watch:
        """Follows many sources at once, in stream mode. Iterate over it for their messages.

        Args:
            sources: As for `stream`. A `Camera` gives one a name or a crop.
            min_score: One threshold, in place of the classes' calibrated ones.
            early_warning: Also reports `started` while an action is under way, and `cancelled`.
            start_score: The threshold for `started`, in place of the calibrated one.
            limits: The fields of `Limits`, which are also flags of `detect`.
        """
        if start_score is None:
            start_score = self.bundle.variant(self.backend.precision).start_threshold
        ended, started = (
            self.thresholds("stream", min_score),
            start_score if early_warning else None,
        )
        cameras = list(map(Camera.of, sources))
        return Watch(
            self.bundle, self.backend, cameras, Thresholds(ended, started), Limits(**limits)
        )

    def encode(self, snippets: Iterable[Snippet]) -> Generator[Chunk, None, None]:
        """Runs the encoder while the next snippets are being made."""
        with contextlib.closing(prefetched(snippets, self.backend.batch)) as batches:
            for batch in batches:
                features = self.backend.encode(np.stack([snippet.pixels for snippet in batch]))
                yield features, np.array([snippet.known_s for snippet in batch])

    def respond(
        self,
        features: Iterable[Chunk],
        on_progress: Callable[[float], object] = lambda done_s: None,
    ) -> Iterator[Chunk]:
        """Runs the temporal graph over one video's features."""
        state = self.bundle.new_state()
        for rows, known_s in features:
            responses, state = self.backend.respond(rows[None], state)
            yield responses[0], known_s
            on_progress(float(known_s[-1]))

    def _features(self, camera: Camera, fps: float | None) -> Generator[Chunk, None, None]:
        source, sampling = camera.source, self.bundle.sampling
        if isinstance(source, Feed) or is_device(source) or camera.realtime:
            raise InputError(f"{camera.name} is live, so it can be read only in stream mode.")
        if not isinstance(sampling, Sampling):
            return self._read(source, sampling, fps)
        require(
            not is_feature_file(source_name(source)),
            f"{source_name(source)} holds features, but this model takes video. Give the video, "
            "or train with --features.",
        )
        sampling = dataclasses.replace(sampling, crop=camera.crop or sampling.crop)
        samples = sample_video(source, sampling)
        return self.encode(make_snippets(samples, sampling, self.bundle.streams))

    def _read(
        self, source: Source, timing: FeatureTiming, fps: float | None
    ) -> Generator[Chunk, None, None]:
        require(
            is_feature_file(str(source)) and not is_url(source),
            f"{source_name(source)} is not a .npy file, and this model was trained on features. "
            "Give features that were made in the same way.",
        )
        file, size = FeatureFile.open(Path(source), timing, fps), self.bundle.feature_size
        require(
            file.size == size,
            f"{source} has {file.size} features a row, but the model takes [time, {size}].",
        )
        known_s = file.known_s()
        for start in range(0, len(file), BATCH):
            yield file[start : start + BATCH], known_s[start : start + BATCH]
