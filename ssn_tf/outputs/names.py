"""Makes file names of users' text, and keeps outputs from replacing anyone's work."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from ssn_tf.core.errors import listing, require
from ssn_tf.core.files import fingerprint

_LONGEST_BYTES = 200
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # On Windows.


def safe_name(text: str, marks: str = " .-") -> str:
    """One part of a path, which is no flag and no hidden file. Other texts give other names."""
    kept = "".join(
        own if unicodedata.category(own)[0] in "LMN" or own in marks else "_" for own in text
    )
    kept = kept.encode()[:_LONGEST_BYTES].decode(errors="ignore").lstrip(" .-").rstrip(" .")
    if kept and kept == text and not _RESERVED.match(kept):
        return kept
    return f"{kept.replace('.', '_')}~{fingerprint(text)[:6]}"


def below(folder: Path, video: str) -> Path:
    """A video's name keeps its folders, and the punctuation that any file system takes."""
    return folder.joinpath(*(safe_name(own, " .-,()[]+@#&'=!") for own in video.split("/")))


def path_for(video: str, target: Path, suffix: str, count: int) -> Path:
    """`target` itself, if it is such a file and there is one video. Or else a file in a folder."""
    is_file = target.suffix.lower() == suffix
    if is_file and count == 1:
        return target
    return Path(f"{below(target.with_suffix('') if is_file else target, video)}{suffix}")


def check_free(paths: Iterable[Path], inputs: Collection[Path], overwrite: bool) -> None:
    taken, sources = [path for path in paths if path.exists()], {own.resolve() for own in inputs}
    read = [path for path in taken if path.resolve() in sources]
    require(not read, f"{listing(read, 3)} would replace an input. Give another name.")
    require(
        overwrite or not taken,
        f"{listing(taken, 3)} would be replaced, with any corrections. Give another name, or add "
        "--overwrite.",
    )
