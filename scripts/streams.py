"""Follows many cameras over RTSP, and gives the drops, the lag and the CPU's load.

A folder's videos are served by MediaMTX on this machine, as up to ten different streams.

python scripts/streams.py --model=bundles/falls --videos=videos --work=runs/streams --cameras=16,50
"""

import collections
import dataclasses
import itertools
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from benchmarks.rtsp import camera_footage, serving

from ssn_tf import Camera, Detector
from ssn_tf.cli.command import run_command
from ssn_tf.scoring.summary import format_table

_MOST_STREAMS = 10
_CONNECTING_S = 12  # FFmpeg reads some seconds of a stream before it hands any over.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle."]
    videos: Annotated[Path, "A folder of footage."]
    work: Annotated[Path, "A folder for the scaled footage, which later runs use again."]
    cameras: Annotated[tuple[int, ...], "How many are followed. Each number is a run."] = (16,)
    width: Annotated[int, "Of their pictures."] = 320
    height: Annotated[int, "The same."] = 240
    fps: Annotated[int, "Their frame rate."] = 15
    seconds: Annotated[float, "For how long each run is measured, once they have connected."] = 30.0


def main(options: Options) -> None:
    size, count = (options.width, options.height), min(_MOST_STREAMS, max(options.cameras))
    files = camera_footage(options.videos, options.work, size, options.fps, count)
    rows: list[Sequence[object]] = [
        ["cameras", "cores", "frames", "dropped", "snippets", "dropped", "p50, ms", "p99, ms"]
    ]
    with Detector.load(options.model) as detector, serving(files) as urls:
        rows += (_measure(detector, urls, number, options.seconds) for number in options.cameras)
    print(format_table(rows))


def _measure(detector: Detector, urls: Sequence[str], count: int, seconds: float) -> list[object]:
    """The lag is from a frame's arrival to its score. The cores are the detector's alone."""
    cameras = [Camera(url, str(n)) for n, url in zip(range(count), itertools.cycle(urls))]
    watch = detector.watch(*cameras, early_warning=True)
    healths = list(watch.health.values())

    def totals() -> np.ndarray:
        counts = [[h.frames, h.dropped_frames, h.snippets, h.dropped_snippets] for h in healths]
        return np.array([time.process_time() / seconds, *np.sum(counts, axis=0)])

    (reader := threading.Thread(target=collections.deque, args=(watch, 0))).start()
    time.sleep(_CONNECTING_S)
    for health in healths:
        health.lags_s = collections.deque()  # All of them, and not only the recent ones.
    before = totals()
    time.sleep(seconds)
    cores, *counts = totals() - before
    lags_ms = 1000 * np.concatenate([health.lags_s.copy() for health in healths])
    watch.stop()
    reader.join()
    return [count, f"{cores:.2f}", *map(int, counts), *map(round, np.percentile(lags_ms, [50, 99]))]


if __name__ == "__main__":
    run_command(main, Options)
