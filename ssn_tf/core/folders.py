"""Keeps the names of a user's folders out of the files that are passed on.

A path from an output to a video is shown only if it stays below the output's folder, or names just
one folder outside it, as ../../videos/a.mp4 does. It is never shown if it names a home folder.
"""

import contextlib
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ssn_tf.core.io import fingerprint

_HOMES = ("home", "users")  # The folders in which Linux, macOS and Windows keep each user's own.
_VEILED = re.compile(r"~[\da-f]{8}")

_given: set[str] = set()  # Folders, each with a separator after it.


def link(file: Path, folder: Path, video: str) -> str | None:
    """The path from `folder` to the file of that video, unless it would show too much."""
    if not (way := _way(file, folder)):
        return None
    # The folders in the video's own name are shown in any case.
    folders = Path(os.path.abspath(file)).parents  # noqa: PTH100
    named = folders[video.count("/") : len(way) - way.count("..") - 1]
    is_near = way[0] != ".." or len(named) <= 1
    has_home = any(each == Path.home() or each.parent.name.lower() in _HOMES for each in named)
    return "/".join(way) if is_near and not has_home else None


def veiled(file: Path, folder: Path, video: str) -> str:
    """The `link`, or else a path with a hash for each folder's name, for `unveiled` to follow."""
    if shown := link(file, folder, video):
        return shown
    if way := _way(file, folder):
        return "/".join([*map(_veil, way[:-1]), file.name])
    drive, rest = os.path.splitdrive(os.path.abspath(file))  # noqa: PTH100
    root = drive if drive.endswith(":") else _veil(drive)  # A server has a name too.
    return "/".join([root, *map(_veil, rest.split(os.path.sep)[1:-1]), file.name])


def unveiled(paths: Mapping[str, str], folder: Path) -> dict[str, Path]:
    """A folder that is not there keeps its hash."""

    @functools.cache
    def names_in(parent: Path) -> dict[str, str]:
        with contextlib.suppress(OSError):
            return {_veil(each.name): each.name for each in parent.iterdir()}
        return {}

    def follow(text: str) -> Path:
        path = folder
        for part in Path(text).parts:
            path /= names_in(path).get(part, part) if _VEILED.fullmatch(part) else part
        return path

    return {video: follow(text) for video, text in paths.items()}


def remember_folders(path: Path) -> None:
    """Notes those of a path that the user gave, since no message shows where a path begins."""
    for spelt in (path, path.absolute()):
        folders = (spelt, spelt.parent) if os.path.isdir(spelt) else (spelt.parent,)  # noqa: PTH112
        _given.update(f"{folder}{os.sep}" for folder in folders if folder.name)


def without_folders(message: str) -> str:
    for folder in sorted((each for each in _given if each in message), key=len, reverse=True):
        message = re.sub(rf"(?<![\w/\\.]){re.escape(folder)}", "", message)
    return message


def _way(file: Path, folder: Path) -> list[str] | None:
    try:
        return os.path.relpath(file, folder).split(os.path.sep)
    except ValueError:  # On Windows, no way leads from one drive to another.
        return None


def _veil(name: str) -> str:
    return name if name == ".." else f"~{fingerprint(name)[:8]}"
