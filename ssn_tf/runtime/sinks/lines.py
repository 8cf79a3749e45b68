"""JSON Lines, in a file or on standard output."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from ssn_tf.core.progress import print_line
from ssn_tf.runtime.messages import Message
from ssn_tf.runtime.sinks.outbox import Refused


class LinesFile:
    """Appends. The file is opened for each line, so it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()

    def send(self, message: Message) -> None:
        with self._path.open("a+b") as file:
            # A full disk or a power cut may have left half a line, which must not spoil this one.
            file.seek(max(0, file.tell() - 1))
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(start + json.dumps(message.to_json()).encode() + b"\n")

    def close(self) -> None:
        """No file is held open."""


class StandardOutput:
    name = "Standard output"

    def __init__(self, on_broken_pipe: Callable[[], None]) -> None:
        self._on_broken_pipe = on_broken_pipe

    def send(self, message: Message) -> None:
        try:
            print_line(json.dumps(message.to_json()), sys.stdout)
        except BrokenPipeError:
            self._on_broken_pipe()
            raise Refused("its reader has gone") from None

    def close(self) -> None:
        """It is the process's."""
