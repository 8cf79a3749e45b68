"""What every reader of labels yields, and the one way from there to videos and classes."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError, counted, listing, log, require
from ssn_tf.labels.classes import (
    SPAN_LABELS,
    background_labels,
    class_key,
    common_spellings,
    look_alikes,
    tidy_label,
)
from ssn_tf.labels.context import Context
from ssn_tf.labels.groups import GROUP, NO_GROUPS, Traits, infer_groups
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.schema import (
    ENDLESS_S,
    Action,
    LabelledVideo,
    Span,
    joined,
    subset_key,
    total_s,
    without,
)
from ssn_tf.video.discovery import video_id

_SLACK_S = 1.0


@dataclasses.dataclass(frozen=True)
class Entry:
    """An action, a point event if it has no length, or without a label facts about a video."""

    place: str  # For messages.
    video: str
    label: str | None = None
    start_s: float = 0.0
    end_s: float = 0.0
    is_ambiguous: bool = False  # No action, but a span where THUMOS14 forgives a detection.
    is_exact: bool = False  # From ActivityNet JSON, whose times are scored as they are given.
    subset: str = ""
    group: str = ""
    traits: Traits = dataclasses.field(default_factory=dict)  # One of them may be the group.
    rater: str = ""
    duration_s: float | None = None
    fps: float | None = None

    def spanning(self, place: str, label: str, start_s: float, end_s: float) -> "Entry":
        return dataclasses.replace(self, place=place, label=label, start_s=start_s, end_s=end_s)

    @property
    def marks_labelled(self) -> bool:
        return (self.label or "").casefold() in SPAN_LABELS


Files = dict[Path, list[Entry]]


def labelled_part(mention: Entry, start_s: float, end_s: float, context: Context) -> list[Entry]:
    """Marks the span that a file covers as labelled, if that is not the whole of its video."""
    length_s = context.length_s(mention.video) or 0
    if start_s <= _SLACK_S and end_s >= length_s - _SLACK_S:
        return []
    log.warning(
        f"{mention.place}: the labels cover only {start_s:g} to {end_s:g} s of '{mention.video}', "
        "so the rest is not used. If they count frames at another rate, give --label_fps."
    )
    return [mention.spanning(mention.place, SPAN_LABELS[0], start_s, end_s)]


def sound_entries(entries: Iterable[Entry], context: Context) -> Iterator[Entry]:
    """With tidy labels and times. Those that make no sense are bad rows."""
    for entry in entries:
        if entry.label is None:
            yield entry
            continue
        label, start_s, end_s = tidy_label(entry.label), entry.start_s, entry.end_s
        if not entry.is_exact:
            start_s, end_s = round(start_s, 9), round(end_s, 9)
        if not label:
            context.reject(entry.place, f"the action at {start_s:g} s has no label.")
        elif not math.isfinite(start_s + end_s):
            context.reject(
                entry.place, f"'{label}' runs from {start_s} to {end_s}. Give real times."
            )
        elif end_s < start_s:
            context.reject(
                entry.place, f"'{label}' ends at {end_s:g} s, before its start at {start_s:g} s."
            )
        elif (label, start_s, end_s) == (entry.label, entry.start_s, entry.end_s):
            yield entry
        else:
            yield entry.spanning(entry.place, label, start_s, end_s)


def labelled_videos(entries: Sequence[Entry], context: Context) -> list[LabelledVideo]:
    options = context.options
    unknown = set(filter(context.is_unlabelled, {entry.label or "" for entry in entries}))
    if unmet := [name for name in options.unlabelled or () if name not in context.unlabelled_met]:
        log.warning(f"No label is {listing(map(repr, unmet))}, which --unlabelled names.")
    by_video, actions = collections.defaultdict(list), collections.defaultdict(list)
    for entry in entries:
        by_video[video_id(entry.video)].append(entry)
    for video, action in _actions([e for e in entries if e.label not in unknown], options):
        actions[video_id(video)].append(action)
    labelled = {
        name: _labelled_spans(rows, unknown, actions[name], context)
        for name, rows in by_video.items()
    }
    if unseen := [name for name in by_video if labelled[name] is None]:
        log.warning(f"Left out {listing(unseen)}, of which nothing is labelled.")
    grouped_by, groups = _groups(by_video, options.group_column)
    return [
        LabelledVideo(
            name,
            tuple(actions[name]),
            _stated(rows, "subset"),
            groups.get(name),
            next((entry.duration_s for entry in rows if entry.duration_s), None),
            next((entry.fps for entry in rows if entry.fps), None),
            tuple((entry.start_s, entry.end_s) for entry in rows if entry.is_ambiguous),
            spans,
            grouped_by,
        )
        for name, rows in by_video.items()
        if (spans := labelled[name]) is not None
    ]


def _labelled_spans(
    rows: Sequence[Entry], unknown: set[str], actions: Sequence[Action], context: Context
) -> tuple[Span, ...] | None:
    """Empty if the whole video is labelled, and None if none of it is.

    A row of `unknown` takes its time out, but for the actions and the `labelled` rows inside it.
    """
    stated = [(row.start_s, row.end_s) for row in rows if row.marks_labelled]
    holes = joined((row.start_s, row.end_s) for row in rows if row.label in unknown)
    if not total_s(holes):
        return joined(stated)
    outside_s = {span: total_s(without([span], holes)) for span in stated}
    inside = [span for span in stated if outside_s[span] < min(_SLACK_S, total_s([span]) / 2)]
    length_s = context.length_s(rows[0].video) or rows[0].duration_s or ENDLESS_S
    spans = without({*stated} - {*inside} or [(0, length_s)], holes)
    kept = (span for span in spans if span[1] < length_s or span[0] < length_s - _SLACK_S)
    acted = ((max(0, each.start_s), each.end_s) for each in actions if each.end_s > each.start_s)
    return joined([*kept, *inside, *acted]) or None


def _actions(entries: Sequence[Entry], options: LabelOptions) -> list[tuple[str, Action]]:
    """Each with its video. Says what is left out."""
    named = [(entry, entry.label) for entry in entries if entry.label and not entry.marks_labelled]
    if empty := background_labels((label for _, label in named), options.background):
        empty_s = _time_of(entry for entry, label in named if label in empty)
        share = empty_s / (_time_of(entry for entry, _ in named) or 1)
        log.info(
            f"{empty_s:.1f} s, {share:.0%} of the time that has a label, are taken as background: "
            f"{listing(map(repr, sorted(empty)))}. --background changes which labels are. If one "
            "means 'not labelled', give it as --unlabelled."
        )
    named = [(entry, label) for entry, label in named if label not in empty]
    spellings = common_spellings(label for _, label in named)
    lasting = {spellings[label] for entry, label in named if entry.end_s > entry.start_s}
    actions, points = [], collections.Counter[str]()
    for entry, label in named:
        label, start_s, end_s = spellings[label], entry.start_s, entry.end_s
        if start_s == end_s and options.point_length_s:
            points[label] += 1
            half_s = options.point_length_s / 2
            start_s, end_s = round(max(0.0, start_s - half_s), 9), round(end_s + half_s, 9)
        elif start_s == end_s and not (entry.is_exact and label in lasting):
            points[label] += 1
            continue
        actions.append((entry.video, Action(label, start_s, end_s, entry.place)))
    if points:
        _report_points(points, lasting, options.point_length_s)
    if "0" in lasting:
        log.info("The label '0' is taken for a class. If it means no action, give --background=0.")
    for warning in look_alikes(collections.Counter(action.label for _, action in actions)):
        log.warning(warning)
    return actions


def _time_of(entries: Iterable[Entry]) -> float:
    spans = collections.defaultdict(list)
    for entry in entries:
        spans[entry.video].append((entry.start_s, entry.end_s))
    return sum(map(total_s, spans.values()))


def _report_points(
    points: collections.Counter[str], lasting: set[str], length_s: float | None
) -> None:
    counts = listing(f"{count} of {label}" for label, count in points.items())
    counts = f"{counted(points.total(), 'point event')} ({counts})"
    if length_s:
        log.info(f"Gave {counts} a length of {length_s:g} s.")
        return
    lost = sorted(points.keys() - lasting)
    only = f" There is nothing else of {listing(lost)} to train on or score." if lost else ""
    log.warning(f"Left out {counts}.{only} To learn them, give a --point_length_s.")


def without_repeats(files: Files) -> Files:
    """An action that an earlier file has too counts once, as when a folder holds a conversion."""
    kept, earlier, repeats = Files(), set[object](), []
    for file, of_file in files.items():
        kept[file] = entries = []
        keys = [
            (video_id(e.video), class_key(e.label or ""), round(e.start_s, 3), round(e.end_s, 3))
            for e in of_file
        ]
        for entry, key in zip(of_file, keys, strict=True):
            is_repeat = key in earlier and (entry.label or entry.is_ambiguous)
            repeats += [entry.place] if is_repeat else []
            entries.append(
                dataclasses.replace(entry, label=None, is_ambiguous=False) if is_repeat else entry
            )
        earlier.update(keys)
    if repeats:
        log.info(
            f"{len(repeats)} rows repeat another file's, and count once: {listing(repeats, 3)}."
        )
    return kept


def _groups(
    by_video: Mapping[str, Sequence[Entry]], column: str | None
) -> tuple[str | None, Mapping[str, str | None]]:
    """The title of the column that holds the groups, and each video's."""
    if column and column.casefold() == NO_GROUPS:
        return None, {}
    stated = {name: _stated(rows, "group") for name, rows in by_video.items()}
    if any(stated.values()):
        return column if column and not column.isdecimal() else GROUP, stated
    if column == GROUP:  # That column or none, as format 1 had it.
        return None, {}
    require(not column, f"The labels have no values under --group_column={column}.")
    return infer_groups({name: [row.traits for row in rows] for name, rows in by_video.items()})


def _stated(entries: Sequence[Entry], role: str) -> str | None:
    """A video's subset or group, which any of its rows may state."""
    key = subset_key if role == "subset" else str.casefold
    stating = [(entry, value) for entry in entries if (value := getattr(entry, role))]
    for entry, value in stating:
        if key(value) != key(stating[0][1]):
            raise InputError(
                f"{entry.place}: '{entry.video}' has the {role} '{value}' here and "
                f"'{stating[0][1]}' above. A video can be in only one."
            )
    return stating[0][1] if stating else None
