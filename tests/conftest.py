"""One small detector, trained for real, which the tests of the later steps share."""

import logging
from pathlib import Path

import pytest
from helpers import ssn, write_scenes

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def messages(caplog):
    caplog.set_level(logging.INFO, "ssn_tf")


@pytest.fixture(scope="session")
def shared():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party data sets in ../shared/data, which are not distributed")
    return SHARED_DATA


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """A folder with labels.csv and videos/."""
    folder = tmp_path_factory.mktemp("footage")
    write_scenes(folder, ["training"] * 5 + ["validation"] * 2 + ["test"])
    return folder


@pytest.fixture(scope="session")
def run(footage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    data = {"annotations": footage / "labels.csv", "videos": footage / "videos"}
    assert ssn("train", **data, run=folder, image_size=64, views=2, steps=250) == 0
    return folder


@pytest.fixture(scope="session")
def bundle(run):
    assert ssn("export", run=run, output=run.parent / "bundle") == 0
    return run.parent / "bundle"
