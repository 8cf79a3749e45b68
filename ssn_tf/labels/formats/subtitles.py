"""SRT and WebVTT. Each cue is an action, whose label is the cue's text."""

import html
import itertools
import re
from pathlib import Path

from ssn_tf.core.errors import require
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.times import TimeReader

_TIMING = re.compile(r"\s*(\S+?)\s*-->\s*(\S*).*")
_MARKUP = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_SCORE = re.compile(r" [01]\.\d\d$")


def has_cues(text: str) -> bool:
    return bool(re.search(r"^[\d:.,]+ --> \d", text[:1000], re.MULTILINE))


def read_subtitles(text: str, path: Path, context: Context) -> list[Entry]:
    video, lines = context.video_named_by(path), text.splitlines()
    timings = {n: _TIMING.fullmatch(line[:200]) for n, line in enumerate(lines) if "-->" in line}
    if not timings:
        require(not text.strip() or text.startswith("WEBVTT"), f"{path} holds no subtitles.")
        return [Entry(str(path), video)]
    labels = []
    for number, following in itertools.pairwise([*timings, len(lines)]):
        cue = list(itertools.takewhile(str.strip, lines[number + 1 : following]))
        if following < len(lines) and len(cue) == following - number - 1 and cue[1:]:
            cue = cue[:-1] if cue[-1].strip().isdecimal() else cue  # The next one's number.
        labels.append(html.unescape(_MARKUP.sub("", " ".join(cue))).strip())
    if all(map(_SCORE.search, labels)):  # As `detect` writes them.
        labels = [_SCORE.sub("", label) for label in labels]
    entries, late_s = [], context.player_start_s(video)
    for (number, timing), label in zip(timings.items(), labels, strict=True):
        with context.reading(place := f"{path}, line {number + 1}"):
            cells = timing.groups() if timing else (lines[number],) * 2
            start_s, end_s = (TimeReader().seconds(cell, "time") - late_s for cell in cells)
            entries.append(Entry(place, video, label, start_s, end_s))
    return entries
