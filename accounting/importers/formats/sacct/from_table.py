"""Jobs from sacct's parsable and fixed-width output."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from accounting.importers.formats.sacct import columns
from accounting.importers.formats.sacct.columns import COMMAND, FREE_TEXT, SOURCES, score
from accounting.importers.formats.sacct.jobs import Job, Matters
from accounting.importers.items import Choices, Item, Note, Rejected, Skipped, Unreadable
from accounting.importers.reading import table
from accounting.importers.reading.moments import Clockwork, duration
from accounting.importers.reading.table import Header, plain, split
from accounting.model.allocation import build
from accounting.model.times import HOUR

_STEP = Skipped("job steps")
_MAX_LINES_OF_A_ROW = 20
_SLACK = HOUR // 4  # sacct takes a while to print its rows.
_RULER = re.compile(r"\s*-+( +-+)+\s*")
_AN_ID = re.compile(r"\d+(?:[_+.]\S+)?")
_LIKE_A_HEADER = re.compile("jobid", re.IGNORECASE)
_MAY_BE_CUT = ("state", "nodes", "name", "reason")
_WITHOUT = {
    "user": "There is no User column, so every job's user is unknown.",
    "submit": "There is no Submit column, so waits are unknown.",
    "allocated": "There is no AllocTRES column, so GPUs count only from AllocGRES, and memory only "
    "from ReqMem, which may need NNodes.",
}


class _Row(NamedTuple):
    line: int
    text: str
    values: tuple[str, ...]  # In the order of SOURCES.


class _Layout:
    def __init__(self, header: Header) -> None:
        self.delimiter = header.delimiter
        self.names = [plain(name) for name in header.names]
        self.closed = not self.names[-1]  # Every line ends in the delimiter.
        self.places = columns.places(self.names)
        self.width = len(self.names)
        # A column that is absent reads the empty field that is put after the last.
        self.pick = itemgetter(*(self.places.get(field, -1) for field in SOURCES))
        self.ends_in_text = self.names[-1 - self.closed] in FREE_TEXT
        # Empty fields past the last column are a spreadsheet's, unless they can be a name's bars.
        self.padded = not (self.ends_in_text and self.delimiter == "|" and header.line)

    def notes(self) -> Iterator[Note]:
        yield from (Note(text) for field, text in _WITHOUT.items() if field not in self.places)
        if "jobid" not in self.names:
            yield Note("There is no JobID column, so array tasks get other ids than with one.")
        used = ", ".join(self.names[place] for place in sorted(self.places.values()))
        yield Note(f"Columns read: {used}.", warning=False)

    def fit(self, fields: list[str]) -> list[str] | None:
        if len(fields) == self.width - 1 and self.closed:
            return [*fields, ""]
        if self.padded and len(fields) > self.width and not any(fields[self.width - self.closed :]):
            return fields[: self.width]
        if len(fields) > self.width:
            return columns.regroup(fields, self.names, self.delimiter)
        return fields if len(fields) == self.width else None


def jobs(
    lines: Iterable[str], choices: Choices, clock: Clockwork, matters: Matters | None = None
) -> Iterator[Job | Item]:
    for row in _rows(lines, choices):
        if not isinstance(row, _Row):
            yield row
        elif matters and not matters(clock, row.values[2], row.values[3]):
            continue
        elif "." in row.values[0] and "[" not in row.values[0]:
            yield _STEP
        else:
            try:
                yield _job(row, clock, choices.as_of or 0)
            except ValueError as error:
                yield Rejected(row.line, str(error), row.text)
            except Unreadable as error:
                raise Unreadable(f"line {row.line:,}: {error}") from None


def _job(row: _Row, clock: Clockwork, as_of: int) -> Job:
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
    if not (has_tres := bool(held)) and not (asked and values[16].strip() in ("", "0")):
        held = _older_tres(*map(str.strip, values[16:]))
    said = (id, cluster or None, *owner, state, held, asked, nodes, name, reason)
    times = submit, start, end, elapsed, paused
    return build(Job, (row.line, row.text, *times, *said, submits[0], has_tres))


def _older_tres(cpus: str, asked_cpus: str, memory: str, nodes: str, gres: str) -> str:
    """The same amounts from the columns that came before TRES."""
    cpus = cpus if cpus.strip("0") else asked_cpus
    parts = [f"cpu={cpus}"] * bool(cpus) + [f"node={nodes}"] * bool(nodes)
    if asked := re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?)([KMGTP]?)([nc]?)", memory, re.IGNORECASE):
        each = {"n": nodes, "c": cpus}.get(asked[3].lower(), "1")
        if each.isdigit() and each.isascii() and len(each) < 10:
            parts.append(f"mem={float(Fraction(asked[1]) * int(each)):f}{asked[2]}")
    parts += (f"gres/{name}={n}" for name, n in re.findall(r"([^,]{1,99}):(\d+)(?=,|$)", gres))
    return ",".join(parts)


def _rows(lines: Iterable[str], choices: Choices) -> Iterator[_Row | Item]:
    first = list(islice(lines, table.LINES_TO_SEARCH))
    if any(_RULER.fullmatch(line) for line in first):
        return _fixed_width(lines)
    header = table.find_header(lines, score)
    if header is None and choices.columns:
        header = table.given_header(lines, choices.columns)
        if all(len(split(line, header.delimiter)) < len(header.names) for line in first):
            raise Unreadable(
                f"its lines do not have {len(header.names)} fields, as --columns says. Fixed-width "
                "output needs its own header"
            )
    if header is None:
        raise Unreadable("it has no header. Name its columns in order, as in --columns JobID,User")
    return _parsable(lines, header)


def _parsable(lines: Iterable[str], header: Header) -> Iterator[_Row | Item]:
    layout = _Layout(header)
    yield from layout.notes()
    # A row is held back, since a line break in its text makes the next line part of it.
    begins, held, fields = 0, "", None
    for number, line in islice(enumerate(lines, 1), header.line, None):
        own: list[str] | None = split(line, layout.delimiter)
        again = None
        # A line that begins with a digit and has the right number of fields is a plain row.
        if len(own or ()) != layout.width or not line[0].isdigit():
            like_a_header = _LIKE_A_HEADER.search(line)
            if not any(map(str.strip, own or ())) or (line[0] == "#" and not like_a_header):
                continue
            again = table.as_header(number, line, score) if like_a_header else None
            own = own if again else layout.fit(own or [])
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
            yield _finished(layout, begins, held, fields)
        begins, held, fields = number, line, own
        if again:
            layout, held = _Layout(again), ""
    if held:
        yield _finished(layout, begins, held, fields)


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
        raise Unreadable(f"sacct cut the values of {names} short. Export with `{COMMAND}`")
    return _sliced(lines)


def _sliced(lines: Iterable[str]) -> Iterator[_Row | Item]:
    layout, spans, before = None, [], ""
    for number, line in enumerate(lines, 1):
        if _RULER.fullmatch(line):
            spans = [match.span() for match in re.finditer("-+", line)]
            layout = _Layout(Header(number, " ", [before[a:b] for a, b in spans]))
            yield from layout.notes()
        elif layout and line.strip() and not score(line.split()):
            raw = line.encode(errors="replace")  # sacct pads by bytes.
            fields = [raw[a:b].decode(errors="ignore").strip() for a, b in spans]
            yield _finished(layout, number, line, fields)
        before = line if line.strip() else before
