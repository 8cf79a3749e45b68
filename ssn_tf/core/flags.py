"""absl flags, defined by a frozen dataclass and parsed into one.

A field's name, type and default are its flag's, and its `Annotated` text is the help. A field
without a default is required. A tuple's items are parted by commas, except for paths, where the
flag is given once for each. Nothing is registered in absl's global `FLAGS`.
"""

import collections
import dataclasses
import os
import re
import textwrap
import types
import typing
import urllib.parse
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np
from absl import flags

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.folders import remember_folders
from ssn_tf.core.io import read_text
from ssn_tf.core.remote import Place, RemotePath, place
from ssn_tf.core.secrets import is_address, remember

Options = TypeVar("Options")

POSITIONAL = "inputs"  # The field of this name takes the arguments that are not flags.

_OPEN_LOGIN = re.compile(r"(\w+://)?[^/:@]+:(?!\d+/|/|\\)[^@]*")


def parse_flags(options: type[Options], arguments: Sequence[str]) -> Options:
    values = flags.FlagValues()
    fields = _fields(options)
    for name, (_, kind, text) in fields.items():
        if kind is bool:
            flags.DEFINE_boolean(name, None, text, flag_values=values)
        elif _is_repeated(kind):
            parser = _Parser(_without_none(typing.get_args(kind)[0]))
            flags.DEFINE_multi(parser, flags.ArgumentSerializer(), name, None, text, values)
        elif name != POSITIONAL:
            flags.DEFINE(_Parser(kind), name, None, text, flag_values=values)
    repeated = _repeated(fields)
    arguments = _without_replaced(list(_with_flag_files(arguments, repeated)), repeated)
    _remember_addresses(arguments)
    try:
        _, *rest = values(["ssn_tf", *arguments])
    except (flags.Error, ValueError) as error:  # The second is for --noname=value.
        raise InputError(f"{str(error).rstrip('.?')}. See --help.") from error
    given = {name: value for name, value in values.flag_values_dict().items() if value is not None}
    given |= {name: tuple(given[name]) for name in repeated & given.keys()}
    if rest and POSITIONAL not in fields:
        raise InputError(f"Unexpected argument '{rest[0]}'. Flags are written --name=value.")
    if POSITIONAL in fields:
        given[POSITIONAL] = tuple(rest)
    required = (name for name, (default, *_) in fields.items() if default is dataclasses.MISSING)
    if missing := [f"--{name}" for name in required if name not in given]:
        raise InputError(f"Give {listing(missing)}. See --help.")
    return options(**given)


def _with_flag_files(
    arguments: Sequence[str], repeated: Collection[str], within: tuple[Path, ...] = ()
) -> Iterator[tuple[str, tuple[Path, ...]]]:
    """As absl would expand them, but in any editor's encoding, and each with its flag files."""
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, value = _flag_name(argument), *argument.partition("=")[1:]
        if name in ("flagfile", *repeated) and not has_value:
            value = next(remaining, "")
        if argument == "--":
            yield from ((rest, within) for rest in (argument, *remaining))
        elif name != "flagfile":
            yield f"--{name}={value}" if name in repeated else argument, within
        else:
            path = Path(value).expanduser()
            require(path.exists() and not path.is_dir(), f"--flagfile={path} is not a file.")
            require(path.resolve() not in within, f"--flagfile={path} includes itself.")
            lines = [line.strip() for line in read_text(path).split("\n")]
            lines = [line for line in lines if line and not line.startswith(("#", "//"))]
            yield from _with_flag_files(lines, repeated, (*within, path.resolve()))


def _without_replaced(
    arguments: Sequence[tuple[str, tuple[Path, ...]]], repeated: Collection[str]
) -> list[str]:
    """A repeated flag adds up within one file or command line. A later one's replace them all."""
    last = {_flag_name(argument): within for argument, within in arguments}
    return [
        argument
        for argument, within in arguments
        if (name := _flag_name(argument)) not in repeated or last[name] == within
    ]


def _flag_name(argument: str) -> str | None:
    return argument.partition("=")[0].lstrip("-") if argument.startswith("-") else None


def _remember_addresses(arguments: Sequence[str]) -> None:
    """Each may be an address, or be one after --flag= or NAME=. Unquoted, a space cuts it up."""
    is_login_open = False
    for argument in arguments:
        value = re.sub(r"^[^=:?]+=", "", argument)
        if os.path.exists(value):  # noqa: PTH110 - Path.exists raises on a name that is too long.
            continue
        require(
            not (is_login_open and "@" in argument and ":" not in argument.partition("@")[0]),
            "An address seems to have a space in its password. Put quotes around the address.",
        )
        is_login_open |= bool(_OPEN_LOGIN.fullmatch(value))
        remember(argument if is_address(argument) else value)


def with_variables(text: str) -> str:
    """Fills in each ${NAME} from the environment: percent-encoded, in a URL's login or query."""

    def value(match: re.Match[str]) -> str:
        require(match[1] in os.environ, f"The environment variable {match[1]} is not set.")
        before, after = text[: match.start()], text[match.end() :]
        is_login = re.search(r"://[^/]*$", before) and "@" in after.partition("/")[0]
        is_part = is_login or ("://" in before and before.endswith("="))
        return (
            urllib.parse.quote(os.environ[match[1]], safe=":") if is_part else os.environ[match[1]]
        )

    remember(filled := re.sub(r"\$\{(\w+)\}", value, text))
    return filled


def from_keywords(options: type[Options], /, **keywords: object) -> Options:
    """The same from Python values, which are checked as flags are. They win over a `flagfile`."""
    given = sorted(keywords.items(), key=lambda item: item[0] != "flagfile")
    repeated = _repeated(_fields(options))
    arguments = [
        f"--{name}={spell(item, False)}"
        for name, value in given
        for item in (value if name in repeated and isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    return parse_flags(options, arguments)


def describe_flags(options: type) -> str:
    """The common ones first, and then each group, which a help text names before a colon."""
    groups = collections.defaultdict[str, list[str]](list, {"Flags": []})
    fields = sorted(
        _fields(options).items(), key=lambda item: item[1][0] is not dataclasses.MISSING
    )
    fields.append(
        ("flagfile", (None, Path, "Reads flags from a file, one a line. Later ones win."))
    )
    for name, (default, kind, text) in fields:
        title = "INPUT..." if name == POSITIONAL else f"--{name}"
        if typing.get_origin(kind) is Literal:
            title += "=" + "|".join(typing.get_args(kind))
        if default is dataclasses.MISSING:
            title += "  (required)"
        elif default is True:
            title += f"  (on by default; --no{name} switches it off)"
        elif default not in (None, ()) and kind is not bool:
            title += f"  (default: {spell(default)})"
        text += " It can be given several times." * _is_repeated(kind)
        group, text = re.fullmatch(r"(?:([A-Z]\w+): )?(.*)", text).groups("Flags")  # type: ignore[union-attr]
        lines = textwrap.indent(textwrap.fill(text[0].upper() + text[1:], 74), " " * 6)
        groups[group].append(f"  {title}\n{lines}")
    return "\n\n".join("\n".join([f"{group}:", *entries]) for group, entries in groups.items())


def flag_file(values: Mapping[str, object]) -> str:
    """Text for --flagfile that gives these values."""
    lines = []
    for name, value in sorted(values.items()):
        is_paths = isinstance(value, tuple) and all(isinstance(item, Place) for item in value)
        items = cast(tuple[Place, ...], value) if is_paths else [value]
        lines += [f"--{name}={spell(item)}\n" for item in items if item is not None]
    return "".join(lines)


def _fields(options: type) -> dict[str, tuple[Any, Any, str]]:
    """Each field's default, its type without `| None`, and its help."""
    hints, fields = typing.get_type_hints(options, include_extras=True), {}
    for field in dataclasses.fields(options):
        kind, text = typing.get_args(hints[field.name])
        fields[field.name] = field.default, _without_none(kind), text
    return fields


def _repeated(fields: Mapping[str, tuple[Any, Any, str]]) -> set[str]:
    return {name for name, (_, kind, _) in fields.items() if _is_repeated(kind)}


def _without_none(kind: Any) -> Any:
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        return place if RemotePath in typing.get_args(kind) else typing.get_args(kind)[0]
    return kind


def _is_repeated(kind: Any) -> bool:
    return typing.get_origin(kind) is tuple and typing.get_args(kind)[0] in (Path, Place)


class _Parser(flags.ArgumentParser[Any]):
    def __init__(self, kind: Any) -> None:
        self._kind = kind

    def parse(self, argument: str) -> Any:
        return _convert(self._kind, argument)


def _convert(kind: Any, text: str) -> Any:
    if not text:
        raise ValueError("it needs a value")
    if typing.get_origin(kind) is tuple:
        return tuple(_convert(typing.get_args(kind)[0], item.strip()) for item in text.split(","))
    if typing.get_origin(kind) is Literal:
        return flags.EnumParser(typing.get_args(kind), case_sensitive=False).parse(text)
    if kind is Path and "://" in text:
        raise ValueError("it must be a path on this machine")
    if isinstance(value := place(text) if kind is Path else kind(text), Path):
        remember_folders(value)
    return value


def spell(value: object, absolute: bool = True) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, tuple | list | np.ndarray):
        return ",".join(map(spell, value))
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute() if absolute else Path(value))
    return str(value)
