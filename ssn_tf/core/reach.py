"""Keeps from TensorFlow the paths that it would mangle: on Windows, UNC and non-ASCII ones."""

import contextlib
import filecmp
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TypeVar, cast

from ssn_tf.core.errors import require
from ssn_tf.core.io import atomic_write
from ssn_tf.core.remote import Place

Where = TypeVar("Where", bound=Place)

_ON_WINDOWS = sys.platform == "win32"
_INDEX = "checkpoint"  # It names the latest of a folder's checkpoints, so it is copied after them.


@contextlib.contextmanager
def within_reach(path: Where, writes: bool = False) -> Iterator[Where]:
    """Yields the file or folder, or else a copy of it, which is copied back if it `writes`."""
    if not isinstance(path, Path) or _is_reachable(str(path.absolute())):
        yield path
        return
    # The temporary folder is usually below the user's own, whose name may be the trouble.
    folders = filter(None, [tempfile.gettempdir(), os.environ.get("PROGRAMDATA")])
    plain = next(filter(_is_reachable, folders), None)
    require(plain, f"TensorFlow cannot open {path}. Set TEMP to a folder such as C:\\temp.")
    with tempfile.TemporaryDirectory(prefix="ssn_tf-", dir=plain) as scratch:
        copy = Path(scratch, "copy")
        if path.exists():
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, copy)
        yield cast(Where, copy)
        if writes:
            copy_back(copy, path)


def copy_back(copy: Path, path: Path) -> None:
    """Makes `path` what `within_reach` has yielded for it has become. Each file appears whole."""
    if copy == path:
        return
    names = _files(copy)
    for name in sorted(names, key=lambda name: name.name == _INDEX):
        if not ((path / name).is_file() and filecmp.cmp(copy / name, path / name)):
            with atomic_write(path / name) as draft:
                shutil.copy2(copy / name, draft)
    for name in _files(path) - names:
        (path / name).unlink()


def _is_reachable(path: str) -> bool:
    is_unc = PureWindowsPath(path).drive.startswith("\\\\")
    return not _ON_WINDOWS or (path.isascii() and not is_unc)


def _files(path: Path) -> set[Path]:
    """From there. A file is its own only one."""
    return {each.relative_to(path) for each in (path, *path.rglob("*")) if each.is_file()}
