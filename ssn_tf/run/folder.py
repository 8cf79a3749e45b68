"""The one owner of a run's folder: what lies where, who may write, and what may be replaced."""

import contextlib
import dataclasses
import json
import os
import shutil
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.io import atomic_write, fingerprint, write_json, write_text
from ssn_tf.core.remote import Place, RemotePath
from ssn_tf.outputs.files import check_replaceable
from ssn_tf.outputs.webpage import is_report
from ssn_tf.scoring.results import is_results_file

MANIFEST = "run.json"
MODEL = "model.keras"
SNIPPETS = "snippets.npy"
FOOTAGE = "footage.json"
FOLDS = "folds.keras"  # Only if its videos were cross-validated.
ALL = (MANIFEST, MODEL, SNIPPETS, FOOTAGE, FOLDS)

# What training keeps beside them, and `export` does not need.
FLAGS, SETTINGS = "train.flags", "settings.json"
VALIDATION, PROPOSALS = "validation.json", "tag_proposals.json"
REPORT, HELD_OUT = "report.html", "held_out.json"
FEATURES, CHECKPOINTS, LOGS = "features", "checkpoints", "logs"
WORK = (FLAGS, SETTINGS, VALIDATION, PROPOSALS, REPORT, HELD_OUT, FEATURES, CHECKPOINTS, LOGS)
SHARDS = "shards"  # Unless they are shared.
NEXT = ".next"  # The run that will replace a finished one, until it is whole itself.
LOCK = ".lock"  # There only while a training is.
# Each of these says that other files are whole, so it is sent after them, and removed before them.
_LAST = {"checkpoint": 1, MANIFEST: 2}
_NOT_MIRRORED = (FEATURES, SHARDS, LOCK)
_RENEWAL_S, _LEASE_S = 20.0, 120.0
_FLAGS_HEADING = "# The flags of an ssn_tf run, with every default resolved.\n"
_FORMAT_1_FLAGS = {  # What it did, before there were these flags.
    **dict.fromkeys(["folds", "feature_pooling"], "1"),
    **dict.fromkeys(["framing", "states", "offline_model"], "False"),
    "blend": "0.0",
}
_FORMAT_1_KEY = "?" * 20  # A hash of computed weights, which cannot be made again.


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
        lease, holder = self.remote / LOCK, f"{socket.gethostname()} {self.local}"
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
        ours = {*ALL, *WORK, NEXT} - {*_NOT_MIRRORED}
        for name in self.remote.files():
            parts = name.split("/")
            if parts[0] in ours and ".." not in parts:
                (self.remote / name).download(self.local / name)
        self._sent = self._versions()

    def push(self) -> None:
        versions = self._versions()
        changed = [name for name, version in versions.items() if self._sent.get(name) != version]
        for name in sorted(changed, key=_turn):
            (self.remote / name).upload(self.local / name)
        for name in sorted(self._sent.keys() - versions.keys(), key=_turn, reverse=True):
            (self.remote / name).unlink(missing_ok=True)
        self._sent = versions

    def _versions(self) -> dict[str, tuple[int, int]]:
        versions = {}
        for path in self.local.rglob("*"):
            name = path.relative_to(self.local)
            if path.is_file() and name.parts[0] not in _NOT_MIRRORED:
                versions[name.as_posix()] = (path.stat().st_size, path.stat().st_mtime_ns)
        return versions


def _turn(name: str) -> int:
    return _LAST.get(Path(name).name, 0)


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path
    mirror: Mirror | None = None  # Where the run is remote, and `path` only a working copy.
    overwrite: bool = False

    @classmethod
    @contextlib.contextmanager
    def claim(cls, run: Place, overwrite: bool) -> Iterator["RunFolder"]:
        """Holds the folder for one training. A second one is refused while this lasts."""
        path = working_folder(str(run)) if isinstance(run, RemotePath) else run
        with contextlib.ExitStack() as stack:
            stack.enter_context(_locked(path, run))
            mirror = Mirror(run, path) if isinstance(run, RemotePath) else None
            if mirror:
                stack.enter_context(mirror.leased())
                mirror.pull()
            folder = cls(path, mirror, overwrite)
            folder.move_up()
            folder.check_free()
            yield folder

    @property
    def home(self) -> Place:
        return self.mirror.remote if self.mirror else self.path

    @property
    def work(self) -> Path:
        """Where a training writes all but shards and features. A finished run is left whole."""
        return self.path / NEXT if (self.path / MANIFEST).exists() else self.path

    @property
    def shards(self) -> Place:
        return self.home / SHARDS

    def check_free(self) -> None:
        """Refuses a folder where training would replace a finished run, or someone else's files."""
        if (self.path / MANIFEST).exists() and not self.overwrite:
            raise InputError(
                f"{self.home} holds a finished run. Give another --run, or add --overwrite."
            )
        flags = self.path / FLAGS
        is_ours = flags.is_file() and flags.read_bytes().startswith(_FLAGS_HEADING.encode())
        taken = [name for name in (*WORK, *ALL) if not is_ours and (self.path / name).exists()]
        require(
            not taken or (self.mirror and taken == [FEATURES]),
            f"{self.home} is not a run, and training would replace its {listing(taken)}. "
            "Give another --run.",
        )
        # Format 1 had neither, so its user may have given files these names.
        pages = {self.path / REPORT: is_report, self.path / HELD_OUT: is_results_file}
        check_replaceable(pages, (), self.overwrite)

    def check_same(self, flags: Mapping[str, str], videos: Mapping[str, str] | None = None) -> None:
        """Refuses to go on with other flags, or other videos or labels, which would undo work."""
        if not self.overwrite and (changes := self._changes(flags, videos)):
            raise InputError(
                f"{self.home} holds an unfinished run, but {'; '.join(changes)}. Put that back to "
                "go on, or give another --run, or add --overwrite to redo the steps it affects."
            )

    @property
    def unfinished(self) -> dict[str, dict[str, str]] | None:
        """The `flags` and `videos` behind its checkpoints, if it has any."""
        has_checkpoint = any((self.work / CHECKPOINTS).glob("*/checkpoint"))
        if not (has_checkpoint and (self.work / SETTINGS).is_file()):
            return None
        return read_settings(self.work)

    def _changes(self, flags: Mapping[str, str], videos: Mapping[str, str] | None) -> list[str]:
        if not (before := self.unfinished):
            return []
        changes = [
            f"--{name} was {before['flags'][name]}, and is now {value}"
            for name, value in flags.items()
            if before["flags"].get(name, value) != value
        ]
        differing = () if videos is None else before["videos"].items() ^ videos.items()
        if odd := sorted({name for name, _ in differing}):
            changes.append(f"the labels, subsets or files of {listing(odd, 4)} have changed")
        return changes

    def begin(
        self,
        flag_file: str = "",
        flags: Mapping[str, str] | None = None,
        videos: Mapping[str, str] | None = None,
    ) -> None:
        """Keeps the work of an unfinished run, and everything of a finished one."""
        work = self.work
        parents = {self.path, work, self.path / FEATURES}
        leftovers = [draft for parent in parents for draft in parent.glob(".partial-*")]
        if self._changes(flags or {}, videos):
            for parent in (work / CHECKPOINTS, work / LOGS):
                leftovers += parent.glob(f"*-{_FORMAT_1_KEY}")
        for folder in leftovers:
            shutil.rmtree(folder)
        for name in (VALIDATION, PROPOSALS, REPORT, HELD_OUT, FOLDS):
            (work / name).unlink(missing_ok=True)
        write_text(work / FLAGS, _FLAGS_HEADING + flag_file)
        write_json(work / SETTINGS, {"flags": flags or {}, "videos": videos or {}})
        self.publish()

    def step_folder(self, kind: str, name: str, key: str) -> Path:
        """For one step's checkpoints or logs. Those of other settings go only with `overwrite`."""
        parent = self.work / kind
        path = parent / f"{name}-{key[:12]}"
        for older in parent.glob(f"{name}-{_FORMAT_1_KEY}"):  # `begin` has compared its settings.
            if not path.exists():
                older.rename(path)
        for other in set(parent.glob(f"{name}-*")) - {path} if self.overwrite else ():
            shutil.rmtree(other)
        return path

    def publish(self) -> None:
        if self.mirror:
            self.mirror.push()

    def move_up(self) -> None:
        """Puts a run that is whole in the place of the one that it replaces.

        Its files are copied, so `finished_files` finds them all at any moment, and after a kill
        this can start again.
        """
        self.publish()
        if not ((new := self.path / NEXT) / MANIFEST).exists():
            return
        for name in sorted({*ALL, *WORK} - {FEATURES, CHECKPOINTS, LOGS}, key=_turn):
            if (new / name).exists():
                with atomic_write(self.path / name) as draft:
                    shutil.copyfile(new / name, draft)
            else:
                (self.path / name).unlink(missing_ok=True)
        for name in (name for name in (CHECKPOINTS, LOGS) if (new / name).exists()):
            shutil.rmtree(self.path / name, ignore_errors=True)
            (new / name).rename(self.path / name)
        (new / MANIFEST).unlink()
        shutil.rmtree(new)
        self.publish()

    def close(self) -> None:
        """Once the run is finished."""
        self.publish()
        if self.mirror:
            for path in set(self.path.iterdir()) - {self.path / LOCK}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def finished_files(run: Place) -> Place:
    """The folder that has the run's manifest and model, even while they replace older ones."""
    return run / NEXT if (run / NEXT / MANIFEST).is_file() else run


def read_settings(run: Place) -> dict[str, dict[str, str]]:
    """The `flags` and `videos` that it was begun with."""
    settings = json.loads((run / SETTINGS).read_bytes())
    return settings | {"flags": _FORMAT_1_FLAGS | settings["flags"]}


@contextlib.contextmanager
def _locked(folder: Path, run: Place) -> Iterator[None]:
    """The system frees the lock when its process ends, however that comes."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (lock := filelock.FileLock(folder / LOCK)).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another training is writing into {run}. Give another --run.") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Where nothing was written, nothing stays.
            (folder / LOCK).unlink()
            for path in made:
                path.rmdir()
        lock.release()
