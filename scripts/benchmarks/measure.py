"""Times rivals turn by turn, so that a noisy machine treats them alike."""

import dataclasses
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

Row = tuple[str, str, str, str]  # The work, our figure, the other's, and the ratio.


@dataclasses.dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float


def race(ways: Mapping[str, Callable[[], object]], rounds: int, warm: bool = True) -> list[Cost]:
    """The median of each, in their order. `warm` runs each once before."""
    costs: dict[str, list[Cost]] = {name: [] for name in ways}
    for _, (name, way) in itertools.product(range(rounds + warm), ways.items()):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        way()
        costs[name].append(Cost(time.perf_counter() - wall_s, time.process_time() - cpu_s))
    return [
        Cost(*map(statistics.median, zip(*map(dataclasses.astuple, timings[warm:]), strict=True)))
        for timings in costs.values()
    ]


def faster(work: str, ours_s: float, theirs_s: float) -> Row:
    return work, duration(ours_s), duration(theirs_s), f"{theirs_s / ours_s:.1f} times as fast"


def share(work: str, ours_s: float, theirs_s: float) -> Row:
    return work, duration(ours_s), duration(theirs_s), f"{ours_s / theirs_s:.2f} of its time"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.3g} ms"


def command(name: str, *arguments: object) -> tuple[float, float]:
    """Runs one of ours in a new process, on Linux. Returns its seconds and its most MB."""
    # A child's ru_maxrss starts from its parent's, so it reports its own high-water mark.
    report = "atexit.register(lambda: print(open('/proc/self/status').read()))"
    run = f"runpy.run_module('ssn_tf.{name}', run_name='__main__', alter_sys=True)"
    words = [sys.executable, "-c", f"import atexit, runpy; {report}; {run}", *map(str, arguments)]
    began_s = time.perf_counter()
    said = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - began_s, int(said.partition("VmHWM:")[2].split()[0]) / 1024
