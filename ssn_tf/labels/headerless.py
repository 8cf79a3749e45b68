"""Tells the columns of a table without a header: Audacity's labels, and ELAN's text."""

import contextlib
import math
from collections.abc import Sequence

from ssn_tf.core.errors import require
from ssn_tf.labels.columns import FLAGGED, Column, column
from ssn_tf.labels.hints import LabelHints
from ssn_tf.labels.sheets import Row
from ssn_tf.labels.times import parse_time_s
from ssn_tf.video.library import is_video


def is_frequency_range(row: Row) -> bool:
    """Audacity gives one a line of its own, under its label."""
    return row[0] == "\\"


def guess_columns(rows: Sequence[Row], hints: LabelHints) -> dict[str, Column] | None:
    """None unless every row has times in the same columns."""
    width = max(len(row.cells) for row in rows)
    times = [index for index in range(width) if all(_time(row[index]) is not None for row in rows)]
    found = {
        role: int(hint) - 1 for role in FLAGGED if (hint := hints.column(role) or "").isdecimal()
    }
    if len(times) < 2 or not all(0 <= index < width for index in found.values()):
        return None
    if not found.keys() >= {"start", "end", "label"}:
        found = _layout(rows, times, width, hints) | found
    return {role: column(index, f"column {index + 1}", hints) for role, index in found.items()}


def _layout(rows: Sequence[Row], times: list[int], width: int, hints: LabelHints) -> dict[str, int]:
    if times[:2] == [0, 1] and width <= 3:  # Audacity.
        return {"start": 0, "end": 1, "label": 2}
    if (
        times[:2] == [1, 2]
        and width == 4
        and (hints.video_column or all(is_video(row[0]) for row in rows))
    ):
        return {"video": 0, "start": 1, "end": 2, "label": 3}
    # ELAN: the tier, perhaps a participant, then start, end and duration in one to three spellings.
    first, spellings = times[0], max(1, len(times) // 3)
    start, end, duration = (first + number * spellings for number in range(3))
    is_elan = (
        first > 0 and duration in times and all(_adds_up(row, start, end, duration) for row in rows)
    )
    require(
        is_elan,
        f"{rows[0].place} has no header, and its columns could be read in several ways. Add the "
        "header video,start,end,label, or number them from 1 with --video_column (unless the file "
        "is named after its video), --start_column, --end_column and --label_column.",
    )
    require(
        hints.time_unit or not all(row[start].isdecimal() and row[end].isdecimal() for row in rows),
        f"{rows[0].place} has no header, and its times are whole numbers. Give --time_unit.",
    )
    return {"tier": 0, "start": start, "end": end, "label": first + 3 * spellings}


def _adds_up(row: Row, *indices: int) -> bool:
    start, end, duration = (_time(row[index]) or 0 for index in indices)
    return math.isclose(end - start, duration, abs_tol=0.0021)


def _time(cell: str) -> float | None:
    with contextlib.suppress(ValueError):
        return parse_time_s(cell, 1, "," if "," in cell else ".")
    return None
