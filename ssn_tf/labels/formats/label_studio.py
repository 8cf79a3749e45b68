"""Label Studio's timeline labels: a project's export, full or minimal, or one webhook's payload.

Frames count from 1, include the last, and go at the labelling rate, which may not be the video's.
"""

import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.labels.formats.cells import tidy
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.schema import Entry
from ssn_tf.video.discovery import is_video

_RATE = re.compile(r"""framerate\s*=\s*["']([\d.]+)""", re.IGNORECASE)
_UPLOAD = re.compile(r"^.*/upload/\d+/[0-9a-f]{8}-")


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, dict) and bool(first.keys() & {"data", "task", "annotation_id"})


def read_label_studio(content: Any, path: Path, options: LabelOptions) -> list[Entry]:
    entries, skipped = list[Entry](), []
    try:
        for task, fps in _tasks(content):
            video = _video(task["data"], path)
            place = f"{path}, video '{video}'"
            if (annotation := _chosen(task["annotations"], place, options.annotator)) is None:
                skipped.append(video)
            else:
                entries += _entries(annotation["result"], video, options.label_fps or fps, place)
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
        regions = [region for value in item.values() if isinstance(value, list) for region in value]
        annotation = {
            "completed_by": item.get("annotator"),
            "result": [{"value": region} for region in regions],
        }
        task = tasks.setdefault(item["id"], {"data": item, "annotations": []})
        task["annotations"] += [annotation] if item.get("annotation_id") else []
    return [(task, None) for task in tasks.values()]


def _video(data: dict[str, Any], path: Path) -> str:
    """Without what Label Studio adds to a file's name."""
    for value in (value for value in data.values() if isinstance(value, str)):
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


def _entries(results: list[Any], video: str, fps: float | None, place: str) -> Iterator[Entry]:
    yield Entry(place, video)
    values = [result["value"] for result in results if isinstance(result.get("value"), dict)]
    timelines = [value for value in values if "ranges" in value]
    require(
        timelines or not any(value.keys() & {"labels", "sequence"} for value in values),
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
            for frames in value["ranges"]:
                yield Entry(place, video, label, (frames["start"] - 1) / fps, frames["end"] / fps)
