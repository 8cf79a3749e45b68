"""A folder of shards: its manifest, and decoding videos into it, in threads or on Beam."""

import concurrent.futures
import dataclasses
import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, import_tensorflow, log, progress, require
from ssn_tf.core.io import content_id, fingerprint, reading_manifest, write_manifest, write_text
from ssn_tf.core.remote import Place, local_copy
from ssn_tf.data.records import Shard, finished_shard, index_path, write_shard
from ssn_tf.video.sampling import Sample, Sampling, sample_video
from ssn_tf.video.untimed import give_rate, given_rate

FORMAT_VERSION = 2
MANIFEST = "shards.json"
_REMEDY = "Make it with `ssn_tf prepare`, or give `train` the --videos."


@dataclasses.dataclass(frozen=True)
class Job:
    video: Place
    shard: Place
    sampling: Sampling
    fps: float | None = None  # If its format states none.

    @property
    def error_file(self) -> Place:
        return self.shard.with_suffix(".error")

    def run(self, is_cancelled: Callable[[], bool] = bool) -> None:
        """A bad video leaves a note in place of its shard, so that one run names them all."""

        def samples() -> Iterator[Sample]:
            with local_copy(self.video) as video:
                give_rate([video] if self.fps else [], self.fps)  # This may be another machine.
                for sample in sample_video(video, self.sampling):
                    if is_cancelled():
                        raise concurrent.futures.CancelledError
                    yield sample

        try:
            write_shard(self.shard, samples())
            self.error_file.unlink(missing_ok=True)
        except InputError as error:
            write_text(self.error_file, str(error))


Runner = Callable[[Sequence[Job]], None]


def run_here(jobs: Sequence[Job]) -> None:
    """FFmpeg, OpenCV and TensorFlow release the GIL, so threads fill the cores."""
    stop, pool = threading.Event(), concurrent.futures.ThreadPoolExecutor(os.cpu_count())
    try:
        futures = [pool.submit(job.run, stop.is_set) for job in jobs]
        finished = concurrent.futures.as_completed(futures)
        for future in progress("Decoding", "video", finished, total=len(jobs)):
            future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@dataclasses.dataclass(frozen=True)
class StoredShard:
    video: str  # Its id.
    sampling: Sampling
    shard: Shard


@dataclasses.dataclass(frozen=True)
class ShardSet:
    """Holds no labels, so that relabelling decodes nothing again.

    Shards with other settings, or of a file that has since changed, stay for earlier runs.
    """

    folder: Place
    sampling: Sampling
    stored: list[StoredShard]  # The latest come last.

    @functools.cached_property
    def videos(self) -> dict[str, Shard]:
        """The latest of each video with this sampling, by id."""
        return {each.video: each.shard for each in self.stored if each.sampling == self.sampling}

    def with_settings(self, asked: Mapping[str, Any]) -> "ShardSet | None":
        """The latest shards whose sampling has these fields, if there are any."""
        for sampling in (self.sampling, *(each.sampling for each in reversed(self.stored))):
            if dataclasses.replace(sampling, **asked) == sampling:
                return dataclasses.replace(self, sampling=sampling)
        return None

    @classmethod
    def load(cls, folder: Place) -> "ShardSet":
        with reading_manifest(folder / MANIFEST, "set of shards", FORMAT_VERSION, _REMEDY) as saved:
            latest = (
                {"video": name, "sampling": saved["sampling"], **entry}
                for name, entry in saved["videos"].items()
            )
            stored = [
                StoredShard(
                    entry["video"],
                    Sampling(**entry["sampling"]),
                    Shard.from_json(folder / Path(entry["file"]).name, entry),
                )
                for entry in (*saved.get("earlier", ()), *latest)
            ]
            return cls(folder, Sampling(**saved["sampling"]), stored)

    def save_manifest(self) -> None:
        def entry(shard: Shard) -> dict[str, Any]:
            return {"file": shard.path.name, **shard.to_json()}

        content = {
            "sampling": vars(self.sampling),
            "videos": {name: entry(shard) for name, shard in sorted(self.videos.items())},
            "earlier": [
                {"video": each.video, "sampling": vars(each.sampling), **entry(each.shard)}
                for each in self.stored
                if each.shard != self.videos.get(each.video)
            ],
        }
        write_manifest(self.folder / MANIFEST, "set of shards", FORMAT_VERSION, content)


def existing_shards(folder: Place) -> ShardSet | None:
    return ShardSet.load(folder) if (folder / MANIFEST).exists() else None


def update_shards(
    folder: Place,
    videos: Mapping[str, Place],
    sampling: Sampling,
    run: Runner = run_here,
    overwrite: bool = False,
) -> ShardSet:
    """Decodes the videos that are new or changed, and keeps every other shard.

    A shard is named after what it was made from, and the manifest is replaced last. So an
    interrupted run leaves the old set whole, and the next one keeps what it had finished.
    `overwrite` decodes all of these videos again, and deletes their earlier shards.
    """
    before = existing.stored if (existing := existing_shards(folder)) else []
    paths = {name: folder / _shard_name(name, video, sampling) for name, video in videos.items()}
    shards = {
        name: shard
        for name, path in paths.items()
        if not overwrite and (shard := finished_shard(path))
    }
    jobs = {
        name: Job(video, paths[name], sampling, given_rate(video))
        for name, video in videos.items()
        if name not in shards
    }
    if jobs:
        import_tensorflow()
        run(list(jobs.values()))
    shards |= _made(jobs)
    log.info(f"Decoded {len(jobs)} videos into {folder}; {len(videos) - len(jobs)} were ready.")

    known_ids = {each.shard.path: each.shard.content_id for each in before}
    others = [each for each in before if each.shard.path != paths.get(each.video)]
    replaced = [each for each in others if overwrite and each.video in videos]
    stored = [each for each in others if not (overwrite and each.video in videos)]
    for name, shard in shards.items():
        identified = known_ids.get(shard.path) or content_id(videos[name])
        shard = dataclasses.replace(shard, content_id=identified)
        stored.append(StoredShard(name, sampling, shard))
    (after := ShardSet(folder, sampling, stored)).save_manifest()
    for each in replaced:
        index_path(each.shard.path).unlink(missing_ok=True)
        each.shard.path.unlink(missing_ok=True)
    return after


def _shard_name(name: str, video: Place, sampling: Sampling) -> str:
    status = video.stat()  # The 1 is the records' layout. Another would rename every shard.
    made_from = 1, name, status.st_size, status.st_mtime_ns, sampling.key
    if fps := given_rate(video):
        return f"{fingerprint(*made_from, fps, content_id(video))}.tfrecord"
    return f"{fingerprint(*made_from)}.tfrecord"


def _made(jobs: Mapping[str, Job]) -> dict[str, Shard]:
    shards = {
        name: shard
        for name, job in jobs.items()
        if not job.error_file.exists() and (shard := finished_shard(job.shard))
    }
    failures = []
    for job in (job for name, job in jobs.items() if name not in shards):
        if job.error_file.exists():
            failures.append(job.error_file.read_bytes().decode(errors="replace"))
            job.error_file.unlink()
        else:
            failures.append(f"{job.video} got no shard. Do the workers see {job.shard.parent}?")
    require(not failures, "\n".join(sorted(failures)))
    return shards
