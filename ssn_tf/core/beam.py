"""Runs a function on each video's job, in an Apache Beam pipeline."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ssn_tf.core.errors import InputError

Job = TypeVar("Job")


def run_on_beam(flags: Sequence[str], work: Callable[[Job], object], jobs: Sequence[Job]) -> None:
    """The workers need ssn_tf installed, and must see the jobs' files at the same paths."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    try:
        pipeline = beam.Pipeline(options=PipelineOptions(list(flags)))
    except ValueError as error:
        raise InputError(f"Beam refused its flags: {error}") from error
    # The shuffle keeps a runner from giving all the videos to the one worker that listed them.
    pipeline | beam.Create(jobs) | beam.Reshuffle() | "Each video" >> beam.Map(work)
    try:
        pipeline.run().wait_until_finish()
    except RuntimeError as error:  # How a local runner passes on Ctrl-C.
        if str(error).startswith("KeyboardInterrupt"):
            raise KeyboardInterrupt from None
        raise
