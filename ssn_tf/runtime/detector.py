"""The public way to find actions in a video."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ssn_tf.core.errors import require
from ssn_tf.core.segments import Event
from ssn_tf.runtime.backends import BATCH, Backend
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.choice import BackendName, open_backend
from ssn_tf.runtime.events import Chunk, find_events
from ssn_tf.runtime.prefetch import prefetched
from ssn_tf.runtime.readout import MODES, Mode
from ssn_tf.video.decode import Source, is_url, source_name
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
        """Opens a bundle: by default on TensorRT in fp16 if there is a GPU, else on onnxruntime."""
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

    @property
    def thresholds(self) -> dict[Mode, dict[str, float]]:
        return self.bundle.variant(self.backend.precision).thresholds

    def detect(
        self,
        source: Source,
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
        source: Source,
        *,
        mode: Mode = "stream",
        min_score: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Iterator[Event]:
        """Yields the events of a file or URL as they are found.

        Args:
            source: A video file or a URL that FFmpeg can open; or a .npy file, if the model was
                trained on features.
            mode: "stream" reports an action soon after its end. "offline" waits for more evidence.
            min_score: One threshold, in place of the classes' calibrated ones.
            fps: The frame rate of the video behind features that are timed by a stride.
            proposals_s: Starts and ends to score, in place of the model's own candidates. Offline.
            on_progress: Called now and then with the seconds of video done.
        """
        if mode not in MODES:
            raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
        lowest = self.thresholds[mode]
        if min_score is not None:
            lowest = dict.fromkeys(lowest, min_score)
        readout, sampling, proposals = self.bundle.readout, self.bundle.sampling, None
        if proposals_s is not None:
            require(mode == "offline", "Proposals can be given only in offline mode.")
            proposals = readout.grid.snippets(np.reshape(proposals_s, (-1, 2)))
        if isinstance(sampling, Sampling):
            features = self._encoded(source, sampling)
        else:
            features = self._read(source, sampling, fps)
        with contextlib.closing(features):
            responses = self.respond(features, on_progress)
            events = find_events(responses, readout, mode, min(lowest.values()), proposals)
            yield from (event for event in events if event.score >= lowest[event.label])

    def encode(
        self, snippets: Iterable[Snippet], wait: bool = True
    ) -> Generator[Chunk, None, None]:
        """Runs the encoder while the next snippets are being made. `wait` fills each batch."""
        with contextlib.closing(prefetched(snippets, self.backend.batch, wait)) as batches:
            for batch in batches:
                features = self.backend.encode(np.stack([snippet.pixels for snippet in batch]))
                yield features, np.array([snippet.known_s for snippet in batch])

    def respond(
        self, features: Iterable[Chunk], on_progress: Callable[[float], None] | None = None
    ) -> Iterator[Chunk]:
        """Runs the temporal graph over one video's features."""
        state = self.bundle.new_state()
        for rows, known_s in features:
            responses, state = self.backend.respond(rows[None], state)
            yield responses[0], known_s
            if on_progress:
                on_progress(float(known_s[-1]))

    def _encoded(self, source: Source, sampling: Sampling) -> Generator[Chunk, None, None]:
        require(
            not is_feature_file(source_name(source)),
            f"{source_name(source)} holds features, but this model takes video. Give the video, "
            "or train with --features.",
        )
        snippets = make_snippets(sample_video(source, sampling), sampling, self.bundle.streams)
        return self.encode(snippets, wait=not is_url(source))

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
