"""Keeps the passwords and tokens in a camera's address out of everything that is shown.

`masked` is applied where text leaves the program: to the log, to `InputError`, to standard error
and to a source's name. Code that builds a message need not think about it.
"""

import hashlib
import re

_STORAGE = ("file://", "gs://", "hdfs://", "s3://")  # Their paths are the user's own names.

_SCHEME = r"[a-z][a-z\d+]*:/+"
_HOST = r"(?:[\w.\-]+|\[[\w:.]+\])"
_SECRETS_BEGIN = re.compile(r"[?&;#]|(?:pass\w*|pwd|token|key|auth)=", re.IGNORECASE)
_LOGIN_BEFORE_QUERY = re.compile(
    rf"(.*@)?{_HOST}(:\d+)?(/[^@]*?)?(\?\w+=|(pass\w*|pwd)=)", re.IGNORECASE | re.DOTALL
)
# With a scheme, or else with a login, a query, or a host that no folder would be named like.
_ADDRESS = re.compile(
    rf"[a-z][a-z\d+]+:/|//.*@|[^=:]*:.*@|{_HOST}(:\d+)?/.*(\?\w+=|(pass\w*|pwd|token)=)"
    rf"|({_HOST}(:\d+|\.(local|lan|home|com|net|org|io))|\d+(\.\d+){{3}})/",
    re.IGNORECASE | re.DOTALL,
)
_URL_IN_TEXT = re.compile(r"\w+://\S*[^\s.,;:)'\"]")

# A part of a path is shown if it is made of words, short numbers and names such as stream1.
_WORDS = re.compile(r"[A-Za-z][a-z]{1,11}([A-Z][a-z]{2,11}){0,2}|[A-Za-z]{1,5}|(19|20)?\d{1,6}")
_NUMBERED = re.compile(
    r"([a-z]{1,3}|(sub|main|live)?(stream|chann?el|camera|video|media|profile|track|view)s?|live"
    r"|main|clip|room)\d{1,4}(preview|[a-z]\d?)?",
    re.IGNORECASE,
)
_TELLING = re.compile(r"secret|token|key|pass|pwd|auth", re.IGNORECASE)
_HIDDEN = re.compile(r"~[\da-f]{4}")

_typed: dict[str, str] = {}


def is_address(text: str) -> bool:
    """Whether it is a URL, perhaps a mistyped one."""
    return bool(_ADDRESS.match(text))


def public_name(address: str) -> str:
    """A URL without its login and query, and with any part of its path that may be a token hidden.

    A hidden part becomes ~ and four digits of its hash, so that two cameras keep two names.
    """
    if address.startswith(_STORAGE) and "@" not in address:
        return address
    scheme = match[0] if (match := re.match(f"{_SCHEME}|//", address, re.IGNORECASE)) else ""
    rest = address[len(scheme) :]
    # An @ that follows a query's = is inside that query, and what comes after it is secret too.
    # But not if a host and a path follow it.
    query = None if re.search(rf"@{_HOST}(:\d+)?/[^@]*$", rest) else _LOGIN_BEFORE_QUERY.match(rest)
    rest = rest[len(query[1] or "") :] if query else rest.rpartition("@")[2]
    host, *parts = _SECRETS_BEGIN.split(rest)[0].split("/")
    shown = [re.sub(r":(?!\d+$)[^\]]*$", "", host)]  # What is no port is the start of a password.
    for before, part in zip(["", *parts], parts, strict=False):
        is_plain = _is_plain(part) and not _TELLING.search(before)
        digest = hashlib.sha256(part.encode(errors="replace")).hexdigest()
        shown.append(part if is_plain or _HIDDEN.fullmatch(part) else f"~{digest[:4]}")
    return scheme + "/".join(shown)


def _is_plain(part: str) -> bool:
    runs = re.findall(r"[A-Za-z\d]+", part)
    is_made_of_words = all(_WORDS.fullmatch(run) or _NUMBERED.fullmatch(run) for run in runs)
    return is_made_of_words and max(map(len, runs), default=0) < 20 and not _TELLING.search(part)


def remember(text: str) -> None:
    """Notes an address as it was typed, since nothing in a message shows where a space ends it."""
    if is_address(text) and (name := public_name(text)) != text:
        _typed[text] = _typed[repr(text)[1:-1]] = name


def masked(text: str) -> str:
    for typed in sorted(_typed, key=len, reverse=True):
        text = text.replace(typed, _typed[typed])
    return _URL_IN_TEXT.sub(lambda url: public_name(url[0]), text)
