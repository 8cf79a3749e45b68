"""One video's shard: a TFRecord file with a record a snippet, and an index of their offsets."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from ssn_tf.core.errors import InputError
from ssn_tf.core.files import appearing_whole, write_json
from ssn_tf.video.sampling import Sample

# A frame difference amplifies JPEG's errors, so the quality is high and colour is not subsampled.
_JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_FRAMING_BYTES = 16  # TFRecord puts a length and two checksums around each record.
_FIELDS = {
    "picture": tf.io.FixedLenFeature([], tf.string),
    # Whole microseconds, because a record's floats have 32 bits: too few for a long video.
    "time_us": tf.io.FixedLenFeature([], tf.int64),
    "known_us": tf.io.FixedLenFeature([], tf.int64),
}


@dataclasses.dataclass(frozen=True)
class Shard:
    path: Path
    snippets: int
    duration_s: float

    def read(self) -> Iterator[Sample]:
        """Yields the samples in order."""
        records = tf.data.TFRecordDataset(str(self.path)).batch(256)
        count = 0
        try:
            for serialised in records:
                parsed = tf.io.parse_example(serialised, _FIELDS)
                batch = {name: column.numpy() for name, column in parsed.items()}
                columns = batch["picture"], batch["time_us"] / 1e6, batch["known_us"] / 1e6
                for jpeg, time_s, known_s in zip(*columns, strict=True):
                    count += 1
                    yield Sample(_decode(jpeg), float(time_s), float(known_s))
        except (tf.errors.DataLossError, tf.errors.NotFoundError) as error:
            raise self._damaged() from error
        if count != self.snippets:
            raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.path} is missing or damaged. Delete it, and run `prepare`, or `train` with "
            "--videos, to make it again."
        )


def write_shard(path: Path, samples: Iterable[Sample]) -> Shard:
    """Writes the records, and then the index that marks them as finished."""
    offsets, duration_s = [0], 0.0
    with appearing_whole(path) as draft, tf.io.TFRecordWriter(str(draft)) as writer:
        for sample in samples:
            record = _encode(sample)
            writer.write(record)
            offsets.append(offsets[-1] + len(record) + _FRAMING_BYTES)
            duration_s = sample.known_s
    write_json(index_path(path), {"duration_s": duration_s, "offsets": offsets})
    return Shard(path, len(offsets) - 1, duration_s)


def finished_shard(path: Path) -> Shard | None:
    """The shard at `path`, if it is there and of the size that its index says."""
    try:
        index = json.loads(index_path(path).read_bytes())
        whole = path.stat().st_size == index["offsets"][-1]
        return Shard(path, len(index["offsets"]) - 1, index["duration_s"]) if whole else None
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def index_path(shard: Path) -> Path:
    return shard.with_suffix(".index.json")


def _encode(sample: Sample) -> bytes:
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(sample.picture, cv2.COLOR_RGB2BGR), _JPEG)
    example = tf.train.Example()
    fields = example.features.feature
    fields["picture"].bytes_list.value.append(jpeg.tobytes())
    fields["time_us"].int64_list.value.append(round(sample.time_s * 1e6))
    fields["known_us"].int64_list.value.append(round(sample.known_s * 1e6))
    return example.SerializeToString()


def _decode(jpeg: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))
