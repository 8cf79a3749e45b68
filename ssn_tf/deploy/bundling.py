"""Turns a finished run into a bundle."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import appearing_whole, begins_with
from ssn_tf.deploy.graphs import write_graphs
from ssn_tf.deploy.parity import check_parity
from ssn_tf.deploy.reference import make_reference
from ssn_tf.deploy.variants import add_variants
from ssn_tf.model.run import Run
from ssn_tf.runtime.bundle import (
    ENCODERS,
    ENGINES,
    MANIFEST,
    SAVED_MODEL,
    SELF_CHECK,
    TEMPORAL,
    Bundle,
    Precision,
    Variant,
)
from ssn_tf.video.sampling import Sampling


def export_bundle(
    run: Run, output: Path, precisions: Sequence[Precision], validation_snippets: int
) -> dict[str, float]:
    """Writes a bundle if it agrees with Keras. Returns each back end's largest difference."""
    _check_replaceable(output)
    model, sampling, snippets = run.model.pruned(), run.sampling, run.snippets
    require(
        model.branches[0].stpp.pooling == "average",
        "This run pools by maximum, which cannot be reordered with the heads as an average can, so "
        "it cannot be exported. Its accuracy is in its validation.json. Train with "
        "--pooling=average for a bundle.",
    )
    if isinstance(sampling, Sampling):
        sampling = dataclasses.replace(sampling, flow="flow" in model.streams)
        by_stream = run.model.by_stream(snippets)
        snippets = np.concatenate([by_stream[stream] for stream in model.streams], axis=-1)
    # Recent GPUs would otherwise give Keras's products only 10 bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    features = model.encode(snippets).numpy() if model.encoders else snippets
    with appearing_whole(output) as draft:
        draft.mkdir()
        write_graphs(model, draft)
        make_reference(model, sampling).save(draft / SELF_CHECK)
        bundle = Bundle(
            draft,
            sampling,
            model.streams,
            run.readout,
            model.feature_size,
            model.state_shape,
            run.split,
            {"fp32": Variant(run.thresholds)},
        ).sealed()
        differences = check_parity(model, bundle, snippets, features)
        add_variants(bundle, run.footage, precisions, validation_snippets).save_manifest()
    return differences


def _check_replaceable(output: Path) -> None:
    """An earlier bundle may be replaced, but nothing else."""
    if output.is_file():
        raise InputError(f"{output} is a file, and a bundle is a folder. Give another --output.")
    parts = {MANIFEST, *ENCODERS.values(), TEMPORAL, SAVED_MODEL, SELF_CHECK, ENGINES}
    manifest = output / MANIFEST
    is_bundle = manifest.is_file() and begins_with(manifest, rb'\s*{\s*"format": "ssn_tf bundle"')
    ours = parts if is_bundle else ()
    if others := sorted(path.name for path in output.glob("*") if path.name not in ours):
        raise InputError(
            f"{output} holds files that are not a bundle's ({listing(others)}), and export "
            "replaces the whole folder. Move them, or give another --output."
        )
