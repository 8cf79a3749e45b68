"""What kind of place a video comes from, and how to name it without giving away a secret."""

import os
import re

Source = str | os.PathLike[str]

_DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")
_SECRETS_BEGIN = re.compile(r"[?&;#]|(pass\w*|pwd)=", re.IGNORECASE)


def is_url(source: Source) -> bool:
    return isinstance(source, str) and "://" in source


def is_device(source: Source) -> bool:
    """A Video4Linux camera."""
    return bool(_DEVICE.fullmatch(os.fspath(source)))


def source_name(source: Source) -> str:
    """How a source is named in output. A URL loses its password and query, which may be secret."""
    if not is_url(source):
        return str(source)
    scheme, _, rest = str(source).partition("://")
    # An @ that follows a query's = is inside that query, and what comes after it is secret too.
    return f"{scheme}://{_SECRETS_BEGIN.split(_without_login(rest))[0]}"


def _without_login(rest: str) -> str:
    query = re.match(
        r"(.*@)?([\w.\-]+|\[[\w:.]+\])(:\d+)?(/[^@]*?)?(\?\w+=|(pass\w*|pwd)=)", rest, re.I
    )
    return rest[len(query[1] or "") :] if query else rest.rpartition("@")[2]


def without_secrets(text: str) -> str:
    """For a message that may repeat a URL as it was typed, or mistyped."""
    text = re.sub(r"\w+://\S*[^\s.,;:)']", lambda url: source_name(url[0]), text)
    return re.sub(r"[^\s:/=']+:\S*@", "", text)
