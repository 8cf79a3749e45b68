"""Label Studio's labels in time: a project's export, full or minimal, or a single annotation.

Timeline labels count frames from 1, include the last, and go at the labelling rate, which may not
be the video's. Labels that were drawn on the sound's waveform are in seconds.
"""

import base64
import contextlib
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, counted, listing, log, require
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.titles import fit
from ssn_tf.labels.formats.unread import NotLabels
from ssn_tf.labels.options import ALL_RATERS
from ssn_tf.video.discovery import is_video

_RATE = re.compile(r"""framerate\s*=\s*["']([\d.]+)""", re.IGNORECASE)
_UPLOAD = re.compile(r"^(.*/)?upload/\d+/[0-9a-f]{8}-")


def is_label_studio(content: Any) -> bool:
    items = [
        i for i in (content if isinstance(content, list) else [content]) if isinstance(i, dict)
    ]
    is_full = any(isinstance(item.get(key), dict) for item in items[:1] for key in ("data", "task"))
    return is_full or any(
        "annotation_id" in item and ("annotator" in item or list in map(type, item.values()))
        for item in items
    )


def read_label_studio(content: Any, path: Path, context: Context) -> list[Entry]:
    entries, unlabelled, untimed, others = list[Entry](), [], [], 0
    uploads, overruled = dict[str, str](), []
    for task, project_fps in _tasks(content):
        video = _UPLOAD.sub("", upload := _video(task["data"], path))
        require(
            uploads.setdefault(video, upload) == upload,
            f"{path} has two uploads that are both named {video}. Delete one task, or rename one.",
        )
        place = f"{path}, video '{video}'"
        if not (annotations := _chosen(task["annotations"], place, context.options.raters)):
            unlabelled.append(video)
            continue
        values = [
            (_names(annotation)[0], result.get("value") or {})
            for annotation in annotations
            for result in annotation["result"]
        ]
        timed = [(by, v) for by, v in values if v.get("ranges") or {"start", "labels"} <= {*v}]
        others += len(values) - len(timed)
        # Without boxes or the like, such as with only a choice made, it has no actions.
        if not timed and any(value.keys() & {"labels", "sequence"} for _, value in values):
            untimed.append(video)
            continue
        entries += [] if timed else [Entry(place, video)]
        fps = project_fps or _task_fps(task["data"])
        if (asked := context.options.label_fps) and fps and abs(fps - asked) > 0.01:
            overruled.append(f"{video} ({fps:g})")
        for rater, value in timed:
            entries += _entries(value, Entry(place, video, rater=rater), asked or fps)
    if overruled:
        log.warning(
            f"{path}: --label_fps replaces the rates that these tasks state: {listing(overruled)}. "
            "To use each task's own, leave it out."
        )
    if others:
        log.warning(f"{path}: {counted(others, 'result')} skipped, as not a span of time.")
    for videos, lack in ((unlabelled, "annotation"), (untimed, "labels of a span of time")):
        if videos:
            log.warning(
                f"{path}: {counted(len(videos), 'task')} skipped, with no {lack}: "
                f"{listing(videos)}."
            )
    require(
        entries or not untimed,
        f"{path} has no labels of a span of time. Label with <TimelineLabels>.",
    )
    return entries


def _tasks(content: Any) -> list[tuple[dict[str, Any], float | None]]:
    if isinstance(content, dict) and "task" in content:
        rate = _RATE.search(content.get("project", {}).get("label_config", ""))
        annotation = content.get("annotation", content)  # A webhook's, or one in cloud storage.
        return [({**content["task"], "annotations": [annotation]}, rate and float(rate[1]))]
    tasks: dict[object, dict[str, Any]] = {}
    for number, item in enumerate(content if isinstance(content, list) else [content]):
        if "data" in item:
            tasks[number] = {"annotations": [], **item}
            continue
        regions = [region for value in item.values() if isinstance(value, list) for region in value]
        annotation = {
            "completed_by": item.get("annotator"),
            "result": [{"value": region} for region in regions if isinstance(region, dict)],
        }
        task = tasks.setdefault(item["id"], {"data": item, "annotations": []})
        task["annotations"] += [annotation] if item.get("annotation_id") else []
    return [(task, None) for task in tasks.values()]


def _task_fps(data: dict[str, Any]) -> float | None:
    """As a project with frameRate="$fps" takes it."""
    for value in (value for key, value in data.items() if fit(key, "fps")):
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return max(0.0, float(Fraction(str(value))))
    return None


def _video(data: dict[str, Any], path: Path) -> str:
    for value in (value for value in data.values() if isinstance(value, str)):
        url = urllib.parse.urlsplit(value)
        query = urllib.parse.parse_qs(url.query)
        name = query.get("d", [urllib.parse.unquote(url.path)])[0]
        for hidden in query.get("fileuri", ()):  # The address in cloud storage.
            name = hidden if "://" in hidden else base64.urlsafe_b64decode(hidden + "==").decode()
            name = urllib.parse.urlsplit(name).path
        if is_video(name):
            return name
    raise NotLabels(
        path, "Label Studio's, with a task that names no video", "Export one of videos."
    )


def _names(annotation: Any) -> list[str]:
    """Of its author."""
    who = annotation.get("completed_by")
    names = [who.get("email"), who.get("id")] if isinstance(who, dict) else [who]
    return [" ".join(str(name) for name in names if name is not None), *map(str, names)]


def _chosen(annotations: list[Any], place: str, raters: Sequence[str]) -> list[Any]:
    """Each annotation is of a whole task, so two are stacked even where they do not overlap."""
    done = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    if ALL_RATERS in raters:
        return done
    by_rater = ([each for each in done if rater in _names(each)] for rater in raters)
    done = next(filter(None, by_rater), done)
    done = [annotation for annotation in done if annotation.get("ground_truth")] or done
    require(
        len(done) < 2,
        f"{place} has {len(done)} annotations, by {listing(_names(a)[1] for a in done)}. "
        "Choose with --rater, or mark one as the ground truth.",
    )
    return done


def _entries(value: dict[str, Any], task: Entry, fps: float | None) -> Iterator[Entry]:
    if "start" in value:
        spans_s = [(float(value["start"]), float(value["end"]))]
    elif fps:
        spans_s = [((float(r["start"]) - 1) / fps, float(r["end"]) / fps) for r in value["ranges"]]
    else:
        raise InputError(
            f"{task.place} counts frames, and the export does not say at what rate. Give "
            "--label_fps the frameRate of the project's <Video> tag, which by default is 24."
        )
    labels = value.get("timelinelabels") or value.get("labels") or [""]
    for label in [labels] if isinstance(labels, str) else labels:
        yield from (task.spanning(task.place, str(label), *span_s) for span_s in spans_s)
