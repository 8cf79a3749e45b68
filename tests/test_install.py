"""The package as users install it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from servers import installed

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]

# Runs a command as `python -m` does, but fails if Python code so much as looks up a host.
WITHOUT_NETWORK = """
import os, runpy, sys
forbidden = "socket.connect", "socket.getaddrinfo"
sys.addaudithook(lambda event, _: event in forbidden and os._exit(99))
runpy.run_module("ssn_tf." + sys.argv.pop(1), run_name="__main__", alter_sys=True)
"""
BEFORE_THE_EXAMPLE = """
import av, numpy
frames = numpy.stack([frame.to_ndarray(format="rgb24") for frame in av.open("new.mp4").decode()])
"""


def call(*words, cwd, check=True, **variables):
    environment = {**os.environ, **variables}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "ssn_tf", folder / "ssn_tf", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_a_shim_that_cannot_run_is_not_taken_for_an_interpreter(tmp_path, monkeypatch):
    for folder, status in {"shims": 127, "real": 0}.items():
        (program := tmp_path / folder / "python3.10").parent.mkdir()
        program.write_text(f"#!/bin/sh\nexit {status}")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{tmp_path}/real")
    assert installed("python3.10", "-V") == str(program)


@pytest.mark.parametrize("version", ["3.10", "3.12"], ids=["JetPack 6", "JetPack 7"])
def test_the_base_wheel_alone_runs_a_moved_bundle(source, bundle, footage, tmp_path, version):
    interpreter = installed(f"python{version}", "-c", "import ensurepip, venv")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, cwd=source)
    call(interpreter, "-m", "venv", "venv", cwd=tmp_path)
    python, [wheel] = tmp_path / "venv/bin/python", tmp_path.glob("*.whl")
    call(python, "-m", "pip", "install", "-c", ROOT / "constraints.txt", wheel, cwd=tmp_path)
    shutil.copytree(bundle, tmp_path / "moved")

    def command(*words, check=True):
        return call(python, "-c", WITHOUT_NETWORK, *words, cwd=tmp_path, check=check)

    labels = f"--annotations={footage / 'labels.csv'}"
    found = command("detect", "--model=moved", "--output=d.json", footage / "videos/box_7.mp4")
    assert {json.loads(line)["video"] for line in found.stdout.splitlines()} == {"box_7"}
    assert (
        "Average mAP"
        in command("evaluate", labels, "--detections=d.json", "--report=r.html").stdout
    )
    assert "8 videos" in command("check", labels).stdout
    for words, extra in [
        (["train", labels, "--videos=v", "--run=r"], "[train]"),
        (["engine", "--model=moved"], "[tensorrt]"),
    ]:
        refused = command(*words, check=False)
        assert refused.returncode == 1
        assert extra in refused.stderr and "Traceback" not in refused.stderr


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(["3.10", "aarch64-manylinux_2_35"], id="JetPack 6"),
        pytest.param(["3.14", "x86_64-manylinux_2_35", "train", "page"], id="Python 3.14"),
        pytest.param(["3.14", "x86_64-pc-windows-msvc", "train", "page"], id="and Windows"),
    ],
)
def test_the_pins_have_wheels(source, target):
    version, platform, *extras = target
    uv = sys.executable, "-m", "uv", "pip", "compile", "--no-python-downloads"
    wanted = f"--python-version={version}", f"--python-platform={platform}", "--only-binary=:all:"
    pinned = "--constraints", ROOT / "constraints.txt", *(f"--extra={name}" for name in extras)
    assert "onnxruntime==" in call(*uv, *wanted, *pinned, "pyproject.toml", cwd=source).stdout


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_install_from_git_trains_without_the_network(source, run, footage, tmp_path):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=0"
    for words in (["init"], ["add", "ssn_tf", "*.toml", "*.md"], [*author, "commit", "-m", "All"]):
        call("git", *words, cwd=source)
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"
    call(*pip, "--target=site", f"git+{source.as_uri()}", cwd=tmp_path)

    def python(*words):
        return call(sys.executable, "-c", *words, cwd=tmp_path, PYTHONPATH="site").stdout

    assert str(tmp_path) in python("import ssn_tf; print(ssn_tf.__file__)")
    data = f"--annotations={footage / 'labels.csv'}", f"--shards={run / 'shards'}"
    quick = "--steps=2", "--views=1", "--streams=difference", "--nooffline_model"
    assert "Average mAP" in python(WITHOUT_NETWORK, "train", *data, "--run=run", *quick)
    assert "Wrote bundle" in python(WITHOUT_NETWORK, "export", "--run=run", "--output=bundle")


def test_the_python_reference_runs_from_a_wheel(source, footage, tmp_path):
    """Its first example, with fewer steps, beside a copy of TensorFlow but not of the checkout."""
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, cwd=source)
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--target=site"
    call(*pip, *tmp_path.glob("*.whl"), cwd=tmp_path)
    shutil.copytree(footage / "videos", tmp_path / "videos")
    (tmp_path / "videos/box_7.mp4").rename(tmp_path / "new.mp4")
    labels = (footage / "labels.csv").read_text().replace("box_7", "new")
    (tmp_path / "labels.csv").write_text(labels)
    example = (ROOT / "docs/python.md").read_text().split("```python")[1].split("```")[0]
    quick = "seed=1, image_size=48, views=1, steps=200, streams='difference', offline_model=False"
    script = f"""{BEFORE_THE_EXAMPLE}{example.replace("seed=1", quick)}
assert ssn_tf.__file__.startswith({str(tmp_path)!r}) and result.average_map > 0.4
assert events and scores.shape == (len(times_s), 3)
"""
    call(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    checked = call(
        "site/bin/ssn_tf", "check", "--annotations=labels.csv", cwd=tmp_path, PYTHONPATH="site"
    )
    assert "8 videos" in checked.stdout


def test_importing_switches_telemetry_off_and_leaves_tensorflow_alone(tmp_path):
    script = (
        "import os, sys; names = 'ORT_DISABLE_TELEMETRY', 'HF_HUB_DISABLE_TELEMETRY';"
        "[os.environ.pop(name, 0) for name in names]; import ssn_tf.detect, ssn_tf.train;"
        "ssn_tf.fit, ssn_tf.score, ssn_tf.Run;"
        "print(*map(os.environ.get, names), {'tensorflow', 'onnxruntime'} & set(sys.modules))"
    )
    assert call(sys.executable, "-c", script, cwd=tmp_path).stdout == "1 1 set()\n"
