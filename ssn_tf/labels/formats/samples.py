"""A row for each frame or sample, with a column of classes or a column for each class."""

import collections
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ssn_tf.core.errors import listing, log, require
from ssn_tf.labels.classes import SPAN_LABELS
from ssn_tf.labels.context import BadRow
from ssn_tf.labels.entries import Entry, labelled_part
from ssn_tf.labels.formats.cells import NOTHING, Row
from ssn_tf.labels.formats.columns import no_column
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.formats.titles import fit, is_lone_time, is_remark
from ssn_tf.labels.times import FRAMES, rough_time_s
from ssn_tf.video.frame_clock import FrameClock

_UNLABELLED = "\0"  # DeepEthogram's -1.
_MARKS = {
    **dict.fromkeys(["1", "true", "yes", "y", "x", "on"], True),
    **dict.fromkeys(["0", "false", "no", "n", "off", *NOTHING], False),
    "-1": None,
}
_MOST_MEASURES = 10  # With more, as SimBA's features, some are 0 or 1 by chance.
_FEWEST_EVEN = 0.8  # Of the steps from row to row.
_LONGEST_FRAME_S = 0.5  # Frames' times may be rounded. Slower samples are taken by a clock.

Sample = tuple[Entry, str, float, list[str]]  # Its video, place, time and labels.


def are_marks(cells: Iterable[str]) -> bool:
    """Whether a column says of one class whether it is there."""
    texts = [_mark(cell) for cell in cells if cell.lower() not in NOTHING]
    return bool(texts) and sum(text in _MARKS for text in texts) >= 0.95 * len(texts)


def _mark(cell: str) -> str:
    return re.sub(r"[.,]0+$", "", cell.lower())


def has_runs(rows: Sequence[object]) -> bool:
    """Frames repeat their labels, as other lists do not."""
    return len(list(itertools.groupby(rows))) <= len(rows) / 2


def read_samples(table: Table) -> list[Entry]:
    marked, named = _class_columns(table)

    def sample(row: Row, mention: Entry) -> Sample:
        labels = [label for index in named if (label := table.text(row, index))]
        for index, title in marked.items():
            if (cell := _mark(row[index])) not in _MARKS:
                raise BadRow(f"'{title}' is '{row[index]:.40}', and not 0 or 1.")
            labels += {True: [title], False: [], None: [_UNLABELLED]}[_MARKS[cell]]
        labels = [_UNLABELLED if table.context.is_unlabelled(label) else label for label in labels]
        return mention, row.place, table.seconds(row, "start", mention.video), labels

    by_video = collections.defaultdict(list)
    samples = table.read(sample)
    is_by_rater = _do_raters_overlap(samples)
    for each in samples:
        by_video[each[0].video, each[0].rater if is_by_rater else ""].append(each)
    is_titled_start = table.header and not is_lone_time(table.columns["start"][0].title)
    may_be_moments = not marked and bool(
        is_titled_start or not has_runs([table.text(row, named[0]) for row in table.rows])
    )
    return [
        entry for samples in by_video.values() for entry in _actions(samples, may_be_moments, table)
    ]


def _do_raters_overlap(samples: Sequence[Sample]) -> bool:
    """Otherwise they have taken turns, and their rows make one run."""
    if not any(mention.rater for mention, *_ in samples):
        return False
    moments = {(mention.video, time_s, mention.rater) for mention, _, time_s, _ in samples}
    return len(moments) > len({moment[:2] for moment in moments})


def _class_columns(table: Table) -> tuple[dict[int, str], list[int]]:
    """Those that mark the class of their title, and those whose cells name classes."""
    if not (header := table.header):
        return {}, [table.columns["label"][0].index]
    chosen = table.columns["label"][0] if "label" in table.columns else None
    if chosen and table.context.options.label_column:
        is_class = not fit(chosen.title, "label") and are_marks(r[chosen.index] for r in table.rows)
        return ({chosen.index: chosen.title}, []) if is_class else ({}, [chosen.index])
    marked, named, measures = {}, [], []
    for index, title in table.others(lambda title: title and not is_remark(title)).items():
        cells = (row[index] for row in table.rows)
        some = list(itertools.islice(filter(None, cells), 1000))
        if are_marks(some) and not fit(title, "start"):
            marked[index] = title
        elif any(rough_time_s(cell) is not None for cell in some[:10]):
            measures += [] if title.startswith("Probability_") else [index]
        elif some:
            named.append(index)
    if len(measures) > _MOST_MEASURES:
        marked = {index: title for index, title in marked.items() if index > measures[-1]}
    if chosen:
        if others := [repr(header[index]) for index in (*marked, *named)]:
            log.warning(
                f"{table.sheet.path}: the classes are those in '{chosen.title}', and not in "
                f"{listing(others)}. See --label_column."
            )
        return {}, [chosen.index]
    if bool(marked) == bool(named):  # With both kinds, either may be something else.
        raise no_column(header, "label")
    if table.context.subfolder is None:
        titles = listing((repr(header[index]) for index in marked or named), 20)
        log.info(f"{table.sheet.path}: the classes are in {titles}. See --label_column.")
    return marked, named


def _actions(samples: Sequence[Sample], may_be_moments: bool, table: Table) -> Iterator[Entry]:
    """A row lasts until the next. After the last, or before a gap, it lasts the usual step."""
    mentions = list({id(sample[0]): sample[0] for sample in samples}.values())
    yield from mentions
    times_s = np.unique([time_s for _, _, time_s, _ in samples])
    context, video = table.context, mentions[0].video
    is_counted = table.columns["start"][0].unit == FRAMES
    clock = table.clock(table.rows_of[video][0], video) if is_counted else FrameClock(1)
    frames = np.array([clock.frame_at(time_s) for time_s in times_s.tolist()])
    steps_s = np.diff(frames) / clock.fps  # As if its frames were even.
    step_s = float(np.median(steps_s)) if len(steps_s) else 0.0
    is_slow = step_s > _LONGEST_FRAME_S
    is_even = np.abs(steps_s - step_s) < step_s * (0.02 if is_slow else 0.501)
    is_irregular = len(steps_s) < (5 if is_slow else 3) or is_even.mean() < _FEWEST_EVEN
    if is_irregular or (is_slow and context.options.point_length_s and may_be_moments):
        require(
            context.options.point_length_s,
            f"{samples[0][1]}: each row has one time, and these are not evenly spaced as frames "
            "are. If they are moments, give --point_length_s. If not, add a column for the end.",
        )
        for mention, place, time_s, labels in samples:
            yield from (mention.spanning(place, label, time_s, time_s) for label in labels)
        return
    is_gap = np.append(steps_s > 1.5 * step_s, True)
    ends = np.roll(times_s, -1)
    ends[is_gap] = [clock.start_s(frame + step_s * clock.fps) for frame in frames[is_gap]]
    length_s = context.length_s(mentions[0].video) or math.inf
    require(
        ends[-1] <= 1.05 * length_s + 1 + step_s,
        f"{samples[-1][1]}: the rows run to {ends[-1]:g} s, but '{mentions[0].video}' lasts "
        f"{length_s:g} s. Give their unit as --time_unit, or their rate as --label_fps.",
    )
    runs = _runs(samples, dict(zip(times_s.tolist(), ends.tolist(), strict=True)))
    yield from runs
    # A list of only the frames that have an action says nothing of where labelling stopped.
    is_unbroken = times_s[0] - table.origin_s <= step_s * 1.001 and not is_gap[:-1].any()
    if is_unbroken and not any(entry.marks_labelled for entry in runs):
        yield from labelled_part(mentions[0], table.origin_s, round(float(ends[-1]), 9), context)


def _runs(samples: Sequence[Sample], ends_s: Mapping[float, float]) -> list[Entry]:
    """Of each class and, if some rows are not labelled, of those that are."""
    has_unlabelled = any(_UNLABELLED in labels for *_, labels in samples)
    runs = collections.defaultdict[str, list[list]](list)  # Each its place, start and end.
    for _, place, time_s, labels in sorted(samples, key=lambda sample: sample[2]):
        known = [*labels, SPAN_LABELS[0]] if has_unlabelled else labels
        for label in () if _UNLABELLED in labels else known:
            if runs[label] and runs[label][-1][2] >= time_s:
                runs[label][-1][2] = ends_s[time_s]
            else:
                runs[label].append([place, time_s, ends_s[time_s]])
    require(
        runs or not has_unlabelled,
        f"{samples[0][1]}: every row has a -1 or is --unlabelled, so nothing is labelled yet. "
        "Leave this file out.",
    )
    mention = samples[0][0]
    found = (mention.spanning(run[0], label, *run[1:]) for label in runs for run in runs[label])
    return sorted(found, key=lambda entry: entry.start_s)
