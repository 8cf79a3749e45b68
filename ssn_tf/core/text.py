"""Users' names and labels, as they are written into files."""

import re

_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/+-]+(e\d+)?", re.IGNORECASE)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def video_cell(name: str, ending: str) -> str:
    """Its name in any output. One that a spreadsheet would make a number of keeps its ending."""
    return name + ending if _NUMBER_OR_DATE.fullmatch(name) else name


def as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula. The reader of labels takes the apostrophe off."""
    cell = printable(cell).strip()
    return f"'{cell}" if cell.startswith(tuple("=+-@")) else cell
