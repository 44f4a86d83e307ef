"""The objects in a JSON file of any size, one at a time, each with the line on which it begins.

The standard decoder parses each object. The code here only finds where the objects are, because no
streaming library gives line numbers, or goes on after a broken line of JSON Lines.
"""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from accounting.fileio.problems import Rejected, UnreadableError
from accounting.fileio.textfile import pieces_of

MAX_OBJECT = 16_000_000  # Characters.

Paths = Sequence[tuple[str, ...]]  # Each has the keys that lead from an object to an array in it.
LISTS: Paths = (("items",), ("jobs",))  # Where most exports keep their objects.

# Called as each list begins, with the other members of the object around it. Those that follow the
# list are filled in as they are read. It is called with `None` before an object that is in no list.
OnListBegin = Callable[[dict[str, Any] | None], object]

_LOOKAHEAD = 1 << 18  # Characters that are read at a time.
_SPACE = re.compile(r"\s*")
_OPENING = re.compile(r'^\s*(\[\s*)?\{\s*"|\A\s*\[\s*\]\s*\Z', re.MULTILINE)
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, strict=False)
_COMMENTS = ("#", "//", "```")
_FIRST_LINES_OF_INDENTED_JSON = ("{", "[", "[{")


class FoundObject(NamedTuple):
    """One of a file's objects. An element of a list counts as one, whatever its type."""

    line: int
    value: Any


class _MalformedError(ValueError):
    """The text here is not JSON."""


def is_json(lines: Iterable[str]) -> bool:
    """Whether objects begin among the first lines, perhaps after a comment or a warning."""
    first_lines = islice(filter(str.strip, pieces_of(lines)), 6)
    return bool(_OPENING.search("".join(line[:200] for line in first_lines)))


def objects(
    lines: Iterable[str], begin: OnListBegin | None = None, lists: Paths = LISTS
) -> Iterator[FoundObject | Rejected]:
    """Stream the objects of a JSON or JSON Lines file.

    The file may hold objects, arrays of them, and objects that wrap such arrays at `lists`.
    """
    cursor = _Cursor(pieces_of(lines))
    finder = _ObjectFinder(cursor, begin or ignore_list, lists)
    while cursor.peek():
        line = cursor.line
        yielded_any = False
        try:
            for found in finder.in_next_value():
                yielded_any = True
                yield found
        except _MalformedError as error:
            # In JSON Lines, the next line is a fresh start. Anywhere else there is no telling.
            text = None if yielded_any else cursor.drop_line(line)
            if text is None or text.strip() in _FIRST_LINES_OF_INDENTED_JSON:
                message = f"line {cursor.line:,}: the JSON is broken: {error}"
                raise UnreadableError(message) from None
            if not text.lstrip().startswith(_COMMENTS):
                yield Rejected(line, f"it is not JSON: {error}", text)


def ignore_list(wrapper: dict[str, Any] | None) -> None:
    """The `OnListBegin` of a caller that does not care what is around the objects."""


def too_long(line: int) -> UnreadableError:
    """The error for an object that is past `MAX_OBJECT`."""
    return UnreadableError(f"line {line:,}: an object is over {MAX_OBJECT:,} characters long")


class _ObjectFinder:
    """Walks the arrays and the wrappers at a file's top level, down to the objects in them."""

    def __init__(self, cursor: "_Cursor", begin: OnListBegin, lists: Paths) -> None:
        self._cursor = cursor
        self._begin = begin
        self._lists = lists

    def in_next_value(self) -> Iterator[FoundObject]:
        """The object at the cursor, or the elements of the arrays that are or are wrapped there."""
        cursor = self._cursor
        opening = cursor.peek()
        line = cursor.line
        if opening == "[":
            yield from self._elements({})
            return
        if opening != "{":
            raise _MalformedError("expected an object")
        members = cursor.small_object(self._lists)
        if members is None:
            members = {}
            is_wrapper = yield from self._read_members(members, self._lists, outermost=members)
            if is_wrapper:
                return
        self._begin(None)
        yield FoundObject(line, members)

    def _read_members(
        self, members: dict[str, Any], lists: Paths, outermost: dict[str, Any]
    ) -> Generator[FoundObject, None, bool]:
        """Read an object into `members`, but stream its arrays at `lists`. Say if it had any."""
        cursor = self._cursor
        line = cursor.line
        counted_from = cursor.consumed  # What is streamed does not count towards the limit.
        is_wrapper = False
        cursor.expect("{")
        while cursor.peek() != "}":
            if members:
                cursor.expect(",")
            key = str(cursor.value())
            cursor.expect(":")
            lists_below = [path[1:] for path in lists if path[:1] == (key,)]
            if () in lists_below and cursor.peek() == "[":
                members[key] = None
                is_wrapper = True
                yield from self._elements(outermost)
                counted_from = cursor.consumed
            elif any(lists_below) and cursor.peek() == "{":
                members[key] = {}
                is_wrapper |= yield from self._read_members(members[key], lists_below, outermost)
                counted_from = cursor.consumed
            else:
                members[key] = cursor.value()
            if cursor.consumed - counted_from > MAX_OBJECT:
                raise too_long(line)
        cursor.expect("}")
        return is_wrapper

    def _elements(self, wrapper: dict[str, Any]) -> Iterator[FoundObject]:
        cursor = self._cursor
        self._begin(wrapper)
        cursor.expect("[")
        while cursor.peek() != "]":
            yield FoundObject(cursor.line, cursor.value())
            if cursor.peek() != "]":
                cursor.expect(",")
        cursor.expect("]")


def _has_list(value: object, path: tuple[str, ...]) -> bool:
    for key in path:
        if not isinstance(value, dict):
            return False
        value = value.get(key)
    return isinstance(value, list)


class _Cursor:
    """A position in the text, with a buffer of what lies around it.

    The buffer keeps some of the text behind the position, so that `drop_line` can go back.
    """

    def __init__(self, pieces: Iterator[str]) -> None:
        self.line = 1
        self.consumed = 0  # Characters of the whole text before the position.
        self._pieces = pieces
        self._buffer = ""
        self._position = 0  # In the buffer.

    def peek(self) -> str:
        """Move to the next character that is not a space, and return it. Empty at the end."""
        while True:
            spaces = _SPACE.match(self._buffer, self._position)
            assert spaces is not None
            self._move_to(spaces.end())
            if self._position < len(self._buffer) or not self._fill(_LOOKAHEAD):
                return self._buffer[self._position : self._position + 1]

    def expect(self, mark: str) -> None:
        """Move past this punctuation mark, which must come next."""
        found = self.peek()
        if found != mark:
            raise _MalformedError(f"expected {mark!r}" if found else "the file is cut short")
        self._move_to(self._position + 1)

    def small_object(self, lists: Paths) -> dict[str, Any] | None:
        """Read the next object in one step, if it lies within the buffer and wraps no list."""
        try:
            members, end = _DECODER.raw_decode(self._buffer, self._position)
        except (ValueError, RecursionError, ArithmeticError):
            return None
        if any(_has_list(members, path) for path in lists):
            return None
        self._move_to(end)
        return dict(members)

    def value(self) -> Any:
        """Read the next value, and as much more of the file as that takes."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
                # A number that ends with the buffer may go on.
                if end < len(self._buffer) or not self._fill(_LOOKAHEAD):
                    self._move_to(end)
                    return value
            except json.JSONDecodeError as error:
                self._fill_or_fail(error)
            except RecursionError:
                message = f"line {self.line:,}: the JSON is nested too deeply"
                raise UnreadableError(message) from None
            except (ValueError, ArithmeticError):
                raise _MalformedError("a number is out of range") from None

    def drop_line(self, line: int) -> str | None:
        """Go back to this line, move past its end, and return it. `None` if it is too far back."""
        break_before = self._position
        for _ in range(self.line - line + 1):
            break_before = self._buffer.rfind("\n", 0, max(break_before, 0))
        if break_before < 0 and self.consumed > self._position:
            return None
        start = break_before + 1
        break_after = self._buffer.find("\n", start)
        end = len(self._buffer) if break_after < 0 else break_after + 1
        self.line = line + 1
        self.consumed += end - self._position
        self._position = end
        return self._buffer[start:end]

    def _fill_or_fail(self, error: json.JSONDecodeError) -> None:
        """Read on if the decoder only ran out of buffer. Otherwise say what is wrong."""
        in_a_string = error.msg.startswith("Unterminated")
        if in_a_string or error.pos > len(self._buffer) - 20:
            buffered = len(self._buffer) - self._position
            if buffered > MAX_OBJECT:
                raise too_long(self.line) from None
            if self._fill(max(buffered, _LOOKAHEAD)):
                return
        if in_a_string or not re.search(r"[\]}]", self._buffer[error.pos :]):
            raise _MalformedError("the file is cut short") from None
        raise _MalformedError(error.msg.lower()) from None

    def _move_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._position, position)
        self.consumed += position - self._position
        self._position = position

    def _fill(self, size: int) -> bool:
        """Add about so many characters to the buffer. False at the end of the text."""
        pieces = []
        added = 0
        for piece in self._pieces:
            pieces.append(piece)
            added += len(piece)
            if added >= size:
                break
        dropped = max(self._position - _LOOKAHEAD, 0)
        self._buffer = self._buffer[dropped:] + "".join(pieces)
        self._position -= dropped
        return bool(pieces)
