"""Lets records pass for named tuples, until their last reader by position is gone."""

from collections.abc import Iterator
from typing import Any, Self

from msgspec import Struct, structs


class TupleLike(Struct, frozen=True, gc=False, array_like=True):
    def _replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)

    def __iter__(self) -> Iterator[Any]:
        return iter(structs.astuple(self))

    def __getitem__(self, index: Any) -> Any:
        return structs.astuple(self)[index]
