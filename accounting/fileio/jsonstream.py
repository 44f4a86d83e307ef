"""The objects in a JSON file of any size, one at a time, each with the line on which it begins."""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

from accounting.fileio.problems import Rejected, UnreadableError
from accounting.fileio.textfile import pieces_of

MAX_OBJECT = 16_000_000

Paths = Sequence[tuple[str, ...]]  # Each has the keys that lead from an object to an array in it.
LISTS: Paths = (("items",), ("jobs",))  # Where most exports keep their objects.

_LOOKAHEAD = 1 << 18
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, strict=False)

# Called as each list begins, with the other members of the object around it. Those that follow the
# list are filled in as they are read. It is called with `None` before an object that is in no list.
Begin = Callable[[dict[str, Any] | None], object]


class Malformed(ValueError):
    pass


def is_json(lines: Iterable[str]) -> bool:
    """Whether objects begin among the first lines, perhaps after a comment or a warning."""
    head = "".join(line[:200] for line in islice(filter(str.strip, pieces_of(lines)), 6))
    return bool(re.search(r'^\s*(\[\s*)?\{\s*"|\A\s*\[\s*\]\s*\Z', head, re.MULTILINE))


def objects(
    lines: Iterable[str], begin: Begin | None = None, lists: Paths = LISTS
) -> Iterator[tuple[int, Any] | Rejected]:
    """The file may hold objects, arrays of them, and objects that wrap such arrays at `lists`."""
    text = _Text(pieces_of(lines))
    told = begin or bool
    while first := text.peek():
        line, streamed = text.line, 0
        try:
            for each in _elements(text, told, {}) if first == "[" else _object(text, told, lists):
                streamed += 1
                yield each
        except Malformed as error:
            # In JSON Lines, the next line is a fresh start. Anywhere else there is no telling.
            row = None if streamed else text.drop_line(line)
            if row is None or row.strip() in ("{", "[", "[{"):
                raise UnreadableError(f"line {text.line:,}: the JSON is broken: {error}") from None
            if not row.lstrip().startswith(("#", "//", "```")):
                yield Rejected(line, f"it is not JSON: {error}", row)


def too_long(line: int) -> UnreadableError:
    return UnreadableError(f"line {line:,}: an object is over {MAX_OBJECT:,} characters long")


def _object(text: "_Text", told: Begin, lists: Paths) -> Iterator[tuple[int, Any]]:
    """The object here, or the elements of the arrays that it wraps."""
    line = text.line
    if text.peek() != "{":
        raise Malformed("expected an object")
    whole = text.small_object(lists)
    if whole is None:
        whole = {}
        wraps = yield from _members(text, partial(_elements, text, told, whole), lists, whole)
        if wraps:
            return
    told(None)
    yield line, whole


def _members(
    text: "_Text",
    elements: Callable[[], Iterator[tuple[int, Any]]],
    lists: Paths,
    members: dict[str, Any],
) -> Generator[tuple[int, Any], None, bool]:
    """Read an object into `members`, but stream its arrays at `lists`. Say if it had any."""
    line, size, wraps = text.line, text.consumed, False
    text.expect("{")
    while text.peek() != "}":
        if members:
            text.expect(",")
        key = str(text.value())
        text.expect(":")
        below = [path[1:] for path in lists if path[:1] == (key,)]
        if () in below and text.peek() == "[":
            members[key], wraps = None, True
            yield from elements()
            size = text.consumed
        elif any(below) and text.peek() == "{":
            members[key] = {}
            wraps |= yield from _members(text, elements, below, members[key])
            size = text.consumed
        else:
            members[key] = text.value()
        if text.consumed - size > MAX_OBJECT:
            raise too_long(line)
    text.expect("}")
    return wraps


def _elements(text: "_Text", told: Begin, wrapper: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    told(wrapper)
    text.expect("[")
    while text.peek() != "]":
        yield text.line, text.value()
        if text.peek() != "]":
            text.expect(",")
    text.expect("]")


def _has_list(value: Any, path: tuple[str, ...]) -> bool:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return isinstance(value, list)


class _Text:
    """A window on the text. It keeps the current line's start, where that is near."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.line, self.consumed = 1, 0
        self._pieces, self._window, self._at = pieces, "", 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._move(_SPACE.match(self._window, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._window) or not self._fill(_LOOKAHEAD):
                return self._window[self._at : self._at + 1]

    def expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise Malformed(f"expected {mark!r}" if found else "the file is cut short")
        self._move(self._at + 1)

    def small_object(self, lists: Paths) -> dict[str, Any] | None:
        """The object here, if it lies within the window and wraps no list."""
        try:
            found, end = _DECODER.raw_decode(self._window, self._at)
        except (ValueError, RecursionError, ArithmeticError):
            return None
        if any(path[0] in found and _has_list(found, path) for path in lists):
            return None
        self._move(end)
        return dict(found)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                found, end = _DECODER.raw_decode(self._window, self._at)
                if end < len(self._window) or not self._fill(_LOOKAHEAD):
                    self._move(end)
                    return found
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._window) - 20 or error.msg.startswith("Unterminated")
                have = len(self._window) - self._at
                if cut and have > MAX_OBJECT:
                    raise too_long(self.line) from None
                if not (cut and self._fill(max(have, _LOOKAHEAD))):
                    cut = error.msg.startswith("Unterminated") or not re.search(
                        r"[\]}]", self._window[error.pos :]
                    )
                    raise Malformed("the file is cut short" if cut else error.msg.lower()) from None
            except RecursionError:
                raise UnreadableError(
                    f"line {self.line:,}: the JSON is nested too deeply"
                ) from None
            except (ValueError, ArithmeticError):
                raise Malformed("a number is out of range") from None

    def drop_line(self, line: int) -> str | None:
        """Go back to this line, and past its end. `None` if it has left the window."""
        start = self._at
        for _ in range(self.line - line + 1):
            start = self._window.rfind("\n", 0, max(start, 0))
        if start < 0 and self.consumed > self._at:
            return None
        end = self._window.find("\n", start + 1) + 1 or len(self._window)
        self.line, self.consumed, self._at = line + 1, self.consumed + end - self._at, end
        return self._window[start + 1 : end]

    def _move(self, end: int) -> None:
        self.line += self._window.count("\n", self._at, end)
        self.consumed += end - self._at
        self._at = end

    def _fill(self, size: int) -> bool:
        more, have = [], 0
        for piece in self._pieces:
            more.append(piece)
            if (have := have + len(piece)) >= size:
                break
        dropped = max(self._at - _LOOKAHEAD, 0)
        self._window, self._at = self._window[dropped:] + "".join(more), self._at - dropped
        return bool(more)
