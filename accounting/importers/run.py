"""One import: open the input, tell its format, load it, and sum up what happened."""

import decimal
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from accounting import wording
from accounting.errors import InputError
from accounting.fileio.encoding import WINDOWS_1252
from accounting.fileio.textfile import TextFile, open_text
from accounting.importers.formats import FORMATS, TABLES, determined, format_of
from accounting.importers.items import Context, Format, ImportOptions, Item, Note, Rejected
from accounting.importers.loader import Loader, LoaderSettings
from accounting.importers.losses import Losses
from accounting.importers.writer import Stored, Writer
from accounting.model.days import zone_named
from accounting.model.record import Record
from accounting.model.times import to_datetime
from accounting.overlap import Overlap
from accounting.results import Attempt, ImportSummary, Rejection
from accounting.store import daily
from accounting.store.determined import open_master
from accounting.store.engine.database import Database, Transaction
from accounting.store.migrate import migrate
from accounting.store.records import recorders
from accounting.store.scratch import FirstValues, SeenKeys

NAMES = (*FORMATS, "determined")

_Show = Callable[[Transaction, str, str], Attempt | None]

_URL = re.compile(r"[\w+]+://|postgres[\w+]*:/")  # `Path` drops one of the slashes.
# Times are read as decimals, and must not be rounded as the host has chosen for its own.
_ARITHMETIC = decimal.Context(
    prec=28,
    rounding=decimal.ROUND_HALF_EVEN,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow],
)
_ABOUT = {
    "vanished": ("Allocations that a later snapshot lacks, and so were closed as lost: {}.", False),
    "resized": ("Allocations that were resized, and keep their first amounts: {}.", True),
    "twins": ("Jobs that were in the ledger with their times in another zone: {}.", True),
}


class Request(NamedTuple):
    """What the caller asked for, after checking. The zone of `options` stands in for none."""

    path: str
    format: str | None
    source: str | None
    options: ImportOptions
    has_zone: bool
    replace: bool
    dry_run: bool
    now: int
    on_reject: Callable[[Rejection], object]
    on_progress: Callable[[int, int], object] | None
    encoding: str | None = None


class _Input(NamedTuple):
    name: str
    format: str
    read: Callable[[Context], Iterable[Item]]
    after_batch: Callable[[], object] = int
    damage: Callable[[], str | None] = lambda: None


def run(database: Database, request: Request, show: _Show) -> ImportSummary:
    if request.format is not None and request.format not in NAMES:
        raise ValueError(f"unknown format {request.format!r}. The formats are: {', '.join(NAMES)}.")
    with ExitStack() as stack:
        stack.enter_context(decimal.localcontext(_ARITHMETIC))
        given = _opened(request, stack)
        real = None
        if request.dry_run:
            real = database if _has_a_ledger(database) else None
            database = stack.enter_context(closing(_throwaway(stack)))
        zone = migrate(database, None, request.now, change_timezone=False)
        options = request.options
        if not request.has_zone:
            zone = real.read(daily.settings).timezone if real else zone
            options = options._replace(zone=zone_named(zone))

        def reject(row: Rejected) -> None:
            reason = _with_cause(row.reason, request.encoding)
            request.on_reject(Rejection(given.name, row.line, reason, row.text.rstrip("\n")))

        replaced = stack.enter_context(closing(SeenKeys())) if request.replace else None
        losses = _losses(real or database, request.now, stack)
        overlap: Overlap[Stored] = stack.enter_context(Overlap(database.takes_threads))
        writer = Writer(database, overlap, replaced, real, losses)
        settings = LoaderSettings(
            options, request.source, given.format, request.now, reject, given.after_batch
        )
        loader = Loader(writer, settings)
        stopped = loader.load(given.read(loader))
        writer.wait()
        counts, lost = writer.counts, list(losses.warnings(writer.stored))
        if damage := given.damage() or stopped:
            loaded = (
                0 if request.dry_run else counts["new"] + counts["updated"] + counts["unchanged"]
            )
            rest = f" The rows before that ({loaded:,}) are in the ledger; importing again is safe."
            message = f"{given.name}: {damage}.{rest if loaded else ''}"
            raise InputError(" ".join([message, *lost]))
        conflicts = writer.conflicts.warnings(is_table=given.format in TABLES)
        loader.notes.update({note: counts[kind] for kind, note in _ABOUT.items() if counts[kind]})
        return ImportSummary(
            given.name,
            given.format,
            tuple(loader.sources),
            new=counts["new"],
            updated=counts["updated"],
            unchanged=counts["unchanged"],
            skipped=loader.skips.total(),
            rejected=counts["rejected"],
            skipped_by_rule=dict(loader.skips),
            timezone=options.zone.key,
            as_of=to_datetime(loader.latest_as_of) if loader.latest_as_of else None,
            notes=tuple(_notes(loader, warnings=False)),
            warnings=(*_notes(loader, warnings=True), *conflicts, *lost),
            examples=database.read(partial(_examples, loader, show)) if request.dry_run else (),
        )


def is_url(path: str) -> bool:
    """Then it may hold a password, and must not be shown."""
    return bool(_URL.match(path))


def _opened(request: Request, stack: ExitStack) -> _Input:
    options = request.options
    used = {
        "columns": options.columns,
        "mapping": options.mapping,
        "origin": options.origin,
        "encoding": request.encoding,
    }
    if request.format == "determined" or is_url(request.path):
        if request.format not in (None, "determined") or not request.path.startswith("postgres"):
            raise InputError(
                "Determined is imported from its database's postgresql:// URL, and all other "
                "formats from a file or from standard input."
            )
        master = stack.enter_context(open_master(request.path))
        given = _Input(master.name, "determined", lambda _: determined.read(master))
        takes: set[str] = set()
    else:
        file = stack.enter_context(open_text(request.path, request.encoding))
        format = format_of(file, request.format, options)
        progress, takes = request.on_progress, {*format.options, "encoding"}
        given = _Input(
            file.name,
            format.name,
            read=partial(_read_file, format, file, request.encoding),
            after_batch=lambda: progress and progress(*file.progress()),
            damage=lambda: file.damage,
        )
    for option in sorted(used.keys() - takes):
        if used[option]:
            raise InputError(
                f"{given.name} is {given.format}, which takes no {wording.option(option)}."
            )
    return given


def _read_file(
    format: Format, file: TextFile, named_encoding: str | None, context: Context
) -> Iterator[Item]:
    """The file's items, and then what is in doubt about its encoding."""
    yield from format.read(file, context)
    if named_encoding or format.name == "parquet":
        return
    if file.encoding == WINDOWS_1252:
        yield Note("It was read as Windows-1252. --encoding names another.", warning=False)
    if line := file.first_garbled_line:
        yield Note(
            f"Characters that could not be read, first in line {line:,}, were replaced by U+FFFD. "
            "If the file has another encoding, import it with --encoding and --replace."
        )


def _with_cause(reason: str, encoding: str | None) -> str:
    """A byte that does not fit a named encoding is read as a lone surrogate. Say so, if one is."""
    if encoding and "holds '\\udc" in reason:
        return f"{reason}. That stands for a byte that does not fit --encoding {encoding}"
    return reason


def _losses(database: Database, now: int, stack: ExitStack) -> Losses:
    heartbeats = cache(partial(database.read, recorders.heartbeats))

    def alive_until(source: str, record: Record) -> int | None:
        return record.alive_until(source, heartbeats(), now)

    return Losses(stack.enter_context(closing(FirstValues())), alive_until)


def _has_a_ledger(database: Database) -> bool:
    if database.file_is_missing():
        return False
    return database.run(database.revision, write=False) is not None


def _throwaway(stack: ExitStack) -> Database:
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="accounting-"))
    return Database(Path(folder) / "dry-run.db", None)


def _notes(loader: Loader, *, warnings: bool) -> Iterator[str]:
    for (message, warning), number in loader.notes.items():
        if warning == warnings:
            yield message.replace("{}", f"{number:,}")


def _examples(loader: Loader, show: _Show, tx: Transaction) -> tuple[Attempt, ...]:
    found = (show(tx, source, id) for source, id in loader.examples)
    return tuple(filter(None, found))  # A later row may have stood for one.
