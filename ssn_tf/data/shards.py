"""A folder of shards: its manifest, and bringing it up to date with the videos."""

import concurrent.futures
import dataclasses
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from ssn_tf.core.errors import InputError
from ssn_tf.core.files import fingerprint, reading_manifest, write_manifest
from ssn_tf.core.progress import progress
from ssn_tf.data.records import Shard, finished_shard, index_path, write_shard
from ssn_tf.video.sampling import Sample, Sampling, sample_video

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST = "shards.json"

_REMEDY = "Make it with `python -m ssn_tf.prepare`, or give `train` the --videos."


@dataclasses.dataclass(frozen=True)
class ShardSet:
    """Holds no labels, so that relabelling decodes nothing again."""

    folder: Path
    sampling: Sampling
    videos: dict[str, Shard]  # By id.

    @classmethod
    def load(cls, folder: Path) -> "ShardSet":
        with reading_manifest(folder / MANIFEST, "set of shards", FORMAT_VERSION, _REMEDY) as saved:
            videos = {
                name: Shard(folder / Path(own["file"]).name, own["snippets"], own["duration_s"])
                for name, own in saved["videos"].items()
            }
            return cls(folder, Sampling(**saved["sampling"]), videos)

    def save_manifest(self) -> None:
        videos = {
            name: {"file": own.path.name, "snippets": own.snippets, "duration_s": own.duration_s}
            for name, own in sorted(self.videos.items())
        }
        content = {"sampling": dataclasses.asdict(self.sampling), "videos": videos}
        write_manifest(self.folder / MANIFEST, "set of shards", FORMAT_VERSION, content)


def existing_shards(folder: Path) -> ShardSet | None:
    return ShardSet.load(folder) if (folder / MANIFEST).exists() else None


def update_shards(folder: Path, videos: Mapping[str, Path], sampling: Sampling) -> ShardSet:
    """Decodes the videos that are new or changed, and keeps the shards of all others.

    A shard is named after what it was made from, and the manifest is replaced last. So an
    interrupted run leaves the old set whole, and the next one keeps what it had finished.
    """
    before = existing_shards(folder)
    paths = {name: folder / _shard_name(name, video, sampling) for name, video in videos.items()}
    shards = {name: shard for name, path in paths.items() if (shard := finished_shard(path))}
    wanted = {name: (videos[name], path) for name, path in paths.items() if name not in shards}
    shards |= _write_all(wanted, sampling)
    log.info(f"Decoded {len(wanted)} videos into {folder}; {len(videos) - len(wanted)} were ready.")

    kept = before.videos if before and before.sampling == sampling else {}
    after = ShardSet(folder, sampling, kept | shards)
    after.save_manifest()
    current = {shard.path for shard in after.videos.values()}
    for outdated in {shard.path for shard in before.videos.values()} - current if before else ():
        index_path(outdated).unlink(missing_ok=True)
        outdated.unlink(missing_ok=True)
    return after


def _shard_name(name: str, video: Path, sampling: Sampling) -> str:
    status = video.stat()
    made_from = FORMAT_VERSION, name, status.st_size, status.st_mtime_ns, sampling
    return f"{fingerprint(*made_from)}.tfrecord"


def _write_all(jobs: Mapping[str, tuple[Path, Path]], sampling: Sampling) -> dict[str, Shard]:
    """Writes (video, shard) pairs in threads: FFmpeg, OpenCV and TensorFlow release the GIL."""
    stop = threading.Event()

    def samples(video: Path) -> Iterator[Sample]:
        for sample in sample_video(video, sampling):
            if stop.is_set():
                raise concurrent.futures.CancelledError
            yield sample

    shards, failures = {}, []
    pool = concurrent.futures.ThreadPoolExecutor(os.cpu_count())
    try:
        names = {
            pool.submit(write_shard, path, samples(video)): name
            for name, (video, path) in jobs.items()
        }
        finished = concurrent.futures.as_completed(names)
        for job in progress("Decoding", len(jobs), "video", iterable=finished):
            try:
                shards[names[job]] = job.result()
            except InputError as error:  # The others go on, so one run names every bad video.
                failures.append(str(error))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    if failures:
        raise InputError("\n".join(sorted(failures)))
    return shards
