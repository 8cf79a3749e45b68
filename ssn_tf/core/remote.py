"""Paths such as s3://bucket/shards, through tf.io.gfile, with the few methods that we use."""

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import os
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from ssn_tf.core.errors import import_tensorflow, require

_S3 = (
    "s3:// comes from tensorflow-io, whose last release loads on TensorFlow 2.17.1 and on nothing "
    'newer, and this is {version}. In an environment of its own: pip install ".[s3]". That can '
    "prepare and train. To export, copy the run to this machine."
)


@functools.cache
def _gfile(scheme: str) -> Any:
    tf = import_tensorflow()
    is_loadable = tf.__version__.startswith("2.17.") and importlib.util.find_spec("tensorflow_io")
    if scheme == "s3" and is_loadable:
        # In parts, a read that reaches past a file's end gives wrong bytes, and no error.
        os.environ["S3_DISABLE_MULTI_PART_DOWNLOAD"] = "1"
        importlib.import_module("tensorflow_io")
    require(
        scheme in tf.io.gfile.get_registered_schemes(),
        _S3.format(version=tf.__version__)
        if scheme == "s3"
        else f"This TensorFlow cannot open {scheme}:// paths. Install a plug-in for them.",
    )
    return tf.io.gfile


@dataclasses.dataclass(frozen=True, order=True)
class RemotePath:
    """Its methods do what `Path`'s do, and raise OSError."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(f"{self.url.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.url.rstrip("/").rpartition("/")[0])

    def with_suffix(self, suffix: str) -> "RemotePath":
        return self.parent / PurePosixPath(self.name).with_suffix(suffix).name

    def exists(self) -> bool:
        with self._storage() as gfile:
            return gfile.exists(self.url)

    def is_file(self) -> bool:
        with self._storage() as gfile:
            return gfile.exists(self.url) and not gfile.isdir(self.url)

    def stat(self) -> types.SimpleNamespace:
        with self._storage() as gfile:
            status = gfile.stat(self.url)
            return types.SimpleNamespace(st_size=status.length, st_mtime_ns=status.mtime_nsec)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    @contextlib.contextmanager
    def open(self, mode: str) -> Iterator[Any]:
        with self._storage() as gfile, gfile.GFile(self.url, mode) as file:
            yield file

    def unlink(self, missing_ok: bool = False) -> None:
        with self._storage() as gfile:
            if not missing_ok or gfile.exists(self.url):
                gfile.remove(self.url)

    def files(self) -> list[str]:
        """The paths of all that lie below it, from here."""
        with self._storage() as gfile:
            root = self.url.rstrip("/")
            found = gfile.walk(root) if gfile.exists(root) else ()
            paths = (f"{top.rstrip('/')}/{name}" for top, _, names in found for name in names)
            return sorted(path[len(root) + 1 :] for path in paths)

    def download(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._storage() as gfile:
            gfile.copy(self.url, str(path), overwrite=True)

    def upload(self, path: Path) -> None:
        """An object store shows a file only once it is whole."""
        with self._storage() as gfile:
            gfile.makedirs(f"{self.parent}/")  # Without the slash, a bucket has no name.
            gfile.copy(str(path), self.url, overwrite=True)

    @contextlib.contextmanager
    def _storage(self) -> Iterator[Any]:
        gfile = _gfile(self.url.partition("://")[0])
        from tensorflow import errors

        try:
            yield gfile
        except errors.OpError as error:
            kind = FileNotFoundError if isinstance(error, errors.NotFoundError) else OSError
            raise kind(f"{self.url}: {error.message}") from error


Place = Path | RemotePath


def place(text: str) -> Place:
    return RemotePath(text) if "://" in text else Path(text).expanduser()


@contextlib.contextmanager
def local_copy(file: Place) -> Iterator[Path]:
    if isinstance(file, Path):
        yield file
        return
    with tempfile.TemporaryDirectory() as scratch:
        file.download(copy := Path(scratch, file.name))
        yield copy
