"""Scores as a table for people, and as JSON for programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.io import begins_with
from ssn_tf.scoring.matching import OPERATING_TIOU
from ssn_tf.scoring.metrics import Counts, Recall, Scores, StartScores


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Aligns the first column to the left, and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


def format_scores(scores: Scores) -> str:
    def row(name: str, ap: np.ndarray | None, threshold: float | None, counts: Counts) -> list[str]:
        aps = [None] * (len(scores.tious) + 1) if ap is None else [*ap, ap.mean()]
        return [
            name,
            str(counts.actions),
            *(_number(value, ".1%") for value in aps),
            _number(threshold, ".2f"),
            _number(counts.precision, ".1%"),
            _number(counts.recall, ".1%"),
            _number(counts.false_per_hour, ".1f"),
        ]

    header = ["class", "actions", *(f"AP@{tiou:g}" for tiou in scores.tious), "average"]
    rows = [
        [*header, "threshold", "precision", "recall", "false/h"],
        *(
            row(name, scored.ap, scored.threshold, scored.counts)
            for name, scored in scores.classes.items()
        ),
        row("all", scores.map, None, scores.counts),
    ]
    lines = [format_table(rows), "", f"Average mAP: {_number(scores.average_map, '.1%')}"]
    if len(scores.delays_s):
        lines.append(
            f"Delay after an action's end: median {scores.delay_s(50):.2f} s, "
            f"90th percentile {scores.delay_s(90):.2f} s"
        )
    lines.append(f"Precision, recall, false events and delay are at tIoU {OPERATING_TIOU}.")
    return "\n".join(lines)


def scores_json(scores: Scores) -> dict[str, Any]:
    def by_tiou(values: np.ndarray | None) -> dict[str, float] | None:
        if values is None:
            return None
        return {f"{tiou:g}": float(value) for tiou, value in zip(scores.tious, values, strict=True)}

    return {
        "map": by_tiou(scores.map),
        "average_map": scores.average_map,
        **_counts_json(scores.counts),
        "median_delay_s": scores.delay_s(50),
        "p90_delay_s": scores.delay_s(90),
        "classes": {
            name: {
                "ap": by_tiou(scored.ap),
                "average_ap": None if scored.ap is None else float(scored.ap.mean()),
                "threshold": scored.threshold,
                **_counts_json(scored.counts),
            }
            for name, scored in scores.classes.items()
        },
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
    return (
        f"Early warning: {len(starts.waits_s)} of {starts.actions} actions, a median of "
        f"{_number(starts.median_wait_s, '.2f')} s after their start; {starts.in_time} before "
        f"their end.\nFalse starts: {starts.false_starts}, or "
        f"{_number(starts.false_per_hour, '.1f')} an hour."
    )


def starts_json(starts: StartScores) -> dict[str, float | None]:
    return {
        "warned": len(starts.waits_s),
        "warned_before_end": starts.in_time,
        "median_time_to_started_s": starts.median_wait_s,
        "false_starts": starts.false_starts,
        "false_starts_per_hour": starts.false_per_hour,
    }


def _counts_json(counts: Counts) -> dict[str, float | None]:
    return {
        "actions": counts.actions,
        "true_events": counts.true_events,
        "false_events": counts.false_events,
        "precision": counts.precision,
        "recall": counts.recall,
        "false_events_per_hour": counts.false_per_hour,
    }


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def is_scores_file(path: Path) -> bool:
    """Whether `evaluate --output` wrote it."""
    return begins_with(path, rb'{\s+"(map": .*"average_map|average_recall": .*"auc)": ')
