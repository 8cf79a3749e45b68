"""Times as people and programs write them, in any format."""

import contextlib
import dataclasses
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

from ssn_tf.labels.context import BadRow
from ssn_tf.video.frame_clock import FrameClock

Clocking = Callable[[], FrameClock] | None  # Asked only if a time counts frames.

FRAMES = "frames"
UNITS_S = {"h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6}
UNIT_WORDS = {
    word: unit
    for unit, words in {
        "h": "h hh hr hrs hour hours",
        "min": "m mm min mins minute minutes",
        "s": "s ss sf sec secs second seconds",
        "ms": "ms sss mmm fff msec msecs millis millisec millisecond milliseconds",
        "us": "us \u03bcs usec micros microsecond microseconds",
        FRAMES: "f ff fr frm frms frame frames",
    }.items()
    for word in words.split()
}
# Follows a workbook's time that may have been typed as minutes and seconds.
TAKEN_FOR_HOURS = "(h:mm)"

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_TIMECODE = re.compile(r"(\d+)[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{1,3})")
_NUMBER = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?)([^\W\d]*)")
_PART = r"(\d+(?:[.,]\d+)?)"
_SPELT_OUT = re.compile(
    rf"(?:(\d+)h[a-z]*)?(?:(\d+)(?:m|min[a-z]*|'))?(?:{_PART}(s[a-z]*|\"|'')?)?"
)
_TIME_OF_DAY = re.compile(r"\d+[-/.]\d+[-/.]\d+.*\d:\d\d.*|[\d:.]+[ap]\.?m\.?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")
_SPACING = re.compile(r"(?<=\d)[\s'](?=\d{3}(?!\d))|(?<!\d)\s|\s(?!\d)")
_SIGNS = str.maketrans("\u2212\u2019\u2032\u201d", "-''\"")


@dataclasses.dataclass(frozen=True)
class TimeReader:
    """Reads the times of one file, whose cells explain each other."""

    mark: str | None = None  # For decimals, if the cells agree on it.
    has_added_zeros: bool = False  # A spreadsheet has made 24:05:00 of 24:05.

    @classmethod
    def for_cells(
        cls, cells: Iterable[str], separator: str | None, units: Collection[str | None] = ("s",)
    ) -> "TimeReader":
        texts = {_squeezed(cell) for cell in cells}
        clocks = [clock for text in texts if (clock := _CLOCK.fullmatch(text))]
        long = [clock for clock in clocks if clock[1]]
        is_past_a_day = len(long) < len(clocks) and all(int(clock[1]) >= 24 for clock in long)
        has_added_zeros = all(clock[3] == "00" for clock in long) and (
            is_past_a_day or "mm:ss" in units
        )
        return cls(_decimal_mark(texts, separator, units), has_added_zeros)

    def seconds(self, cell: object, what: str, unit: str = "s", clock: Clocking = None) -> float:
        """`unit` is that of a plain number. A value from JSON may be a number already."""
        try:
            is_plain = type(cell) in (int, float) and unit == "s"
            return float(str(cell)) if is_plain else round(self._parse(str(cell), unit, clock), 9)
        except (ValueError, OverflowError) as error:
            raise BadRow(f"the {what} '{cell!s:.80}' {error}.") from error

    def _parse(self, cell: str, unit: str, clock: Clocking) -> float:
        text = _squeezed(cell)
        text = text.removeprefix("0days")  # As pandas writes a length of time.
        if text.endswith(TAKEN_FOR_HOURS):
            text = text.removesuffix(TAKEN_FOR_HOURS)
            if not unit.startswith(("h", "mm")):
                raise ValueError(
                    "may have been typed as minutes and seconds, which a spreadsheet takes for "
                    "hours. Give --time_unit=mm:ss or --time_unit=hh:mm"
                )
            unit = "hh:mm" if unit.startswith("h") else unit
        if unit == "hh:mm:ss" and text.count(".") >= 2:
            text = text.replace(".", ":", 2)
        if unit.startswith("mm:ss:") and text.count(":") == 2:
            text = f"0:{text}" if unit == "mm:ss:ff" else ".".join(text.rsplit(":", 1))
        if timecode := _TIMECODE.fullmatch(text):
            return _timecode_s(timecode, clock)
        if hms := _CLOCK.fullmatch(text):
            hours, minutes, seconds = (float(part.replace(",", ".")) for part in hms.groups("0"))
            time_s = hours * 3600 + minutes * 60 + seconds
            if hms[1]:
                return time_s / 60 if self.has_added_zeros else time_s
            return time_s * 60 if unit in ("h", "hh:mm") else time_s
        if (match := _NUMBER.fullmatch(text)) and match[2] in ("", *UNIT_WORDS):
            return _in_seconds(self._number(match[1]), UNIT_WORDS.get(match[2], unit), clock)
        if text and (parts := _SPELT_OUT.fullmatch(text)) and (parts[2] or parts[4]):
            hours, minutes, seconds = (float(p.replace(",", ".")) for p in parts.groups("0")[:3])
            return hours * 3600 + minutes * 60 + seconds
        if _TIME_OF_DAY.fullmatch(text):
            raise ValueError("is a date or a time of day. Count from the video's first frame")
        raise ValueError("is not a time. Write seconds (75.5) or a clock time (1:15.5)")

    def _number(self, text: str) -> float:
        if self.mark is None and "," in text and _THOUSANDS.fullmatch(text):
            raise ValueError("may have a decimal or a thousands comma. Write decimals with a point")
        whole, _, fraction = text.partition(self.mark or ("," if "," in text else "."))
        if _THOUSANDS.fullmatch(whole):
            whole = re.sub("[.,]", "", whole)
        try:
            return float(f"{whole}.{fraction}" if fraction else whole)
        except ValueError:
            raise ValueError("is not a number. Write it like 1075.5") from None


def rough_time_s(cell: str) -> float | None:
    """Enough to tell a column of times, before its unit and its decimal mark are known."""
    reader = TimeReader("," if "," in cell else ".")
    with contextlib.suppress(BadRow):
        return reader.seconds(
            cell.removesuffix(TAKEN_FOR_HOURS), "time", "s", lambda: FrameClock(60)
        )
    return None


def is_timecode(cell: str) -> bool:
    timecode = _TIMECODE.fullmatch(_squeezed(cell))
    return bool(timecode and len(timecode[5]) < 3)


def counts_frames(cell: str, unit: str | None) -> bool:
    if _TIMECODE.fullmatch(text := _squeezed(cell)) or unit == "mm:ss:ff":
        return True
    number = _NUMBER.fullmatch(text)
    return bool(number and UNIT_WORDS.get(number[2], unit) == FRAMES)


def is_plain_number(cell: str) -> bool:
    number = _NUMBER.fullmatch(_squeezed(cell))
    return bool(number and not number[2])


def _in_seconds(number: float, unit: str, clock: Clocking) -> float:
    if unit in UNITS_S:
        return number * UNITS_S[unit]
    if unit == FRAMES:
        return _required(clock).start_s(number)
    if unit == "mm.ss" and (seconds := round(number % 1 * 100, 6)) < 60:
        return math.floor(number) * 60 + seconds
    if number == 0 or (unit.endswith(":ss") and number in range(60)):
        return number
    raise ValueError(f"is not written as {unit}. Mend it, or give --time_unit")


def _timecode_s(timecode: re.Match[str], clock: Clocking) -> float:
    """SMPTE timecode numbers frames at the nearest whole rate. A semicolon marks drop-frame."""
    hours, minutes, seconds, frame = (int(timecode[group]) for group in (1, 2, 3, 5))
    minutes += hours * 60
    if len(timecode[5]) == 3:  # Some players part the milliseconds with a colon too.
        return minutes * 60 + seconds + frame / 1000
    nominal = round(rate := _required(clock).fps)
    if frame >= nominal:
        raise ValueError(f"is no timecode at {rate:g} frames a second. Give --label_fps")
    frame += (minutes * 60 + seconds) * nominal
    if timecode[4] == ";" and nominal in (30, 60):
        # Each minute but every tenth leaves out its first 2 or 4 numbers, to keep to the clock.
        return (frame - nominal // 15 * (minutes - minutes // 10)) / (nominal / 1.001)
    return frame / rate


def _required(clock: Clocking) -> FrameClock:
    if not clock:
        raise ValueError("counts frames, where seconds are needed")
    return clock()


def _decimal_mark(
    texts: Iterable[str], separator: str | None, units: Collection[str | None]
) -> str | None:
    """Which of "." and "," marks decimals in these cells, or None if they do not agree on one."""
    marks, unsure = set(), set()
    numbers = [match[1] for text in texts if (match := _NUMBER.fullmatch(text))]
    for number in numbers:
        found = re.findall("[.,]", number)
        if len(set(found)) == 1 and _THOUSANDS.fullmatch(number):
            unsure.add(found[0])  # A cell such as 1,234 says nothing.
        else:
            marks.update(found[-1:])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    if len(unsure) == 1 and {*units} <= {FRAMES, "ms", "us"}:  # These are counted in whole numbers.
        is_padded = separator != ";" and all(number.endswith(".000") for number in numbers)
        return "," if "." in unsure and not is_padded else "."
    if "," in unsure:  # Spreadsheets separate with semicolons where they write decimal commas.
        return "," if unsure == {","} and separator == ";" else None
    return "."


@functools.lru_cache(16)  # Each cell is looked at several times in a row.
def _squeezed(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).lower().translate(_SIGNS)
    return _SPACING.sub("", " ".join(text.split()))
