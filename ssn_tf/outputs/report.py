"""One HTML page that needs no network. Users' text reaches it only as JSON."""

import base64
import collections
import hashlib
import heapq
import importlib.resources
import json
import os
import tempfile
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, log, progress
from ssn_tf.core.grid import Grid
from ssn_tf.core.io import begins_with, write_text
from ssn_tf.core.segments import Event
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.outputs.render import colours
from ssn_tf.scoring.matching import KINDS, OPERATING_TIOU, Matches, Outcome, match, outcomes
from ssn_tf.scoring.metrics import Scores
from ssn_tf.scoring.ranking import tail_of
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import describe_basis, scores_json
from ssn_tf.video.decode import measure_duration_s, plays_in_browsers, upright_frames
from ssn_tf.video.encode import video_writer

USUAL_MINUTES = 60.0  # Of video that a page holds.

_MOST_WEAK_EVENTS, _MOST_EVENTS = 200, 2000  # In one video's timeline.
_WORST_OF_A_KIND = 8
_CURVE_POINTS = 200

Json = dict[str, Any]
_SIDE, _FPS = 320, 15
_MOST_BYTES = 100_000_000


def write_report(
    path: Path, chosen: Selection, scores: Scores | None, minutes: float | None
) -> None:
    """Without `scores` there are no labels to judge by. `minutes` of video go into the page.

    With None for those, it holds only videos that a browser could not play from their files.
    """
    passing = chosen.events
    judged = {
        video.name: list(outcomes(video.actions, passing.get(video.name, ())))
        for video in (chosen.videos if scores else ())
    }
    interest = {name: sum(outcome.kind != "correct" for outcome in judged[name]) for name in judged}
    interest = interest or {name: len(events) for name, events in passing.items()}
    files = {name: file for name, file in chosen.files.items() if file.is_file()}
    order = sorted(files, key=lambda name: -interest.get(name, 0))
    if minutes is None:
        order = [name for name in order if not plays_in_browsers(files[name])]
    most_s = 60 * (USUAL_MINUTES if minutes is None else minutes)
    previews = make_previews({name: files[name] for name in order}, most_s)
    if minutes is not None and (linked := len(files) - len(previews)):
        log.info(
            f"{linked} videos are linked to, not held in the page. --report_minutes holds more."
        )

    videos = [_video(video, chosen, judged.get(video.name, [])) for video in chosen.videos]
    for video in (video for video in videos if video["name"] in files.keys() - previews.keys()):
        link = Path(os.path.relpath(files[video["name"]], path.parent)).as_posix()
        video["link"] = "./" + urllib.parse.quote(link, errors="surrogateescape")
    labels = [row[0] for video in videos for row in (*video["actions"], *video["events"])]
    data = {
        "videos": videos,
        "colours": list(colours([*chosen.thresholds, *labels]).items()),
        "thresholds": list(chosen.thresholds.items()),
        "accuracy": _accuracy(chosen, scores, judged) if scores else None,
    }
    write_text(path, _page(data, [previews.get(video.name) for video in chosen.videos]))


def is_report(path: Path) -> bool:
    return begins_with(path, rb"<!doctype html>.*Content-Security-Policy.*<title>ssn_tf report<")


def _page(data: Json, previews: Sequence[str | None]) -> str:
    folder = importlib.resources.files(__package__) / "page"
    style, *scripts = (
        (folder / name).read_text("utf-8")
        for name in ("style.css", "dom.js", "videos.js", "accuracy.js", "main.js")
    )
    script = "\n".join(scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
        "media-src blob: file: 'self'"
    )
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    blocks = "".join(
        f'<script type="text/plain" id="preview-{number}">{preview}</script>\n'
        for number, preview in enumerate(previews)
        if preview
    )
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>ssn_tf report</title>\n<style>{style}</style>\n<body>\n"
        f'<script type="application/json" id="data">{text}</script>\n{blocks}'
        f"<script>{script}</script>\n</body>\n</html>\n"
    )


def _video(video: LabelledVideo, chosen: Selection, judged: Sequence[Outcome]) -> Json:
    events = chosen.events.get(video.name, ())
    weak = tail_of(chosen.found.get(video.name, ()), events)
    shown = [(event, True) for event in _best(events, _MOST_EVENTS)]
    shown += [
        (each, False) for each in _best(weak, min(_MOST_WEAK_EVENTS, _MOST_EVENTS - len(shown)))
    ]
    kinds = {outcome.event or outcome.action: outcome.kind for outcome in judged}
    ends_s = [action.end_s for action in video.actions] + [event.end_s for event, _ in shown]
    return {
        "name": video.name,
        "duration": chosen.durations_s.get(video.name) or max(ends_s, default=0) or 1,
        "labelled": video.labelled,
        "hidden": len(events) + len(weak) - len(shown),
        "mistakes": sum(outcome.kind != "correct" for outcome in judged),
        "actions": [[*_span(action), kinds.get(action)] for action in video.actions],
        "events": [
            [*_span(event), kinds.get(event), round(event.score, 6), passes]
            for event, passes in shown
        ],
    }


def _best(events: Sequence[Event], count: int) -> list[Event]:
    return heapq.nlargest(count, events, key=lambda event: event.score)


def _span(timed: Any) -> tuple[str, float, float]:
    return timed.label, round(timed.start_s, 3), round(timed.end_s, 3)


def _accuracy(chosen: Selection, scores: Scores, judged: Mapping[str, Sequence[Outcome]]) -> Json:
    lengths_s = [action.length_s for video in chosen.videos for action in video.actions]
    borders_s = (
        np.unique(np.percentile(lengths_s, [33.3, 66.7]).round(2)) if lengths_s else np.zeros(0)
    )
    everything = [(name, outcome) for name, judgements in judged.items() for outcome in judgements]
    counts = collections.Counter(
        (outcome.kind, int(np.searchsorted(borders_s, outcome.length_s)))
        for _, outcome in everything
    )
    worst = sorted(
        everything, key=lambda pair: -(pair[1].event.score if pair[1].event else pair[1].length_s)
    )
    figures = scores_json(scores)
    matches = match(chosen.truth, chosen.found, [OPERATING_TIOU])
    delays = np.histogram(scores.delays_s, 20) if len(scores.delays_s) else ()
    return {
        **figures,
        "classes": [
            {"name": name, **of_class, "curve": _curve(matches[name])}
            for name, of_class in figures["classes"].items()
        ],
        "caveat": chosen.caveat,
        "basis": describe_basis(scores.counts),
        "delays": [column.tolist() for column in delays],
        "borders": borders_s.tolist(),
        "kinds": [
            {
                "name": kind,
                "counts": [counts[kind, number] for number in range(len(borders_s) + 1)],
                "worst": [
                    [name, *_span(outcome.event or outcome.action)]
                    for name, outcome in worst
                    if outcome.kind == kind
                ][:_WORST_OF_A_KIND],
            }
            for kind in KINDS
        ],
    }


def _curve(matches: Matches) -> list[list[float]]:
    """Recall and precision, just before and at each hit, and at the end."""
    [is_hit], ranks = matches.hits, np.arange(1, len(matches.scores) + 1)
    if not (matches.actions and len(ranks)):
        return []
    corners = np.flatnonzero(is_hit | np.append(is_hit[1:], True))
    corners = corners[np.unique(np.linspace(0, len(corners) - 1, _CURVE_POINTS).astype(int))]
    hits = is_hit.cumsum()
    return np.stack([hits / matches.actions, hits / ranks], -1)[corners].round(4).tolist()


def make_previews(files: Mapping[str, Path], most_s: float) -> dict[str, str]:
    """WebM in base64, for the videos in their order, as far as `most_s` of them in all."""
    previews, size = {}, 0
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "preview.webm")
        for name in progress("Copying videos into the page", "video", files):
            try:
                has_room = most_s > 0 and size < _MOST_BYTES
                if has_room and (measure_duration_s(files[name]) or 0) <= most_s:
                    most_s -= _write_preview(files[name], path)
                    previews[name] = base64.b64encode(path.read_bytes()).decode()
                    size += len(previews[name])
            except InputError as error:
                log.warning(f"The report will not play {name}: {error}")
    return previews


def _write_preview(video: Path, path: Path) -> float:
    """Returns its duration. Its times are the detector's, whatever the original's clock says."""
    shown = -1
    with video_writer(path, _FPS) as write:
        for frame in upright_frames(video, most=_SIDE, grid=Grid(_FPS)):
            if (tick := int(frame.time_s * _FPS + 1e-3)) > shown:
                write(frame.picture(), frame.time_s)
                shown = tick
    return frame.end_s
