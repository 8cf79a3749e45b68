"""Which labels are one class, which only look alike, and which are no class at all."""

import collections
import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from ssn_tf.core.errors import counted, log

SPAN_LABELS = ("labelled", "labeled")  # Such a row says what part of its video was looked at.
BACKGROUND = (
    *("background", "bg", "none", "nothing", "no action", "no activity", "no behaviour"),
    *("no behavior", "no event", "no label", "null", "n/a", "nan", "-"),
)

_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SHORTEST_MISTYPED = 4
_TIMES_RARER = 3


def tidy_label(label: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", label).split()))


@functools.lru_cache(4096)
def class_key(label: str) -> str:
    """The same for spellings that differ in letter case, kind of space or width of letters."""
    return unicodedata.normalize("NFKC", tidy_label(label)).casefold()


def background_labels(labels: Iterable[str], stated: Iterable[str] | None) -> set[str]:
    """Those of the labels that mean no action."""
    return named_labels(labels, stated or BACKGROUND)


def named_labels(labels: Iterable[str], names: Iterable[str]) -> set[str]:
    """Those of the labels that a flag names, in any spelling."""
    keys = set(map(_letters, names))
    return {label for label in set(labels) if label and _letters(label) in keys}


def common_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label to the commonest spelling of its class."""
    commonest: dict[str, str] = {}
    spellings = {}
    for label, count in collections.Counter(labels).most_common():
        spellings[label] = commonest.setdefault(class_key(label), label)
        if spellings[label] != label:
            log.warning(
                f"Read the label '{label}' as '{spellings[label]}' ({counted(count, 'row')})."
            )
    return spellings


def look_alikes(counts: Mapping[str, int]) -> Iterator[str]:
    """Warnings of classes that differ in punctuation or a plural, or a rare one in a letter."""
    near = collections.defaultdict(list)
    for name in counts:
        letters = _letters(name).removesuffix("s")
        near[letters, "whole"].append(name)
        if _SHORTEST_MISTYPED <= len(letters) < 50:
            cuts = (n for n, letter in enumerate(letters) if letter.isalpha() and n)
            for cut in {letters, *(letters[:n] + letters[n + 1 :] for n in cuts)}:
                near[cut, "cut"].append(name)
    found = set()
    for (_, kind), names in near.items():
        first = max(names, key=counts.__getitem__)
        most = counts[first] / (_TIMES_RARER if kind == "cut" else 1)
        found |= {(first, name) for name in names if name != first and counts[name] <= most}
    for first, second in sorted(found):
        yield f"'{first}' and '{second}' look alike, but are taken for two classes."


def _letters(label: str) -> str:
    return re.sub(r"(?!^-\d)[\W_]", "", class_key(label)) or label  # -1 is not 1.
