"""What lies where in a run's folder, and when it may be replaced."""

import dataclasses
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import write_json, write_text
from ssn_tf.core.remote import Place, RemotePath
from ssn_tf.model import run_files
from ssn_tf.training.mirror import Mirror, working_folder

_FLAGS_HEADING = "# The flags of an ssn_tf run, with every default resolved.\n"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path
    mirror: Mirror | None = None  # Where the run is remote, and `path` only a working copy.

    @classmethod
    def open(cls, run: Place) -> "RunFolder":
        if not isinstance(run, RemotePath):
            return cls(run)
        mirror = Mirror(run, working_folder(run))
        mirror.pull()
        return cls(mirror.local, mirror)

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

    def check_free(self, overwrite: bool) -> None:
        """Refuses a folder where training would replace a finished run, or someone else's files."""
        if (self.path / run_files.MANIFEST).exists() and not overwrite:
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
        if not (self._settings.is_file() and any(self.checkpoints.glob("*/checkpoint"))):
            return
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
        require(
            not changes,
            f"{self.home} holds an unfinished run, but {'; '.join(changes)}. Put that back to go "
            "on, or give another --run, or add --overwrite to redo the steps that it affects.",
        )

    def begin(
        self,
        flag_file: str = "",
        flags: Mapping[str, str] | None = None,
        videos: Mapping[str, str] | None = None,
    ) -> None:
        """Keeps an unfinished run's work, and of a finished one only its shards and features."""
        finished = self.path / run_files.MANIFEST
        leftovers = [*self.path.glob(".partial-*"), *self.features.glob(".partial-*")]
        for folder in leftovers + [self.checkpoints, self.logs] * finished.exists():
            if folder.exists():
                shutil.rmtree(folder)
        for file in (finished, self.validation, self.proposals):
            file.unlink(missing_ok=True)
        write_text(self.flags, _FLAGS_HEADING + flag_file)
        write_json(self._settings, {"flags": flags or {}, "videos": videos or {}})
        self.publish()

    def publish(self) -> None:
        if self.mirror:
            self.mirror.push()

    def close(self) -> None:
        """Once the run is finished."""
        self.publish()
        if self.mirror:
            shutil.rmtree(self.path)

    @property
    def _settings(self) -> Path:
        return self.path / run_files.SETTINGS
