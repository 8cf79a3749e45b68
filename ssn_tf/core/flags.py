"""absl flags, defined by a frozen dataclass and parsed into one.

A field's name, type and default are its flag's, and its `Annotated` text is the help. A field
without a default is required. Nothing is registered in absl's global `FLAGS`.
"""

import collections
import dataclasses
import os
import re
import textwrap
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from absl import flags

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.io import read_text
from ssn_tf.core.remote import RemotePath, place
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
        elif name != POSITIONAL:
            flags.DEFINE(_Parser(kind), name, None, text, flag_values=values)
    arguments = list(_with_flag_files(arguments))
    _remember_addresses(arguments)
    try:
        _, *rest = values(["ssn_tf", *arguments])
    except (flags.Error, ValueError) as error:  # The second is for --noname=value.
        raise InputError(f"{str(error).rstrip('.?')}. See --help.") from error
    given = {name: value for name, value in values.flag_values_dict().items() if value is not None}
    if rest and POSITIONAL not in fields:
        raise InputError(f"Unexpected argument '{rest[0]}'. Flags are written --name=value.")
    if POSITIONAL in fields:
        given[POSITIONAL] = tuple(rest)
    required = (name for name, (default, *_) in fields.items() if default is dataclasses.MISSING)
    if missing := [f"--{name}" for name in required if name not in given]:
        raise InputError(f"Give {listing(missing)}. See --help.")
    return options(**given)


def _with_flag_files(arguments: Sequence[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """As absl would expand them, but in whatever encoding an editor has saved them."""
    remaining = iter(arguments)
    for argument in remaining:
        flag, has_value, value = argument.partition("=")
        if argument == "--":
            yield from (argument, *remaining)
        elif flag not in ("--flagfile", "-flagfile"):
            yield argument
        else:
            path = Path(value if has_value else next(remaining, "")).expanduser()
            require(path.exists() and not path.is_dir(), f"--flagfile={path} is not a file.")
            require(path.resolve() not in within, f"--flagfile={path} includes itself.")
            lines = [line.strip() for line in read_text(path).split("\n")]
            lines = [line for line in lines if line and not line.startswith(("#", "//"))]
            yield from _with_flag_files(lines, (*within, path.resolve()))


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


def from_keywords(options: type[Options], /, **keywords: object) -> Options:
    """The same from Python values, which are checked as flags are. They win over a `flagfile`."""
    given = sorted(keywords.items(), key=lambda item: item[0] != "flagfile")
    return parse_flags(options, [f"--{k}={spell(v, False)}" for k, v in given if v is not None])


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
        group, text = re.fullmatch(r"(?:([A-Z]\w+): )?(.*)", text).groups("Flags")  # type: ignore[union-attr]
        lines = textwrap.indent(textwrap.fill(text[0].upper() + text[1:], 74), " " * 6)
        groups[group].append(f"  {title}\n{lines}")
    return "\n\n".join("\n".join([f"{group}:", *entries]) for group, entries in groups.items())


def flag_file(values: Mapping[str, object]) -> str:
    """Text for --flagfile that gives these values."""
    stated = sorted((name, value) for name, value in values.items() if value is not None)
    return "".join(f"--{name}={spell(value)}\n" for name, value in stated)


def _fields(options: type) -> dict[str, tuple[Any, Any, str]]:
    """Each field's default, its type without `| None`, and its help."""
    hints, fields = typing.get_type_hints(options, include_extras=True), {}
    for field in dataclasses.fields(options):
        kind, text = typing.get_args(hints[field.name])
        if typing.get_origin(kind) in (types.UnionType, typing.Union):
            kind = place if RemotePath in typing.get_args(kind) else typing.get_args(kind)[0]
        fields[field.name] = field.default, kind, text
    return fields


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
    return place(text) if kind is Path else kind(text)


def spell(value: object, absolute: bool = True) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, tuple | list | np.ndarray):
        return ",".join(map(spell, value))
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute() if absolute else Path(value))
    return str(value)
