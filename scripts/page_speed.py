"""Times the report in Chromium: with 200 videos, and with three hours and 3,000 events.

python scripts/page_speed.py --video=falls/videos/one.mp4
"""

import dataclasses
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
from playwright.sync_api import Page, sync_playwright

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require
from ssn_tf.core.segments import Event
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.outputs.report import USUAL_MINUTES, write_report
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import format_table

_CLASSES = list("abcde")
_READINGS, _ROUNDS = 6, 9  # Of each action, in the ranking; and of each measurement.
_TIMED = """async (step) => {
    const begun = performance.now(), slider = document.querySelector("[type=range]");
    if (step.key) dispatchEvent(new KeyboardEvent("keydown", step));
    else Object.assign(slider, step).dispatchEvent(new Event("input"));
    await null;
    document.body.offsetHeight;
    return performance.now() - begun;
}"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    video: Annotated[Path, "Stands for each of the 200 videos, to fill the page with copies."]


def main(options: Options) -> None:
    chromium = shutil.which("chromium")
    require(chromium, "This needs chromium on the PATH.")
    rows = [
        ["page", "MB", "opens, s", "has a picture, s", "zoom, ms", "reject, ms", "threshold, ms"]
    ]
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser, path = (
            playwright.chromium.launch(executable_path=chromium),
            Path(scratch, "a.html"),
        )
        video = Path(shutil.copy(options.video, scratch))  # Or the page would not link to it.
        for name, count, actions in [("200 videos", 200, 15), ("three hours", 1, 3000)]:
            chosen = _generated(count, actions, video if count > 1 else None)
            write_report(path, chosen, chosen.videos, chosen.score(), USUAL_MINUTES)
            size = f"{path.stat().st_size / 1e6:.0f}"
            rows.append([name, size, *_measure(browser.new_page(), path, count > 1)])
    print(format_table(rows))


def _generated(count: int, actions: int, file: Path | None) -> Selection:
    """An action every 3.6 s. The first reading of each passes its threshold."""
    rng, videos, found = np.random.default_rng(0), [], {}
    for name in (f"video {number}" for number in range(count)):
        labels = [
            Action(str(rng.choice(_CLASSES)), 3.6 * n + 1, 3.6 * n + 3) for n in range(actions)
        ]
        videos.append(LabelledVideo(name, tuple(labels)))
        found[name] = [
            Event(each.label, rng.uniform(0.5, 1) / (1 + 2 * n), start_s, start_s + 2, start_s + 3)
            for each in labels
            for n, start_s in enumerate(rng.normal(each.start_s, 0.4, _READINGS).tolist())
        ]
    files = dict.fromkeys(found, file) if file else {}
    durations_s = dict.fromkeys(found, 3.6 * actions)
    return Selection(videos, found, dict.fromkeys(_CLASSES, 0.5), "stream", durations_s, {}, files)


def _measure(page: Page, path: Path, has_video: bool) -> list[str]:
    def median_ms(steps: list[dict[str, object]]) -> str:
        return f"{statistics.median(page.evaluate(_TIMED, step) for step in steps):.0f}"

    begun_s = time.perf_counter()
    page.goto(path.as_uri())
    page.locator("div[role=option]").first.wait_for()
    opened_s = time.perf_counter() - begun_s
    page.keyboard.press("n")
    while has_video and page.locator("video").evaluate("video => video.readyState") < 2:
        time.sleep(0.01)
    pictured = f"{time.perf_counter() - begun_s:.1f}" if has_video else "-"
    zoom = median_ms([{"key": "f"}] * _ROUNDS)
    reject = median_ms([{"key": "x"}] * _ROUNDS)
    page.get_by_role("button", name="Thresholds").click()
    threshold = median_ms([{"value": 0.3 + n / 50} for n in range(_ROUNDS)])
    return [f"{opened_s:.1f}", pictured, zoom, reject, threshold]


if __name__ == "__main__":
    run_command(main, Options)
