"""A row for each start and each stop of an action, as Observer, EthoVision and BORIS write."""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Sequence

from ssn_tf.labels.classes import class_key
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import Row
from ssn_tf.labels.formats.table import Table

START, STOP, POINT = "start", "stop", "point"
_KINDS = {
    **dict.fromkeys(["start", "started", "state start", "begin", "onset", "on"], START),
    **dict.fromkeys(["stop", "stopped", "state stop", "end", "ended", "offset", "off"], STOP),
    **dict.fromkeys(["point", "state point", "point event"], POINT),
}


@dataclasses.dataclass(frozen=True)
class Switch:
    """Its entry starts at the row's time. A `POINT` needs no partner, and may have a length."""

    entry: Entry
    kind: str
    subject: Hashable = None  # Who does it, and in which recording.
    modifiers: Hashable = None


def kind_of(cell: str) -> str:
    if not (kind := _KINDS.get(cell.casefold())):
        raise BadRow(f"'{cell:.80}' is not a start, a stop or a point.")
    return kind


def kind_index(rows: Sequence[Row]) -> int | None:
    """Of the column that says whether a row starts or stops its action."""
    for index in range(max((len(row.cells) for row in rows), default=0)):
        kinds = [_KINDS.get(row[index].casefold()) for row in rows]
        is_plain = not {"on", "off"} & {row[index].casefold() for row in rows}
        if kinds.count(None) < len(kinds) / 2 and (is_plain or _alternates(kinds)):
            return index
    return None


def _alternates(kinds: Sequence[str | None]) -> bool:
    """A row for each frame may say `on` and `off` too, but in runs."""
    return sum(kind != after for kind, after in itertools.pairwise(kinds)) > len(kinds) / 3


def modifier_indices(header: Row | None) -> list[int]:
    """Two bouts of one class may overlap if these columns tell them apart."""
    titles = enumerate(header.cells if header else ())
    return [index for index, title in titles if title.casefold().startswith("modifier")]


def read_switches(table: Table) -> list[Entry]:
    modifiers = modifier_indices(table.header)

    def switch(row: Row, mention: Entry) -> Switch:
        label, kind = table.cell(row, "label"), table.cell(row, "kind")
        if not (label or kind):  # Observer's comments.
            return Switch(mention, POINT)
        start_s = end_s = table.seconds(row, "start", mention.video)
        if (
            kind_of(kind) == START
            and "duration" in table.columns
            and table.has_time(row, "duration")
        ):
            end_s += table.seconds(row, "duration", mention.video)
        entry = mention.spanning(row.place, label, start_s, end_s)
        subject = mention.video, *mention.traits.values(), mention.group, mention.rater
        return Switch(entry, kind_of(kind), subject, tuple(row[index] for index in modifiers))

    return list(paired(table.read(switch), table.context))


def paired(switches: Sequence[Switch], context: Context) -> Iterator[Entry]:
    """Starts and stops pair by subject and class, and by modifiers if the stops have them too."""
    begun = collections.defaultdict[Hashable, collections.deque[Entry]](collections.deque)
    stated = [{each.modifiers for each in switches if each.kind == kind} for kind in (START, STOP)]

    def unstopped(entry: Entry) -> Iterator[Entry]:
        if entry.end_s > entry.start_s:  # Observer can leave the stops out.
            yield entry
        else:
            context.reject(entry.place, f"'{entry.label}' starts, and has no stop.")

    # A stop and a start at one time may come in either order.
    for switch in sorted(switches, key=lambda each: (each.entry.start_s, each.kind == STOP)):
        entry = switch.entry
        modifiers = switch.modifiers if stated[0] == stated[1] else None
        starts = begun[switch.subject, class_key(entry.label or ""), modifiers]
        if switch.kind == POINT:
            yield entry
        elif switch.kind == START:
            starts.append(entry)
        elif not starts:
            context.reject(entry.place, f"'{entry.label}' stops, and has no start.")
        else:
            while len(starts) > 1 and starts[1].start_s < entry.start_s:
                yield from unstopped(starts.popleft())
            yield dataclasses.replace(starts.popleft(), end_s=entry.start_s)
    for starts in begun.values():
        for entry in starts:
            yield from unstopped(entry)
