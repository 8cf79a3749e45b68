"""Whoever answers at an https:// or rtsps:// address is verified."""

import contextlib
import functools
import http.server
import ssl
import subprocess
import threading

import av
import pytest
from helpers import ssn
from servers import MediaMtx, installed

from ssn_tf import Camera, Detector, InputError


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """`ours` is for this address. `camera` names only a model, as most cameras' own do."""
    folder = tmp_path_factory.mktemp("keys")
    for name, more in {"ours": ["-addext", "subjectAltName=IP:127.0.0.1"], "camera": []}.items():
        words = (
            f"req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name}"
        )
        subprocess.run([installed("openssl"), *words.split(), *more], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def site(footage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name in ("a.ts", "list.m3u8"):
        options = {"hls_list_size": "0"} if name != "a.ts" else {}
        with (
            av.open(str(footage / "videos/box_7.mp4")) as source,
            av.open(str(folder / name), "w", options=options) as copy,
        ):
            stream = copy.add_stream_from_template(source.streams.video[0])
            for packet in (packet for packet in source.demux(video=0) if packet.size):
                packet.stream = stream
                copy.mux(packet)
    return folder


@contextlib.contextmanager
def serving(site, key):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{key}.pem", f"{key}.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("name", ["a.ts", "list.m3u8"])
def test_https_trusts_the_systems_roots_and_a_cameras_own_certificate(
    bundle, site, keys, name, monkeypatch, caplog, capsys
):
    monkeypatch.setenv("SSL_CERT_FILE", str(keys / "ours.pem"))
    with serving(site, keys / "ours") as trusted, serving(site, keys / "camera") as camera:
        assert ssn("detect", f"{camera}/{name}", model=bundle) == 1
        assert "is not trusted" in caplog.text and not capsys.readouterr().out
        assert ssn("detect", f"{trusted}/{name}", model=bundle) == 0
        assert ssn("detect", f"{camera}/{name}", model=bundle, ca_file=keys / "camera.pem") == 0
    printed = capsys.readouterr().out
    assert trusted in printed and camera in printed


def test_a_playlists_parts_are_verified_too(bundle, site, keys):
    with serving(site, keys / "ours") as trusted, serving(site, keys / "camera") as stranger:
        text = (site / "list.m3u8").read_text().replace("\nlist", f"\n{stranger}/list")
        (site / "elsewhere.m3u8").write_text(text)
        with pytest.raises(InputError, match="is not trusted"):
            Detector.load(bundle).detect(
                Camera(f"{trusted}/elsewhere.m3u8", ca_file=keys / "ours.pem")
            )


def test_a_missing_part_of_a_playlist_is_passed_over(bundle, site, keys):
    text = (site / "list.m3u8").read_text().replace("#EXTINF", "#EXTINF:1,\ngone.ts\n#EXTINF")
    (site / "holed.m3u8").write_text(text)
    with serving(site, keys / "ours") as trusted:
        camera = Camera(f"{trusted}/holed.m3u8", ca_file=keys / "ours.pem")
        assert Detector.load(bundle).detect(camera).duration_s == pytest.approx(20, abs=0.1)


def test_rtsps_is_verified(bundle, footage, keys, tmp_path):
    detector = Detector.load(bundle)
    with MediaMtx(tmp_path, keys / "camera") as server:
        with pytest.raises(InputError, match="is not trusted"):
            list(detector.watch(server.tls_url, reconnect=False))
        with server.publishing(footage / "videos/box_7.mp4", speed=4, loops=1):
            assert next(detector.stream(Camera(server.tls_url, ca_file=keys / "camera.pem")))
