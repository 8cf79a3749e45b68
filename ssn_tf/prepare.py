"""Decodes the labelled videos into TFRecord shards. Only new or changed videos are redone.

python -m ssn_tf.prepare --annotations=labels.csv --videos=videos --shards=shards
"""

import dataclasses
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import DataOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(DataOptions):
    videos: Annotated[Path, "The folder of videos."]
    shards: Annotated[Path, "The folder to write the shards to."]


def main(options: Options) -> None:
    labels, split = options.read()

    from ssn_tf.data.corpus import join, prepare_shards  # TensorFlow takes seconds to import.

    shards = prepare_shards(labels, split, options.videos, options.shards, options.asked_sampling)
    join(split, shards)  # Says now which labels do not fit their videos.
    snippets = sum(shard.snippets for shard in shards.videos.values())
    print(f"{options.shards} holds {snippets} snippets of {len(shards.videos)} videos.")


if __name__ == "__main__":
    run_command(main, Options)
