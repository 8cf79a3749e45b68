"""ActivityNet's JSON: {"database": {video: {"subset", "annotations": [{"label", "segment"}]}}}."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError
from ssn_tf.labels.labels import LabelledVideo, checked_action
from ssn_tf.video.library import video_id

_ENTRY = '{"annotations": [{"label": "fall", "segment": [1.5, 4.0]}]}'


def parse_activitynet(content: Any, path: Path) -> list[LabelledVideo]:
    if not isinstance(content, dict) or not isinstance(content.get("database"), dict):
        raise InputError(f'{path} is not ActivityNet JSON: {{"database": {{"video": {_ENTRY}}}}}')
    videos: dict[str, LabelledVideo] = {}
    for name, entry in content["database"].items():
        place = f"{path}, video '{name}'"
        try:
            video = _video(video_id(name), entry, place)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{place}: {error!r}. An entry looks like {_ENTRY}") from error
        if videos.setdefault(video.name, video) is not video:
            raise InputError(f"{place}: '{video.name}' has another entry too. Join the two.")
    return list(videos.values())


def _video(name: str, entry: dict[str, Any], place: str) -> LabelledVideo:
    actions = []
    for item in entry["annotations"]:
        start_s, end_s = map(float, item["segment"])
        label = "" if item["label"] is None else str(item["label"]).strip()
        if not label:
            raise InputError(f"{place}: the action at {start_s:g} s has no label. Give it one.")
        actions.append(checked_action(label, start_s, end_s, place))
    subset, group = (
        None if entry.get(key) in (None, "") else str(entry[key]).strip()
        for key in ("subset", "group")
    )
    duration_s, fps = (float(entry[key]) if entry.get(key) else None for key in ("duration", "fps"))
    ambiguous = tuple((float(start), float(end)) for start, end in entry.get("ambiguous", ()))
    labelled = None
    if entry.get("labelled"):
        start_s, end_s = map(float, entry["labelled"])
        labelled = start_s, end_s
    return LabelledVideo(name, tuple(actions), subset, group, duration_s, fps, ambiguous, labelled)


def to_activitynet(videos: Iterable[LabelledVideo]) -> dict[str, Any]:
    database = {}
    for video in videos:
        stated = {
            "subset": video.subset,
            "group": video.group,
            "duration": video.duration_s,
            "fps": video.fps,
            "ambiguous": video.ambiguous or None,
            "labelled": video.labelled,
        }
        database[video.name] = {
            **{key: value for key, value in stated.items() if value is not None},
            "annotations": [
                {"label": action.label, "segment": [action.start_s, action.end_s]}
                for action in video.actions
            ],
        }
    return {"database": database}
