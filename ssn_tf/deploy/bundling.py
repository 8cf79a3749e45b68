"""Turns a finished run into a bundle."""

import dataclasses
from pathlib import Path

import numpy as np

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import appearing_whole, sha256
from ssn_tf.deploy.graphs import write_graphs
from ssn_tf.deploy.parity import check_parity
from ssn_tf.model.run import Run
from ssn_tf.runtime.bundle import ENCODER, ENGINES, MANIFEST, SAVED_MODEL, TEMPORAL, Bundle
from ssn_tf.video.sampling import Sampling


def export_bundle(run: Run, output: Path) -> dict[str, float]:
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
    with appearing_whole(output) as draft:
        draft.mkdir()
        write_graphs(model, draft)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        Bundle(
            draft,
            sampling,
            model.streams,
            run.readout,
            run.thresholds,
            model.feature_size,
            model.state_shape,
            {path.relative_to(draft).as_posix(): sha256(path) for path in files},
        ).save_manifest()
        return check_parity(model, Bundle.load(draft), snippets)


def _check_replaceable(output: Path) -> None:
    """An earlier bundle may be replaced, but nothing else."""
    if output.is_file():
        raise InputError(f"{output} is a file, and a bundle is a folder. Give another --output.")
    ours = (
        {MANIFEST, ENCODER, TEMPORAL, SAVED_MODEL, ENGINES} if (output / MANIFEST).exists() else ()
    )
    if others := sorted(path.name for path in output.glob("*") if path.name not in ours):
        raise InputError(
            f"{output} holds files that are not a bundle's ({listing(others)}), and export "
            "replaces the whole folder. Move them, or give another --output."
        )
