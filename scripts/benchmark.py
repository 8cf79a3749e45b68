"""Times `detect` on 720p H.264 against the plain way to run the same model, turn by turn.

The plain way reads with OpenCV, and gives Keras's `predict_on_batch` one snippet at a time. Loading
and warming up are left out on both sides.

python scripts/benchmark.py --run=runs/first --model=bundles/first --videos=videos
"""

import dataclasses
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, cast

import av
import cv2
import numpy as np
from robustness import resampled

import ssn_tf
from ssn_tf.cli.command import run_command
from ssn_tf.runtime.events import EventFinder
from ssn_tf.scoring.summary import format_table
from ssn_tf.video.encode import write_video
from ssn_tf.video.library import find_videos
from ssn_tf.video.sampling import Sample, Sampling
from ssn_tf.video.snippets import make_snippets, snippet_shape

_FPS = 30


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    run: Annotated[Path, "The run that the bundle was exported from."]
    model: Annotated[Path, "The bundle."]
    videos: Annotated[Path, "A folder of footage, which is joined and scaled to 720p."]
    seconds: Annotated[int, "The most footage to use."] = 40
    rounds: Annotated[int, "How often each way is timed."] = 5


def main(options: Options) -> None:
    detector = ssn_tf.Detector.load(options.model)
    ways: dict[str, Callable[[Path], int]] = {
        "OpenCV + Keras": _plain_way(options.run),
        "ssn_tf": lambda video: len(detector.detect(video)),
        "decoding alone": _decode,
    }
    times_s: dict[str, list[float]] = {name: [] for name in ways}
    with tempfile.TemporaryDirectory() as scratch:
        video, files = Path(scratch, "720p.mp4"), find_videos(options.videos).values()
        pictures = (picture for file in files for picture in resampled(file, 1280, 720, _FPS))
        write_video(video, itertools.islice(pictures, options.seconds * _FPS), _FPS)
        events = {name: way(video) for name, way in ways.items()}
        for _, (name, way) in itertools.product(range(options.rounds), ways.items()):
            start_s = time.perf_counter()
            way(video)
            times_s[name].append(time.perf_counter() - start_s)

    print(f"{os.cpu_count()} cores; streams: {', '.join(detector.bundle.streams)}")
    rows: list[list[object]] = [["way", "events", "median", "range", "against ssn_tf"]]
    for name, own in times_s.items():
        median_s = statistics.median(own)
        ratio = median_s / statistics.median(times_s["ssn_tf"])
        spread = f"{min(own):.2f}-{max(own):.2f} s"
        rows.append([name, events[name], f"{median_s:.2f} s", spread, f"{ratio:.2f}x"])
    print(format_table(rows))


def _decode(video: Path) -> int:
    with av.open(str(video)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass
    return 0


def _plain_way(folder: Path) -> Callable[[Path], int]:
    """It runs the causal block once at the end, and shares our pooling: both are in its favour."""
    import keras

    from ssn_tf.deploy.graphs import temporal_function
    from ssn_tf.model.run import Run

    run = Run.load(folder)
    model, sampling = run.model.pruned(), cast(Sampling, run.sampling)
    size = sampling.picture_size
    snippet = keras.Input(snippet_shape(sampling.image_size, model.streams), dtype="uint8")
    encoder, temporal = keras.Model(snippet, model.encode(snippet)), temporal_function(model)

    def detect(video: Path) -> int:
        capture, samples = cv2.VideoCapture(str(video)), list[Sample]()
        for index in itertools.count():
            more, frame = capture.read()
            if not more:
                break
            if sampling.grid.snippets(index / _FPS) > len(samples) + 0.999:
                picture = cv2.resize(frame, (size, size), interpolation=cv2.INTER_AREA)
                samples.append(Sample(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), index / _FPS, 0))
        snippets = make_snippets(samples, sampling, model.streams)
        features = np.stack(
            [encoder.predict_on_batch(own.pixels[None]) for own in snippets], axis=1
        )
        responses = temporal(features, np.zeros((1, *model.state_shape), np.float32))["responses"]
        finder = EventFinder(run.readout, "offline", min(run.thresholds["offline"].values()))
        events = finder.push(responses.numpy()[0], np.array([own.time_s for own in samples]))
        return sum(e.score >= run.thresholds["offline"][e.label] for e in events + finder.finish())

    return detect


if __name__ == "__main__":
    run_command(main, Options)
