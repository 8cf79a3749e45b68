"""The sources that `detect` is given: its inputs, and those of a --cameras file."""

import dataclasses
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.flags import with_variables
from ssn_tf.core.folders import remember_folders
from ssn_tf.core.io import content_id
from ssn_tf.core.secrets import is_address, remember
from ssn_tf.labels.identity import Identity, SplitRecord
from ssn_tf.labels.review import match_labels, with_folder
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.runtime.live.sources import Camera
from ssn_tf.video.discovery import is_device, is_url, video_id

Finder = Callable[[Path], dict[str, Path]]

_NAMED = re.compile(r"([^=:]+)=(.+)", re.DOTALL)
# FFmpeg would take a part of such a password for the host: it has no port, or a # before the @.
_SPLIT_LOGIN = re.compile(r"\w+://[^/?#:@\[]*:((?!\d*[/?])[^/?#@]*[/?][^@]*|[^/?]*#.*)@")
_SHAPE = '{"hall": {"source": "rtsp://camera/live", "crop": [0, 0, 0.5, 1]}}'
_KEYS = "source", "crop", "ca_file", "zones", "min_score", "false_per_hour", "start_score"


def read_inputs(
    inputs: Sequence[str], cameras_file: Path | None, shared: Mapping[str, Any]
) -> list[Camera]:
    """Each is SOURCE or NAME=SOURCE. A folder is left as it is. `shared` are fields of `Camera`."""
    cameras = []
    for text in inputs:
        named = _NAMED.fullmatch(text)
        name, source = (
            named.groups() if named and not (_exists(text) or is_address(text)) else ("", text)
        )
        cameras.append(_camera(source if _exists(source) else with_variables(source), name, shared))
    return cameras + (list(_read_cameras(cameras_file, shared)) if cameras_file else [])


def expand_folders(cameras: Sequence[Camera], find: Finder) -> list[Camera]:
    """Gives each video of a folder its path from there, after the folder's name if it has one."""
    found: dict[str, Camera] = {}
    for camera in cameras:
        inside = [camera]
        if isinstance(folder := camera.source, Path) and folder.is_dir():
            prefix = "" if camera.name == str(folder) else f"{camera.name}/"
            inside = [  # A folder of pictures is itself the video.
                dataclasses.replace(
                    camera,
                    source=path,
                    name=camera.name if prefix and path == folder else prefix + name,
                )
                for name, path in find(folder).items()
            ]
        for member in inside:
            if (first := found.setdefault(member.name, member)) != member:
                places = " and ".join(Camera(each.source).name for each in (first, member))
                raise InputError(
                    f"{places} would both be '{member.name}'. Give a folder that holds both, or "
                    "give each a name of its own: NAME=SOURCE."
                )
    return list(found.values())


def named_apart(
    cameras: Sequence[Camera], labels: Sequence[LabelledVideo], split: SplitRecord | None
) -> list[Camera]:
    """A video that the labels lack gets its folder's name, in every output."""
    files = {each.name: file for each in cameras if (file := each.stored) and not each.is_live}
    identities = {name: Identity(content_id(file)) for name, file in files.items()}
    labelled = match_labels(labels, files, files, identities, split)
    taken, new = {video.name for video in labels}, files.keys() - labelled.keys()
    names = {name: with_folder(name, files[name], taken) for name in new}
    return [dataclasses.replace(each, name=names.get(each.name, each.name)) for each in cameras]


def _camera(source: str, name: str, shared: Mapping[str, Any]) -> Camera:
    require(
        not (is_url(source) and _SPLIT_LOGIN.match(source)),
        f"The password of {name or source} seems to have a /, ? or # in it. Write those as %2F, "
        "%3F and %23, or put it in a variable, as docs/live.md shows.",
    )
    if is_url(source) or is_device(source):  # A device that is not there may yet be plugged in.
        return Camera(source, name, **shared)
    require(
        _exists(source),
        f"{source} does not exist. Give a video, a folder, or a URL such as rtsp://camera/live.",
    )
    remember_folders(path := Path(source))
    return Camera(path, name or ("" if path.is_dir() else video_id(path.name)), **shared)


def _exists(text: str) -> bool:
    return os.path.exists(text)  # noqa: PTH110 - Path.exists raises on a name that is too long.


def _read_cameras(path: Path, shared: Mapping[str, Any]) -> Iterator[Camera]:
    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        for text in itertools.chain.from_iterable(pairs):
            if isinstance(text, str) and not _exists(str(path.parent / text)):
                remember(text)
        names = [name for name, _ in pairs]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"'{twice[0]}' is there twice")
        return dict(pairs)

    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
        require(entries, f"{path} lists no camera. It must look like {_SHAPE}")
        for name, entry in entries.items():
            entry = {"source": entry} if isinstance(entry, str) else entry
            if unknown := sorted(entry.keys() - _KEYS):
                raise ValueError(
                    f"'{name}' has the unknown key '{unknown[0]}', and takes {listing(_KEYS)}"
                )
            settings = {**shared, **entry}
            source = settings.pop("source")
            source = source if _exists(str(path.parent / source)) else with_variables(source)
            if not is_address(source) or _exists(str(path.parent / source)):
                source = str(path.parent / source)
            if "ca_file" in entry:
                settings["ca_file"] = path.parent / entry["ca_file"]
            yield _camera(source, name, settings)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"a camera has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read: {cause}. It must look like {_SHAPE}") from None
