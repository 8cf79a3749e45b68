"""What `detect` has finished so far, on disk, so that the same command can go on from there."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ssn_tf.core.files import fingerprint, sha256


class Journal:
    """A hidden file of JSON lines beside the output. It is removed once the output is whole."""

    def __init__(self, output: Path) -> None:
        output = output.absolute()
        self._path = output.parent / f".ssn_tf-{fingerprint(output.name)[:8]}.partial"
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
