"""One video's shard: a TFRecord file with a record a snippet, and an index of their offsets."""

import contextlib
import dataclasses
import errno
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ssn_tf.core.errors import InputError, import_tensorflow
from ssn_tf.core.grid import Gaps
from ssn_tf.core.io import atomic_write, write_json
from ssn_tf.core.reach import within_reach
from ssn_tf.core.remote import Place
from ssn_tf.video.sampling import Sample, Sampling, Snippet, make_snippets
from ssn_tf.video.trace import Tracer, moments, trace_of

# A frame difference amplifies JPEG's errors, so the quality is high and colour is not subsampled.
_JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # TFRecord puts a length and two checksums around a record.


@dataclasses.dataclass(frozen=True)
class Shard:
    path: Place
    snippets: int
    duration_s: float
    gaps: Gaps = ()
    content_id: str | None = None  # Of its video. Format 1 has none.
    trace: str | None = None  # Likewise. Those of release 0.2 have none.

    def to_json(self) -> dict[str, Any]:
        """All but the path."""
        return {name: value for name, value in vars(self).items() if name != "path"}

    @classmethod
    def from_json(cls, path: Place, saved: dict[str, Any]) -> "Shard":
        gaps = tuple(map(tuple, saved.get("gaps", ())))
        identity = saved.get("content_id"), saved.get("trace")
        return cls(path, saved["snippets"], saved["duration_s"], gaps, *identity)

    def find_trace(self) -> str | None:
        with contextlib.suppress(InputError, OSError):  # A run opens without its shards.
            if not self.trace and self.path.exists():
                return _read_trace(self)
        return self.trace

    def key(self, name: str) -> object:
        return self.path.name  # It is named after what it was made from.

    def known_s(self, ends_s: np.ndarray) -> np.ndarray:
        return np.minimum(ends_s, self.duration_s)

    def inputs(self, sampling: Sampling, modalities: Sequence[str]) -> Iterator[Snippet]:
        return make_snippets(self.read("flow" in modalities), sampling, modalities)

    def read(self, flow: bool = False) -> Iterator[Sample]:
        """Yields the samples in order, with their flow if it is asked for."""
        if not self.path.exists():  # Which also loads the storage's plug-in.
            raise self._damaged()
        tf, count = import_tensorflow(), 0
        try:
            with within_reach(self.path) as reachable:
                for records in tf.data.TFRecordDataset(str(reachable)).batch(32):
                    for record in records.numpy():
                        count += 1
                        yield _decode(record, flow)
        except (tf.errors.DataLossError, tf.errors.NotFoundError) as error:
            raise self._damaged() from error
        if count != self.snippets:
            raise self._damaged()

    def read_at(self, snippets: Sequence[int], flow: bool = False) -> list[Sample]:
        """Reads those records alone, by the index."""
        from google.protobuf.message import DecodeError

        try:
            offsets, samples = _offsets(self), []
            with self.path.open("rb") as file:
                for index in snippets:
                    file.seek(offsets[index])
                    record = file.read(offsets[index + 1] - offsets[index])
                    samples.append(_decode(record[_HEADER_BYTES:-_FOOTER_BYTES], flow))
        except (FileNotFoundError, ValueError, LookupError, DecodeError) as error:
            raise self._damaged() from error
        return samples

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.path} is missing or damaged. Delete it, and run `prepare`, or `train` with "
            "--videos, to make it again."
        )


@functools.cache
def _read_trace(shard: Shard) -> str | None:
    samples = shard.read_at(moments(shard.snippets))
    return trace_of((sample.picture for sample in samples), shard.snippets)


def write_shard(path: Place, samples: Iterable[Sample]) -> None:
    """Writes the records, and then the index that marks them as finished."""
    offsets, duration_s, gaps, next_index, tracer = [0], 0.0, [], 0, Tracer()
    with atomic_write(path) as draft, _writer(draft) as writer:
        for sample in tracer.passing(samples):
            record = _encode(sample)
            writer.write(record)
            offsets.append(offsets[-1] + len(record) + _HEADER_BYTES + _FOOTER_BYTES)
            if sample.index > next_index:
                gaps.append((next_index, sample.index))
            duration_s, next_index = sample.known_s, sample.index + 1
    index = {"duration_s": duration_s, "gaps": gaps, "trace": tracer.trace, "offsets": offsets}
    write_json(index_path(path), index)


@contextlib.contextmanager
def _writer(path: Path) -> Iterator[Any]:
    tf = import_tensorflow()
    try:
        with within_reach(path, writes=True) as file, tf.io.TFRecordWriter(str(file)) as writer:
            yield writer
    except tf.errors.ResourceExhaustedError as error:  # TensorFlow's name for a full disk.
        raise OSError(errno.ENOSPC, error.message.rpartition("; ")[2]) from error


def finished_shard(path: Place) -> Shard | None:
    """The shard at `path`, if it is there and of the size that its index says."""
    try:
        index = json.loads(index_path(path).read_bytes())
        shard = Shard.from_json(path, index | {"snippets": len(index["offsets"]) - 1})
        return shard if path.stat().st_size == index["offsets"][-1] else None
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def index_path(shard: Place) -> Place:
    return shard.with_suffix(".index.json")


def _encode(sample: Sample) -> bytes:
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(sample.picture, cv2.COLOR_RGB2BGR), _JPEG)
    example = import_tensorflow().train.Example()
    fields = example.features.feature
    fields["picture"].bytes_list.value.append(jpeg.tobytes())
    # Whole microseconds, because a record's floats have 32 bits: too few for a long video.
    fields["time_us"].int64_list.value.append(round(sample.time_s * 1e6))
    fields["known_us"].int64_list.value.append(round(sample.known_s * 1e6))
    if sample.flow is not None:
        planes = np.concatenate(cv2.split(sample.flow))  # One grey picture, from top to bottom.
        fields["flow"].bytes_list.value.append(cv2.imencode(".jpg", planes, _JPEG)[1].tobytes())
    return example.SerializeToString()


def _decode(record: bytes, with_flow: bool) -> Sample:
    fields, flow = import_tensorflow().train.Example.FromString(record).features.feature, None
    picture = _image(fields["picture"].bytes_list.value[0], cv2.IMREAD_COLOR_RGB)
    if with_flow:
        planes = _image(fields["flow"].bytes_list.value[0], cv2.IMREAD_GRAYSCALE)
        flow = cv2.merge(list(planes.reshape(-1, *2 * planes.shape[1:])))
    time_s, known_s = (fields[name].int64_list.value[0] / 1e6 for name in ("time_us", "known_us"))
    return Sample(picture, time_s, known_s, flow)


def _image(jpeg: bytes, colours: int) -> np.ndarray:
    if (image := cv2.imdecode(np.frombuffer(jpeg, np.uint8), colours)) is None:
        raise ValueError("not a JPEG")
    return image


@functools.lru_cache(maxsize=1024)
def _offsets(shard: Shard) -> np.ndarray:
    return np.array(json.loads(index_path(shard.path).read_bytes())["offsets"])
