"""ActivityNet's JSON: {"database": {video: {"subset", "annotations": [{"label", "segment"}]}}}."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, require
from ssn_tf.labels.groups import traits_of
from ssn_tf.labels.schema import Entry, LabelledVideo, stored_spans
from ssn_tf.video.discovery import video_id

_ENTRY = '{"annotations": [{"label": "fall", "segment": [1.5, 4.0]}]}'


def read_activitynet(content: Any, path: Path, group_key: str) -> list[Entry]:
    if not isinstance(content, dict) or not isinstance(content.get("database"), dict):
        raise InputError(f'{path} is not ActivityNet JSON: {{"database": {{"video": {_ENTRY}}}}}')
    entries, seen = list[Entry](), set()
    for name, fields in content["database"].items():
        place, video = f"{path}, video '{name}'", video_id(name)
        require(video not in seen, f"{place}: '{video}' has another entry too. Join the two.")
        seen.add(video)
        try:
            entries += _entries(name, fields, place, group_key)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{place}: {error!r}. An entry looks like {_ENTRY}") from error
    return entries


def _entries(video: str, fields: dict[str, Any], place: str, group_key: str) -> Iterator[Entry]:
    def spanning(label: str, span: Iterable[Any], is_ambiguous: bool = False) -> Entry:
        start_s, end_s = map(float, span)
        return Entry(place, video, label, start_s, end_s, is_ambiguous=is_ambiguous, is_exact=True)

    def text(value: object) -> str:
        return "" if value is None else str(value).strip()

    subset, group = text(fields.get("subset")), text(fields.get(group_key))
    duration_s, fps = (float(fields.get(key) or 0) for key in ("duration", "fps"))
    traits = traits_of((key, text(value)) for key, value in fields.items() if key != "annotations")
    yield Entry(
        place, video, subset=subset, group=group, traits=traits, duration_s=duration_s, fps=fps
    )
    for item in fields["annotations"]:
        yield (entry := spanning(text(item["label"]), item["segment"]))
        require(
            entry.label, f"{place}: the action at {entry.start_s:g} s has no label. Give it one."
        )
    yield from (spanning("", span, is_ambiguous=True) for span in fields.get("ambiguous", ()))
    yield from (spanning("labelled", span) for span in stored_spans(fields.get("labelled")))


def to_activitynet(videos: Iterable[LabelledVideo]) -> dict[str, Any]:
    database = {}
    for video in videos:
        stated = {
            "subset": video.subset,
            "group": video.group,
            "duration": video.duration_s,
            "fps": video.fps,
            "ambiguous": video.ambiguous or None,
            "labelled": video.stored_labelled,
        }
        database[video.name] = {
            **{key: value for key, value in stated.items() if value is not None},
            "annotations": [
                {"label": action.label, "segment": [action.start_s, action.end_s]}
                for action in video.actions
            ],
        }
    return {"database": database}
