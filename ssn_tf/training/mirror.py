"""Keeps a local working folder and a remote run alike. Features are mapped, so they stay local."""

import contextlib
import dataclasses
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from ssn_tf.core.errors import require
from ssn_tf.core.files import fingerprint, write_text
from ssn_tf.core.remote import RemotePath
from ssn_tf.model import run_files

# Each of these says that other files are whole, so it is sent after them.
_LAST = ("checkpoint", run_files.MANIFEST)
_NOT_MIRRORED = (run_files.FEATURES, "shards", run_files.LOCK)
_RENEWAL_S, _LEASE_S = 20.0, 120.0


def working_folder(*purpose: object) -> Path:
    """The same after a restart, so that its features need not be made again."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "ssn_tf" / fingerprint(*purpose)


@dataclasses.dataclass
class Mirror:
    remote: RemotePath
    local: Path
    _sent: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        """Keeps other machines out. An object store has no locks, so a file is renewed instead."""
        lease, holder = self.remote / run_files.LOCK, f"{socket.gethostname()} {self.local}"
        if lease.exists() and lease.read_bytes() != os.fsencode(holder):
            require(
                time.time() - lease.stat().st_mtime_ns / 1e9 > _LEASE_S,
                f"Another training is writing into {self.remote}. Give another --run or, if it was "
                f"killed, wait {_LEASE_S:g} s.",
            )
        done = threading.Event()

        def renew() -> None:
            while not done.wait(_RENEWAL_S):
                with contextlib.suppress(OSError):
                    write_text(lease, holder)

        write_text(lease, holder)
        (renewer := threading.Thread(target=renew, name="ssn_tf lease", daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            lease.unlink(missing_ok=True)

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
