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
    flow: Annotated[bool, "Also stores optical flow, which the flow stream needs."] = False


def main(options: Options) -> None:
    labels, split = options.read(options.videos)

    from ssn_tf.data.corpus import join  # TensorFlow takes seconds to import.
    from ssn_tf.data.sources import prepare_shards

    asked = options.asked_sampling(options.flow)
    found = prepare_shards(
        labels, split, options.videos, options.skip_missing, options.shards, asked
    )
    clips = join(*found).clips  # Says now which labels do not fit their videos.
    snippets = sum(clip.source.snippets for clip in clips)
    print(f"{options.shards} holds {snippets} snippets of these {len(clips)} videos.")


if __name__ == "__main__":
    run_command(main, Options)
