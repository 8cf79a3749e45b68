"""`detect` on a file, against the plain way to run the same model and against decoding alone."""

import collections
import concurrent.futures
import functools
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from robustness import resampled

from benchmarks.measure import Row, command, duration, faster, race, share
from ssn_tf import Detector
from ssn_tf.runtime.postprocess import EventFinder, find_events
from ssn_tf.runtime.responses import Chunk, SnippetEncoder, joined, respond
from ssn_tf.video.decode import read_frames
from ssn_tf.video.discovery import find_videos
from ssn_tf.video.encode import write_video
from ssn_tf.video.sampling import Sample, Sampling, Snippet, make_snippets, sample_video

FPS = 30

_CLIPS = 100


def scaled_footage(videos: Path, work: Path, height: int, seconds: int) -> Path:
    """A folder's videos, joined as H.264. Made once."""
    if not (path := work / f"{height}p-{seconds}s.mp4").exists():
        files = itertools.cycle(find_videos(videos).values())
        pictures = (
            picture for file in files for picture in resampled(file, height * 16 // 9, height, FPS)
        )
        write_video(path, itertools.islice(pictures, seconds * FPS), FPS)
    return path


def files(detector: Detector, run: Path, videos: list[Path], rounds: int) -> Iterator[Row]:
    """Loading and warming up are left out on every side."""
    ways: dict[str, Callable[[Path], object]] = {
        "ours": detector.detect,
        "plain": _plain_way(run),
        "floor": _decode,
    }
    for video in videos:
        ours, plain, floor = race(
            {name: functools.partial(ways[name], video) for name in ways}, rounds
        )
        yield faster(f"detect, {video.stem}; OpenCV + Keras", ours.wall_s, plain.wall_s)
        yield share(f"detect, {video.stem}; PyAV decoding alone", ours.wall_s, floor.wall_s)


def archive(model: Path, videos: Path, work: Path, rounds: int) -> Iterator[Row]:
    """The `detect` command on 100 clips of 4 s, against decoding them, a file on each core."""
    for height in (240, 720):
        folder = work / f"clips-{height}p"
        for number in range(_CLIPS) if not folder.exists() else ():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(scaled_footage(videos, work, height, 4), folder / f"{number}.mp4")
        ways: dict[str, Callable[[], object]] = {
            "ours": functools.partial(command, "detect", f"--model={model}", folder),
            "floor": functools.partial(_decode_all, sorted(folder.iterdir())),
        }
        ours, floor = race(ways, rounds, warm=False)
        yield share(f"detect, {_CLIPS} clips, {height}p; decoding them", ours.wall_s, floor.wall_s)


def _decode_all(files: list[Path]) -> None:
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        collections.deque(pool.map(_decode, files, itertools.repeat("NONE")), 0)


def profile(detector: Detector, video: Path, rounds: int) -> Iterator[Row]:
    """Each step alone, in CPU time."""
    bundle, sampling = detector.bundle, cast(Sampling, detector.bundle.sampling)
    reading = video, sampling, sampling.frame_grid
    samples = list(sample_video(video, sampling))
    snippets = list(make_snippets(samples, sampling, bundle.modalities))
    features = encode(detector, snippets)
    responses = list(respond(features, detector.backend.respond, bundle.state_shape))
    lowest = min(detector.thresholds("stream").values())
    frames = list(itertools.islice(read_frames(*reading), 50))
    steps: dict[str, Callable[[], object]] = {
        "decoding": lambda: collections.deque(read_frames(*reading), 0),
        "scaling and colour": lambda: [frame.picture.__wrapped__() for frame in frames],  # type: ignore[attr-defined]
        "framing": lambda: list(make_snippets(samples, sampling, bundle.modalities)),
        "encoder": lambda: encode(detector, snippets),
        "temporal graph": lambda: list(
            respond(features, detector.backend.respond, bundle.state_shape)
        ),
        "pooling and suppression": lambda: list(
            find_events(responses, bundle.layout, "stream", lowest)
        ),
    }
    times_s = dict(zip(steps, (cost.cpu_s for cost in race(steps, rounds)), strict=True))
    times_s["scaling and colour"] *= len(samples) / len(frames)
    for name, cpu_s in times_s.items():
        yield (
            f"CPU time, {video.stem}: {name}",
            duration(cpu_s),
            "",
            f"{cpu_s / sum(times_s.values()):.0%}",
        )


def encode(detector: Detector, snippets: list[Snippet]) -> list[Chunk]:
    size, encoder, chunks = detector.backend.batch, SnippetEncoder(detector.backend.encode), []
    for batch in (snippets[at : at + size] for at in range(0, len(snippets), size)):
        rows, subjects = encoder(batch)
        chunks.append(Chunk(rows, np.array([each.known_s for each in batch]), subjects))
    return chunks


def _decode(video: Path, threads: str = "AUTO") -> int:
    with av.open(str(video)) as container:
        container.streams.video[0].thread_type = threads
        for _ in container.decode(video=0):
            pass
    return 0


def _plain_way(folder: Path) -> Callable[[Path], int]:
    """It runs the causal block once at the end, and shares our pooling: both are in its favour."""
    import keras

    from ssn_tf.api import Run
    from ssn_tf.deploy.graphs import temporal_function

    run = Run.load(folder)
    model, sampling = run.model.pruned(), cast(Sampling, run.sampling)
    snippet = keras.Input(sampling.image_shape(model.modalities), dtype="uint8")
    encoder, temporal = keras.Model(snippet, model.encode(snippet)), temporal_function(model)

    def detect(video: Path) -> int:
        capture, samples = cv2.VideoCapture(str(video)), list[Sample]()
        for index in itertools.count():
            more, frame = capture.read()
            if not more:
                break
            if sampling.grid.snippets(index / FPS) > len(samples) + 0.999:
                picture = cv2.resize(
                    frame, sampling.picture_size(*frame.shape[1::-1]), interpolation=cv2.INTER_AREA
                )
                samples.append(
                    Sample(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), index / FPS, index / FPS)
                )
        snippets = make_snippets(samples, sampling, model.modalities)
        encode = SnippetEncoder(encoder.predict_on_batch)
        chunks = ((encode([snippet]), np.array([snippet.known_s])) for snippet in snippets)
        rows, known_s, subjects, _ = joined(
            Chunk(each.rows, at_s, each.subjects) for each, at_s in chunks
        )
        state = np.zeros((rows.shape[1], *model.state_shape), np.float32)
        responses = temporal(rows.swapaxes(0, 1), state)["responses"].numpy().swapaxes(0, 1)
        finder = EventFinder(run.layout, "stream", min(run.thresholds["stream"].values()))
        events = finder.push(responses, known_s, subjects)
        return sum(e.score >= run.thresholds["stream"][e.label] for e in events + finder.finish())

    return detect
