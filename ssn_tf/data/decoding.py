"""Runs the one function that turns a video into a shard: in threads here, or on Apache Beam."""

import concurrent.futures
import dataclasses
import os
import threading
from collections.abc import Callable, Iterator, Sequence

from ssn_tf.core.errors import InputError
from ssn_tf.core.files import write_text
from ssn_tf.core.progress import progress
from ssn_tf.core.remote import Place, local_copy
from ssn_tf.data.records import write_shard
from ssn_tf.video.sampling import Sample, Sampling, sample_video


@dataclasses.dataclass(frozen=True)
class Job:
    video: Place
    shard: Place
    sampling: Sampling

    @property
    def error_file(self) -> Place:
        return self.shard.with_suffix(".error")

    def run(self, is_cancelled: Callable[[], bool] = bool) -> None:
        """A bad video leaves a note in place of its shard, so that one run names them all."""

        def samples() -> Iterator[Sample]:
            with local_copy(self.video) as video:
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
        finished = concurrent.futures.as_completed(
            [pool.submit(own.run, stop.is_set) for own in jobs]
        )
        for future in progress("Decoding", len(jobs), "video", iterable=finished):
            future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def run_on_beam(flags: Sequence[str], jobs: Sequence[Job]) -> None:
    """The workers need ssn_tf installed, and must see the videos and the shards at these paths."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    try:
        pipeline = beam.Pipeline(options=PipelineOptions(list(flags)))
    except ValueError as error:
        raise InputError(f"Beam refused its flags: {error}") from error
    with pipeline:
        # The shuffle keeps a runner from giving all the videos to the one worker that listed them.
        pipeline | beam.Create(jobs) | beam.Reshuffle() | "Decode" >> beam.Map(Job.run)
