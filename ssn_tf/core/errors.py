"""The one exception for mistakes that a user can mend."""

from collections.abc import Iterable

from ssn_tf.core.secrets import masked


class InputError(Exception):
    """Something given to ssn_tf cannot be used. The message names it, and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(masked(message))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Joins names for a message: "a, b and 3 more"."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
