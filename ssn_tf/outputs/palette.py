"""A colour for each class, the same in the report and in a rendered video."""

import itertools
from collections.abc import Iterable

# Okabe and Ito's colours, which stay apart for the colour-blind, and then three more.
_COLOURS = "#56b4e9 #e69f00 #009e73 #cc79a7 #f0e442 #0072b2 #d55e00 #999999 #a6d854 #b3a2f2"


def colours(classes: Iterable[str]) -> dict[str, str]:
    return dict(zip(sorted(set(classes)), itertools.cycle(_COLOURS.split()), strict=False))
