"""The public way to find actions in a video."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from ssn_tf.core.segments import Event
from ssn_tf.runtime.backends import DEFAULT_BACKEND, Backend, open_backend
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.events import EventFinder, Mode
from ssn_tf.runtime.prefetch import prefetched
from ssn_tf.video.decode import Source, is_url
from ssn_tf.video.sampling import sample_video
from ssn_tf.video.snippets import Snippet, make_snippets

_BATCH = 32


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
    def load(cls, path: str | os.PathLike[str], backend: str = DEFAULT_BACKEND) -> "Detector":
        """Opens a bundle on "onnxruntime" or "savedmodel"."""
        bundle = Bundle.load(Path(path))
        return cls(bundle, open_backend(backend, bundle))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.bundle.readout.classes

    def detect(
        self, source: Source, *, mode: Mode = "offline", min_score: float | None = None
    ) -> list[Event]:
        """Every event of a video file, in order of start."""
        events = self.stream(source, mode=mode, min_score=min_score)
        return sorted(events, key=lambda event: event.start_s)

    def stream(
        self,
        source: Source,
        *,
        mode: Mode = "stream",
        min_score: float | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Iterator[Event]:
        """Yields the events of a file or URL as they are found.

        Args:
            source: A video file, or a URL that FFmpeg can open.
            mode: "stream" reports an action soon after its end. "offline" waits for more evidence.
            min_score: One threshold, in place of the classes' calibrated ones.
            on_progress: Called now and then with the seconds of video done.
        """
        sampling = self.bundle.sampling
        snippets = make_snippets(sample_video(source, sampling), sampling, self.bundle.streams)
        with contextlib.closing(prefetched(snippets, _BATCH, wait=not is_url(source))) as batches:
            for event in self.follow(batches, mode, on_progress):
                lowest = self.bundle.thresholds[mode][event.label]
                if event.score >= (lowest if min_score is None else min_score):
                    yield event

    def follow(
        self,
        batches: Iterable[list[Snippet]],
        mode: Mode,
        on_progress: Callable[[float], None] | None = None,
    ) -> Iterator[Event]:
        """Yields the events of one video's snippets, whatever their score."""
        finder = EventFinder(self.bundle.readout, mode)
        state = np.zeros((1, *self.bundle.state_shape), np.float32)
        for batch in batches:
            features = self.backend.encode(np.stack([snippet.pixels for snippet in batch]))
            responses, state = self.backend.respond(features[None], state)
            yield from finder.push(responses[0], np.array([snippet.known_s for snippet in batch]))
            if on_progress:
                on_progress(batch[-1].known_s)
        yield from finder.finish()
