"""Forms that are not read: what each seems to be, and what to export in its place."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from ssn_tf.core.errors import InputError, listing
from ssn_tf.video.discovery import is_video

_TABLE = "Write a table with the columns video, start, end and label."
_BY_ENDING = {
    ".numbers": ("a Numbers document", "Export it as CSV or Excel."),
    ".zip .gz .tgz .7z .rar .tar": ("an archive", "Unpack it, and give what is inside."),
    ".opf": ("a Datavyu project", "Export it as CSV, and give --time_unit=ms."),
    ".odx .vop": ("an Observer project", "Export its observation data as text or Excel."),
    ".arch": ("a Solomon Coder archive", "Export its coding sheet as CSV."),
    ".aup .aup3": ("an Audacity project", "Export its labels."),
    ".textgrid": ("a Praat TextGrid", "Import it into ELAN, and save it as .eaf."),
    ".anvil": ("an ANVIL annotation", "Export it as a table."),
    ".ass .ssa .sbv .ttml": ("subtitles", "Save them as SRT or WebVTT."),
    ".mat .npy .npz .pkl .pickle .h5 .hdf5 .parquet .rds .sav": ("a program's own data", _TABLE),
    ".doc .docx .odt .pdf .rtf .pptx": ("a document", "Put its table into a spreadsheet."),
    ".yaml .yml .jsonl .ndjson .edl .fcpxml": ("in a form that is not read", _TABLE),
}
_BY_CONTENT = {
    r"^Bento annotation file": ("a Bento annotation, a format that is not read", _TABLE),
    r"^Caltech Behavior Annotator": (
        "from the Caltech Behavior Annotator, which is not read",
        _TABLE,
    ),
    r"^scorer\W.*\n(.*\n)?bodyparts": ("DeepLabCut's poses, which hold no actions", _TABLE),
    r"^(?=.*annotation_id)(?=.*lead_time)": ("Label Studio's CSV", "Export it as JSON."),
    r"^(?i:\s*<(!doctype )?html)|office:spreadsheet": (
        "a web page or a spreadsheet's XML",
        "If it is a table, open it in a spreadsheet, and save it as .xlsx or CSV.",
    ),
    r"^\{.*\}\s*\n\{": ("JSON Lines", "Put the lines into one JSON list, or save them as CSV."),
}
_BY_KEY = {
    "results": ("detections", "Give labels here. `detect --output=draft.csv` drafts them."),
    "images": ("COCO's labels of pictures, which hold no times", _TABLE),
    "_via_img_metadata": ("VIA 2's labels of pictures", "Label the videos in VIA 3."),
}


class NotLabels(InputError):
    def __init__(self, path: Path, what: str, remedy: str) -> None:
        super().__init__(f"{path} seems to be {what}. {remedy}")


def refuse_by_ending(path: Path) -> None:
    if is_video(path.name):
        raise NotLabels(path, "a video", "Give its folder as --videos, and its labels here.")
    for endings, told in _BY_ENDING.items():
        if path.suffix.lower() in endings.split():
            raise NotLabels(path, *told)


def refuse_by_content(path: Path, text: str) -> None:
    for pattern, told in _BY_CONTENT.items():
        if re.search(pattern, text[:20_000]):
            raise NotLabels(path, *told)


def other_json(path: Path, content: Any) -> NotLabels:
    first = content[0] if isinstance(content, list) and content else content
    keys = list(first) if isinstance(first, dict) else []
    what = f"JSON with the keys {listing(f'{key:.30}' for key in keys)}" if keys else "other JSON"
    usual = f"{what}, which is not ActivityNet JSON or a known tool's", _TABLE
    return NotLabels(path, *next((_BY_KEY[key] for key in keys if key in _BY_KEY), usual))


def other_xml(path: Path, root: Element) -> NotLabels:
    what = f"XML of <{root.tag.rpartition('}')[2]:.40}>, and not CVAT's, Sportscode's or ELAN's"
    is_voc = root.find(".//bndbox") is not None
    return NotLabels(path, "Pascal VOC's boxes, which hold no times" if is_voc else what, _TABLE)
