"""Label Studio's labels in time: a project's export, full or minimal, or a single annotation.

Timeline labels count frames from 1, include the last, and go at the labelling rate, which may not
be the video's. Labels that were drawn on the sound's waveform are in seconds.
"""

import base64
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, counted, listing, log, require
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.unread import NotLabels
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
    uploads: dict[str, str] = {}
    for task, fps in _tasks(content):
        video = _UPLOAD.sub("", upload := _video(task["data"], path))
        require(
            uploads.setdefault(video, upload) == upload,
            f"{path} has two uploads that are both named {video}. Delete one task, or rename one.",
        )
        place = f"{path}, video '{video}'"
        if (annotation := _chosen(task["annotations"], place, context.options.annotator)) is None:
            unlabelled.append(video)
            continue
        values = [result.get("value") or {} for result in annotation["result"]]
        timed = [
            value for value in values if value.get("ranges") or {"start", "labels"} <= {*value}
        ]
        others += len(values) - len(timed)
        # Without boxes or the like, such as with only a choice made, it has no actions.
        if not timed and any(value.keys() & {"labels", "sequence"} for value in values):
            untimed.append(video)
            continue
        entries += [] if timed else [Entry(place, video)]
        for value in timed:
            entries += _entries(value, video, context.options.label_fps or fps, place)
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


def _chosen(annotations: list[Any], place: str, annotator: str | None) -> Any:
    def author(annotation: Any) -> list[str]:
        who = annotation.get("completed_by")
        return (
            [str(who.get(key)) for key in ("email", "id")] if isinstance(who, dict) else [str(who)]
        )

    done = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    if len(done) > 1 and annotator:
        done = [annotation for annotation in done if annotator in author(annotation)] or done
    if len(done) > 1:
        done = [annotation for annotation in done if annotation.get("ground_truth")] or done
    require(
        len(done) < 2,
        f"{place} has {len(done)} annotations, by {listing(author(a)[0] for a in done)}. "
        "Choose with --annotator, or mark one as the ground truth.",
    )
    return done[0] if done else None


def _entries(value: dict[str, Any], video: str, fps: float | None, place: str) -> Iterator[Entry]:
    if "start" in value:
        spans_s = [(float(value["start"]), float(value["end"]))]
    elif fps:
        spans_s = [((float(r["start"]) - 1) / fps, float(r["end"]) / fps) for r in value["ranges"]]
    else:
        raise InputError(
            f"{place} counts frames, and the export does not say at what rate. Give "
            "--label_fps the frameRate of the project's <Video> tag, which by default is 24."
        )
    labels = value.get("timelinelabels") or value.get("labels") or [""]
    for label in [labels] if isinstance(labels, str) else labels:
        yield from (Entry(place, video, str(label), *span_s) for span_s in spans_s)
