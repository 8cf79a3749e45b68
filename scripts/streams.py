"""Follows many real-time streams at once, and gives the drops, the lag and the CPU's load.

A folder's videos are played in real time, taken in turn. A URL is read that many times over.

python scripts/streams.py --model=bundles/falls --source=videos --streams=16
"""

import collections
import dataclasses
import itertools
import os
import threading
import time
from pathlib import Path
from typing import Annotated

import numpy as np

from ssn_tf import Camera, Detector
from ssn_tf.cli.command import run_command
from ssn_tf.video.discovery import find_videos, is_url


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle."]
    source: Annotated[str, "A folder of videos that last at least --seconds, or a live URL."]
    streams: Annotated[int, "How many are followed."] = 16
    seconds: Annotated[float, "For how long."] = 45.0


def main(options: Options) -> None:
    source = options.source
    files = () if is_url(source) else find_videos(Path(source)).values()
    sources = itertools.cycle(list(map(str, files)) or [source])
    cameras = [Camera(next(sources), str(n), realtime=True) for n in range(options.streams)]
    with Detector.load(options.model) as detector:
        watch = detector.watch(*cameras, early_warning=True)
        for health in watch.health.values():
            health.lags_s = collections.deque()  # All of them, and not only the recent ones.
        threading.Timer(options.seconds, watch.stop).start()
        began_s, cpu_s = time.monotonic(), time.process_time()
        collections.deque(watch, maxlen=0)
        cores = (time.process_time() - cpu_s) / (time.monotonic() - began_s)

    counts = watch.health.values()
    lags_ms = 1000 * np.concatenate([health.lags_s for health in counts])
    print(
        f"{options.streams} streams on {detector.backend.name}, using {cores:.2f} of "
        f"{os.cpu_count()} cores.\n"
        f"Frames: {sum(health.frames for health in counts)} decoded, "
        f"{sum(health.dropped_frames for health in counts)} dropped. "
        f"Snippets: {len(lags_ms)} scored, "
        f"{sum(health.dropped_snippets for health in counts)} dropped.\n"
        "From a frame's arrival to its score: "
        "p50 {:.0f} ms, p99 {:.0f} ms, most {:.0f} ms.".format(
            *np.percentile(lags_ms, [50, 99, 100])
        )
    )


if __name__ == "__main__":
    run_command(main, Options)
