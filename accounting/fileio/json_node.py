"""Reading JSON of unknown shape. What is absent is empty, and what is wrong names its path."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeVar

from accounting.fileio.jsonstream import Begin, objects
from accounting.fileio.problems import Rejected, UnreadableError
from accounting.fileio.quantities import quantity
from accounting.fileio.time_parser import TimeParser

T = TypeVar("T")

# Finds a file's objects, each with its line: `objects` of `jsonstream` or of `yamlstream`.
Parser = Callable[[Iterable[str], Begin | None], Iterator[tuple[int, Any] | Rejected]]


class Node:
    __slots__ = ("_key", "_parent", "value")

    def __init__(self, value: Any, parent: "Node | None" = None, key: str = "") -> None:
        self.value, self._parent, self._key = value, parent, key

    def __getitem__(self, key: str) -> "Node":
        return Node(self._as(dict, "an object", {}).get(key), self, key)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __iter__(self) -> Iterator["Node"]:
        return (Node(it, self, str(n)) for n, it in enumerate(self._as(list, "a list", [])))

    def items(self) -> Iterator[tuple[str, "Node"]]:
        return ((key, self[key]) for key in self._as(dict, "an object", {}))

    def text(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).lower()
        if isinstance(self.value, Decimal):
            return str(self.value).removesuffix(".0")
        return str(self._as(str | int, "text", ""))

    def required_text(self) -> str:
        if not (text := self.text().strip()):
            raise ValueError(f"{self.path} is missing")
        return text

    def whole_number(self) -> int:
        text = self.text().strip().removesuffix(".0") or "0"
        if not (text.isdigit() and text.isascii() and len(text) < 16):
            raise ValueError(f"{self.path} is {text[:40]!r}, which is not a whole number")
        return int(text)

    def quantity(self) -> Fraction:
        try:
            return quantity(self.text())
        except ValueError as error:
            raise ValueError(f"in {self.path}, {error}") from None

    def time(self, clock: TimeParser) -> int | None:
        if self.value is None:
            return None
        return clock.time(self.text(), self.path)

    @property
    def path(self) -> str:
        above = self._parent.path if self._parent is not None and self._parent._key else ""
        return f"{above}.{self._key}" if above else self._key or "the row"

    def _as(self, kind: Any, name: str, empty: Any) -> Any:
        if self.value is None:
            return empty
        if not isinstance(self.value, kind):
            raise ValueError(f"{self.path} should be {name}")
        return self.value


def each_object(
    lines: Iterable[str],
    read: Callable[[int, Node], Iterable[T]],
    begin: Begin | None = None,
    parser: Parser = objects,
) -> Iterator[T | Rejected]:
    """What `read` makes of each object, or a rejection where it raises `ValueError`."""
    for found in parser(lines, begin):
        if isinstance(found, Rejected):
            yield found
            continue
        line, value = found
        try:
            yield from list(read(line, Node(value)))
        except ValueError as error:
            yield Rejected(line, str(error), _as_text(value))


def survey(
    lines: Iterable[str],
    look: Callable[[Node], object],
    begin: Begin | None = None,
    parser: Parser = objects,
) -> None:
    """Look at each object ahead of the reading proper, which reports whatever is wrong."""
    with suppress(UnreadableError):
        for found in parser(lines, begin):
            if not isinstance(found, Rejected):
                with suppress(ValueError):
                    look(Node(found[1]))


def _as_text(value: Any) -> str:
    try:
        return json.dumps(value, default=float, ensure_ascii=False)
    except RecursionError:
        return ""
