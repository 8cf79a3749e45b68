"""The sheets of a workbook from Excel or LibreOffice, with each cell as text."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Container
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, SheetVisibleEnum, load_workbook

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.io import LARGEST_MB, check_size
from ssn_tf.labels.formats.cells import Row, Sheet, tidy
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.times import TAKEN_FOR_HOURS

_MOST_COLUMNS = 256
_DAY = datetime.timedelta(days=1)
_DAY_0 = datetime.datetime(1899, 12, 31)
_HOURS_AND_MINUTES = "18", "20"  # Of the number formats that .xlsx has built in.


def workbook_sheets(path: Path, options: LabelOptions) -> list[Sheet]:
    check_size(path)
    wanted = options.sheet
    try:
        without_seconds = _shown_without_seconds(path) if zipfile.is_zipfile(path) else None
        if options.time_unit == "mm:ss":  # Then the values decide, whatever the formats show.
            without_seconds = without_seconds or None
        with path.open("rb") as file, load_workbook(file) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = book.sheet_names
            if wanted:
                shown = [name for name in names if name.casefold() == wanted.casefold()]
                require(shown, f"{path} has no sheet '{wanted}'. It has {listing(names)}.")
            elif hidden := [name for name in names if name not in shown]:
                log.info(f"{path}: the hidden sheets {listing(hidden)} are not read. See --sheet.")
            with warnings.catch_warnings():  # It asks for an argument that Python 3.10's lacks.
                warnings.simplefilter("ignore", DeprecationWarning)
                pages = map(book.get_sheet_by_name, shown)
                return [_sheet(path, page, without_seconds) for page in pages]
    except (CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, ValueError) as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error!s:.100}). Take off any password, "
            "and save it again as .xlsx or CSV."
        ) from error


def _shown_without_seconds(path: Path) -> set[datetime.timedelta] | None:
    """Typed as 1:15, a time is stored as 75 minutes, and only its format shows how it was typed.

    The library gives no formats, so they are looked up here. None unless the file is an .xlsx.
    """
    with zipfile.ZipFile(path) as archive:
        size_mb = sum(member.file_size for member in archive.infolist()) / 1e6
        require(size_mb <= LARGEST_MB, f"{path} unpacks to over {LARGEST_MB} MB, the limit.")
        if "xl/styles.xml" not in archive.namelist():
            return None
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
        formats = {*_HOURS_AND_MINUTES} | {
            each.get("numFmtId")
            for each in styles.iterfind(".//{*}numFmt")
            if re.search(r"h\]?\\?[:.]m+(?![m\\:.])", each.get("formatCode", ""), re.IGNORECASE)
        }
        numbered = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        chosen = "|".join(str(number) for number, xf in numbered if xf.get("numFmtId") in formats)
        cell = re.compile(
            rf'<c\b[^<>]* s="(?:{chosen})"[^<>]*>(?:<f.*?>)?<v>([\d.]{{1,30}}(?:E-\d)?)<'
        )
        pages = [name for name in archive.namelist() if chosen and "worksheets/" in name]
        texts = (archive.read(page).decode(errors="replace") for page in pages)
        days = {float(day) for text in texts for day in cell.findall(text)}
    return {datetime.timedelta(seconds=round(day * 86_400)) for day in days if day < 100}


def _sheet(path: Path, page: CalamineSheet, doubtful: set[datetime.timedelta] | None) -> Sheet:
    blank = [""] * (page.start[1] if page.start else 0)  # The rows begin at the first used column.
    values = {
        number: list(map(_value, [*blank, *raw][:_MOST_COLUMNS]))
        for number, raw in enumerate(page.iter_rows() if page.start else (), 1)
        if raw.count("") < len(raw)
    }
    times = {value for row in values.values() for value in row if type(value) is datetime.timedelta}
    whole = {time for time in times if time and time.total_seconds() % 60 == 0}
    if doubtful is None:
        doubtful = whole if all(time in whole for time in times if time) else set()
    # Typed as 25:10, a time is even shown with seconds.
    doubtful = whole & doubtful | {time for time in whole if time >= _DAY}
    rows = [
        Row(f"{path}, sheet '{page.name}', row {number}", number, cells)
        for number, row in values.items()
        if any(cells := tidy(_text(value, doubtful) for value in row))
    ]
    return Sheet.of(path, rows, page.name)


def _value(value: object) -> object:
    """Any length of time as a timedelta. One of over a day may come as a date in January 1900."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_DAY_0, value)
    if isinstance(value, datetime.datetime) and value.year <= 1900:
        value = value - _DAY_0
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(seconds=round(value.total_seconds(), 3))
    return value


def _text(value: object, doubtful: Container[datetime.timedelta]) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        if value in doubtful:
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f} {TAKEN_FOR_HOURS}"
        # With decimals, so that a whole minute is not taken for the zeros that Excel adds.
        fraction = f"{seconds:06.3f}" if seconds % 1 or not seconds else f"{seconds:02.0f}"
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{fraction}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)
