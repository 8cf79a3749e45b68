"""Detections on disk: ActivityNet's results with a record of their making, or THUMOS14's."""

import dataclasses
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.folders import unveiled, veiled, without_folders
from ssn_tf.core.io import atomic_write, begins_with, read_text, write_json, write_text
from ssn_tf.core.relations import ONE_SOFTMAX, Relations
from ssn_tf.core.segments import Event, spans_of
from ssn_tf.labels.identity import Identity, SplitRecord
from ssn_tf.labels.schema import Span
from ssn_tf.scoring.matching import Found
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE, Ranking, most_kept, tail_of, with_tail
from ssn_tf.scoring.thresholds import Curve
from ssn_tf.video.discovery import match_names, video_id

UNLABELLED = ""  # The label of a proposal.

_EVENT_LISTS = "started", "tail"  # In the record, in the form of the results.
_SHAPE = '{"results": {"video": [{"label": "fall", "score": 0.9, "segment": [1.5, 4.0]}]}}'
# The toolkit's detection files name a class by its number in UCF101.
CLASS_NUMBERS = {
    "BaseballPitch": 7,
    "BasketballDunk": 9,
    "Billiards": 12,
    "CleanAndJerk": 21,
    "CliffDiving": 22,
    "CricketBowling": 23,
    "CricketShot": 24,
    "Diving": 26,
    "FrisbeeCatch": 31,
    "GolfSwing": 33,
    "HammerThrow": 36,
    "HighJump": 40,
    "JavelinThrow": 45,
    "LongJump": 51,
    "PoleVault": 68,
    "Shotput": 79,
    "SoccerPenalty": 85,
    "TennisSwing": 92,
    "ThrowDiscus": 93,
    "VolleyballSpiking": 97,
}
_NAMES = {number: name for name, number in CLASS_NUMBERS.items()}
_VIDEO_SCORES_SHAPE = '{"results": {"video": [{"label": "Diving", "score": 0.9}]}}'


@dataclasses.dataclass
class Results:
    """Another tool's file has the events alone."""

    events: dict[str, list[Event]]
    mode: str | None = None
    thresholds: dict[str, float] = dataclasses.field(default_factory=dict)  # The calibrated ones.
    min_score: float | dict[str, float] | None = None  # What was applied in their place, if any.
    durations_s: dict[str, float] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)  # Not read to the end.
    started: dict[str, list[Event]] | None = None  # Early warnings, each up to when it was given.
    files: dict[str, Path] = dataclasses.field(default_factory=dict)  # Of the videos that have one.
    gaps_s: dict[str, list[tuple[float, float]]] = dataclasses.field(default_factory=dict)
    content_ids: dict[str, str] = dataclasses.field(default_factory=dict)  # Of the files.
    traces: dict[str, str] = dataclasses.field(default_factory=dict)  # Of the recordings.
    unfinished: list[str] = dataclasses.field(default_factory=list)  # `detect` was interrupted.
    split: SplitRecord | None = None  # The model's.
    curve: Curve | None = None  # The model's, in this mode.
    tail: dict[str, list[Event]] | None = None  # The rest of each video's ranking.
    tail_cut: float = WHOLE_CURVE_SCORE  # Below this, a tail may not be whole.
    relations: Relations = ONE_SOFTMAX  # The model's.

    def add(self, video: str, duration_s: float, gaps_s: list[Span], identity: Identity) -> None:
        """Notes what was seen of a video."""
        if duration_s:
            self.durations_s[video] = duration_s
        if gaps_s:
            self.gaps_s[video] = gaps_s
        if identity.content_id:
            self.content_ids[video] = identity.content_id
        if identity.trace:
            self.traces[video] = identity.trace

    @property
    def identities(self) -> dict[str, Identity]:
        return {
            name: Identity(self.content_ids.get(name), self.traces.get(name))
            for name in self.events
        }

    def add_tail(self, video: str, ranking: Ranking, most: int | None = None) -> None:
        """Once the video's events and its duration are here."""
        count = most or most_kept(self.durations_s.get(video, 0))
        self.tail, best = self.tail or {}, ranking.best(count)
        self.tail[video] = tail_of(best, self.events[video])
        if len(best) == count:
            self.tail_cut = max(self.tail_cut, min(detection.score for detection in best))

    @property
    def whole(self) -> dict[str, list[Event]]:
        """Of the videos that were read to their end. An unread part would pass for background."""
        return {name: events for name, events in self.events.items() if name not in self.failures}

    @property
    def rankings(self) -> Found:
        tails = self.tail or {}
        return {name: with_tail(found, tails.get(name, ())) for name, found in self.events.items()}

    @property
    def applied(self) -> dict[str, float]:
        """By class, the threshold that the events have passed."""
        if self.min_score is None or isinstance(self.min_score, dict):
            return self.thresholds | (self.min_score or {})
        return dict.fromkeys(self.thresholds, self.min_score)

    @property
    def passing_scores(self) -> dict[str, float]:
        """The same, but the calibrated one where the whole ranking was asked for."""
        return {
            name: threshold if threshold > WHOLE_CURVE_SCORE else self.thresholds[name]
            for name, threshold in self.applied.items()
        }

    @property
    def cuts(self) -> dict[str, float]:
        """By class, the score below which the rankings are not whole."""
        lowest = 1.0 if self.tail is None else self.tail_cut
        return {name: min(threshold, lowest) for name, threshold in self.applied.items()}


def write_results(path: Path, results: Results) -> None:
    if is_thumos_text(path):
        write_thumos_text(path, results.events)
        return
    record = {name: value for name, value in vars(results).items() if name != "events"}
    for name in _EVENT_LISTS:
        record[name] = None if record[name] is None else _entries(record[name])
    record["curve"] = results.curve and vars(results.curve)
    record["split"] = results.split and results.split.to_json()
    record["relations"] = dataclasses.asdict(results.relations)
    record["files"] = {
        name: veiled(file, path.parent, name) for name, file in results.files.items()
    }
    record["failures"] = {name: without_folders(text) for name, text in results.failures.items()}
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
    with atomic_write(path) as draft, draft.open("w") as file:
        file.write('{"version": "ssn_tf", "external_data": {}, "results": {')
        for number, (video, events) in enumerate(found.items()):
            file.write("," * bool(number) + "\n" + json.dumps(_entries({video: events}))[1:-1])
        file.write("}}\n")


def read_results(path: Path) -> Results:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Make it with `ssn_tf detect --output`.")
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
        for name in filter(record.get, _EVENT_LISTS):
            record[name] = {key: list(map(_event, items)) for key, items in record[name].items()}
        record["curve"] = record.get("curve") and Curve(**record["curve"])
        record["files"] = unveiled(record.get("files", {}), path.parent)
        record["split"] = SplitRecord.from_json(record.get("split"))
        record["relations"] = Relations.from_json(record.get("relations"))
        return Results(events, **record)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{place}: {type(error).__name__}: {error}. Detections must be as `detect --output` "
            f"writes them: {_SHAPE}"
        ) from error


def read_proposals(path: Path, videos: Collection[str]) -> dict[str, np.ndarray]:
    """Each video's spans [N, 2] in seconds, from a file of detections with or without labels."""
    events = {video_id(key): found for key, found in read_results(path).events.items()}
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
                **({"box": event.box} if event.box else {}),
            }
            for event in found
        ]
        for video, found in events.items()
    }


def _event(item: dict[str, Any]) -> Event:
    start_s, end_s = map(float, item["segment"])
    score = float(item["score"])
    if not (math.isfinite(score + start_s + end_s) and start_s <= end_s):
        raise ValueError(f"{item} needs finite numbers, and no end before its start")
    emitted_s = None if item.get("emitted") is None else float(item["emitted"])
    event = Event(str(item.get("label", UNLABELLED)), score, start_s, end_s, emitted_s)
    if item.get("box") is None:
        return event
    left, top, right, bottom = map(float, item["box"])
    return dataclasses.replace(event, box=(left, top, right, bottom))


def is_thumos_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def read_thumos_text(path: Path) -> dict[str, list[Event]]:
    events: dict[str, list[Event]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            video, *cells = line.strip().rsplit(maxsplit=4)
            first_s, second_s, label, score = (float(cell) for cell in cells)
            if not math.isfinite(first_s + second_s + score):
                raise ValueError("not finite")
            start_s, end_s = sorted([first_s, second_s])  # As the toolkit does.
            name = _NAMES.get(int(label), f"UCF101 class {label:g}")
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{path}, line {number}: '{line.strip()[:80]}' is not a video, start, end, class "
                "number and score, such as 'video_test_0001195 783.4 788.5 45 0.49'."
            ) from error
        events.setdefault(video, []).append(Event(name, score, start_s, end_s))
    return events


def require_thumos_classes(classes: Iterable[str]) -> None:
    others = sorted(set(classes) - set(CLASS_NUMBERS))
    require(
        not others,
        f"A .txt output is THUMOS14's format, which has no number for {listing(others)}. "
        "Give an --output that ends in .json.",
    )


def write_thumos_text(path: Path, found: Found) -> None:
    """The toolkit knows a video by its name alone, without folders."""
    lines = (
        f"{video.rpartition('/')[2]} {event.start_s:.3f} {event.end_s:.3f} "
        f"{CLASS_NUMBERS[event.label]} {event.score:.6f}\n"
        for video, events in found.items()
        for event in events
    )
    write_text(path, "".join(lines))


def apply_video_scores(found: Found, path: Path, top: int) -> dict[str, list[Event]]:
    """Keeps each video's `top` classes, and multiplies its detections' scores by theirs.

    A detection whose class the file does not know, such as `action`, is given each of them.
    """
    scores = _read_video_scores(path)
    known = {label for by_class in scores.values() for label in by_class}
    keys = match_names(found, scores)
    missing = [video for video, events in found.items() if events and video not in keys]
    require(not missing, f"{path} has no scores for {listing(missing)}. Add them.")
    rescored = {}
    for video, events in found.items():
        by_class = scores[keys[video]] if events else {}
        best = sorted(by_class, key=lambda label: -by_class[label])[:top]
        rescored[video] = [
            dataclasses.replace(event, label=label, score=event.score * by_class[label])
            for event in events
            for label in best
            if event.label == label or event.label not in known
        ]
    return rescored


def _read_video_scores(path: Path) -> Mapping[str, Mapping[str, float]]:
    try:
        scores = {
            video_id(video): {str(item["label"]): float(item["score"]) for item in items}
            for video, items in json.loads(path.read_bytes())["results"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path}: {error!r}. Video scores must look like {_VIDEO_SCORES_SHAPE}"
        ) from error
    for video, by_class in scores.items():
        require(
            all(0 <= value < math.inf for value in by_class.values()),
            f"{path}, video '{video}': scores are multiplied, so give probabilities, not logits.",
        )
    return scores
