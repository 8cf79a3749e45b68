"""Finds the column that says who is in a video, or where it was recorded: its group."""

import re
from collections.abc import Iterable, Mapping

from ssn_tf.core.errors import log

GROUP = "group"  # A column of this title is the group, whatever else there is.
NO_GROUPS = "none"  # As --group_column.

# Who comes before where. Of several columns that could be the group, the first here is.
_WHO = (
    "person participant subject subj patient resident actor performer volunteer worker operator "
    "athlete player surgeon child infant individual user animal mouse rat monkey dog"
)
_WHERE = "room home house household kitchen site location place scene camera cam cage arena pen"
_TRAITS = f"{_WHO} {_WHERE}".split()
_TITLE = re.compile(rf"[\W_]*({'|'.join(_TRAITS)})s?[\W_]*(?:id|name|no|nr|num|number|code)?[\W_]*")
UNKNOWN = ("", "-", "?", "na", "n/a", "nan", "none", "null", "unknown", "no focal subject")

Traits = Mapping[str, str]  # What one row says of who or where, such as {"person": "s1"}.


def is_trait(title: str) -> bool:
    return bool(_TITLE.fullmatch(title.casefold()))


def traits_of(cells: Iterable[tuple[str, str]]) -> Traits:
    """From titles and values. `Subject ID` and `subject` are one trait."""
    traits: dict[str, str] = {}
    for title, value in cells:
        if (found := _TITLE.fullmatch(title.casefold())) and value.casefold() not in UNKNOWN:
            traits.setdefault(found[1], value)
    return traits


def infer_groups(rows: Mapping[str, Iterable[Traits]]) -> tuple[str | None, dict[str, str]]:
    """A trait that no video has two of, and their values. One that tells videos apart is first."""
    values: dict[str, dict[str, dict[str, str]]] = {}  # By trait, video and folded spelling.
    for video, of_video in rows.items():
        for trait, value in (pair for traits in of_video for pair in traits.items()):
            values.setdefault(trait, {}).setdefault(video, {}).setdefault(value.casefold(), value)
    constant = []
    for trait in sorted(values, key=_TRAITS.index):
        if mixed := [video for video, spellings in values[trait].items() if len(spellings) > 1]:
            log.info(f"The {trait} changes within {mixed[0]}, so that column is not the group.")
        else:
            constant.append(trait)

    def is_uniform(trait: str) -> bool:
        return len({min(values[trait].get(video, [""])) for video in rows}) == 1

    if not (chosen := min(constant, key=is_uniform, default=None)):
        return None, {}
    return chosen, {video: min(spellings.values()) for video, spellings in values[chosen].items()}
