"""Real browsers with no network but the loopback, and the report as a user handles it."""

import contextlib
import json
import re
import shutil

import cv2
import numpy as np
from helpers import ssn
from playwright.sync_api import expect
from servers import installed, wait_until

from ssn_tf.labels.read import read_labels
from ssn_tf.video.encode import write_video

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
NASTY = '</script><img src=x onerror="document.title=1">'

_BITS = 12


def launch(playwright, downloads, name):
    if name == "firefox":
        settings = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}}
    else:
        settings = {"args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]}
    program = installed({"firefox": "firefox-esr"}.get(name, name))
    browser = playwright[name].launch(executable_path=program, downloads_path=downloads, **settings)
    browser.downloads = downloads  # Playwright is not told of Firefox's, so the folder is watched.
    return browser


def numbered_pictures(count):
    """Each shows its number, as stripes."""
    for number in range(count):
        bits = 255 * ((number >> np.arange(_BITS)) & 1).astype(np.uint8)
        yield np.broadcast_to(bits.repeat(8)[None, :, None], (32, 8 * _BITS, 3)).copy()


def number_in(grey):
    """Of one of those, which may have bars at its sides."""
    height, width = grey.shape
    columns = width / 2 + min(width, 3 * height) * ((np.arange(_BITS) + 0.5) / _BITS - 0.5)
    return (grey[height // 2, columns.astype(int)] > 127) @ 2 ** np.arange(_BITS)


def write_numbered(path, duration_s, fps=10):
    write_video(path, numbered_pictures(round(duration_s * fps)), fps)
    return path


def evaluate(folder, labels, found, record=None, **flags):
    """From ActivityNet's `database` and `results`, and our record of the detections."""
    files = {"annotations": folder / "labels.json", "detections": folder / "found.json"}
    files["annotations"].write_text(json.dumps({"database": labels}))
    files["detections"].write_text(json.dumps({"results": found, "ssn_tf": record or {}}))
    assert ssn("evaluate", **files, **{"report": folder / "report.html"} | flags) == 0
    return folder / "report.html"


def spans(*rows):
    """From a label, a start, an end and perhaps a score."""
    return [
        {"label": label, "segment": [start, end]} | ({"score": score[0]} if score else {})
        for label, start, end, *score in rows
    ]


class Review:
    def __init__(self, page, folder):
        self.page, self._folder = page, folder
        self.details, self.message = page.locator(".details"), page.get_by_role("status")
        self.rows = page.get_by_role("option").and_(page.locator("div"))

    @classmethod
    @contextlib.contextmanager
    def started(cls, browser, folder, device=DESKTOP):
        with browser.new_context(**device) as context:
            page, faults = context.new_page(), []
            page.set_default_timeout(20_000)
            page.on("pageerror", lambda error: faults.append(error))
            yield cls(page, folder)
        assert not faults

    def open(self, path):
        self.page.goto(path.as_uri())

    def press(self, *names):
        for name in names:
            self.page.get_by_role("button", name=name, exact=True).click()

    def replace_label(self):
        self.press("Replace the label")
        expect(self.page.locator("dialog")).to_have_count(0)

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def name_class(self, name):
        self.page.get_by_label("New class").fill(name)
        self.page.get_by_label("New class").press("Enter")

    def point(self, share, lane):
        """On the timeline, in the first row of a lane, where the labels have one row."""
        canvas = self.page.locator("canvas")
        canvas.scroll_into_view_if_needed()
        box = canvas.bounding_box()
        row = 32 if self.page.evaluate("matchMedia('(pointer: coarse)').matches") else 24
        down = {"axis": 14 + row / 2, "labels": 29 + 1.5 * row, "events": 46 + 3 * row}[lane]
        return box["x"] + share * box["width"], box["y"] + down

    def click(self, share, lane):
        self.page.mouse.click(*self.point(share, lane))

    def drag(self, first, last, lane):
        mouse = self.page.mouse
        mouse.move(*self.point(first, lane))
        mouse.down()
        mouse.move(*self.point(last, lane), steps=3)
        mouse.up()

    def frame(self):
        """As the page states it."""
        return int(re.search(r"frame (\d+)", self.page.get_by_role("timer").text_content())[1])

    def wait_for_picture(self, number):
        """Of `numbered_pictures`: both the page's clock and the pixels must come to rest on it."""
        expect(self.page.get_by_role("timer")).to_have_text(
            re.compile(rf"frame {number}$"), timeout=30_000
        )
        expect(self.page.locator(".play")).to_have_text("Play")

        def shown():
            png = np.frombuffer(self.page.locator("video").screenshot(), np.uint8)
            return number_in(cv2.imdecode(png, cv2.IMREAD_GRAYSCALE))

        wait_until(lambda: shown() == number, 20)

    def save(self, *answers, name="saved.csv"):
        return {video.name: video for video in read_labels(self.download(*answers, name=name))}

    def download(self, *answers, name="saved.csv"):
        downloads = self.page.context.browser.downloads
        before = set(downloads.iterdir())

        def finished():
            new = (
                file for file in set(downloads.iterdir()) - before if file.suffix in ("", ".csv")
            )
            return [file for file in new if file.stat().st_size]

        self.press("Save labels", *answers)
        wait_until(finished, 20)
        return shutil.copy(*finished(), self._folder / name)
