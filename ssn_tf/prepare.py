"""Decodes the labelled videos into TFRecord shards. Only new or changed videos are redone.

ssn_tf prepare --annotations=labels.csv --videos=videos --shards=shards
"""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.beam import run_on_beam
from ssn_tf.core.errors import listing, require
from ssn_tf.core.remote import Place
from ssn_tf.data.load import ShardConfig
from ssn_tf.data.shards import Job, run_here


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ShardConfig):
    videos: Annotated[tuple[Place, ...], "The folder of videos."] = dataclasses.field()
    shards: Annotated[Place, "The folder to write the shards to."] = dataclasses.field()
    flow: Annotated[bool, "Also stores optical flow, which --streams=flow needs."] = False
    runner: Annotated[
        str | None, "Decodes on Apache Beam with this runner, and not in threads on this machine."
    ] = None
    overwrite: Annotated[
        bool, "Decodes these videos again, and deletes their earlier shards, which runs may need."
    ] = False
    inputs: Annotated[tuple[str, ...], "After a bare --, more flags for Beam."] = ()

    def __post_init__(self) -> None:
        ShardConfig.__post_init__(self)
        require(
            self.runner or not self.inputs,
            f"Unexpected argument {listing(self.inputs, 1)}. Beam's flags need a --runner.",
        )


def main(options: Options) -> None:
    beam_flags = [f"--runner={options.runner}", *options.inputs]
    run = functools.partial(run_on_beam, beam_flags, Job.run) if options.runner else run_here
    shards = options.shards.absolute() if isinstance(options.shards, Path) else options.shards
    labels, split = options.read_labels()
    dataset = options.prepare(
        labels, split, shards, options.flow, run=run, overwrite=options.overwrite
    )
    snippets = sum(video.source.snippets for video in dataset.videos)
    print(f"{options.shards} holds {snippets} snippets of these {len(dataset.videos)} videos.")


if __name__ == "__main__":
    run_command(main, Options)
