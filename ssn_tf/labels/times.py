"""Times as people type them in a table: 75.5, 75,5, 1:15.5, 00:01:15,500, 75.5 s, 75500 ms."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable

from ssn_tf.core.errors import InputError

UNITS_S = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
}

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_HOURS = re.compile(r"\d+h\d+min")  # What a spreadsheet makes of 1:15.
_NUMBER = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?)([a-z]*)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")
_SPACING = re.compile(r"[\s'\u2019]")


@dataclasses.dataclass(frozen=True)
class TimeReader:
    mark: str | None  # For decimals, if one table's cells agree on it.

    @classmethod
    def for_cells(cls, cells: Iterable[str], separator: str | None) -> "TimeReader":
        """Spreadsheets separate with semicolons where they write decimal commas."""
        return cls(_decimal_mark(cells, usual="," if separator == ";" else None))

    def seconds(self, cell: str, unit_s: float, what: str) -> float:
        try:
            return parse_time_s(cell, unit_s, self.mark)
        except ValueError as error:
            raise InputError(f"{what} '{cell[:80]}' {error}.") from error


def _decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """Which of "." and "," marks decimals in these cells, or None if they do not agree on one.

    A cell such as 1,234 says nothing. If no cell says more, `usual` decides.
    """
    marks, unsure = set(), set()
    for cell in cells:
        if match := _NUMBER.fullmatch(_tidy(cell)):
            found = re.findall("[.,]", match[1])
            if len(set(found)) == 1 and _THOUSANDS.fullmatch(match[1]):
                unsure.add(found[0])
            else:
                marks.update(found[-1:])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return usual if unsure == {","} else "." if "," not in unsure else None


def parse_time_s(cell: str, unit_s: float, mark: str | None) -> float:
    """Seconds from a cell whose column is in `unit_s`. The ValueError says what is wrong."""
    text = _tidy(cell)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return round(int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", ".")), 9)
    if _HOURS.fullmatch(text):
        raise ValueError("may have been meant as minutes and seconds. Type it like 0:01:15")
    match = _NUMBER.fullmatch(text)
    if not match or match[2] not in ("", *UNITS_S):
        raise ValueError("is not a time. Write seconds (75.5) or a clock time (1:15.5)")
    number = match[1]
    if mark is None and "," in number and _THOUSANDS.fullmatch(number):
        raise ValueError("may have a decimal or a thousands comma. Write decimals with a point")
    mark = mark or ("," if "," in number else ".")
    whole, _, fraction = number.partition(mark)
    if _THOUSANDS.fullmatch(whole):
        whole = re.sub("[.,]", "", whole)
    try:
        value = float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        raise ValueError("is not a number. Write it like 1075.5") from None
    return round(value * UNITS_S.get(match[2], unit_s), 9)


def _tidy(cell: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", cell)).lower().replace("\u2212", "-")
