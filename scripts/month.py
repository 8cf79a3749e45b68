"""Puts thirty days of features through one detector, and shows its memory and speed day by day.

The features are one video's, round and round. So each day's last round must score as the first
day's did.

python scripts/month.py --model=bundles/falls --video=videos/a.mp4
"""

import dataclasses
import math
import resource
import time
from pathlib import Path
from typing import Annotated, cast

import numpy as np

from ssn_tf import Detector
from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.runtime.responses import SnippetEncoder
from ssn_tf.video.sampling import Sampling, make_snippets, sample_video


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle."]
    video: Annotated[Path, "One in which the model finds something."]
    days: Annotated[int, "How many are simulated."] = 30


def main(options: Options) -> None:
    detector = Detector.load(options.model)
    bundle, sampling = detector.bundle, cast(Sampling, detector.bundle.sampling)
    snippets = make_snippets(sample_video(options.video, sampling), sampling, bundle.modalities)
    encoded = SnippetEncoder(detector.backend.encode)(list(snippets))
    # A round must meet the candidates' ends in the same places each time.
    period = math.lcm(*bundle.layout.anchors.strides.astype(int).tolist())
    length = len(encoded.rows)
    order = np.arange(math.ceil(length / period) * period) % length
    chunks = [encoded.take(part) for part in np.array_split(order, math.ceil(len(order) / 512))]
    rounds = math.ceil(sampling.grid.snippets(86400.0) / len(order))

    reporter = Reporter("month", 0.0, bundle.layout, detector.thresholds("stream"))
    state, done, first = bundle.new_state(encoded.rows.shape[1]), 0, None
    print("day  most memory, MB  µs a snippet  events a round  largest change in score or time")
    for day in range(1, options.days + 1):
        began_s = time.process_time()
        for _ in range(rounds):
            origin_s, events = sampling.grid.seconds(float(done)), []
            for rows, subjects in chunks:
                responses, state = detector.backend.respond(rows.swapaxes(0, 1), state)
                known_s = sampling.grid.seconds(done + np.arange(1.0, len(rows) + 1))
                events += reporter.push(responses.swapaxes(0, 1), known_s, subjects)
                done += len(rows)
        found = np.array([(e.score, e.start_s - origin_s, e.end_s - origin_s) for e in events])
        first = found if first is None else first
        require(len(found) and found.shape == first.shape, f"Day {day} has {len(found)} events.")
        memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        snippet_us = 1e6 * (time.process_time() - began_s) / (rounds * len(order))
        change = abs(found - first).max()
        print(
            f"{day:3}{memory_mb:17.1f}{snippet_us:14.1f}{len(found):16}{change:33.1e}", flush=True
        )


if __name__ == "__main__":
    run_command(main, Options)
