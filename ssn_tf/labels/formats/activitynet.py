"""ActivityNet's JSON: {"database": {video: {"subset", "annotations": [{"label", "segment"}]}}}."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import require
from ssn_tf.labels.classes import SPAN_LABELS
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import NOTHING
from ssn_tf.labels.groups import GROUP, traits_of
from ssn_tf.labels.schema import LabelledVideo, Span, stored_spans
from ssn_tf.labels.times import FRAMES, TimeReader
from ssn_tf.video.discovery import video_id
from ssn_tf.video.frame_clock import FrameClock

_ACTION = '{"label": "fall", "segment": [1.5, 4.0]}'


def is_activitynet(content: Any) -> bool:
    """Some copies lack the "database" around the videos."""
    fields = _fields(content)
    first = _fields(next(iter(fields.values()), None))
    return isinstance(fields.get("database"), dict) or isinstance(first.get("annotations"), list)


def read_activitynet(content: Any, path: Path, context: Context) -> list[Entry]:
    entries, seen = list[Entry](), set()
    for name, fields in _fields(content).get("database", content).items():
        place, video = f"{path}, video '{name}'", video_id(name := name.strip())
        require(video not in seen, f"{place}: '{video}' has another entry too. Join the two.")
        seen.add(video)
        with context.reading(place):
            entries += _entries(name, _fields(fields), place, context)
    return entries


def _fields(value: Any) -> dict[str, Any]:
    return {k.strip().casefold(): v for k, v in value.items()} if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _entries(video: str, fields: dict[str, Any], place: str, context: Context) -> Iterator[Entry]:
    options, unit = context.options, context.options.time_unit or "s"

    def span_s(span: Any) -> Span:
        if not (isinstance(span, list | tuple) and len(span) == 2):
            raise BadRow(f"{span!r:.80} is not a start and an end. An action is {_ACTION}")
        reader = TimeReader.for_cells((time for time in span if isinstance(time, str)), None)
        start_s, end_s = (reader.seconds(time, "time", unit, clock) for time in span)
        is_inclusive = options.inclusive_end and unit == FRAMES
        return start_s, clock().later_s(end_s, 1) if is_inclusive else end_s

    def clock() -> FrameClock:
        return FrameClock(fps) if fps and not options.label_fps else context.clock(video)

    if not isinstance(fields.get("annotations"), list):
        raise BadRow(f'it has no list of "annotations", each like {_ACTION}')
    subset = _text(fields.get("subset"))
    group = _text(fields.get((options.column(GROUP) or GROUP).casefold()))
    stated = [fields.get(key) for key in ("duration", "fps")]
    duration_s, fps = (
        0.0 if _text(value).lower() in NOTHING else TimeReader().seconds(value, "duration or fps")
        for value in stated
    )
    traits = traits_of((key, _text(value)) for key, value in fields.items() if key != "annotations")
    mention = Entry(
        place, video, subset=subset, group=group, traits=traits, duration_s=duration_s, fps=fps
    )
    # A video whose every action is a bad row is not one without actions.
    yield from [] if fields["annotations"] else [mention]
    exact = dataclasses.replace(mention, is_exact=True)
    for item in map(_fields, fields["annotations"]):
        with context.reading(place):
            if isinstance(label := item.get("label"), list | dict):
                raise BadRow(f"the label {label!r:.80} is not text. An action is {_ACTION}")
            yield exact.spanning(place, _text(label), *span_s(item.get("segment")))
    for span in fields.get("ambiguous") or ():
        start_s, end_s = span_s(span)
        yield Entry(place, video, None, start_s, end_s, is_ambiguous=True)
    for span in stored_spans(fields.get("labelled", fields.get("labeled"))):
        yield exact.spanning(place, SPAN_LABELS[0], *span_s(span))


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
