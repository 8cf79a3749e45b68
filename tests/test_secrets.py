"""No password or token is shown, however its address was typed."""

import json

import pytest
from helpers import ssn

from ssn_tf import Camera, InputError
from ssn_tf.cli.cameras import read_inputs


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://user:p@ss/w@camera/live?token=1", "rtsp://camera/live"),
        ("rtsp://camera/live_password=1&channel=2", "rtsp://camera/live_"),
        ("http://camera:80/live?user=a&pwd=se@cret", "http://camera:80/live"),
        ("rtsp://user:se?c=ret@camera/live", "rtsp://camera/live"),
        ("rtsp://user:two words@[::1]:554/live", "rtsp://[::1]:554/live"),
        ("rtsp://user:p@ss?x=1@camera/live", "rtsp://camera/live"),
        ("rtsp://user:forgot-the-host", "rtsp://user"),
    ],
)
def test_a_url_is_named_without_its_login_and_query(url, name):
    assert Camera(url).name == Camera("a.mp4", name=url).name == name


@pytest.mark.parametrize(
    "path",
    [
        "Streaming/Channels/101",
        "cam/realmonitor",
        "axis-media/media.amp",
        "h264Preview_01_main",
        "stream1",
        "frontdoor/index.m3u8",
        "videos/box_7.mp4",
    ],
)
def test_an_ordinary_path_stays_in_the_name(path):
    assert Camera(f"rtsp://camera/{path}").name == f"rtsp://camera/{path}"


@pytest.mark.parametrize(
    "path", ["{}", "live/{}/index.m3u8", "app/{}.ts", "token/plain/{}", "a_key={}"]
)
@pytest.mark.parametrize(
    "token",
    ["5nPr7RCmueGTKMP7", "hunter2", "9f86d081-884c", "QWERTYUIOP", "qhzkvbwpxjtrmdlc", "48151623"],
)
def test_a_token_in_the_path_is_hidden(path, token):
    name = Camera(f"rtsps://camera:7441/{path.format(token)}").name
    assert token not in name and "plain" not in name and name.startswith("rtsps://camera:7441/")
    assert str(InputError(f"{name} failed.")) == f"{name} failed."


def test_a_name_before_a_url_is_no_part_of_its_login():
    [camera] = read_inputs(["hall=rtsp://user:hunter2@camera/live"], None, {})
    assert (camera.name, camera.source) == ("hall", "rtsp://user:hunter2@camera/live")


def test_two_tokens_give_two_names():
    assert Camera("rtsps://a/5nPr7RCmueGTKMP7").name != Camera("rtsps://a/Zx81kkT0qq2LMn4b").name


@pytest.mark.parametrize(
    "words",
    [
        ["detect", "user:hunter2@camera/live"],
        ["detect", "hall=user:hunter2@camera/live"],
        ["detect", "rtsp:/user:hunter2@camera/live"],
        ["detect", "//user:hunter2@camera/live"],
        ["detect", "camera/live?user=me&password=hunter2"],
        ["detect", "rtsp//user:hunter2@camera/live"],
        ["detect", "floor/hall= user:hunter2@camera/live"],
        ["detect", "camera.local/live/hunter2"],
        ["detect", "10.0.0.1:7441/hunter2"],
        ["detect", "user:hunter2 hunter2@camera/live"],
        ["detect", "rtsp://user:hunter2", "and", "hunter2@camera/live"],
        ["detect", "--cameras=rtsp://user:hunter2 hunter2@camera/live"],
        ["check", "rtsp://user:hunter2 hunter2@camera/live"],
        ["check", "--annotations", "rtsp://user:hunter2 hunter2@camera/live"],
    ],
    ids=" ".join,
)
def test_a_mistyped_address_is_not_repeated(words, caplog):
    assert ssn(*words, *["--model=bundle"] * (words[0] == "detect")) == 1
    assert caplog.text and "hunter2" not in caplog.text


@pytest.mark.parametrize("scheme", ["rtsp://", ""])
def test_an_address_that_is_a_key_of_cameras_reaches_no_output(
    bundle, footage, tmp_path, capsys, caplog, scheme
):
    cameras, lines, found = (tmp_path / name for name in ("cameras.json", "a.jsonl", "a.json"))
    video = str(footage / "videos/box_7.mp4")
    cameras.write_text(json.dumps({f"{scheme}user:my hunter2@camera/live": video}))
    assert ssn("detect", model=bundle, cameras=cameras, jsonl=lines, output=found) == 0
    shown = lines.read_text() + found.read_text() + capsys.readouterr().out + caplog.text
    assert f'"{scheme}camera/live"' in lines.read_text() and "hunter2" not in shown


@pytest.mark.parametrize("password", ["hun/ter2", "hun?ter2", "hun#ter2", "h@un#ter2"])
def test_a_password_that_would_be_taken_for_a_host_is_refused(password):
    with pytest.raises(InputError, match="seems to have a /") as raised:
        read_inputs([f"rtsp://user:{password}@127.0.0.1:1/live"], None, {})
    assert "ter2" not in str(raised.value)
    fine = "rtsp://a:b@c@camera/x@1", "http://camera:80/?user=a@b", "rtsp://[::1]:554/a@b"
    assert len(read_inputs(fine, None, {})) == 3
