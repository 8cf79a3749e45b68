"""Finds and names videos: in folders, at URLs and on devices."""

import collections
import contextlib
import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from ssn_tf.core.errors import InputError, listing, require, warn_once
from ssn_tf.core.remote import Place, RemotePath
from ssn_tf.core.secrets import public_name
from ssn_tf.video.pictures import PICTURE_ENDINGS, numbered_pictures
from ssn_tf.video.untimed import RAW_ENDINGS, given_rate

Source = str | os.PathLike[str]

PLAYLISTS = ("hls", "dash")  # FFmpeg's names for the formats that come a segment at a time.
LONGEST_SEGMENT_S = 20.0

_DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")
Folder = TypeVar("Folder", Path, RemotePath)
Where = TypeVar("Where", bound=Place)
_EXTENSIONS = (
    ".3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .m2t .m2ts .m2v .m4v .mkv .mod .mov .mp4 "
    f".mpeg .mpg .mts .mxf .ogv .qt .tod .ts .vob .webm .wmv .y4m {' '.join(RAW_ENDINGS)}"
)
# What lies beside videos, and is not worth naming as passed over.
_BESIDE_VIDEOS = (
    ".boris .csv .db .eaf .html .ini .json .log .md .moi .npy .ods .pdf .srt .thm .tsv .txt .vtt "
    ".xls .xlsx .xml"
)
_SMALLEST_VIDEO = 10_000  # Bytes.
LIVE_MARK = "live event"
_MARK_BYTES = 48
_MARK_HEADER = (16 + _MARK_BYTES).to_bytes(4, "big") + b"free" + b"ssn_tf: "


def is_url(source: Source) -> bool:
    return isinstance(source, str) and "://" in source


def is_device(source: Source) -> bool:
    """A Video4Linux camera."""
    return bool(_DEVICE.fullmatch(os.fspath(source)))


def source_name(source: Source) -> str:
    """How a source is named in output."""
    return public_name(str(source)) if is_url(source) else str(source)


@functools.lru_cache(2**16)
def video_id(name: str) -> str:
    """A path as an id: forward slashes, single spaces and no extension. Other dots stay."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    path = "/".join(" ".join(part.split()) for part in parts if part not in ("", "."))
    for has_extension in (is_feature_file, is_video):  # In turn, for a.mp4.npy.
        path = path.rpartition(".")[0].rstrip() if has_extension(path) else path
    return path


def is_video(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _EXTENSIONS.split()


def is_feature_file(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() == ".npy"


def ending_of(video: Path) -> str:
    """What `video_id` takes off."""
    return video.suffix if is_video(video.name) or is_feature_file(video.name) else ""


def pictures_in(folder: Path) -> dict[int, Path]:
    """Its frames, if the folder is a video."""
    files = list(folder.glob("[!.]*"))
    return numbered_pictures(files) if _has_only_pictures(files) else {}


def _has_only_pictures(files: Sequence[Path]) -> bool:
    """And no videos. Other files do not count."""
    has_pictures = any(file.suffix.lower() in PICTURE_ENDINGS for file in files)
    return has_pictures and not any(is_video(file.name) for file in files)


def find_videos(folder: Path, named: Iterable[str] = ()) -> dict[str, Path]:
    """The videos below a folder by id, which is the path from that folder.

    Hidden files are skipped. So are our own renderings and the clips that were cut from videos,
    unless there is nothing else or one is the only video that a name in `named` can mean.
    """
    files = _paths(folder, "videos")
    paths = [file for file in files if is_video(file.name)]
    ours = {path for path in paths if (mark := read_mark(path)) and not mark.startswith(LIVE_MARK)}
    if ours and len(ours) < len(paths):
        wanted = {name.rpartition("/")[2] for name in named}
        wanted -= {video_id(path.name) for path in paths if path not in ours}
        ours = {path for path in ours if video_id(path.name) not in wanted}
        paths = [path for path in paths if path not in ours]
    paths = sorted(paths + _picture_folders(folder, files, {each.stem for each in paths}))
    if paths == [folder]:
        return {video_id(folder.resolve().name): folder}
    _name_passed_over(files)
    names = (path.relative_to(folder).as_posix() for path in paths if path != folder)
    return _by_id(folder, names, "videos", f"one of: {_EXTENSIONS}")


def _picture_folders(top: Path, files: Sequence[Path], videos: Collection[str]) -> list[Path]:
    """One that has a video's name holds that video's frames."""
    by_folder = collections.defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    pictured = {
        folder: inside
        for folder, inside in by_folder.items()
        if folder.name not in videos and _has_only_pictures(inside)
    }
    folders = [folder for folder, inside in pictured.items() if numbered_pictures(inside)]
    if given_rate(top):
        if odd := listing(sorted(pictured.keys() - folders), 3):
            warn_once(f"Not read, since their pictures are not one numbered run: {odd}.")
        return folders
    if folders:
        names = listing(folders, 3)
        message = f"To read folders of pictures as videos, give their rate as --fps: {names}."
        require(videos, message)
        warn_once(message)
    return []


def _name_passed_over(files: Iterable[Path]) -> None:
    known = {*_EXTENSIONS.split(), *_BESIDE_VIDEOS.split(), *PICTURE_ENDINGS}
    others = [file for file in files if file.suffix.lower() not in known and file.is_file()]
    if large := [file for file in others if file.stat().st_size >= _SMALLEST_VIDEO]:
        warn_once(f"Not read, since no video's name ends so: {listing(large, 3)}.")


def add_mark(video: Path, mark: str) -> None:
    """Says what one of our .mp4 outputs is, in a last `free` box, which players pass over."""
    with video.open("ab") as file:
        file.write(_MARK_HEADER + mark.encode().ljust(_MARK_BYTES))


def read_mark(video: Path) -> str | None:
    with contextlib.suppress(OSError):
        if video.suffix.lower() == ".mp4" and video.is_file():
            with video.open("rb") as file:
                file.seek(-len(_MARK_HEADER) - _MARK_BYTES, os.SEEK_END)
                if file.read(len(_MARK_HEADER)) == _MARK_HEADER:
                    return file.read().decode(errors="replace").strip()
    return None


def find_all_videos(folders: Sequence[Where], named: Collection[str] = ()) -> dict[str, Where]:
    """The videos of several folders. Namesakes get as much of their paths as tells them apart."""
    namesakes, seen = collections.defaultdict[str, list[Any]](list), set[Place]()
    for folder in folders:
        found: Mapping[str, Place] = (
            _remote_videos(folder) if isinstance(folder, RemotePath) else find_videos(folder, named)
        )
        real = {name: p.resolve() if isinstance(p, Path) else p for name, p in found.items()}
        for name in (name for name in found if real[name] not in seen):
            namesakes[name].append(found[name])
        seen.update(real.values())
    videos: dict[str, Where] = {}
    for name, paths in namesakes.items():
        whole = [video_id(os.path.abspath(p) if isinstance(p, Path) else p.url) for p in paths]  # noqa: PTH100
        shared = len(PurePosixPath(posixpath.commonpath(whole)).parts)
        ids = [each.split("/", shared)[-1] for each in whole] if len(paths) > 1 else [name]
        for known, path in zip(ids, paths, strict=True):
            if videos.setdefault(known, path) != path:
                raise InputError(f"{videos[known]} and {path} would both be '{known}'. Rename one.")
    return videos


def _remote_videos(folder: RemotePath) -> dict[str, RemotePath]:
    names = (name for name in folder.files() if is_video(name) and "/." not in f"/{name}")
    return _by_id(folder, names, "videos", f"one of: {_EXTENSIONS}")


def find_feature_files(folder: Path) -> dict[str, Path]:
    paths = _paths(folder, "feature files")
    paths = [path for path in paths if is_feature_file(path.name) and not _is_of_a_run(path)]
    names = (path.relative_to(folder).as_posix() for path in paths)
    return _by_id(folder, names, "feature files", ".npy")


def _paths(folder: Path, kind: str) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the {kind}.")
    return list(_walk(folder, ancestors=frozenset()))


def _by_id(folder: Folder, names: Iterable[str], kind: str, endings: str) -> dict[str, Folder]:
    found: dict[str, Folder] = {}
    for name, path in ((video_id(name), folder / name) for name in names):
        if found.setdefault(name, path) != path:
            raise InputError(f"{found[name]} and {path} would both be '{name}'. Rename one.")
    if not found:
        raise InputError(f"{folder} holds no {kind}. Their names must end in {endings}")
    return found


def _is_of_a_run(array: Path) -> bool:
    """Whether `train` wrote it, into a run that lies among the features."""
    is_named_as_ours = re.fullmatch(r"snippets|[\da-f]{20}", array.stem)
    return bool(is_named_as_ours) and any((up / "train.flags").exists() for up in array.parents[:3])


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterable[Path]:
    """Follows links to folders, as data sets are often put together, but not in circles."""
    if (real := folder.resolve()) in ancestors:
        return
    for path in sorted(folder.glob("[!.]*")):
        if not path.is_dir():
            yield path
        else:
            yield from _walk(path, ancestors | {real})


def files_by_name(folders: Sequence[Path], names: Collection[str]) -> dict[str, Path]:
    """The file of each labelled video that is below one of the folders."""
    files = find_all_videos(folders, names)
    return {name: files[known] for name, known in match_names(names, files).items()}


class VideoIndex:
    """Finds the id that a name from the labels means.

    Either may be an ending of the other: `0001` means `cam1/0001`, and so does
    `D:/footage/cam1/0001`. Letter case decides only where it has to. Failing all that, either
    may have the `v_` that ActivityNet's files are named with, and a spreadsheet may have made
    `1` of `0001`.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._whole, self._ending, self._number = (
            collections.defaultdict[str, list[str]](list) for _ in range(3)
        )
        for known in ids:
            self._whole[_endings(known)[0]].append(known)
            for tail in _endings(known):
                self._ending[tail].append(known)
            if tail.isdecimal():
                self._number[tail.lstrip("0") or "0"].append(known)

    def find(self, name: str) -> str | None:
        whole, ending = self._whole, self._ending
        full, *shorter = _endings(name)
        ways = [whole[full], ending[full], *(whole[tail] for tail in shorter)]
        ways += [ending[f"v_{full}"], whole[_endings(name)[-1].removeprefix("v_")]]
        options = next(filter(None, ways), self._number[full])
        options = [name] if name in options else options
        if len(options) > 1:
            raise InputError(
                f"The video '{name}' could be any of {listing(options)}. "
                "Give more of its path in the labels."
            )
        return options[0] if options else None


def match_names(names: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """Maps each name from the labels to the id that it means, leaving out those that mean none."""
    index, claims = VideoIndex(ids), collections.defaultdict(list)
    for name in names:
        if (known := index.find(name)) is not None:
            claims[known].append(name)
    for known, rivals in claims.items():
        if len(rivals) > 1:
            raise InputError(
                f"The labels' videos {listing(rivals)} could each be '{known}'. If they are one "
                "video, spell it one way. If not, give the folder that holds them all."
            )
    return {rivals[0]: known for known, rivals in claims.items()}


def _endings(name: str) -> list[str]:
    """With single spaces, which the ids in shards of 0.2 may lack."""
    parts = [" ".join(part.split()) for part in name.casefold().split("/")]
    return ["/".join(parts[first:]) for first in range(len(parts))]
