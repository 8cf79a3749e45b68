"""Detections on disk: ActivityNet's results format, with a record of how they were made."""

import dataclasses
import json
import math
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import appearing_whole, begins_with, write_json
from ssn_tf.core.segments import Event, spans_of
from ssn_tf.labels.split import SplitRecord
from ssn_tf.scoring.thumos_text import is_thumos_text, read_thumos_text, write_thumos_text
from ssn_tf.video.library import match_names, video_id

UNLABELLED = ""  # The label of a proposal.

_SHAPE = '{"results": {"video": [{"label": "fall", "score": 0.9, "segment": [1.5, 4.0]}]}}'


@dataclasses.dataclass(frozen=True)
class Results:
    """Another tool's file has the events alone."""

    events: dict[str, list[Event]]
    mode: str | None = None
    thresholds: dict[str, float] = dataclasses.field(default_factory=dict)  # The calibrated ones.
    min_score: float | None = None  # If given, it was applied in their place.
    durations_s: dict[str, float] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)  # Not read to the end.
    started: dict[str, list[Event]] | None = None  # Early warnings, each up to when it was given.
    files: dict[str, Path] = dataclasses.field(default_factory=dict)  # Of the videos that have one.
    gaps_s: dict[str, list[tuple[float, float]]] = dataclasses.field(default_factory=dict)
    content_ids: dict[str, str] = dataclasses.field(default_factory=dict)  # Of the files.
    unfinished: list[str] = dataclasses.field(default_factory=list)  # `detect` was interrupted.
    split: SplitRecord | None = None  # The model's.

    @property
    def passing_scores(self) -> dict[str, float]:
        """By class, what a detection needs to count as an event."""
        return {name: max(own, self.min_score or 0) for name, own in self.thresholds.items()}

    @property
    def highest_cut(self) -> float:
        """The highest score below which some class's detections were left out."""
        if self.min_score is not None:
            return self.min_score
        return max(self.thresholds.values(), default=0.0)


def write_results(path: Path, results: Results) -> None:
    if is_thumos_text(path):
        write_thumos_text(path, results.events)
        return
    record = {name: value for name, value in vars(results).items() if name != "events"}
    record["started"] = None if results.started is None else _entries(results.started)
    record["split"] = results.split and vars(results.split)
    record["files"] = {
        name: os.path.relpath(own, path.parent) for name, own in results.files.items()
    }
    entries = _entries(results.events)
    # ActivityNet's evaluator insists on `version` and `external_data`.
    write_json(
        path, {"version": "ssn_tf", "external_data": {}, "ssn_tf": record, "results": entries}
    )


def is_results_file(path: Path) -> bool:
    """Whether `write_results` wrote it. THUMOS14's lines show that only by their decimals."""
    if is_thumos_text(path):
        with path.open("rb") as file:
            return all(
                re.fullmatch(rb".+ (\d+\.\d{3} ){2}\d+ [01]\.\d{6}\s+", line) for line in file
            )
    return begins_with(path, rb'{\s+"version": "ssn_tf",\s+"external_data": {},\s+"ssn_tf"')


def write_proposals(path: Path, found: Mapping[str, list[Event]]) -> None:
    """As results, but a video at a time, since there may be millions."""
    with appearing_whole(path) as draft, draft.open("w") as file:
        file.write('{"version": "ssn_tf", "external_data": {}, "results": {')
        for number, (video, events) in enumerate(found.items()):
            file.write("," * bool(number) + "\n" + json.dumps(_entries({video: events}))[1:-1])
        file.write("}}\n")


def read_results(path: Path) -> Results:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Make it with `python -m ssn_tf.detect --output`.")
    if is_thumos_text(path):
        return Results(read_thumos_text(path))
    place = str(path)
    try:
        content = json.loads(path.read_bytes())
        events = {}
        for video, items in content["results"].items():
            place = f"{path}, video '{video}'"
            events[video] = [_event(item) for item in items]
        record = content.get("ssn_tf", {})
        if started := record.get("started"):
            record["started"] = {video: list(map(_event, own)) for video, own in started.items()}
        record["files"] = {name: path.parent / own for name, own in record.get("files", {}).items()}
        record["split"] = SplitRecord.from_json(record.get("split"))
        return Results(events, **record)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{place}: {type(error).__name__}: {error}. Detections must be as `detect --output` "
            f"writes them: {_SHAPE}"
        ) from error


def read_proposals(path: Path, videos: Collection[str]) -> dict[str, np.ndarray]:
    """Each video's spans [N, 2] in seconds, from a file of detections with or without labels."""
    events = {video_id(key): own for key, own in read_results(path).events.items()}
    keys = match_names(videos, events)
    missing = [video for video in videos if video not in keys]
    require(
        not missing,
        f"{path} has no proposals for {listing(missing)}. Add an entry for each, even if empty.",
    )
    return {video: np.unique(spans_of(events[keys[video]]), axis=0) for video in videos}


def _entries(events: dict[str, list[Event]]) -> dict[str, list[dict[str, Any]]]:
    return {
        video: [
            {
                **({"label": event.label} if event.label != UNLABELLED else {}),
                "score": round(event.score, 6),
                "segment": [round(event.start_s, 3), round(event.end_s, 3)],
                **({} if event.emitted_s is None else {"emitted": round(event.emitted_s, 3)}),
            }
            for event in own
        ]
        for video, own in events.items()
    }


def _event(item: dict[str, Any]) -> Event:
    start_s, end_s = map(float, item["segment"])
    score = float(item["score"])
    if not (math.isfinite(score + start_s + end_s) and start_s <= end_s):
        raise ValueError(f"{item} needs finite numbers, and no end before its start")
    emitted_s = None if item.get("emitted") is None else float(item["emitted"])
    return Event(str(item.get("label", UNLABELLED)), score, start_s, end_s, emitted_s)
