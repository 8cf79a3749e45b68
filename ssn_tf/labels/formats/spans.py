"""A table with a row an action: its start, its end or duration, and its label."""

import itertools

from ssn_tf.core.errors import log
from ssn_tf.labels.classes import background_labels
from ssn_tf.labels.context import BadRow
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import NOTHING, Row
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.times import FRAMES, counts_frames


def read_spans(table: Table) -> list[Entry]:
    options = table.context.options
    closing = "end" if "end" in table.columns else "duration"
    unit = table.columns[closing][0].unit

    def entry(row: Row, mention: Entry) -> Entry:
        label, video = table.cell(row, "label") or table.cell(row, "tier"), mention.video
        if not (table.has_time(row, "start") or table.has_time(row, closing)) and (
            label.lower() in NOTHING or background_labels([label], options.background)
        ):
            return mention
        start_s = table.seconds(row, "start", video)
        if options.point_length_s and not table.has_time(row, closing):
            return mention.spanning(row.place, label, start_s, start_s)
        if not table.has_time(row, closing):
            raise BadRow(f"it has no {closing}. If it marks a moment, give --point_length_s.")
        end_s, is_counted = (
            table.seconds(row, closing, video),
            counts_frames(table.cell(row, closing), unit),
        )
        if closing == "duration" and is_counted:
            clock = table.clock(row, video)
            end_s = clock.later_s(start_s, end_s * clock.fps)
        elif closing == "duration":
            end_s += start_s
        elif options.inclusive_end and is_counted:
            end_s = table.clock(row, video).later_s(end_s, 1)
        return mention.spanning(row.place, label, start_s, end_s)

    if options.tiers and "tier" in table.columns:
        table.rows = [row for row in table.rows if table.cell(row, "tier") in options.tiers]
    if closing == "end" and unit == FRAMES and not options.inclusive_end:
        _notice_inclusive_ends(table)
    table.context.tables.append(table)
    return table.read(entry)


def _notice_inclusive_ends(table: Table) -> None:
    pairs = [
        (table.cell(a, "end"), table.cell(b, "start")) for a, b in itertools.pairwise(table.rows)
    ]
    steps = [
        int(start) - int(end) for end, start in pairs if (end + start).isdecimal() and end and start
    ]
    if steps.count(1) > len(steps) / 2:
        log.warning(
            f"{table.sheet.path}: most actions start one frame after the last one's end. If an end "
            "is an action's last frame, give --inclusive_end."
        )
