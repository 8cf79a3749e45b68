"""Label Studio's timeline labels: a project's export, full or minimal, or one webhook's payload.

Frames count from 1, include the last, and go at the labelling rate, which may not be the video's.
"""

import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.log import log
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.hints import LabelHints
from ssn_tf.labels.sheets import tidy
from ssn_tf.video.library import is_video

_RATE = re.compile(r"""framerate\s*=\s*["']([\d.]+)""", re.IGNORECASE)
_UPLOAD = re.compile(r"^.*/upload/\d+/[0-9a-f]{8}-")


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, dict) and bool(first.keys() & {"data", "task", "annotation_id"})


def read_label_studio(content: Any, path: Path, hints: LabelHints) -> list[Entry]:
    entries, skipped = list[Entry](), []
    try:
        for task, fps in _tasks(content):
            video = _video(task["data"], path)
            place = f"{path}, video '{video}'"
            if (annotation := _chosen(task["annotations"], place, hints.annotator)) is None:
                skipped.append(video)
            else:
                entries += _entries(annotation["result"], video, hints.label_fps or fps, place)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: {error!r:.200}. Export it from Label Studio as JSON.") from error
    if skipped:
        log.warning(f"Skipping {len(skipped)} tasks that have no annotation: {listing(skipped)}.")
    return entries


def _tasks(content: Any) -> list[tuple[dict[str, Any], float | None]]:
    if isinstance(content, dict) and "task" in content:
        rate = _RATE.search(content.get("project", {}).get("label_config", ""))
        return [
            ({**content["task"], "annotations": [content["annotation"]]}, rate and float(rate[1]))
        ]
    tasks: dict[object, dict[str, Any]] = {}
    for number, item in enumerate(content if isinstance(content, list) else [content]):
        if "data" in item:
            tasks[number] = {"annotations": [], **item}
            continue
        regions = [own for value in item.values() if isinstance(value, list) for own in value]
        annotation = {
            "completed_by": item.get("annotator"),
            "result": [{"value": own} for own in regions],
        }
        task = tasks.setdefault(item["id"], {"data": item, "annotations": []})
        task["annotations"] += [annotation] if item.get("annotation_id") else []
    return [(task, None) for task in tasks.values()]


def _video(data: dict[str, Any], path: Path) -> str:
    """Without what Label Studio adds to a file's name."""
    for value in (own for own in data.values() if isinstance(own, str)):
        url = urllib.parse.urlsplit(value)
        name = urllib.parse.parse_qs(url.query).get("d", [urllib.parse.unquote(url.path)])[0]
        if is_video(name):
            return _UPLOAD.sub("", name)
    raise InputError(f"{path} has a task whose data names no video file.")


def _chosen(annotations: list[Any], place: str, annotator: str | None) -> Any:
    def author(annotation: Any) -> list[str]:
        who = annotation.get("completed_by")
        return (
            [str(who.get(key)) for key in ("email", "id")] if isinstance(who, dict) else [str(who)]
        )

    done = [own for own in annotations if not own.get("was_cancelled")]
    if len(done) > 1 and annotator:
        done = [own for own in done if annotator in author(own)] or done
    if len(done) > 1:
        done = [own for own in done if own.get("ground_truth")] or done
    require(
        len(done) < 2,
        f"{place} has {len(done)} annotations, by {listing(author(own)[0] for own in done)}. "
        "Choose with --annotator, or mark one as the ground truth.",
    )
    return done[0] if done else None


def _entries(results: list[Any], video: str, fps: float | None, place: str) -> Iterator[Entry]:
    yield Entry(place, video)
    values = [own["value"] for own in results if isinstance(own.get("value"), dict)]
    timelines = [own for own in values if "ranges" in own]
    require(
        timelines or not any(own.keys() & {"labels", "sequence"} for own in values),
        f"{place} has no timeline labels, and only those are read. Label with <TimelineLabels>.",
    )
    for value in timelines:
        if not fps:
            raise InputError(
                f"{place} counts frames, and the export does not say at what rate. Give "
                "--label_fps the frameRate of the project's <Video> tag, which by default is 24."
            )
        require(value.get("timelinelabels"), f"{place} has a range without a label. Give it one.")
        for label in tidy(value["timelinelabels"]):
            for own in value["ranges"]:
                yield Entry(place, video, label, (own["start"] - 1) / fps, own["end"] / fps)
