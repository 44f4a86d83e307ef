"""Jobs from sacct's parsable and fixed-width output."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from accounting.fileio import table
from accounting.fileio.table import Header, normal_name, split
from accounting.fileio.time_parser import TimeParser, duration
from accounting.importers.formats.sacct import columns
from accounting.importers.formats.sacct.columns import COMMAND, FREE_TEXT, SOURCES, score
from accounting.importers.formats.sacct.jobs import Job, Matters
from accounting.importers.formats.sacct.tres import OlderColumns
from accounting.importers.items import ImportOptions, Item, Note, Rejected, Skipped, UnreadableError
from accounting.model.allocation import build
from accounting.model.times import HOUR

_STEP = Skipped("job steps")
_ONLY_STEPS = Note(
    "Every JobID has a point in it, as that of a step has. If a spreadsheet or pandas saved job 1 "
    "as 1.0, save the column as text."
)
_MAX_LINES_OF_A_ROW = 20
_SLACK = HOUR // 4  # sacct takes a while to print its rows.
_RULER = re.compile(r"\s*-+( +-+)+\s*")
_AN_ID = re.compile(r"\d+(?:[_+.]\S+)?")
_LIKE_A_HEADER = re.compile("jobid", re.IGNORECASE)
_ERROR = ("sacct: error:", "sacct: fatal:")
_MAY_BE_CUT = ("state", "nodes", "name", "reason")
_WITHOUT = {
    "user": "There is no User column, so every job's user is unknown.",
    "submit": "There is no Submit column, so waits are unknown.",
    "allocated": "There is no AllocTRES column, so GPUs count only from AllocGRES or ReqTRES, and "
    "memory only from ReqTRES or from ReqMem, which may need NNodes.",
}
_OF_SPREADSHEETS = (",", ";", "\t")
_NOT_BILLED_BY = ("name", "reason", "nodes")
_COMMENTED_OUT = Skipped("rows that are commented out")
_UNSURE_NAME = Note("Rows whose text holds the delimiter, so that their name may be wrong: {}.")


class _Row(NamedTuple):
    line: int
    text: str
    values: tuple[str, ...]  # In the order of SOURCES.


class _Layout:
    def __init__(self, header: Header) -> None:
        self.delimiter = header.delimiter
        self.names = [normal_name(name) for name in header.names]
        self.closed = not self.names[-1]  # Every line ends in the delimiter.
        self.places = columns.places(self.names)
        self.width = len(self.names)
        # A column that is absent reads the empty field that is put after the last.
        self.pick = itemgetter(*(self.places.get(field, -1) for field in SOURCES))
        self.ends_in_text = self.names[-1 - self.closed] in FREE_TEXT
        # Empty fields past the last column are a spreadsheet's, unless they can be a name's bars.
        self.padded = not (self.ends_in_text and self.delimiter == "|" and header.line)
        self.may_be_ambiguous = len(FREE_TEXT.intersection(self.names)) > 1

    def notes(self) -> Iterator[Note]:
        yield from (Note(text) for field, text in _WITHOUT.items() if field not in self.places)
        if "jobid" not in self.names:
            yield Note("There is no JobID column, so array tasks get other ids than with one.")
        used = ", ".join(self.names[place] for place in sorted(self.places.values()))
        yield Note(f"Columns read: {used}.", warning=False)

    def fit(self, fields: list[str]) -> list[str] | None:
        if len(fields) == self.width - 1 and self.closed:
            return [*fields, ""]
        if len(fields) > self.width:
            return next(iter(self.readings(fields)), None)
        return fields if len(fields) == self.width else None

    def readings(self, fields: list[str]) -> list[list[str]]:
        """The ways to read a row that has more fields than there are columns."""
        unpadded = []
        if self.padded and not any(fields[self.width - self.closed :]):
            unpadded = [fields[: self.width]]
            # Otherwise an empty last cell may have been pushed out by a delimiter in a name.
            is_likely = self.delimiter in _OF_SPREADSHEETS or self.ends_in_text
            if is_likely and columns.all_fit(fields, self.names):
                return unpadded
        return columns.regroup(fields, self.names, self.delimiter) or unpadded

    def disputed(self, text: str) -> list[str]:
        """The things that we read, and on which the readings of this row differ."""
        fields = split(text, self.delimiter)
        readings = self.readings(fields) if len(fields) > self.width else []
        return [
            field
            for field, place in self.places.items()
            if len({reading[place] for reading in readings}) > 1
        ]

    def is_comment(self, fields: list[str]) -> bool:
        """Whether a line that begins with `#` is no row. A job's name may begin so too."""
        return len(fields) * 2 <= self.width or not columns.fits(self.names[0], fields[0])


def jobs(
    lines: Iterable[str], options: ImportOptions, clock: TimeParser, matters: Matters | None = None
) -> Iterator[Job | Item]:
    has_steps = has_jobs = False
    for row in _rows(lines, options):
        if not isinstance(row, _Row):
            yield row
        elif matters and not matters(clock, row.values[2], row.values[3]):
            continue
        elif _is_step(row.values[0]):
            has_steps = True
            yield _STEP
        else:
            has_jobs = True
            try:
                yield _job(row, clock, options.as_of or 0)
            except ValueError as error:
                yield Rejected(row.line, str(error), row.text)
            except UnreadableError as error:
                raise UnreadableError(f"line {row.line:,}: {error}") from None
    if has_steps and not has_jobs:
        yield _ONLY_STEPS


def _is_step(id: str) -> bool:
    return "." in id and "[" not in id


def _job(row: _Row, clock: TimeParser, as_of: int) -> Job:
    values = row.values
    elapsed, paused = duration(values[4], "Elapsed"), duration(values[5], "Suspended")
    span = None if elapsed is None else elapsed + (paused or 0)
    submits = clock.readings(values[1], "Submit")
    readings = [submits, clock.readings(values[2], "Start"), clock.readings(values[3], "End")]
    if len(readings[1]) > 1 and span is not None and readings[2] == (None,):
        # It is running, so its elapsed time reaches from its start to the export.
        later = readings[1][1]
        readings[1] = (later,) if later and later + span <= as_of + _SLACK else readings[1]
    submit, start, end = clock.in_order(readings, span)
    id, _, _, _, _, _, cluster, *owner, state, held, asked, nodes, name, reason = map(
        str.strip, values[:16]
    )
    if (
        start
        and span is not None
        and not values[3]
        and state.upper() not in ("RUNNING", "SUSPENDED")
    ):
        end = start + span
    older = None if held else OlderColumns._make(map(str.strip, values[16:]))
    said = (id, cluster or None, *owner, state, held, asked, nodes, name, reason)
    times = submit, start, end, elapsed, paused
    return build(Job, (row.line, row.text, *times, *said, submits[0], older))


def _rows(lines: Iterable[str], options: ImportOptions) -> Iterator[_Row | Item]:
    first = list(islice(lines, table.LINES_TO_SEARCH))
    if any(_RULER.fullmatch(line) for line in first):
        return _fixed_width(lines)
    header = table.find_header(lines, score)
    if header is None and options.columns:
        header = table.given_header(lines, options.columns)
        if all(len(split(line, header.delimiter)) < len(header.names) for line in first):
            raise UnreadableError(
                f"its lines do not have {len(header.names)} fields, as --columns says. Fixed-width "
                "output needs its own header"
            )
        if _are_closed(first, header):
            header = header._replace(names=[*header.names, ""])
    if header is None:
        raise UnreadableError(
            "it has no header. Name its columns in order, as in --columns JobID,User"
        )
    return _parsable(lines, header)


def _are_closed(lines: list[str], header: Header) -> bool:
    """Whether rows with no header end in a delimiter, as those of `sacct --parsable` do."""
    rows = [split(line, header.delimiter) for line in lines]
    whole = [fields for fields in rows if len(fields) >= len(header.names)]
    return all(len(fields) > len(header.names) and not fields[-1] for fields in whole)


def _parsable(lines: Iterable[str], header: Header) -> Iterator[_Row | Item]:
    layout = _Layout(header)
    yield from layout.notes()
    yield from (_error_note(line) for line in islice(lines, header.line) if line.startswith(_ERROR))
    # A row is held back, since a line break in its text makes the next line part of it.
    begins, held, fields = 0, "", None
    for number, line in islice(enumerate(lines, 1), header.line, None):
        own: list[str] | None = split(line, layout.delimiter)
        again = None
        # A line that begins with a digit and has the right number of fields is a plain row.
        if len(own or ()) != layout.width or not line[0].isdigit():
            like_a_header = _LIKE_A_HEADER.search(line)
            if not own or not any(map(str.strip, own)):
                continue
            if line.startswith(_ERROR):
                yield _error_note(line)
                continue
            again = table.as_header(number, line, score) if like_a_header else None
            if line[0] == "#" and not again and layout.is_comment(own):
                # It may yet complete a row whose name holds a line break.
                lacks_fields = held and not fields
                if not (lacks_fields and layout.fit(split(held + line, layout.delimiter))):
                    if len(own) >= layout.width:
                        yield _COMMENTED_OUT
                    continue
            own = own if again else layout.fit(own)
        is_a_rest = own is None or not (fields or again or columns.all_fit(own, layout.names))
        if is_a_rest and held and held.count("\n") < _MAX_LINES_OF_A_ROW:
            joined = layout.fit(split(held + line, layout.delimiter))
            begins_a_row = _AN_ID.fullmatch(line.partition(layout.delimiter)[0])
            goes_on = layout.ends_in_text and line.count(layout.delimiter) < 3 and not begins_a_row
            if (joined and goes_on) if fields else (joined or layout.delimiter not in line):
                held, fields = held + line, joined
                yield Note("Lines that were taken to continue a job's name or comment: {}.")
                continue
        if held:
            yield from _checked(layout, begins, held, fields)
        begins, held, fields = number, line, own
        if again:
            layout, held = _Layout(again), ""
    if held:
        yield from _checked(layout, begins, held, fields)


def _error_note(line: str) -> Note:
    return Note(f"The export may lack jobs, since it says: {line.strip()[:200]}")


def _checked(
    layout: _Layout, line: int, text: str, fields: list[str] | None
) -> tuple[_Row | Item, ...]:
    """The row, unless delimiters in its text leave it open whose job it is or what that held."""
    row = _finished(layout, line, text, fields)
    if not layout.may_be_ambiguous or not isinstance(row, _Row) or _is_step(row.values[0]):
        return (row,)
    disputed = layout.disputed(text)
    if billed := [SOURCES[field][0] for field in disputed if field not in _NOT_BILLED_BY]:
        reason = (
            f"its text holds the delimiter, so that {' and '.join(billed)} can be read in two "
            "ways. Export with JobName last and no other free text, or with another --delimiter"
        )
        return (Rejected(line, reason, text),)
    return (row, _UNSURE_NAME) if disputed else (row,)


def _finished(layout: _Layout, line: int, text: str, fields: list[str] | None) -> _Row | Item:
    if fields is None:
        found = len(split(text, layout.delimiter))
        return Rejected(line, f"it has {found} fields, and there are {layout.width} columns", text)
    fields.append("")
    return build(_Row, (line, text, layout.pick(fields)))


def _fixed_width(lines: Iterable[str]) -> Iterator[_Row | Item]:
    """The whole file is checked first, since one that has cut values cannot give right totals."""
    cut = {
        SOURCES[field][0]
        for row in _sliced(lines)
        if type(row) is _Row and "." not in row.values[0]
        for field, value in zip(SOURCES, row.values, strict=True)
        if value.endswith("+") and field not in _MAY_BE_CUT
    }
    if cut:
        names = ", ".join(sorted(cut))
        raise UnreadableError(f"sacct cut the values of {names} short. Export with `{COMMAND}`")
    return _sliced(lines)


def _sliced(lines: Iterable[str]) -> Iterator[_Row | Item]:
    layout, spans, before = None, [], ""
    for number, line in enumerate(lines, 1):
        if _RULER.fullmatch(line):
            spans = [match.span() for match in re.finditer("-+", line)]
            layout = _Layout(Header(number, " ", [before[a:b] for a, b in spans]))
            yield from layout.notes()
        elif line.startswith(_ERROR):
            yield _error_note(line)
        elif layout and line.strip() and not score(line.split()):
            raw = line.encode(errors="replace")  # sacct pads by bytes.
            fields = [raw[a:b].decode(errors="ignore").strip() for a, b in spans]
            yield _finished(layout, number, line, fields)
        before = line if line.strip() else before
