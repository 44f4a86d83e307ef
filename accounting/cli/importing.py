"""Load history from files or from Determined, creating the ledger if there is none."""

import argparse
import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO
from zoneinfo import ZoneInfo

from accounting import forms
from accounting.cli import options, progress, show, terminal
from accounting.errors import InputError
from accounting.fileio.output_file import refuse_if_database, refuse_if_input
from accounting.fileio.table_output import csv_cell
from accounting.importers.run import NAMES, is_url
from accounting.ledger import Ledger
from accounting.results import ImportSummary, Rejection

EXAMPLES = """\
  accounting import sacct.txt.gz --timezone Europe/Oslo --slots gpu
  accounting import snapshots/*.json --source prod --map username=owner
  accounting import postgresql://reader@db/determined
  accounting import jobs.csv --map allocation_id=job --map username=owner --dry-run
  accounting import trace.csv --map allocation_id=job+task --origin 2023-01-01T00:00Z
  zcat log.swf.gz | accounting import - --as-of 2026-03-01T00:00Z --rejects bad.csv"""

_MAX_PRINTED_REJECTIONS = 100  # With --rejects, whose file takes them all.
_COMMA_BEFORE_PAIR = re.compile(r",(?=[^,=]+=)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the inputs, and the options that say how to read and store them."""
    add = parser.add_argument
    add(
        "files", nargs="+", metavar="FILE", help="plain or gzipped; - is stdin; or Determined's URL"
    )
    add("--format", choices=NAMES, help="default: told from the content")
    add("--source", help="default: the cluster that the file names, else the format")
    add("--timezone", metavar="ZONE", help="of times that carry none (default: the ledger's)")
    add("--slots", metavar="RESOURCE", help="what is billed (default: the input's slots, else cpu)")
    add(
        "--as-of",
        metavar="TIME",
        help="when it was written (default: what it says, or its last event)",
    )
    add("--columns", metavar="A,B", help="the columns of a file with no header")
    add("--map", action="append", default=[], metavar="FIELD=COLUMN", help="where a field is found")
    add("--date-order", choices=("dmy", "mdy"), help="of dates such as 03/04/2025")
    add("--decimal-mark", choices=(".", ","), metavar="MARK", help="of numbers such as 1,234")
    add("--origin", metavar="TIME", help="from which a table's times count seconds")
    add("--encoding", metavar="NAME", help="such as cp1250 (default: UTF-8, -16, -32 or cp1252)")
    add("--replace", action="store_true", help="override what is stored about these allocations")
    add("--dry-run", action="store_true", help="show how it is understood, and store nothing")
    add("--rejects", metavar="FILE", help="write the rejected rows to this CSV file")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Import the files in turn. One that is at fault does not keep the others from loading."""
    as_of = options.parse_time("--as-of", args.as_of, ledger, args.timezone)
    origin = options.parse_time("--origin", args.origin, ledger, args.timezone)
    columns = _parse_columns(args.columns)
    mapping = parse_mapping(args.map)
    all_loaded = True
    with _open_rejects(args.rejects, args.files) as rejects_file:
        rejections = _RejectionLog(rejects_file)
        for path in args.files:
            title = "" if is_url(path) else terminal.safe(path)
            try:
                with progress.bar(title, "B") as on_progress:
                    summary = ledger.import_file(
                        path,
                        format=args.format,
                        source=args.source,
                        timezone=args.timezone,
                        as_of=as_of,
                        slots=args.slots,
                        columns=columns,
                        mapping=mapping,
                        date_order=args.date_order,
                        decimal_mark=args.decimal_mark,
                        encoding=args.encoding,
                        origin=origin,
                        replace=args.replace,
                        dry_run=args.dry_run,
                        on_reject=rejections.add,
                        on_progress=on_progress,
                    )
            except InputError as error:
                terminal.message(f"{args.prog}: {error}")
                all_loaded = False
                continue
            print_summary(summary)
            if args.dry_run:
                _print_dry_run(summary)
            if summary.rejected:
                all_loaded = False
    return all_loaded


class _RejectionLog:
    """Reports rejected rows on standard error, and in the file of `--rejects` if there is one."""

    def __init__(self, file: TextIO | None) -> None:
        self._count = 0
        self._fields = forms.field_names(Rejection)
        self._writer = None
        if file is not None:
            self._writer = csv.writer(file)
            self._writer.writerow(self._fields)

    def add(self, rejection: Rejection) -> None:
        self._count += 1
        if self._writer is None or self._count <= _MAX_PRINTED_REJECTIONS:
            terminal.message(f"{rejection.file}, line {rejection.line}: {rejection.reason}")
        if self._writer is not None:
            self._writer.writerow(csv_cell(getattr(rejection, name)) for name in self._fields)


@contextmanager
def _open_rejects(path: str | None, inputs: list[str]) -> Iterator[TextIO | None]:
    """Open the file of `--rejects`, if one is named. It may be neither an input nor a database."""
    if path is None:
        yield None
        return
    refuse_if_input("--rejects", path, inputs)
    refuse_if_database(path)
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        yield file


def _parse_columns(text: str | None) -> list[str] | None:
    if text is None:
        return None
    if not text:
        raise ValueError("--columns is empty. Name the file's columns, as A,B")
    return text.split(",")


def parse_mapping(values: list[str]) -> dict[str, str]:
    """The column for each field, from the values of `--map`. One value may hold several pairs."""
    mapping = {}
    for value in values:
        for pair in _COMMA_BEFORE_PAIR.split(value):
            field, _, column = pair.partition("=")
            if not (field.strip() and column.strip()):
                raise ValueError(f"--map takes FIELD=COLUMN, not {pair!r}")
            mapping[field.strip()] = column.strip()
    return mapping


def print_summary(summary: ImportSummary) -> None:
    """Print what became of one file's rows."""
    into = f" into {', '.join(map(repr, summary.sources))}" if summary.sources else ""
    terminal.result(
        f"{summary.file} ({summary.format}){into}: {summary.new:,} new, "
        f"{summary.updated:,} updated, {summary.unchanged:,} unchanged, "
        f"{summary.skipped:,} skipped, {summary.rejected:,} rejected."
    )
    for rule, count in summary.skipped_by_rule.items():
        terminal.result(f"  Skipped {rule}: {count:,}.")
    for note in summary.notes:
        terminal.result(f"  {note}")
    for warning in summary.warnings:
        terminal.message(f"{summary.file}: warning: {warning}")


def _print_dry_run(summary: ImportSummary) -> None:
    """Print how a dry run understood the file, with its first few allocations."""
    as_of = f"It is as of {summary.as_of:%Y-%m-%d %H:%M:%S} UTC. " if summary.as_of else ""
    terminal.result(f"  {as_of}This was a dry run, so nothing was stored.")
    for example in summary.examples:
        terminal.result("")
        title = f"{example.allocation_id}, in {summary.timezone}"
        show.print_attempt(example, title, ZoneInfo(summary.timezone))
