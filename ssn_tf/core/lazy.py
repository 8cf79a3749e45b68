"""A mapping that holds no values, so that a data set's results pass through memory one by one."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Computed(Mapping[str, Value], Generic[Item, Value]):
    def __init__(self, items: Mapping[str, Item], compute: Callable[[Item], Value]) -> None:
        self._items, self._compute = items, compute

    def __getitem__(self, key: str) -> Value:
        return self._compute(self._items[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
