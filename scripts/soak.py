"""Runs `detect` as a service for a long time, and shows whether anything grows. For Linux.

It has clips, Home Assistant's topics, metrics, and its page open in Chromium. In each tenth of the
time the cameras fail once, and so does the broker. `mediamtx`, `mosquitto` and `chromium` must be
on the PATH. Then two runs watch the same cameras, to give the CPU time that clips add.

python scripts/soak.py --model=bundles/falls --videos=videos --work=runs/soak
"""

import contextlib
import dataclasses
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from benchmarks.rtsp import camera_footage, free_port, serving, urls_of
from playwright.sync_api import sync_playwright

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require

_LOOKS = 10
_OUTAGE_S = 12
_SETTLING_S = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle."]
    videos: Annotated[Path, "A folder of footage."]
    work: Annotated[Path, "A folder for the scaled footage, which later runs use again."]
    cameras: Annotated[int, "How many are followed."] = 8
    width: Annotated[int, "Of their pictures."] = 1280
    height: Annotated[int, "The same."] = 720
    clips_max_mb: Annotated[float, "The limit that is put to the test."] = 100.0
    minutes: Annotated[float, "How long it runs."] = 30.0
    cost_minutes: Annotated[float, "How long the cost of clips is measured."] = 3.0


def main(options: Options) -> None:
    size = options.width, options.height
    files = camera_footage(options.videos, options.work, size, 15, options.cameras)
    for minutes, measure in (options.minutes, _soak), (options.cost_minutes, _cost_of_clips):
        with tempfile.TemporaryDirectory(dir=options.work) as scratch:
            if minutes:
                measure(options, files, Path(scratch))


def _soak(options: Options, files: Sequence[Path], scratch: Path) -> None:
    rtsp, mqtt, page, metrics = (free_port() for _ in range(4))
    flags = [
        *(f"--clips={scratch / 'clips'}", f"--clips_max_mb={options.clips_max_mb}"),
        *(f"--mqtt=mqtt://127.0.0.1:{mqtt}", "--home_assistant", f"--state_dir={scratch}"),
        *(f"--page_port={page}", f"--metrics_port={metrics}", "--early_warning", "--flush_s=0"),
    ]
    names = "events", "reconnects", "dropped_snippets", "messages_dropped"
    with _detecting(options, urls_of(files, rtsp), flags) as service, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1600, "height": 1000})
        time.sleep(5)
        tab.goto(f"http://127.0.0.1:{page}/")
        print("minute", "memory_mb", "threads", "files", "most_clips_mb", *names, sep="\t")
        began_s = time.monotonic()
        for look in range(1, _LOOKS + 1):
            until_s, most = began_s + 60 * options.minutes * look / _LOOKS, 0
            time.sleep(_OUTAGE_S)
            with serving(files, rtsp):
                time.sleep(_SETTLING_S)  # With events, and no broker.
                with _running(["mosquitto", "-p", str(mqtt)]):
                    while time.monotonic() < until_s:
                        most = max(most, _bytes_in(scratch / "clips"))
                        tab.wait_for_timeout(500)
                    require(service.poll() is None, "`detect` ended early.")
                    require(tab.locator("main.stale").count() == 0, "The page has lost the run.")
                    counts = _totals(metrics, names)
                    minute = f"{(time.monotonic() - began_s) / 60:.0f}"
                    print(
                        minute, *_held(service), f"{most / 1e6:.1f}", *counts, sep="\t", flush=True
                    )


def _cost_of_clips(options: Options, files: Sequence[Path], scratch: Path) -> None:
    """Both run at once, so that whatever else slows the machine slows them alike."""
    metrics = free_port()
    flags = ["--early_warning", f"--metrics_port={metrics}", f"--clips={scratch}"]
    with (
        serving(files) as urls,
        _detecting(options, urls, ["--early_warning"]) as plain,
        _detecting(options, urls, flags) as recording,
    ):
        time.sleep(_SETTLING_S)
        before = _cpu_s(plain), _cpu_s(recording), *_totals(metrics, ["events"])
        time.sleep(60 * options.cost_minutes)
        plain_s, recording_s = _cpu_s(plain) - before[0], _cpu_s(recording) - before[1]
        messages = _totals(metrics, ["events"])[0] - before[2]
    print(
        f"CPU time for {messages} messages: {plain_s:.1f} s without clips, and {recording_s:.1f} s "
        f"with them, or {recording_s / plain_s - 1:.1%} more."
    )


def _detecting(
    options: Options, urls: Sequence[str], flags: Sequence[str]
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    cameras = (f"camera{number}={url}" for number, url in enumerate(urls, 1))
    return _running(
        [sys.executable, "-m", "ssn_tf.detect", f"--model={options.model}", *flags, *cameras]
    )


@contextlib.contextmanager
def _running(words: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def _held(service: subprocess.Popen[bytes]) -> tuple[int, int, int]:
    """Its memory in MB, its threads, and its open files."""
    folder = Path("/proc", str(service.pid))
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    return int(status["VmRSS"]) // 1024, int(status["Threads"]), len(list(folder.glob("fd/*")))


def _cpu_s(service: subprocess.Popen[bytes]) -> float:
    fields = Path("/proc", str(service.pid), "stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.glob("*/*.*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size * path.is_file()
    return total


def _totals(port: int, names: Sequence[str]) -> list[int]:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        text = reply.read().decode()
    values = (re.findall(rf"^ssn_tf_{name}_total\S.* (\S+)$", text, re.MULTILINE) for name in names)
    return [round(sum(map(float, each))) for each in values]


if __name__ == "__main__":
    run_command(main, Options)
