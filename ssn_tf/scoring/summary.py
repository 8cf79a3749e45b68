"""Scores as a table for people, and as JSON for programs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssn_tf.core.io import begins_with
from ssn_tf.scoring.intervals import Interval
from ssn_tf.scoring.matching import OPERATING_TIOU
from ssn_tf.scoring.metrics import Counts, Precisions, Recall, Scores, StartScores
from ssn_tf.scoring.segmentation import Mean, Segmentation

_MOST_CLASSES_TO_PRINT = 25
_HOLDING_UP = 0.8  # Of the mAP as filmed.


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Aligns the first column to the left, and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def format_scores(scores: Scores) -> str:
    def row(name: str, ap: Precisions | None, threshold: float | None, counts: Counts) -> list[str]:
        intervals = counts.intervals
        return [
            name,
            str(counts.actions),
            _figure(ap.average if ap else None, ap.interval if ap else None, "%"),
            "-" if threshold is None else f"{threshold:.3g}",
            _figure(counts.precision, intervals["precision"], "%"),
            _figure(counts.recall, intervals["recall"], "%"),
            _rate(counts),
        ]

    rows = [
        ["class", "actions", "average AP", "threshold", "precision", "recall", "false/h"],
        *(row(name, each.ap, each.threshold, each.counts) for name, each in scores.classes.items()),
        row("all", scores.map, None, scores.counts),
    ]
    lines = [format_table(rows), ""]
    if mean := scores.map:
        by_tiou = zip(scores.tious, mean.by_tiou, mean.intervals_by_tiou, strict=True)
        lines += [f"mAP@{tiou:g}: {format_share(ap, interval)}" for tiou, ap, interval in by_tiou]
    lines.append(
        f"Average mAP: {_figure(scores.average_map, mean.interval if mean else None, '%')}"
    )
    if mean:
        lines.append(_format_segmentation(scores.segmentation))
    if len(scores.delays_s):
        median, late = (
            _figure(scores.delay_s(n), scores.delay_interval_s(n), "s") for n in (50, 90)
        )
        lines.append(f"Delay after an action's end: median {median}, 90th percentile {late}")
    lines.append(f"Precision, recall, false events and delay are at tIoU {OPERATING_TIOU}.")
    return "\n".join([*lines, describe_basis(scores.counts)])


def _format_segmentation(scores: Segmentation) -> str:
    def figure(mean: Mean | None) -> str:
        return format_share(mean.value, mean.interval) if mean else "-"

    f1s = ", ".join(f"F1@{percent}: {figure(mean)}" for percent, mean in scores.f1.items())
    return (
        f"{f1s}\nEdit score: {figure(scores.edit)}, frame accuracy: {figure(scores.frame_accuracy)}"
    )


def format_confusion(scores: Segmentation) -> str:
    """Classes are numbered, so that it stays narrow."""
    if len(scores.classes) > _MOST_CLASSES_TO_PRINT:
        return "The confusion matrix is too wide to print. --output has it."
    numbers = range(1, len(scores.classes) + 1)
    titles = [
        *(f"{n} {name}" for n, name in zip(numbers, scores.classes, strict=True)),
        "no action",
    ]
    rows = zip(titles, scores.confusion.tolist(), strict=True)
    heading = ["labelled \\ reported", *numbers, "missed"]
    return format_table(
        [heading, *([title, *(n or "." for n in counts)] for title, counts in rows)]
    )


def format_other_cameras(maps: Mapping[str, Precisions]) -> str:
    """The first is of the same videos as they were filmed."""
    filmed = next(iter(maps.values()))
    rows = [list(maps), [_figure(each.average, each.interval, "%") for each in maps.values()]]
    heading = f"Average mAP on {filmed.actions} held-out actions, as other cameras might film them:"
    lines = [heading, format_table(rows)]
    if weak := [name for name, each in maps.items() if each.average < _HOLDING_UP * filmed.average]:
        lines.append(
            f"It holds up badly where the picture is {' or '.join(weak)}. Mount the camera as for "
            "the training videos, or add labelled videos from the new one."
        )
    return "\n".join(lines)


def describe_basis(counts: Counts) -> str:
    """What the figures and their intervals rest on."""
    bootstrap, hours = counts.bootstrap, counts.bootstrap.total_hours
    basis = f"These rest on {counts.actions} actions"
    basis += f" in {60 * hours:.1f} minutes of video." if hours else "."
    if bootstrap.units > 1:
        units = f"{bootstrap.units} {bootstrap.unit}s"
        units += " of one group. Other groups may differ by more" * bootstrap.is_one_group
        return f"{basis} Ranges are 90% intervals, from resampling {units}."
    return f"{basis} Ranges are 90% intervals for this one video. Others may differ by more."


def scores_json(scores: Scores) -> dict[str, Any]:
    def by_tiou(values: Iterable[Any]) -> dict[str, Any]:
        return {f"{tiou:g}": value for tiou, value in zip(scores.tious, values, strict=True)}

    def figures(
        ap: Precisions | None, name: str, counts: Counts, **intervals: Any
    ) -> dict[str, Any]:
        return {
            name: ap and by_tiou(ap.by_tiou.tolist()),
            f"average_{name}": ap and ap.average,
            "actions": counts.actions,
            "true_events": counts.true_events,
            "false_events": counts.false_events,
            "precision": counts.precision,
            "recall": counts.recall,
            "false_events_per_hour": counts.false_per_hour,
            "intervals": {
                f"average_{name}": ap and ap.interval,
                name: ap and by_tiou(ap.intervals_by_tiou),
                **counts.intervals,
                **intervals,
            },
        }

    ranks, bootstrap = {"median_delay_s": 50, "p90_delay_s": 90}, scores.counts.bootstrap
    delays = {name: scores.delay_interval_s(rank) for name, rank in ranks.items()}
    segmentation = scores.segmentation
    means = {f"f1_at_{percent}": mean for percent, mean in segmentation.f1.items()}
    means |= {"edit_score": segmentation.edit, "frame_accuracy": segmentation.frame_accuracy}
    intervals = {name: mean and mean.interval for name, mean in means.items()}
    return {
        **figures(scores.map, "map", scores.counts, **delays, **intervals),
        **{name: mean and mean.value for name, mean in means.items()},
        **{name: scores.delay_s(rank) for name, rank in ranks.items()},
        "minutes": bootstrap.total_hours and 60 * bootstrap.total_hours,
        "videos": len(bootstrap.blocks),
        "groups": bootstrap.units if bootstrap.unit == "group" else None,
        "classes": {
            name: {**figures(each.ap, "ap", each.counts), "threshold": each.threshold}
            for name, each in scores.classes.items()
        },
        "confusion": {"classes": segmentation.classes, "counts": segmentation.confusion.tolist()},
    }


def format_recall(recall: Recall) -> str:
    rows = [[f"AR@{number:g}", f"{value:.1%}"] for number, value in recall.at.items()]
    rows.append(["AUC", f"{recall.auc:.1%}"])
    rows.append([f"AR of each video's best {recall.most}", f"{recall.of_each_videos_best:.1%}"])
    return format_table(rows)


def recall_json(recall: Recall) -> dict[str, Any]:
    return {
        "average_recall": {f"{number:g}": value for number, value in recall.at.items()},
        "auc": recall.auc,
        "average_recall_of_each_videos_best": recall.of_each_videos_best,
    }


def format_starts(starts: StartScores) -> str:
    counts, wait = starts.counts, _figure(starts.median_wait_s, starts.median_wait_interval_s, "s")
    share = _figure(counts.recall, counts.intervals["recall"], "%")
    return (
        f"Early warning: {len(starts.waits_s)} of {counts.actions} actions, a median of {wait} "
        f"after their start. Before their end: {counts.true_events}, or {share}.\n"
        f"False starts: {counts.false_events}, or {_rate(counts)} an hour."
    )


def starts_json(starts: StartScores) -> dict[str, Any]:
    counts = starts.counts
    return {
        "warned": len(starts.waits_s),
        "warned_before_end": counts.true_events,
        "share_warned_before_end": counts.recall,
        "median_time_to_started_s": starts.median_wait_s,
        "false_starts": counts.false_events,
        "false_starts_per_hour": counts.false_per_hour,
        "intervals": {
            "share_warned_before_end": counts.intervals["recall"],
            "median_time_to_started_s": starts.median_wait_interval_s,
            "false_starts_per_hour": counts.intervals["false_events_per_hour"],
        },
    }


def format_share(value: float, interval: Interval) -> str:
    return f"{value:.1%} ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})"


def _figure(value: float | None, interval: Interval | None, unit: str) -> str:
    if value is None:
        return "-"
    if unit == "%" and interval:
        return format_share(value, interval)
    return f"{value:.2f} {unit}" + (" ({:.2f} to {:.2f})".format(*interval) if interval else "")


def _rate(counts: Counts) -> str:
    """Where none was seen, the rate is not 0: it is only known to be under a bound."""
    if not (interval := counts.intervals["false_events_per_hour"]):
        return "-"
    value, low, high = (
        f"{rate:.0f}" if rate >= 10 else f"{rate:.2g}"
        for rate in (counts.false_per_hour or 0, *interval)
    )
    return f"{value} ({low}-{high})" if counts.false_events else f"under {high}"


def is_scores_file(path: Path) -> bool:
    """Whether `evaluate --output` wrote it."""
    return begins_with(path, rb'{\s+"(map": .*"average_map|average_recall": .*"auc)": ')
