"""What `detect` writes for a spreadsheet: the events, a summary of them, and scores over time."""

import collections
import contextlib
import csv
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.io import atomic_write
from ssn_tf.core.segments import Event, spans_of
from ssn_tf.core.text import as_text, video_cell
from ssn_tf.labels.review import match_labels
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.scoring.ranking import events_of
from ssn_tf.scoring.results import Results
from ssn_tf.video.discovery import ending_of

_ENCODING = "utf-8-sig"  # Or Excel takes it for a Windows code page.
_SUMMARY_TITLES = "label", "count", "total_s", "mean_s", "share", "first_s"


def write_events(path: Path, results: Results, labels: Sequence[LabelledVideo]) -> None:
    """With the labels' column of groups, filled in for the videos that they have."""
    titles = list({video.grouped_by for video in labels if video.grouped_by})
    labelled = match_labels(labels, results.whole, results.files, results.identities, results.split)
    groups = {name: video.group or "" for name, video in labelled.items()}
    with _table(path, ["video", "start", "end", "label", "score", *titles]) as table:
        for name, events in results.whole.items():
            video = _video_cell(name, results)
            group = [as_text(groups.get(name, "")) for _ in titles]
            for event in sorted(events, key=lambda event: event.start_s):
                span_s = round(event.start_s, 3), round(event.end_s, 3)
                label, score = as_text(event.label), round(event.score, 4)
                table.writerow([video, *span_s, label, score, *group])
            if not events:
                table.writerow([video, "", "", "", "", *group])


def write_summary(path: Path, results: Results, bin_s: float | None) -> None:
    """A row for each video and class, or for each of its bins of time."""
    bin_titles = ["bin_start_s", "bin_end_s"] if bin_s else []
    with _table(path, ["video", *bin_titles, *_SUMMARY_TITLES]) as table:
        for name, found in results.whole.items():
            duration_s, by_class = results.durations_s.get(name, 0), collections.defaultdict(list)
            # At the lowest threshold, what was found is the whole ranking.
            rule = results.passing_scores, results.mode or "offline", results.relations
            for event in events_of(found, *rule):
                by_class[event.label].append(event)
            starts_s = np.arange(math.ceil(duration_s / bin_s - 1e-6)) * bin_s if bin_s else [0]
            borders_s = np.append(starts_s, duration_s)
            gaps_s = np.reshape(results.gaps_s.get(name, ()), (-1, 2))
            seen_s = np.diff(borders_s) - _time_in(gaps_s, borders_s)
            figures = {
                as_text(label): list(_figures(by_class[label], borders_s, seen_s))
                for label in results.thresholds
            }
            for number, span_s in enumerate(itertools.pairwise(borders_s.round(3).tolist())):
                where = [_video_cell(name, results), *span_s[: len(bin_titles)]]
                table.writerows([*where, label, *bins[number]] for label, bins in figures.items())


def _figures(
    events: Sequence[Event], borders_s: np.ndarray, seen_s: np.ndarray
) -> Iterator[list[float | None]]:
    """For each bin. An event is counted where it starts, and its time wherever that lies."""
    spans_s = spans_of(sorted(events, key=lambda event: event.start_s))
    # Two subjects at once count twice in the total, but once in the share.
    reached_s = np.maximum.accumulate(np.append(0, spans_s[:, 1]))[:-1, None]
    totals_s, covered_s = (
        _time_in(s, borders_s) for s in (spans_s, np.maximum(spans_s, reached_s))
    )
    cuts = spans_s[:, 0].searchsorted(borders_s[1:-1])
    for number, begun_s in enumerate(np.split(spans_s, cuts)):
        mean_s = np.diff(begun_s).mean() if len(begun_s) else None
        first_s = begun_s[0, 0] - borders_s[number] if len(begun_s) else None
        share = covered_s[number] / seen_s[number] if seen_s[number] > 1e-6 else None
        rounded = zip((totals_s[number], mean_s, share, first_s), (3, 3, 4, 3), strict=True)
        yield [len(begun_s), *(None if x is None else round(float(x), n) + 0 for x, n in rounded)]


def _time_in(spans_s: np.ndarray, borders_s: np.ndarray) -> np.ndarray:
    """The spans' total length between each border and the next."""

    def time_since(moments_s: np.ndarray) -> np.ndarray:
        counts = moments_s.searchsorted(borders_s)
        return counts * borders_s - np.append(0, moments_s.cumsum())[counts]

    starts_s, ends_s = np.sort(spans_s, axis=0).T
    return np.diff(time_since(starts_s) - time_since(ends_s))


def write_scores(
    path: Path, classes: Sequence[str], times_s: np.ndarray, scores: np.ndarray
) -> None:
    with _table(path, ["time_s", *classes]) as table:
        rows = np.column_stack([times_s.round(3), scores.round(4)])
        table.writerows(row.tolist() for row in rows)


def is_scores_table(classes: Sequence[str], path: Path) -> bool:
    """Whether `write_scores` wrote it."""
    with path.open(encoding=_ENCODING, errors="replace", newline="") as file:
        titles = next(csv.reader([file.readline(2**16)]), None)
    return titles == ["time_s", *map(as_text, classes)]


@contextlib.contextmanager
def _table(path: Path, titles: Sequence[str]) -> Iterator[Any]:
    with atomic_write(path) as draft, draft.open("w", encoding=_ENCODING, newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, titles))
        yield writer


def _video_cell(name: str, results: Results) -> str:
    return as_text(
        video_cell(name, ending_of(results.files[name]) if name in results.files else "")
    )
