"""Makes the network's input from samples. Training and serving both come through here."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from ssn_tf.video.flow import FLOW_PAIRS
from ssn_tf.video.sampling import Sample, Sampling

STREAM_CHANNELS = {"rgb": 3, "difference": 3, "flow": 2 * FLOW_PAIRS}

_DIFFERENCE_GAIN = 2.0


@dataclasses.dataclass(frozen=True)
class Snippet:
    """What the network takes at one step. The times and indices are those of `Sample`."""

    pixels: np.ndarray  # uint8 [size, size, channels], the streams side by side. Or features [D].
    known_s: float
    index: int = 0
    stretch: int = 0
    arrived_s: float | None = None  # On `time.monotonic`. None for a recording, which can wait.
    utc_offset_s: float | None = None


def snippet_shape(image_size: int, streams: Sequence[str]) -> tuple[int, int, int]:
    return image_size, image_size, sum(STREAM_CHANNELS[stream] for stream in streams)


def make_snippets(
    samples: Iterable[Sample], sampling: Sampling, streams: Sequence[str]
) -> Iterator[Snippet]:
    """Yields a snippet a sample. The first has nothing to differ from, and shows no motion."""
    size = (sampling.image_size, sampling.image_size)
    last_image, last_time_s = None, 0.0
    for sample in samples:
        image = cv2.resize(sample.picture, size, interpolation=cv2.INTER_LINEAR)
        planes = {"rgb": image}
        if "difference" in streams:
            # By the time that really passed, so that speed looks the same at any frame rate.
            gain = _DIFFERENCE_GAIN / max(sampling.grid.snippets(sample.time_s - last_time_s), 0.5)
            before = image if last_image is None else last_image
            planes["difference"] = cv2.addWeighted(image, gain, before, -gain, 128)
        if sample.flow is not None and "flow" in streams:
            planes["flow"] = cv2.resize(sample.flow, size, interpolation=cv2.INTER_LINEAR)
        pixels = cv2.merge([planes[stream] for stream in streams])
        yield Snippet(pixels, sample.known_s, sample.index, sample.stretch)
        last_image, last_time_s = image, sample.time_s
