"""A folder of shards: its manifest, and bringing it up to date with the videos."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from ssn_tf.core.errors import require
from ssn_tf.core.files import fingerprint, reading_manifest, write_manifest
from ssn_tf.core.log import log
from ssn_tf.core.remote import Place
from ssn_tf.data.decoding import Job, Runner, run_here
from ssn_tf.data.records import Shard, finished_shard, index_path
from ssn_tf.video.sampling import Sampling

FORMAT_VERSION = 1
MANIFEST = "shards.json"

_REMEDY = "Make it with `python -m ssn_tf.prepare`, or give `train` the --videos."


@dataclasses.dataclass(frozen=True)
class ShardSet:
    """Holds no labels, so that relabelling decodes nothing again."""

    folder: Place
    sampling: Sampling
    videos: dict[str, Shard]  # By id.

    @classmethod
    def load(cls, folder: Place) -> "ShardSet":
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


def existing_shards(folder: Place) -> ShardSet | None:
    return ShardSet.load(folder) if (folder / MANIFEST).exists() else None


def update_shards(
    folder: Place, videos: Mapping[str, Place], sampling: Sampling, run: Runner = run_here
) -> ShardSet:
    """Decodes the videos that are new or changed, and keeps the shards of all others.

    A shard is named after what it was made from, and the manifest is replaced last. So an
    interrupted run leaves the old set whole, and the next one keeps what it had finished.
    """
    before = existing_shards(folder)
    paths = {name: folder / _shard_name(name, video, sampling) for name, video in videos.items()}
    shards = {name: shard for name, path in paths.items() if (shard := finished_shard(path))}
    wanted = {
        name: Job(videos[name], own, sampling) for name, own in paths.items() if name not in shards
    }
    if wanted:
        run(list(wanted.values()))
    shards |= _made(wanted)
    log.info(f"Decoded {len(wanted)} videos into {folder}; {len(videos) - len(wanted)} were ready.")

    kept = before.videos if before and before.sampling == sampling else {}
    after = ShardSet(folder, sampling, kept | shards)
    after.save_manifest()
    current = {shard.path for shard in after.videos.values()}
    for outdated in {shard.path for shard in before.videos.values()} - current if before else ():
        index_path(outdated).unlink(missing_ok=True)
        outdated.unlink(missing_ok=True)
    return after


def _shard_name(name: str, video: Place, sampling: Sampling) -> str:
    status = video.stat()
    made_from = FORMAT_VERSION, name, status.st_size, status.st_mtime_ns, sampling
    return f"{fingerprint(*made_from)}.tfrecord"


def _made(jobs: Mapping[str, Job]) -> dict[str, Shard]:
    shards = {name: shard for name, job in jobs.items() if (shard := finished_shard(job.shard))}
    failures = []
    for job in (job for name, job in jobs.items() if name not in shards):
        if job.error_file.exists():
            failures.append(job.error_file.read_bytes().decode(errors="replace"))
            job.error_file.unlink()
        else:
            failures.append(f"{job.video} got no shard. Do the workers see {job.shard.parent}?")
    require(not failures, "\n".join(sorted(failures)))
    return shards
