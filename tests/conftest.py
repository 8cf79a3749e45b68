"""One small detector, trained for real, which the tests of the later steps share."""

import logging
import sys
from pathlib import Path

import filelock
import pytest
from helpers import ssn, write_scenes

from ssn_tf.runtime.detector import Detector

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="only the tests that train nothing")


def pytest_configure(config):
    if config.getoption("fast"):
        sys.modules["tensorflow"] = None  # So that importing it fails.


def pytest_ignore_collect(collection_path, config):
    is_module = config.getoption("fast") and collection_path.match("test_*.py")
    return (is_module and "pytestmark = pytest.mark.slow" in collection_path.read_text()) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("fast"):
        slow = [item for item in items if "run" in item.fixturenames or "slow" in item.keywords]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@pytest.fixture(autouse=True)
def messages(caplog):
    caplog.set_level(logging.INFO, "ssn_tf")


@pytest.fixture(scope="session")
def shared():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party data sets in ../shared/data, which are not distributed")
    return SHARED_DATA


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Makes a folder for all of pytest's workers, in whichever asks for it first."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def made(name, make):
        with filelock.FileLock(base / f"{name}.lock"):
            if not (done := base / f"{name}.done").exists():
                assert not make(base / name)
                done.touch()
        return base / name

    return made


@pytest.fixture(scope="session")
def footage(once):
    """A folder with labels.csv and videos/."""
    subsets = ["training"] * 5 + ["validation"] * 2 + ["test"]
    return once("footage", lambda folder: write_scenes(folder, subsets))


@pytest.fixture(scope="session")
def run(once, footage):
    flags = {"annotations": footage / "labels.csv", "videos": footage / "videos", "image_size": 64}
    return once("run", lambda folder: ssn("train", **flags, run=folder, views=2, steps=250))


@pytest.fixture(scope="session")
def bundle(once, run):
    return once("bundle", lambda folder: ssn("export", run=run, output=folder))


@pytest.fixture(scope="module")
def detector(bundle):
    return Detector.load(bundle)


@pytest.fixture(scope="module")
def video(footage):
    """One that was neither trained nor validated on."""
    return footage / "videos/box_7.mp4"
