"""Runs `detect` for a long time, and shows its memory, threads and open files. For Linux.

python scripts/soak.py --minutes=30 -- --model=bundles/falls rtsp://camera/live
"""

import dataclasses
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require

_LOOKS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    inputs: Annotated[tuple[str, ...], "After a bare --, the arguments of `detect`."]
    minutes: Annotated[float, "How long it runs."] = 30.0


def main(options: Options) -> None:
    words = [sys.executable, "-m", "ssn_tf.detect", *options.inputs]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as service:
        try:
            print("minute  memory, MB  threads  open files")
            for look in range(1, _LOOKS + 1):
                time.sleep(60 * options.minutes / _LOOKS)
                require(service.poll() is None, "`detect` ended early.")
                folder = Path("/proc", str(service.pid))
                status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
                minute, files = look * options.minutes / _LOOKS, len(list(folder.glob("fd/*")))
                memory_mb = int(status["VmRSS"]) / 1024
                print(f"{minute:6g}{memory_mb:12.1f}{status['Threads']:>9}{files:12}", flush=True)
        finally:
            service.terminate()


if __name__ == "__main__":
    run_command(main, Options)
