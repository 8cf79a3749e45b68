"""One small detector, trained for real, which the tests of the later steps share."""

import functools
import gc
import logging
import shutil
import sys
from pathlib import Path

import filelock
import pytest
from browsers import Review, launch
from helpers import ssn, write_scenes
from playwright.sync_api import sync_playwright

from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.live.watch import release_freed_memory

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="only the tests that train nothing")


def pytest_configure(config):
    gc.set_threshold(50_000)  # Tracing a graph makes millions of objects that live on.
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


@pytest.fixture(scope="module", autouse=True)
def freed_graphs():
    """Or each of pytest's workers grows by gigabytes."""
    yield
    if keras := sys.modules.get("keras"):
        keras.backend.clear_session()
        release_freed_memory()


@pytest.fixture(autouse=True)
def messages(caplog):
    caplog.set_level(logging.INFO, "ssn_tf")


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """So that no test's messages wait in the user's own."""
    monkeypatch.setenv("STATE_DIRECTORY", str(folder := tmp_path_factory.getbasetemp() / "state"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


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


@pytest.fixture(scope="module")
def browsers(tmp_path_factory):
    """Starts each when it is first asked for."""
    with sync_playwright() as playwright:
        yield functools.cache(
            functools.partial(launch, playwright, tmp_path_factory.mktemp("downloads"))
        )


@pytest.fixture
def chromium(browsers):
    return browsers("chromium")


@pytest.fixture
def review(chromium, tmp_path):
    with Review.started(chromium, tmp_path) as started:
        yield started


@pytest.fixture(params=["chromium", "firefox"])
def each_review(browsers, request, tmp_path):
    with Review.started(browsers(request.param), tmp_path) as started:
        yield started
