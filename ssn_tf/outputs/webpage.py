"""Packs a page's modules, its data and its videos into one HTML file that needs no other.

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


def page(title: str, module: str, data: Mapping[str, Any], sources: str) -> str:
    """Runs `module`, and leaves the body open. `sources` says what else it may load."""
    script, style = _script(module), (_FOLDER / "style.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; {sources}"
    )
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{style}</style>\n<body>\n"
        f'<script type="application/json" id="data">{text}</script>\n'
        f"<script>{script}</script>\n"
    )


def write_page(path: Path, data: Mapping[str, Any], videos: Mapping[int, Path]) -> None:
    """The report. Its videos come last, so that it works while they are still being read."""
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(page("ssn_tf report", "main.js", data, "media-src blob: file: 'self'"))
        for number, video in videos.items():
            encoded = base64.b64encode(video.read_bytes()).decode()
            file.write(f'<script type="text/plain" id="preview-{number}">{encoded}</script>\n')
        file.write("</body>\n</html>\n")


def is_report(path: Path) -> bool:
    return begins_with(path, rb"<!doctype html>.*Content-Security-Policy.*<title>ssn_tf report<")


def _script(entry: str) -> str:
    """Each module in a scope of its own, after those that it imports. No two export one name."""
    modules, imports, needed = dict[str, str](), dict[str, list[str]](), [entry]
    for name in needed:
        if name not in modules:
            modules[name] = (_FOLDER / name).read_text("utf-8")
            imports[name] = _IMPORT.findall(modules[name])
            needed += imports[name]
    parts = ['"use strict";']
    for name in graphlib.TopologicalSorter(imports).static_order():
        exported = ", ".join(_EXPORT.findall(modules[name]))
        body = _EXPORT.sub("", _IMPORT.sub("", modules[name]))
        parts.append(f"const {{{exported}}} = (() => {{\n{body}return {{{exported}}};\n}})();")
    return "\n".join(parts)
