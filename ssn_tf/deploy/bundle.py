"""Turns a trained network into a bundle, and checks that it computes what Keras does."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from keras import ops

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.io import atomic_write, begins_with
from ssn_tf.deploy.graphs import offline_function, temporal_function, write_graphs
from ssn_tf.deploy.precision import add_variants
from ssn_tf.model.ssn import SSN
from ssn_tf.run.saved import SavedRun
from ssn_tf.runtime.backends import Backend, OnnxRuntimeBackend, SavedModelBackend
from ssn_tf.runtime.bundle import (
    ENCODERS,
    ENGINES,
    MANIFEST,
    OFFLINE,
    SAVED_MODEL,
    SELF_CHECK,
    TEMPORAL,
    Bundle,
    Precision,
    Variant,
)
from ssn_tf.runtime.layout import Mode
from ssn_tf.runtime.pooling import ReorderedPooling
from ssn_tf.runtime.self_check import Reference
from ssn_tf.video.generated import cluttered_frames
from ssn_tf.video.sampling import InputKind, Sampling, make_snippets, sample

TOLERANCE = 2e-3  # In logits, and relative to them where they are above 1.
_SNIPPETS, _CANDIDATES = 8, 24


def export_bundle(
    run: SavedRun, output: Path, precisions: Sequence[Precision], validation_snippets: int
) -> dict[str, float]:
    """Writes a bundle if it agrees with Keras. Returns each back end's largest difference."""
    _check_replaceable(output)
    model = run.model.pruned()
    require(
        model.branches[0].stpp.pooling == "average",
        "This run pools by maximum, which cannot be reordered with the heads as an average can, so "
        "it cannot be exported. Its accuracy is in its validation.json. Train with "
        "--pooling=average for a bundle.",
    )
    log.info(f"Exporting {listing(model.modalities)}, and checking against Keras.")
    sampling, snippets = run.sampling.serving(model.modalities), run.snippets
    if model.modalities != run.model.modalities:
        by_modality = run.model.by_modality(snippets)
        snippets = np.concatenate([by_modality[name] for name in model.modalities], axis=-1)
    with _whole_float32(), atomic_write(output) as draft:
        draft.mkdir()
        write_graphs(model, draft)
        make_reference(model, sampling).save(draft / SELF_CHECK)
        bundle = Bundle(
            draft,
            sampling,
            model.modalities,
            run.layout,
            model.feature_size,
            model.state_shape,
            run.split,
            {"fp32": Variant(run.thresholds)},
            run.curves,
        ).sealed()
        differences = check_parity(model, bundle, snippets)
        add_variants(bundle, run, precisions, validation_snippets).save_manifest()
    return differences


@contextlib.contextmanager
def _whole_float32() -> Iterator[None]:
    """Recent GPUs would otherwise give Keras's products only 10 bits."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def _check_replaceable(output: Path) -> None:
    """An earlier bundle may be replaced, but nothing else."""
    if output.is_file():
        raise InputError(f"{output} is a file, and a bundle is a folder. Give another --output.")
    parts = {MANIFEST, *ENCODERS.values(), TEMPORAL, OFFLINE, SAVED_MODEL, SELF_CHECK, ENGINES}
    manifest = output / MANIFEST
    is_bundle = manifest.is_file() and begins_with(manifest, rb'\s*{\s*"format": "ssn_tf bundle"')
    ours = parts if is_bundle else ()
    if others := sorted(path.name for path in output.glob("*") if path.name not in ours):
        raise InputError(
            f"{output} holds files that are not a bundle's ({listing(others)}), and export "
            "replaces the whole folder. Move them, or give another --output."
        )


def check_parity(model: SSN, bundle: Bundle, snippets: np.ndarray) -> dict[str, float]:
    """Returns each back end's largest difference from Keras, or raises if one is too large.

    Keras pools and then projects. The back ends go the whole way that `detect` does, in two
    pieces so that the state is used. Every candidate is compared, at both ends too.
    """
    spans = bundle.layout.anchors.candidates(1, len(snippets))
    spans = np.vstack([spans, [0, len(snippets)]])  # There is none in a very short video.
    features = model.encode(snippets).numpy()
    networks: dict[Mode, SSN] = {"stream": model}
    if twin := model.twin():
        networks["offline"] = twin
    expected = _flat(*(_keras_outputs(each, features, spans) for each in networks.values()))
    differences = {}
    for backend_class in (OnnxRuntimeBackend, SavedModelBackend):
        name, backend = backend_class.name, backend_class(bundle)
        actual = _flat(*(_outputs(backend, bundle, mode, snippets, spans) for mode in networks))
        differences[name] = float((abs(actual - expected) / np.maximum(abs(expected), 1)).max())
        if not differences[name] <= TOLERANCE:
            raise InputError(
                f"On {name} the exported model differs from Keras by {differences[name]:.2g}, more "
                f"than {TOLERANCE:g}, so no bundle was written. Install the versions in "
                "constraints.txt, and export again."
            )
    return differences


def _keras_outputs(model: SSN, features: np.ndarray, spans: np.ndarray) -> np.ndarray:
    outputs = model(features[None], spans[None].astype(np.float32))
    return _flat(
        *(outputs[name] for name in ("activity", "completeness", "regression")),
        model.actionness_logits(features) if model.actionness else outputs.get("presence", []),
    )


def _outputs(
    backend: Backend, bundle: Bundle, mode: Mode, snippets: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    state, pieces, features = bundle.new_state(), [], backend.encode(snippets)[None]
    if mode == "offline":
        pieces.append(backend.respond_offline(features))
    else:
        for piece in np.array_split(features, min(2, len(snippets)), axis=1):
            responses, state = backend.respond(piece, state)
            pieces.append(responses)
    pooling = ReorderedPooling(bundle.layout.in_mode(mode), history=0)
    pooling.extend(responses := np.hstack(pieces)[0])
    by_snippet = bundle.layout.split(responses)[2]
    return _flat(pooling.activity_logits(spans), *pooling.structure(spans), by_snippet)


def _flat(*outputs: np.ndarray) -> np.ndarray:
    return np.concatenate([ops.convert_to_numpy(output).ravel() for output in outputs])


def make_reference(model: SSN, sampling: InputKind) -> Reference:
    """The inputs and the Keras outputs of the self-check: those whose features are least alike.

    A bundle is handed on, so the inputs are generated, and show nothing of the user's videos.
    """
    if isinstance(sampling, Sampling):
        inputs = np.stack(
            [_snippet(seed, sampling, model.modalities) for seed in range(_CANDIDATES)]
        )
    else:
        branch, rng = model.branches[0], np.random.default_rng(0)
        noise = rng.standard_normal((_CANDIDATES, model.feature_size), np.float32)
        inputs = noise / branch.scale.numpy() + branch.mean.numpy()
    features = model.encode(inputs).numpy()
    distances = np.linalg.norm(features[:, None] - features, axis=-1)
    chosen = [int(distances.sum(axis=1).argmax())]
    while len(chosen) < _SNIPPETS and (nearest := distances[chosen].min(axis=0)).any():
        chosen.append(int(nearest.argmax()))
    chosen.sort()
    both = np.stack([features[chosen], features[chosen[::-1]]])
    responses = temporal_function(model)(both, np.zeros((2, *model.state_shape), np.float32))
    offline = offline_function(twin)(both[:1])["responses"] if (twin := model.twin()) else []
    return Reference(inputs[chosen], both[0], responses["responses"].numpy(), np.array(offline))


def _snippet(seed: int, sampling: Sampling, modalities: tuple[str, ...]) -> np.ndarray:
    steps = 2 * sampling.frames_per_snippet
    frames = cluttered_frames(
        seed, sampling.square_size[0], steps, sampling.frame_grid.seconds(1.0)
    )
    _, second, *_ = make_snippets(sample(frames, sampling, "The self-check"), sampling, modalities)
    return second.pixels[0]
