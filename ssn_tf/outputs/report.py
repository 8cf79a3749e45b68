"""What the page is told: the videos, their labels and rankings, and the figures.

The page works out the events and their errors itself, so that it can follow a threshold or a
correction. page/types.d.ts describes each field.
"""

import dataclasses
import tempfile
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ssn_tf.core.errors import InputError, log, progress, warnings_given
from ssn_tf.core.folders import link, without_folders
from ssn_tf.core.io import content_id, fingerprint, is_stored
from ssn_tf.labels.editing.tables import LabelTables
from ssn_tf.labels.groups import GROUP, UNKNOWN, is_trait
from ssn_tf.labels.schema import LabelledVideo, Span, class_names
from ssn_tf.outputs.files import Overwrite, check_place, check_replaceable
from ssn_tf.outputs.previews import Original, Preview, make_previews
from ssn_tf.outputs.render import COLOURS
from ssn_tf.outputs.webpage import is_report, write_page
from ssn_tf.scoring.matching import OPERATING_TIOU, match
from ssn_tf.scoring.metrics import Scores
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import describe_basis, scores_json
from ssn_tf.video.decode import measure_duration_s, plays_in_browsers, stated_fps
from ssn_tf.video.frame_clock import FrameClock, frame_clock

USUAL_MINUTES = 60.0  # Of video that a page holds.

Json = dict[str, Any]
_DETECTION = "label", "score", "start_s", "end_s", "emitted_s", "box"
_USUAL_FPS = 25.0
_UNREAD_S = 1.0  # At a file's end. More than this is no rounding.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportOptions:
    report: Annotated[
        Path | None, "Writes an .html page in which to review, correct and label."
    ] = None
    report_minutes: Annotated[
        float, "The page holds small copies of this much video, and links to the other files."
    ] = USUAL_MINUTES
    overwrite: Overwrite = False

    def check_report(self) -> None:
        if self.report:
            check_place("report", self.report, (".html", ".htm"))
            check_replaceable({self.report: is_report}, (), self.overwrite)


def write_report(
    path: Path,
    chosen: Selection,
    labels: Sequence[LabelledVideo],
    scores: Scores | None = None,
    minutes: float | None = None,
) -> None:
    """Shows the chosen videos. It keeps the `labels` of others too, so that it saves them all.

    `minutes` of video go into the page. With None, only those that no link would play do.
    """
    originals = _originals(chosen)
    links = {name: link(video.file, path.parent, name) for name, video in originals.items()}
    playable = {
        name for name in originals if links[name] and plays_in_browsers(originals[name].file)
    }
    copied = [
        video for name, video in originals.items() if minutes is not None or name not in playable
    ]
    if copied:
        worth = _worth(chosen) if scores else {name: len(e) for name, e in chosen.events.items()}
        copied.sort(key=lambda video: (video.name in playable, -worth.get(video.name, 0)))
    given = {video.name: video for video in labels}
    tables = LabelTables(labels, _group_title([*labels, *chosen.videos]), path)
    with tempfile.TemporaryDirectory() as scratch:
        most_s = 60 * (USUAL_MINUTES if minutes is None else minutes)
        previews = make_previews(copied, most_s, Path(scratch))
        whole = [preview for preview in previews.values() if not preview.excerpts]
        if minutes is not None and (linked := len(originals) - len(whole)):
            log.info(f"{linked} videos are not in the page whole. --report_minutes holds more.")
        videos = []
        for video in chosen.videos:
            name, original = video.name, originals.get(video.name)
            entry = _labels(given.get(name, video), chosen.files, tables) | _detections(
                video, chosen
            )
            entry["isListed"] = name in given
            if original:
                entry |= _media(original, previews.get(name), links[name], name in playable)
            fault = _fault(entry, chosen, is_run=bool(scores or chosen.found))
            videos.append(entry | {"fault": fault, "key": _work_key(entry, tables.json["project"])})
        shown = {video.name for video in chosen.videos}
        others = [
            _labels(video, chosen.files, tables) for video in labels if video.name not in shown
        ]
        data = _settings(chosen, labels, scores) | {
            "videos": videos,
            "others": others,
            "labels": tables.json,
        }
        data["key"] = fingerprint([video["key"] for video in videos], data["thresholds"])
        held = {n: previews[v.name].file for n, v in enumerate(chosen.videos) if v.name in previews}
        write_page(path, data, held)


def _originals(chosen: Selection) -> dict[str, Original]:
    originals = {}
    for video in progress("Opening", "video", chosen.videos):
        if not ((file := chosen.files.get(video.name)) and is_stored(file)):
            continue
        events = sorted(chosen.events.get(video.name, ()), key=lambda event: -event.score)
        highlights: list[Span] = [(each.start_s, each.end_s) for each in events]
        highlights += [(action.start_s, action.end_s) for action in video.actions]
        try:
            duration_s = measure_duration_s(file) or chosen.durations_s.get(video.name)
            fps = stated_fps(file)
            originals[video.name] = Original(video.name, file, duration_s, fps, highlights)
        except InputError as error:
            if video.name not in chosen.failures:
                log.warning(f"The report will not play {video.name}: {error}")
    return originals


def _worth(chosen: Selection) -> dict[str, int]:
    """Each video's false events and missed actions."""
    blocks = {video.name: number for number, video in enumerate(chosen.videos)}
    errors = np.zeros(len(blocks), int)
    for matches in match(chosen.truth, chosen.events, [OPERATING_TIOU], blocks=blocks).values():
        np.add.at(errors, matches.action_blocks, 1)
        np.add.at(errors, matches.blocks, np.where(matches.hits[0], -1, 1))
    return dict(zip(blocks, errors.tolist(), strict=True))


def _settings(chosen: Selection, labels: Sequence[LabelledVideo], scores: Scores | None) -> Json:
    rankings = *chosen.found.values(), *chosen.unlabelled.values()
    detected = {*chosen.thresholds, *(each.label for found in rankings for each in found)}
    title = _group_title([*labels, *chosen.videos])
    return {
        "mode": chosen.mode,
        "classes": sorted({*detected, *class_names(labels)}),
        "colours": COLOURS.split(),
        "thresholds": [
            [name, chosen.thresholds.get(name), chosen.cuts.get(name, 0)]
            for name in sorted(detected)
        ],
        "relations": dataclasses.asdict(chosen.relations),
        "protocol": scores.protocol if scores else "activitynet",
        "groupTitle": title,
        "noGroup": UNKNOWN if is_trait(title) else (),
        "warnings": [*filter(None, [chosen.caveat]), *map(without_folders, warnings_given)],
        "accuracy": scores and _accuracy(scores),
    }


def _group_title(videos: Sequence[LabelledVideo]) -> str:
    title = next((video.grouped_by for video in videos if video.grouped_by), "")
    return title if is_trait(title) else GROUP  # Any other title would need a flag.


def _labels(video: LabelledVideo, files: Mapping[str, Path], tables: LabelTables) -> Json:
    return {
        "name": video.name,
        "home": tables.home(video.name, files.get(video.name)),
        "actions": [[action.label, action.start_s, action.end_s] for action in video.actions],
        "labelled": video.labelled,
        "subset": video.subset or "",
        "group": video.group or "",
    }


def _detections(video: LabelledVideo, chosen: Selection) -> Json:
    ranking = chosen.found.get(video.name)
    if video.name in chosen.unlabelled:
        ranking = [*(ranking or ()), *chosen.unlabelled[video.name]]
    return {
        "ranking": ranking and [list(map(vars(each).get, _DETECTION)) for each in ranking],
        "read": chosen.durations_s.get(video.name),
        "duration": None if video.name in chosen.failures else chosen.durations_s.get(video.name),
        "gaps": chosen.gaps_s.get(video.name, ()),
        "ambiguous": video.ambiguous,
        "fps": _USUAL_FPS,
        "frameSteps": (),
        "media": None,
    }


def _media(original: Original, preview: Preview | None, way: str | None, is_playable: bool) -> Json:
    copied_s = preview.end_s if preview and not preview.excerpts else None
    return {
        "duration": original.duration_s or copied_s,
        **_frames(preview.clock if preview else frame_clock(original.file)),
        "media": {
            "id": content_id(original.file),
            "link": way and "./" + urllib.parse.quote(way, errors="surrogateescape"),
            "isPlayable": is_playable,
            "isCopied": bool(preview),
            "excerpts": preview and preview.excerpts,
        },
    }


def _frames(clock: FrameClock) -> Json:
    starts_s = () if clock.starts_s is None else clock.starts_s
    steps = np.diff(np.round(np.multiply(starts_s, 1e4)).astype(int))
    return {"fps": clock.fps, "frameSteps": steps.tolist()}


def _fault(video: Json, chosen: Selection, is_run: bool) -> str | None:
    """Why the lack of events may mean nothing."""
    if is_run and video["ranking"] is None:
        return "The detector was not run on it."
    fault, read_s = chosen.failures.get(video["name"]), video["read"]
    if not fault and read_s and (video["duration"] or 0) > read_s + _UNREAD_S:
        return f"It could be read only to {read_s:.1f} s of {video['duration']:.1f} s."
    return fault and without_folders(fault)


def _work_key(video: Json, project: str) -> str:
    """The browser stores the user's work under it."""
    identity = video["media"]["id"] if video["media"] else video["duration"]
    given = [video[key] for key in ("name", "actions", "labelled", "subset", "group", "isListed")]
    return fingerprint(project, identity, given)


def _accuracy(scores: Scores) -> Json:
    figures = scores_json(scores)
    delays = np.histogram(scores.delays_s, 20) if len(scores.delays_s) else ()
    return {
        **{name: value for name, value in figures.items() if name != "confusion"},
        "classes": [{"name": name, **of_class} for name, of_class in figures["classes"].items()],
        "basis": describe_basis(scores.counts),
        "delays": [column.tolist() for column in delays],
    }
