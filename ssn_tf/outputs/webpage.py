"""Packs the page's modules, its data and its videos into one HTML file that needs no network.

Users' text reaches it only as JSON.
"""

import base64
import graphlib
import hashlib
import importlib.resources
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ssn_tf.core.io import atomic_write, begins_with

_FOLDER = importlib.resources.files(__package__) / "page"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async function|function|const) (\w+))", re.MULTILINE)


def write_page(path: Path, data: Mapping[str, Any], videos: Mapping[int, Path]) -> None:
    """The videos come last, so that the page works while the browser is still reading them."""
    script, style = _script(), (_FOLDER / "style.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
        "media-src blob: file: 'self'"
    )
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>ssn_tf report</title>\n<style>{style}</style>\n<body>\n"
            f'<script type="application/json" id="data">{text}</script>\n'
            f"<script>{script}</script>\n"
        )
        for number, video in videos.items():
            encoded = base64.b64encode(video.read_bytes()).decode()
            file.write(f'<script type="text/plain" id="preview-{number}">{encoded}</script>\n')
        file.write("</body>\n</html>\n")


def is_report(path: Path) -> bool:
    return begins_with(path, rb"<!doctype html>.*Content-Security-Policy.*<title>ssn_tf report<")


def _script() -> str:
    """Each module in a scope of its own, after those that it imports. No two export one name."""
    files = sorted(file.name for file in _FOLDER.iterdir() if file.name.endswith(".js"))
    modules = {name: (_FOLDER / name).read_text("utf-8") for name in files}
    imports = {name: _IMPORT.findall(source) for name, source in modules.items()}
    parts = ['"use strict";']
    for name in graphlib.TopologicalSorter(imports).static_order():
        exported = ", ".join(_EXPORT.findall(modules[name]))
        body = _EXPORT.sub("", _IMPORT.sub("", modules[name]))
        parts.append(f"const {{{exported}}} = (() => {{\n{body}return {{{exported}}};\n}})();")
    return "\n".join(parts)
