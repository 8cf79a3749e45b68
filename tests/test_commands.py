import ast
from pathlib import Path

import pytest
from helpers import ssn

import ssn_tf
from ssn_tf.__main__ import COMMANDS
from ssn_tf.model.backbones import find_weights

LAYERS = "core video labels scoring outputs runtime data model run deploy training cli"
APART = {("model", "data"), ("training", "deploy")}
CONFIGS = Path(__file__).parents[1] / "configs"
TRAIN = ["train", "--annotations=a.csv", "--run=r", "--videos=v"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example_and_then_the_common_flags(command, capsys):
    assert ssn(command, "--help") == 0
    example, common, *_ = capsys.readouterr().out.split("\n\n")[1:]
    assert example.startswith(f"ssn_tf {command}") and common.startswith("Flags:")
    assert "--flagfile" in common and "--sheet" not in common and "--channels" not in common


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "Give --annotations, --run"),
        (TRAIN[:3], "Give --videos, or --shards"),
        (TRAIN, "a.csv is not a file"),
        ([*TRAIN, "--seeed=1"], "Did you mean: seed"),
        ([*TRAIN, "--steps=many"], "--steps=many"),
        ([*TRAIN, "--steps=0"], "--steps must be a number above 0"),
        ([*TRAIN, "--streams=rgb,rgb"], "--streams must be"),
        ([*TRAIN, "--crop=10,10,200,200"], "as shares of the picture"),
        ([*TRAIN, "--flagfile=none.flags"], "none.flags"),
        ([*TRAIN, "--pooling=max"], "--pooling is for the sparse step"),
        ([*TRAIN, "--training=sparse,dense", "--classifiers=1"], "Give --training=sparse"),
        ([*TRAIN, "--training=sparse", "--sparse_steps=1,2,3"], "one for each of rgb,difference"),
        *(
            ([*TRAIN, "--training=sparse", f"--{name}={value}"], f"Give --sparse_{name}")
            for name, value in {
                "steps": 9,
                "learning_rate": 1,
                "batch_size": 9,
                "dropout": 0,
            }.items()
        ),
        ([*TRAIN, "--training=sparse", "--channels=9"], "--channels is for the dense step"),
        ([*TRAIN, "--features=f"], "not both"),
        ([*TRAIN[:3], "--features=f"], "Say how the features are timed"),
        (
            ["train", f"--flagfile={CONFIGS}/anet.flags"],
            "The ActivityNet v1.3 data set is not here",
        ),
        (["train", f"--flagfile={CONFIGS}/thumos14.flags"], "docs/datasets.md says where"),
        ([*TRAIN, "stray"], "Unexpected argument 'stray'"),
        (["detect", "--model=b"], "Give a video"),
        (["detect", "--model=b", "none.mp4"], "none.mp4 does not exist"),
        (["detect", "--model=b", "--mode=live", "a.mp4"], "stream|offline"),
        (["detect", "--model=b", "--output=a.mp4", "a.mp4"], "must end in .json"),
        (["detect", "--model=b", "a.mp4"], "b is not a finished bundle"),
        (["evaluate", "--annotations=a", "--detections=a.json", "--output=a.json"], "an input"),
        (["demo", "--output=."], "not the demo's"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("a.mp4").touch()
    Path("a.json").touch()
    assert ssn(*arguments) == 1
    [said] = caplog.messages
    assert message in said


def test_a_folder_imports_only_from_those_above_it():
    package = Path(ssn_tf.__file__).parent
    for path in package.glob("*/**/*.py"):
        folder, layers = path.relative_to(package).parts[0], LAYERS.split()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else []
            modules += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for module in (name for name in modules if name.startswith("ssn_tf")):
                other, fault = module.partition(".")[2].split(".")[0], f"{path} imports {module}"
                assert other in layers[: layers.index(folder) + 1], fault
                assert (folder, other) not in APART, fault
                assert folder != "outputs" or "labels.formats" not in module, fault


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_a_flag_file_is_read_as_an_editor_saved_it(tmp_path, capsys, encoding):
    (labels := tmp_path / "café.csv").write_text("video,start,end,label\na,1,2,x")
    (tmp_path / "a.flags").write_text(f"# Vidéos\r\n--annotations={labels}\r\n", encoding)
    assert ssn("check", flagfile=tmp_path / "a.flags") == 0
    assert "1 actions" in capsys.readouterr().out


@pytest.mark.parametrize("weights", ["/x/model.bin", "model.pth", "a/b/c", "a name"])
def test_missing_weights_are_named(weights):
    with pytest.raises(ssn_tf.InputError, match=f"{weights} is not a file"):
        find_weights("resnet50", weights)


def test_a_cut_download_of_the_pinned_weights_is_named(monkeypatch):
    def cut(name, file, revision):
        assert len(revision) == 40
        raise type("RemoteProtocolError", (Exception,), {})

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", cut)
    with pytest.raises(ssn_tf.InputError, match=r"timm/resnet50.*RemoteProtocolError"):
        find_weights("resnet50")
