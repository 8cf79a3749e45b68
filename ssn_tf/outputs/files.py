"""Names the outputs, and keeps them from replacing anyone's work."""

import contextlib
import json
import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.io import fingerprint, sha256

Overwrite = Annotated[
    bool, "Replaces any file but an input. Otherwise, only our own outputs that nobody would edit."
]

_LONGEST_BYTES = 200
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # On Windows.


def safe_name(text: str, marks: str = " .-") -> str:
    """One part of a path, which is no flag and no hidden file. Other texts give other names."""
    kept = "".join(
        character if unicodedata.category(character)[0] in "LMN" or character in marks else "_"
        for character in text
    )
    kept = kept.encode()[:_LONGEST_BYTES].decode(errors="ignore").lstrip(" .-").rstrip(" .")
    if kept and kept == text and not _RESERVED.match(kept):
        return kept
    return f"{kept.replace('.', '_')}~{fingerprint(text)[:6]}"


def below(folder: Path, video: str) -> Path:
    """A video's name keeps its folders, and the punctuation that any file system takes."""
    return folder.joinpath(*(safe_name(part, " .-,()[]+@#&'=!") for part in video.split("/")))


def path_for(video: str, target: Path, suffix: str, count: int) -> Path:
    """`target` itself, if it is such a file and there is one video. Or else a file in a folder."""
    is_file = target.suffix.lower() == suffix
    if is_file and count == 1:
        return target
    return Path(f"{below(target.with_suffix('') if is_file else target, video)}{suffix}")


def check_place(flag: str, output: Path, suffixes: Sequence[str] = ()) -> None:
    """Refuses, before any work is done, a file that could not be written."""
    require(
        not suffixes or output.suffix.lower() in suffixes,
        f"--{flag}={output} must end in {' or '.join(suffixes)}.",
    )
    require(not output.is_dir(), f"--{flag}={output} is a folder. Give a file's name.")
    _check_writable(output)


def check_replaceable(
    outputs: Mapping[Path, Callable[[Path], bool]], inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """The one rule for every output, which is checked before any work is done.

    An input is never replaced. Without `overwrite`, another file is replaced only if it passes its
    test: it is our own earlier output of the same kind, which nobody would have edited.
    """
    taken = [path for path in outputs if path.exists()]
    read = {_file_id(path) for path in inputs if taken and path and path.exists()}
    if clashes := [path for path in taken if _file_id(path) in read]:
        raise InputError(f"{listing(clashes, 3)} would replace an input. Give another name.")
    for path in outputs:
        require(not path.is_dir(), f"{path} is a folder, where a file would be written.")
        _check_writable(path)
    if not overwrite and (kept := [path for path in taken if not outputs[path](path)]):
        raise InputError(
            f"{listing(kept, 3)} would be replaced, and may hold someone's work. Give another "
            "name, or add --overwrite."
        )


def _check_writable(output: Path) -> None:
    folder = next(path for path in output.absolute().parents if path.exists())
    require(folder.is_dir() and os.access(folder, os.W_OK), f"{folder} is not a writable folder.")


def _file_id(path: Path) -> tuple[int, int]:
    """The same through any link, and in any letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino


class Journal:
    """A hidden file of JSON lines beside the output. It is removed once the output is whole."""

    def __init__(self, output: Path) -> None:
        output = output.absolute()
        self._path = output.parent / f".ssn_tf-{fingerprint(output.name)[:8]}.partial"
        self.folder = self._path.with_suffix(".parts")  # For what other processes hand over.
        self._entries: dict[str, Any] = {}
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else ():
            with contextlib.suppress(ValueError):  # A power cut may have left half a line.
                self._entries |= json.loads(line)

    def get(self, key: str) -> Any:
        return self._entries.pop(key, None)

    def add(self, key: str, entry: object) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps({key: entry}))

    def note_written(self, paths: Iterable[Path]) -> None:
        for path in filter(Path.is_file, paths):
            self.add(sha256(path), True)

    def has_written(self, path: Path) -> bool:
        """Whether this is a partial output that nobody has changed since."""
        return bool(self._entries) and sha256(path) in self._entries

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
