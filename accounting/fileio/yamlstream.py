"""The objects in a YAML file of any size, one at a time, as its JSON form would have them.

PyYAML parses, and the values are put together here from its events. Its own loaders hold a whole
document in memory, expand aliases without limit, and take `no`, times and `010` for other than
text. Tags are ignored, so a file can never make anything but plain data.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from accounting.fileio.jsonstream import MAX_OBJECT, FoundObject, OnListBegin, ignore_list, too_long
from accounting.fileio.problems import UnreadableError
from accounting.fileio.textfile import pieces_of

MAX_DEPTH = 100
MAX_REPEATED = 1_000_000  # Characters that aliases may stand for, beyond ten times the file's own.

_KEYWORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# An exponent needs a point before it: Ray prints ids such as 12e45678 without quotes.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?P<fraction>\.[0-9]{1,30}(?:[eE][-+][0-9]{1,3})?)?")
_OPENING = re.compile(r"---(\s|$)|%YAML|(-\s+)?[\"']?[\w./-]+[\"']?:(\s|$)")
_FENCE = "```"  # Around text that was copied from Markdown.
_JSON = re.compile(r"\s*[\[{]")


class _AnchoredValue(NamedTuple):
    """A value that aliases may stand for."""

    value: Any
    size: int  # In characters, with its own aliases written out.


def is_yaml(lines: Iterable[str]) -> bool:
    """Whether it opens as YAML does, and is not JSON under a line such as `Warning: ...`."""
    with_content = (
        line for line in pieces_of(lines) if line.strip() and not line.startswith(("#", _FENCE))
    )
    head = [line[:200] for line in islice(with_content, 6)]
    if not head or any(map(_JSON.match, head)):
        return False
    return bool(_OPENING.match(head[0].lstrip()))


def objects(lines: Iterable[str], begin: OnListBegin | None = None) -> Iterator[FoundObject]:
    """Stream the objects of a YAML file.

    Each document may be an object, a list of them, or an object that has them under `items`.
    """
    try:
        import yaml
    except ImportError:
        raise UnreadableError(
            "it is YAML, which needs PyYAML. Run `pip install 'task-accounting[yaml]'`, or export "
            "JSON, with `-o json` for kubectl and `--format json` for Ray"
        ) from None
    text = _Text(pieces_of(lines))
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))  # type: ignore[arg-type]
    try:
        yield from _Documents(events, text, begin or ignore_list).objects()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else text.line
        raise UnreadableError(f"line {line:,}: the YAML is broken: {error.problem}") from None
    except yaml.YAMLError:
        raise UnreadableError(f"line {text.line:,}: the YAML has a control character") from None


class _Text:
    """The file as PyYAML reads it. It stops an object that is too long before that is in memory."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.line = 0
        self.consumed = 0  # Characters.
        self._pieces = pieces
        self._object_line = 1
        self._object_start = 0

    def begin_object(self, line: int) -> None:
        """Measure an object's length from here."""
        self._object_line = line
        self._object_start = self.consumed

    def read(self, _size: int) -> str:
        """The next line, whatever size is asked for. Empty at the end."""
        piece = next(filter(None, self._pieces), "")
        if piece.endswith("\n"):
            self.line += 1
        self.consumed += len(piece)
        if self.consumed - self._object_start > MAX_OBJECT:
            raise too_long(self._object_line)
        return "\n" if piece.startswith(_FENCE) else piece


class _Documents:
    """Turns the parser's events into objects.

    Events are told apart by the names of their classes, as PyYAML may not be installed.
    """

    def __init__(self, events: Iterator[Any], text: _Text, begin: OnListBegin) -> None:
        self._events = events
        self._text = text
        self._begin = begin
        self._anchors: dict[str, _AnchoredValue] = {}
        self._size = 0  # Of all values so far, in characters, with aliases written out.

    def objects(self) -> Iterator[FoundObject]:
        for event in self._events:
            match type(event).__name__:
                case "DocumentStartEvent":
                    self._anchors.clear()
                case "SequenceStartEvent":
                    self._begin({})
                    yield from self._elements()
                case "MappingStartEvent":
                    yield from self._outermost(_line_of(event))
                case "ScalarEvent" if event.value:
                    raise UnreadableError(f"line {_line_of(event):,}: expected an object or a list")

    def _outermost(self, line: int) -> Iterator[FoundObject]:
        """The mapping at the top of a document, or the objects under its `items`.

        A key that comes again begins another mapping, as in files joined without `---`.
        """
        members: dict[str, Any] = {}
        held_back: list[FoundObject] = []  # The last item, until it is known to be whole.
        self._text.begin_object(line)
        for event in self._until("MappingEndEvent"):
            key = self._key(event)
            if key in members:
                yield from self._finish_outermost(line, members, held_back)
                line = _line_of(event)
                members = {}
                held_back = []
                self._text.begin_object(line)
            first = next(self._events)
            if key == "items" and type(first).__name__ == "SequenceStartEvent":
                members[key] = []
                self._begin(members)
                for element in self._elements():
                    yield from held_back
                    held_back = [element]
            else:
                members[key] = self._value(first, 1)
        yield from self._finish_outermost(line, members, held_back)

    def _finish_outermost(
        self, line: int, members: dict[str, Any], held_back: list[FoundObject]
    ) -> Iterator[FoundObject]:
        """What is left to yield at the end of a top mapping: itself, or its last item."""
        if members.get("items") != []:
            self._begin(None)
            yield FoundObject(line, members)
        elif list(members) == ["apiVersion", "items"]:
            # YAML has no closing bracket to miss, but kubectl prints `kind` after the items.
            raise UnreadableError(
                f"line {self._text.line:,}: the list is cut short, as it has no kind"
            )
        yield from held_back

    def _elements(self) -> Iterator[FoundObject]:
        for event in self._until("SequenceEndEvent"):
            self._text.begin_object(_line_of(event))
            yield FoundObject(_line_of(event), self._value(event, 1))

    def _until(self, end: str) -> Iterator[Any]:
        """The events before the next one of this kind, which is dropped."""
        event = next(self._events)
        while type(event).__name__ != end:
            yield event
            event = next(self._events)

    def _key(self, event: Any) -> str:
        if type(event).__name__ != "ScalarEvent":
            raise UnreadableError(f"line {_line_of(event):,}: a key in the YAML is not text")
        self._size += len(event.value)
        return str(event.value)

    def _value(self, event: Any, depth: int) -> Any:
        """The value that begins with this event."""
        if depth > MAX_DEPTH:
            raise UnreadableError(f"line {_line_of(event):,}: the YAML is nested too deeply")
        size_before = self._size
        self._size += 1
        value: Any
        match type(event).__name__:
            case "ScalarEvent":
                self._size += len(event.value)
                is_plain = not event.style and event.tag != "tag:yaml.org,2002:str"
                value = _unquoted_scalar(event.value) if is_plain else event.value
            case "MappingStartEvent":
                value = self._mapping(depth)
            case "SequenceStartEvent":
                starts = self._until("SequenceEndEvent")
                value = [self._value(start, depth + 1) for start in starts]
            case _:
                return self._alias(event)
        if event.anchor:
            self._anchors[event.anchor] = _AnchoredValue(value, self._size - size_before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        """The mapping that has just begun, with what its merge key `<<` brings in."""
        members = {}
        for event in self._until("MappingEndEvent"):
            key = self._key(event)
            members[key] = self._value(next(self._events), depth + 1)
        merged = members.pop("<<", [])
        if not isinstance(merged, list):
            merged = [merged]
        for defaults in merged:
            if isinstance(defaults, dict):
                members = defaults | members
        return members

    def _alias(self, event: Any) -> Any:
        """The value that an alias stands for, within the limit on how much aliases repeat."""
        line = _line_of(event)
        if event.anchor not in self._anchors:
            raise UnreadableError(f"line {line:,}: an alias in the YAML names no finished value")
        anchor = self._anchors[event.anchor]
        self._size += anchor.size
        if self._size > MAX_REPEATED + 10 * self._text.consumed:
            raise UnreadableError(f"line {line:,}: aliases make the YAML over ten times as long")
        return anchor.value


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _unquoted_scalar(text: str) -> Any:
    """The value of a scalar without quotes. It is text unless it is a number, flag or null."""
    if number := _NUMBER.fullmatch(text):
        return Decimal(text) if number["fraction"] else int(text)
    return _KEYWORDS.get(text, text)
