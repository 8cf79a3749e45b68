"""What comes after the network: reordered pooling, and the detector's own work."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from benchmarks import video as video_benchmarks
from benchmarks.measure import Row, faster, race, share
from ssn_tf import Detector
from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.runtime.layout import HeadLayout
from ssn_tf.runtime.pooling import ReorderedPooling
from ssn_tf.runtime.postprocess import find_events
from ssn_tf.runtime.responses import Chunk, respond
from ssn_tf.video.sampling import Sampling, make_snippets, sample_video

_PROPOSALS, _CLASSES, _SNIPPETS, _FEATURES = 1000, 20, 1200, 1024
_SILENT_LOGIT = -10.0


def proposals(rounds: int) -> Iterator[Row]:
    """Proposals are 10 to 300 snippets long, and their stages whole snippets inside the video."""
    rng, pyramid, classes = np.random.default_rng(0), Pyramid(), tuple(map(str, range(_CLASSES)))
    lengths = 2 * rng.integers(5, 151, _PROPOSALS)
    starts = rng.integers(lengths // 2, _SNIPPETS - lengths * 3 // 2)
    spans = np.stack([starts, starts + lengths], -1).astype(float)
    features = rng.random((_SNIPPETS, _FEATURES), np.float32)
    activity = rng.normal(0, 0.01, (pyramid.course_parts, _FEATURES, _CLASSES + 1)).astype("f")
    structure = rng.normal(0, 0.01, (len(pyramid), _FEATURES, 3 * _CLASSES)).astype("f")
    anchors, bias = AnchorGrid(10, 300, _SNIPPETS, 0), np.zeros(4 * _CLASSES + 1)
    layout = HeadLayout(classes, Grid(1), anchors, pyramid, pyramid.course_parts, bias)
    kernel = np.hstack([*activity, *structure])

    def from_responses(responses: np.ndarray) -> np.ndarray:
        pooling = ReorderedPooling(layout, history=0)
        pooling.extend(responses)
        completeness, regression = pooling.structure(spans)
        flat = regression.reshape(len(spans), -1)
        return np.hstack([pooling.activity_logits(spans), completeness, flat])

    def plain() -> np.ndarray:
        rows = []
        for parts in pyramid.parts(spans, anchors.look_ahead).astype(int):
            pooled = np.concatenate([features[start:end].mean(axis=0) for start, end in parts])
            course = pooled[: pyramid.course_parts * _FEATURES]
            heads = (
                course @ activity.reshape(len(course), -1),
                pooled @ structure.reshape(len(pooled), -1),
            )
            rows.append(np.concatenate(heads))
        return np.array(rows)

    responses = features @ kernel
    np.testing.assert_allclose(from_responses(responses), plain(), atol=1e-4)
    ways = {
        "pooling": lambda: from_responses(responses),
        "all": lambda: from_responses(features @ kernel),
        "plain": plain,
    }
    pooling, whole, theirs = race(ways, 3 * rounds)
    yield faster("1,000 proposals, from features; pool, then project", whole.wall_s, theirs.wall_s)
    yield faster("the same, from the network's responses", pooling.wall_s, theirs.wall_s)


def after_the_network(detector: Detector, video: Path, rounds: int) -> Iterator[Row]:
    """Real responses, dealt out among more classes: as many actions, of more kinds."""
    bundle, sampling = detector.bundle, cast(Sampling, detector.bundle.sampling)
    snippets = list(make_snippets(sample_video(video, sampling), sampling, bundle.modalities))
    pixels, count = np.stack([snippet.pixels[0] for snippet in snippets]), len(snippets)
    chunks = respond(
        video_benchmarks.encode(detector, snippets), detector.backend.respond, bundle.state_shape
    )
    responses = np.concatenate([chunk.rows[:, 0] for chunk in chunks])
    known_s = np.array([snippet.known_s for snippet in snippets])
    lowest = min(detector.thresholds("stream").values())
    for batch, kind in ((detector.backend.batch, "a file"), (1, "one camera")):
        batches = [slice(first, first + batch) for first in range(0, count, batch)]

        def encode(batches: list[slice] = batches) -> object:
            return [detector.backend.encode(pixels[batch]) for batch in batches]

        ways = {"encoder": encode}
        for classes in (20, 200):
            layout, widened = _widened(bundle.layout, responses, classes)
            pushes = [Chunk(widened[batch], known_s[batch]) for batch in batches]
            ways[f"{classes} classes"] = functools.partial(_events, pushes, layout, lowest)
        encoder, *costs = race(ways, rounds)
        for name, cost in zip(list(ways)[1:], costs, strict=True):
            work = f"after the network, a snippet of {kind}, {name}; the encoder"
            yield share(work, cost.cpu_s / count, encoder.cpu_s / count)


def _events(chunks: list[Chunk], layout: HeadLayout, lowest: float) -> object:
    return list(find_events(chunks, layout, "stream", lowest))


def _widened(
    layout: HeadLayout, responses: np.ndarray, classes: int
) -> tuple[HeadLayout, np.ndarray]:
    """Each new class copies a real one, and is silent but for its turn of 100 snippets."""
    real, wanted = len(layout.classes), np.arange(classes)
    copied = wanted % real
    of_activity = np.append(0, 1 + copied)
    of_structure = np.append(copied, real + 2 * copied[:, None] + np.arange(2))
    turns = np.arange(len(responses))[:, None] // 100 % (classes // real)
    silent = np.pad(turns != wanted // real, [(0, 0), (1, 0)])
    activity, structure, _ = layout.split(responses)
    activity = np.where(
        silent[:, None], activity[..., :1] + _SILENT_LOGIT, activity[..., of_activity]
    )
    bias = np.append(layout.bias[of_activity], layout.bias[real + 1 + of_structure])
    widened = dataclasses.replace(layout, classes=tuple(map(str, wanted)), bias=bias)
    return widened, np.hstack(
        [head.reshape(len(head), -1) for head in (activity, structure[..., of_structure])]
    )
