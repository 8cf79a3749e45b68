"""Files that appear whole or not at all, and the versioned JSON manifests among them."""

import contextlib
import errno
import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError
from ssn_tf.core.remote import Place, RemotePath


@contextlib.contextmanager
def appearing_whole(path: Place) -> Iterator[Path]:
    """Yields a place to write a file or folder, which replaces `path` if the block succeeds."""
    if isinstance(path, RemotePath):
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            path.upload(draft)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}")
    scratch.mkdir()
    try:
        draft = scratch / path.name
        yield draft
        if draft.is_dir() and path.is_dir():  # A rename cannot replace a folder that has files.
            path.rename(scratch / f"{path.name}.old")
        draft.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(
                f"{path} could not be written ({error.strerror}). Nothing was damaged. Make room, "
                "and give the same command again."
            ) from error
        raise
    finally:
        shutil.rmtree(scratch)


def write_text(path: Place, text: str) -> None:
    with appearing_whole(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def write_json(path: Place, content: object) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def write_manifest(path: Place, kind: str, version: int, content: dict[str, Any]) -> None:
    write_json(path, {"format": f"ssn_tf {kind}", "version": version, **content})


@contextlib.contextmanager
def reading_manifest(path: Place, kind: str, version: int, remedy: str) -> Iterator[dict[str, Any]]:
    """Yields a manifest's content. A field that the block cannot use is reported as damage."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a finished {kind}: it has no {path.name}. {remedy}")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != f"ssn_tf {kind}":
            raise InputError(f"{path} does not describe an ssn_tf {kind}. {remedy}")
        if content["version"] > version:
            raise InputError(
                f"{path} has format version {content['version']}, and this release reads up to "
                f"{version}. Upgrade ssn_tf."
            )
        yield content
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r:.200}). {remedy}") from error


def fingerprint(*parts: object) -> str:
    """A short name that changes when the `repr` of any part does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
