"""Reading JSON of unknown shape. What is absent is empty, and what is wrong names its path."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from types import UnionType
from typing import Any, TypeVar

from accounting.fileio.jsonstream import FoundObject, OnListBegin, objects
from accounting.fileio.problems import Rejected, UnreadableError
from accounting.fileio.quantities import quantity
from accounting.fileio.time_parser import TimeParser

T = TypeVar("T")

# Finds a file's objects: `jsonstream.objects` or `yamlstream.objects`.
Parser = Callable[[Iterable[str], OnListBegin | None], Iterator[FoundObject | Rejected]]

_MAX_DIGITS = 15


class Node:
    """A value in a JSON document, which knows its path there.

    `pod["spec"]["nodeName"].text()` is empty if any step is absent or null. If a step has the wrong
    type, it raises a `ValueError` such as "spec should be an object".
    """

    __slots__ = ("_key", "_parent", "value")

    def __init__(self, value: Any, parent: "Node | None" = None, key: str = "") -> None:
        self.value = value
        self._parent = parent
        self._key = key

    def __getitem__(self, key: str) -> "Node":
        """A member of this object."""
        return Node(self._checked(dict, "an object", {}).get(key), self, key)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __iter__(self) -> Iterator["Node"]:
        """The elements of this list."""
        elements = self._checked(list, "a list", [])
        return (Node(element, self, str(index)) for index, element in enumerate(elements))

    def items(self) -> Iterator[tuple[str, "Node"]]:
        """The keys and members of this object."""
        return ((key, self[key]) for key in self._checked(dict, "an object", {}))

    def text(self) -> str:
        """A string, number or flag as text. `17.0` is "17", and an absent value is empty."""
        if isinstance(self.value, bool):
            return str(self.value).lower()
        if isinstance(self.value, Decimal):
            return str(self.value).removesuffix(".0")
        return str(self._checked(str | int, "text", ""))

    def required_text(self) -> str:
        """The text without the spaces around it, which may not be empty."""
        text = self.text().strip()
        if not text:
            raise ValueError(f"{self.path} is missing")
        return text

    def whole_number(self) -> int:
        """A count, which may be written as text. An absent one is 0."""
        text = self.text().strip().removesuffix(".0") or "0"
        if not (text.isdigit() and text.isascii() and len(text) <= _MAX_DIGITS):
            raise ValueError(f"{self.path} is {text[:40]!r}, which is not a whole number")
        return int(text)

    def quantity(self) -> Fraction:
        """A number, or a Kubernetes quantity such as `500m`."""
        try:
            return quantity(self.text())
        except ValueError as error:
            raise ValueError(f"in {self.path}, {error}") from None

    def time(self, parser: TimeParser) -> int | None:
        """An instant, or `None` if it is absent or stands for "not set"."""
        if self.value is None:
            return None
        return parser.time(self.text(), self.path)

    @property
    def path(self) -> str:
        """Its place for a message, such as `spec.containers.0.name`."""
        if self._parent is not None and self._parent._key:
            return f"{self._parent.path}.{self._key}"
        return self._key or "the row"

    def _checked(self, kind: type | UnionType, kind_in_words: str, if_absent: object) -> Any:
        if self.value is None:
            return if_absent
        if not isinstance(self.value, kind):
            raise ValueError(f"{self.path} should be {kind_in_words}")
        return self.value


def each_object(
    lines: Iterable[str],
    read: Callable[[int, Node], Iterable[T]],
    begin: OnListBegin | None = None,
    parser: Parser = objects,
) -> Iterator[T | Rejected]:
    """Call `read` with the line and the content of each object, and yield what it gives.

    If `read` raises `ValueError`, the object is rejected whole: nothing else of it is yielded.
    """
    for found in parser(lines, begin):
        if isinstance(found, Rejected):
            yield found
            continue
        try:
            yield from list(read(found.line, Node(found.value)))
        except ValueError as error:
            yield Rejected(found.line, str(error), _as_text(found.value))


def survey(
    lines: Iterable[str],
    look: Callable[[Node], object],
    begin: OnListBegin | None = None,
    parser: Parser = objects,
) -> None:
    """Call `look` with each object, in a first pass over the file.

    Faults are passed over, since the second pass, with `each_object`, reports them.
    """
    with suppress(UnreadableError):
        for found in parser(lines, begin):
            if not isinstance(found, Rejected):
                with suppress(ValueError):
                    look(Node(found.value))


def _as_text(value: object) -> str:
    try:
        return json.dumps(value, default=float, ensure_ascii=False)
    except RecursionError:
        return ""
