"""Tells a file's format by its content, and hands it to the reader of that format."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ssn_tf.core.errors import InputError, log
from ssn_tf.core.io import begins_with, decode_text
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats import (
    activitynet,
    boris,
    cvat,
    label_studio,
    sportscode,
    subtitles,
    unread,
    via,
)
from ssn_tf.labels.formats.cells import record_sheet, text_sheets
from ssn_tf.labels.formats.elan import read_eaf
from ssn_tf.labels.formats.sheets import read_sheets
from ssn_tf.labels.formats.workbook import workbook_sheets

# Of the files that are read in a folder.
ENDINGS = ".csv .tsv .tab .txt .xlsx .xlsm .xlsb .xls .ods .json .boris .eaf .xml .srt .vtt".split()  # noqa: SIM905

_JSON_READERS = (
    (activitynet.is_activitynet, activitynet.read_activitynet),
    (boris.is_project, boris.read_project),
    (via.is_project, via.read_project),
    (label_studio.is_label_studio, label_studio.read_label_studio),
)
_ZIP_OR_OLE = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_XML = re.compile(r"\s*<(\?xml|!|[\w:]+(\s[^>]*)?>\s*<(?=(?s:.){0,9999}?(</|/>)))")


def read_file(path: Path, context: Context) -> list[Entry]:
    unread.refuse_by_ending(path)
    if begins_with(path, _ZIP_OR_OLE):
        return read_sheets(workbook_sheets(path, context.options), context)
    if (ending := path.suffix.lower()) == ".eaf":
        return read_eaf(path, context)
    text, encoding = decode_text(path, context.options.encoding)
    if not (encoding.startswith("utf") or text.isascii() or context.options.encoding):
        sample = next(word for word in re.split(r"[\s,;]", text) if not word.isascii())
        log.warning(
            f"{path} is not Unicode, and was read as {encoding}. If '{sample:.40}' is garbled, "
            "give --encoding."
        )
    unread.refuse_by_content(path, text)
    try:
        if text.strip() and (ending in (".json", ".boris") or _JSON.match(text)):
            return _read_json(text, path, context)
        if text.strip() and (ending == ".xml" or _XML.match(text)):
            return _read_xml(text, path, context)
        if ending in (".srt", ".vtt") or subtitles.has_cues(text):
            return subtitles.read_subtitles(text, path, context)
        if via.is_export(text):
            return via.read_export(text, path, context)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        lack = (
            f"it lacks {error}" if isinstance(error, KeyError) else "a field is of the wrong kind"
        )
        raise InputError(
            f"{path} is not as its program writes it: {lack}. Export it again, as docs/labels.md "
            "says."
        ) from error
    entries = read_sheets(text_sheets(path, text), context)
    if context.tables and context.tables[-1].sheet.path == path:  # It may change during a training.
        context.texts[path] = text, encoding, path.read_bytes()
    return entries


def _read_json(text: str, path: Path, context: Context) -> list[Entry]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if key in fields and fields[key] != value:
                raise InputError(f"{path} has two entries '{key}' side by side. Join them.")
            fields[key] = value
        return fields

    try:
        content = json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    for is_its, read in _JSON_READERS:
        if is_its(content):
            return read(content, path, context)
    if sheet := record_sheet(path, content):
        return read_sheets([sheet], context)
    raise unread.other_json(path, content)


def _read_xml(text: str, path: Path, context: Context) -> list[Entry]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}. Export it again.") from error
    if root.tag == "ANNOTATION_DOCUMENT":
        return read_eaf(path, context)
    if cvat.is_cvat(root):
        return cvat.read_cvat(root, path, context)
    if sportscode.is_sportscode(root):
        return sportscode.read_sportscode(root, path, context)
    raise unread.other_xml(path, root)
