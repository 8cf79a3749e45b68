"""What lies where in a run's folder, and when it may be replaced."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import write_json, write_text
from ssn_tf.core.remote import Place, RemotePath
from ssn_tf.model import run_files
from ssn_tf.training.mirror import Mirror, working_folder

_FLAGS_HEADING = "# The flags of an ssn_tf run, with every default resolved.\n"
_FORMAT_1_KEY = "?" * 20  # A hash of computed weights, which cannot be made again.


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
            folder.check_free()
            yield folder

    @property
    def home(self) -> Place:
        return self.mirror.remote if self.mirror else self.path

    @property
    def flags(self) -> Path:
        return self.path / run_files.FLAGS

    @property
    def shards(self) -> Place:
        return self.home / "shards"

    @property
    def features(self) -> Path:
        return self.path / run_files.FEATURES

    @property
    def checkpoints(self) -> Path:
        return self.path / run_files.CHECKPOINTS

    @property
    def logs(self) -> Path:
        return self.path / run_files.LOGS

    @property
    def validation(self) -> Path:
        return self.path / run_files.VALIDATION

    @property
    def proposals(self) -> Path:
        return self.path / run_files.PROPOSALS

    def check_free(self) -> None:
        """Refuses a folder where training would replace a finished run, or someone else's files."""
        if (self.path / run_files.MANIFEST).exists() and not self.overwrite:
            raise InputError(
                f"{self.home} holds a finished run. Give another --run, or add --overwrite."
            )
        is_ours = self.flags.is_file() and self.flags.read_bytes().startswith(
            _FLAGS_HEADING.encode()
        )
        names = (*run_files.WORK, *run_files.ALL)
        taken = [name for name in names if not is_ours and (self.path / name).exists()]
        require(
            not taken or (self.mirror and taken == [run_files.FEATURES]),
            f"{self.home} is not a run, and training would replace its {listing(taken)}. "
            "Give another --run.",
        )

    def check_same(self, flags: Mapping[str, str], videos: Mapping[str, str] | None = None) -> None:
        """Refuses to go on with other flags, or other videos or labels, which would undo work."""
        if not self.overwrite and (changes := self._changes(flags, videos)):
            raise InputError(
                f"{self.home} holds an unfinished run, but {'; '.join(changes)}. Put that back to "
                "go on, or give another --run, or add --overwrite to redo the steps it affects."
            )

    def _changes(self, flags: Mapping[str, str], videos: Mapping[str, str] | None) -> list[str]:
        if not (self._settings.is_file() and any(self.checkpoints.glob("*/checkpoint"))):
            return []
        before = json.loads(self._settings.read_bytes())
        changes = [
            f"--{name} was {before['flags'][name]}, and is now {value}"
            for name, value in flags.items()
            if before["flags"].get(name, value) != value
        ]
        if videos is not None and (
            odd := {name for name, _ in before["videos"].items() ^ videos.items()}
        ):
            changes.append(
                f"the labels, subsets or files of {listing(sorted(odd), 4)} have changed"
            )
        return changes

    def begin(
        self,
        flag_file: str = "",
        flags: Mapping[str, str] | None = None,
        videos: Mapping[str, str] | None = None,
    ) -> None:
        """Keeps an unfinished run's work, and of a finished one only its shards and features."""
        finished = self.path / run_files.MANIFEST
        leftovers = [*self.path.glob(".partial-*"), *self.features.glob(".partial-*")]
        if self._changes(flags or {}, videos):
            for parent in (self.checkpoints, self.logs):
                leftovers += parent.glob(f"*-{_FORMAT_1_KEY}")
        for folder in leftovers + [self.checkpoints, self.logs] * finished.exists():
            if folder.exists():
                shutil.rmtree(folder)
        for file in (finished, self.validation, self.proposals):
            file.unlink(missing_ok=True)
        write_text(self.flags, _FLAGS_HEADING + flag_file)
        write_json(self._settings, {"flags": flags or {}, "videos": videos or {}})
        self.publish()

    def step_folder(self, parent: Path, name: str, key: str) -> Path:
        """For one step's work. What it made with other settings goes only with `overwrite`."""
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

    def close(self) -> None:
        """Once the run is finished."""
        self.publish()
        if self.mirror:
            for path in set(self.path.iterdir()) - {self.path / run_files.LOCK}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    @property
    def _settings(self) -> Path:
        return self.path / run_files.SETTINGS


@contextlib.contextmanager
def _locked(folder: Path, run: Place) -> Iterator[None]:
    """The system frees the lock when its process ends, however that comes."""
    import filelock

    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (lock := filelock.FileLock(folder / run_files.LOCK)).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another training is writing into {run}. Give another --run.") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Where nothing was written, nothing stays.
            (folder / run_files.LOCK).unlink()
            for path in made:
                path.rmdir()
        lock.release()
