"""Opens a video's URL, and verifies whoever answers over TLS."""

import base64
import contextlib
import errno
import functools
import http.client
import io
import socket
import ssl
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from ssn_tf.core.errors import InputError, require
from ssn_tf.video.discovery import LONGEST_SEGMENT_S, PLAYLISTS

# UDP loses packets whenever the machine is busy, and FFmpeg would study a stream for 5 s.
_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
_TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443, "tls": 443}
_PLAYLIST_ENDINGS = (".m3u8", ".m3u", ".mpd")
_HTTP_ERRORS = {
    401: av.HTTPUnauthorizedError,
    403: av.HTTPForbiddenError,
    404: av.HTTPNotFoundError,
}
_LARGEST_PART = 2**29  # Bytes.


@contextlib.contextmanager
def open_url(
    url: str, ca_file: Path | None, timeout_s: float, **settings: Any
) -> Iterator[InputContainer]:
    """Trusts the system's roots, and the certificates in `ca_file`. `settings` are `av.open`'s."""

    def connect(url: str, io_open: Any = None, wait_s: float = 0, **options: str) -> InputContainer:
        options |= _OPTIONS | trust
        timeouts_s = timeout_s, timeout_s + wait_s  # To open, and to read.
        return av.open(url, "r", None, options, timeout=timeouts_s, io_open=io_open, **settings)

    def connect_to_playlist() -> InputContainer:
        # By itself FFmpeg starts three segments back, and would repeat them after each outage.
        join = functools.partial(connect, wait_s=LONGEST_SEGMENT_S, live_start_index="-1")
        fetch = _Fetcher(url, ca_file, timeout_s)
        with fetch.get(url) as reply:  # Its parts are named from where any redirects lead.
            if not (reply.url.startswith("https:") or b"https://" in reply.read(_LARGEST_PART)):
                return join(url)
        return join(reply.url, fetch, http_persistent="0", http_multiple="0")

    is_web = url.lower().startswith(("http:", "https:"))
    with _roots(ca_file) as roots:
        # Before PyAV 19, FFmpeg verifies only if asked to. Its GnuTLS finds no roots by itself.
        trust = {"tls_verify": "1"} | ({"ca_file": roots} if roots else {})
        if is_web and _is_playlist(url):
            container = connect_to_playlist()
        else:
            try:
                container = connect(url)
            except av.FFmpegError as error:  # It calls every failed handshake an I/O error.
                if not (error.errno == errno.EIO and (name := _pinned(url, ca_file, timeout_s))):
                    raise
                container = connect(url, verifyhost=name)
            if is_web and container.format.name in PLAYLISTS:
                container.close()
                container = connect_to_playlist()
        with container:
            yield container


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise InputError(f"{ca_file} holds no certificate in PEM format ({error}).") from error
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Which few cameras' certificates meet.
    return context


@contextlib.contextmanager
def _roots(ca_file: Path | None) -> Iterator[str | None]:
    """One file with all that is trusted, since FFmpeg takes only one."""
    system = ssl.get_default_verify_paths().cafile
    if not (ca_file and system):
        yield str(ca_file) if ca_file else system
        return
    with tempfile.TemporaryDirectory() as scratch:
        (both := Path(scratch, "roots.pem")).write_bytes(
            ca_file.read_bytes() + b"\n" + Path(system).read_bytes()
        )
        yield str(both)


def _pinned(url: str, ca_file: Path | None, timeout_s: float) -> str | None:
    """The name on the server's certificate, if that very certificate is in `ca_file`.

    A camera's own rarely names its address. Any other certificate that fails raises, with why.
    """
    parts = urllib.parse.urlsplit(url)
    if parts.scheme not in _TLS_PORTS or not parts.hostname:
        return None

    def certificate(check_hostname: bool) -> tuple[Any, Any]:
        context = tls_context(ca_file)
        context.check_hostname = check_hostname
        address = parts.hostname, parts.port or _TLS_PORTS[parts.scheme]
        with (
            socket.create_connection(address, timeout_s) as plain,
            context.wrap_socket(plain, server_hostname=parts.hostname) as connection,
        ):
            return connection.getpeercert(), connection.getpeercert(binary_form=True)

    with contextlib.suppress(OSError, ValueError):  # FFmpeg's own error will be reported.
        try:
            fields, binary = certificate(check_hostname=not ca_file)
            if ca_file and base64.b64encode(binary) in b"".join(ca_file.read_bytes().split()):
                subject = dict(pair for part in fields["subject"] for pair in part)
                names = [name for _, name in fields.get("subjectAltName", ())]
                return [*names, subject.get("commonName")][0]
            certificate(check_hostname=True)
        except ssl.SSLCertVerificationError as error:
            raise _untrusted(url, error) from None
    return None


def _is_playlist(url: str) -> bool:
    return any(ending in url.lower() for ending in _PLAYLIST_ENDINGS)


def _untrusted(url: str, error: ssl.SSLCertVerificationError) -> InputError:
    return InputError(
        f"The certificate of {url} is not trusted ({error.verify_message.rstrip('.')}). If it is "
        "the camera's own, save it and give it as --ca_file, as docs/live.md shows."
    )


class _Fetcher:
    """Fetches the parts of an HLS or DASH stream, to which FFmpeg passes on no TLS option."""

    def __init__(self, url: str, ca_file: Path | None, timeout_s: float) -> None:
        context, parts = tls_context(ca_file), urllib.parse.urlsplit(url)
        if ca_file and _pinned(url, ca_file, timeout_s):  # Then nothing else is trusted.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(ca_file)
        logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            login = (urllib.parse.unquote(text or "") for text in (parts.username, parts.password))
            logins.add_password(None, parts.netloc.rpartition("@")[2], *login)
        self._url, self._timeout_s = url, timeout_s
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=context),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPBasicAuthHandler(logins),
            urllib.request.HTTPDigestAuthHandler(logins),
        )

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        require(
            url.lower().startswith(("https://", "http://")),
            f"{self._url} has parts that are encrypted, or not on the web, so their server cannot "
            "be verified. Give the camera's RTSP address, or a plain playlist.",
        )
        headers = {}
        if int(options.get("end_offset", 0)):
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        try:
            with self.get(url, **headers) as reply:
                return io.BytesIO(reply.read(_LARGEST_PART))
        except av.HTTPNotFoundError:
            if _is_playlist(url):
                raise
            return io.BytesIO()  # FFmpeg too passes over a part that has gone.

    @contextlib.contextmanager
    def get(self, url: str, **headers: str) -> Iterator[Any]:
        """Fails with the errors that FFmpeg would have raised."""
        parts = urllib.parse.urlsplit(url)
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        request = urllib.request.Request(
            urllib.parse.quote(bare, "%/?&=:@+,;!$'()*[]~"), None, headers
        )
        try:
            with self._opener.open(request, timeout=self._timeout_s) as reply:
                yield reply
        except urllib.error.HTTPError as error:
            kind = _HTTP_ERRORS.get(error.code, av.FFmpegError)
            raise kind(errno.EIO, f"Server returned {error.code}") from None
        except (OSError, http.client.HTTPException) as error:
            if isinstance(cause := getattr(error, "reason", error), ssl.SSLCertVerificationError):
                raise _untrusted(url, cause) from None
            raise av.error.OSError(errno.EIO, str(cause)) from None
