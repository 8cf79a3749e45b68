"""What lies where in a run's folder, and when it may be replaced."""

import dataclasses
import shutil
from pathlib import Path

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.files import write_text
from ssn_tf.model import run_files

_FLAGS_HEADING = "# The flags of an ssn_tf run, with every default resolved.\n"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def flags(self) -> Path:
        return self.path / "train.flags"

    @property
    def shards(self) -> Path:
        return self.path / "shards"

    @property
    def features(self) -> Path:
        return self.path / "features"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def validation(self) -> Path:
        return self.path / "validation.json"

    @property
    def proposals(self) -> Path:
        return self.path / "tag_proposals.json"

    def check_free(self, overwrite: bool) -> None:
        """Refuses a folder where training would replace a finished run, or someone else's files."""
        if (self.path / run_files.MANIFEST).exists() and not overwrite:
            raise InputError(
                f"{self.path} holds a finished run. Give another --run, or add --overwrite."
            )
        if not (
            self.flags.is_file() and self.flags.read_bytes().startswith(_FLAGS_HEADING.encode())
        ):
            ours = [self.flags, self.features, self.checkpoints, self.logs, self.validation]
            ours += [self.proposals, *(self.path / name for name in run_files.ALL)]
            if taken := [path.name for path in ours if path.exists()]:
                raise InputError(
                    f"{self.path} is not a run, and training would replace its {listing(taken)}. "
                    "Give another --run."
                )

    def begin(self, flags: str) -> None:
        """Keeps an unfinished run's work, and of a finished one only its shards and features."""
        finished = self.path / run_files.MANIFEST
        for folder in (self.checkpoints, self.logs):
            if finished.exists() and folder.exists():
                shutil.rmtree(folder)
        for file in (finished, self.validation, self.proposals):
            file.unlink(missing_ok=True)
        write_text(self.flags, _FLAGS_HEADING + flags)
