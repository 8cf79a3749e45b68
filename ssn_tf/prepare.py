"""Decodes the labelled videos into TFRecord shards. Only new or changed videos are redone.

python -m ssn_tf.prepare --annotations=labels.csv --videos=videos --shards=shards
"""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import DataOptions
from ssn_tf.core.errors import listing, require
from ssn_tf.core.remote import Place


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(DataOptions):
    videos: Annotated[Place, "The folder of videos."]
    shards: Annotated[Place, "The folder to write the shards to."]
    flow: Annotated[bool, "Also stores optical flow, which the flow stream needs."] = False
    runner: Annotated[
        str | None, "Decodes on Apache Beam with this runner, and not in threads on this machine."
    ] = None
    overwrite: Annotated[
        bool, "Decodes these videos again, and deletes their earlier shards, which runs may need."
    ] = False
    inputs: Annotated[tuple[str, ...], "After a bare --, more flags for Beam."] = ()

    def __post_init__(self) -> None:
        DataOptions.__post_init__(self)
        require(
            self.runner or not self.inputs,
            f"Unexpected argument {listing(self.inputs, 1)}. Beam's flags need a --runner.",
        )


def main(options: Options) -> None:
    labels, split = options.read(options.videos)

    from ssn_tf.data.corpus import join  # TensorFlow takes seconds to import.
    from ssn_tf.data.decoding import run_here, run_on_beam
    from ssn_tf.data.sources import prepare_shards

    asked = options.asked_sampling(options.flow)
    beam_flags = [f"--runner={options.runner}", *options.inputs]
    run = functools.partial(run_on_beam, beam_flags) if options.runner else run_here
    videos, shards = (
        own.absolute() if isinstance(own, Path) else own for own in (options.videos, options.shards)
    )
    found = prepare_shards(
        labels, split, videos, options.skip_missing, shards, asked, run, options.overwrite
    )
    clips = join(*found).clips  # Says now which labels do not fit their videos.
    snippets = sum(clip.source.snippets for clip in clips)
    print(f"{options.shards} holds {snippets} snippets of these {len(clips)} videos.")


if __name__ == "__main__":
    run_command(main, Options)
