"""Keeps a local working folder and a remote run alike. Features are mapped, so they stay local."""

import dataclasses
import os
from pathlib import Path

from ssn_tf.core.files import fingerprint
from ssn_tf.core.remote import RemotePath
from ssn_tf.model import run_files

# Each of these says that other files are whole, so it is sent after them.
_LAST = ("checkpoint", run_files.MANIFEST)
_NOT_MIRRORED = (run_files.FEATURES, "shards")


def working_folder(*purpose: object) -> Path:
    """The same after a restart, so that its features need not be made again."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "ssn_tf" / fingerprint(*purpose)


@dataclasses.dataclass
class Mirror:
    remote: RemotePath
    local: Path
    _sent: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)

    def pull(self) -> None:
        """Takes only what a run has: whatever else lies there is neither fetched nor removed."""
        for name in self._versions():
            (self.local / name).unlink()
        ours = {*run_files.ALL, *run_files.WORK} - {*_NOT_MIRRORED}
        for name in self.remote.files():
            parts = name.split("/")
            if parts[0] in ours and ".." not in parts:
                (self.remote / name).download(self.local / name)
        self._sent = self._versions()

    def push(self) -> None:
        versions = self._versions()
        gone = sorted(self._sent.keys() - versions.keys())
        if run_files.MANIFEST in gone:  # First, since the run is no longer finished.
            (self.remote / run_files.MANIFEST).unlink(missing_ok=True)
        changed = [name for name, own in versions.items() if self._sent.get(name) != own]
        changed.sort(key=lambda name: (name == run_files.MANIFEST, Path(name).name in _LAST))
        for name in changed:
            (self.remote / name).upload(self.local / name)
        for name in gone:
            (self.remote / name).unlink(missing_ok=True)
        self._sent = versions

    def _versions(self) -> dict[str, tuple[int, int]]:
        versions = {}
        for path in self.local.rglob("*"):
            name = path.relative_to(self.local)
            if path.is_file() and name.parts[0] not in _NOT_MIRRORED:
                versions[name.as_posix()] = (path.stat().st_size, path.stat().st_mtime_ns)
        return versions
