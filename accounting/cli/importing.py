"""Load history from files or from Determined, creating the ledger if there is none."""

import argparse
import csv
import re
from collections.abc import Callable
from contextlib import ExitStack
from zoneinfo import ZoneInfo

from accounting.cli import options, output, progress, show, terminal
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

_SHOWN = 100  # Rejections on standard error, where a file takes them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    as_of = options.moment("--as-of", args.as_of, ledger, args.timezone)
    origin = options.moment("--origin", args.origin, ledger, args.timezone)
    mapping = _mapping(args.map)
    clean = True
    with ExitStack() as stack:
        on_reject = _reporter(args.rejects, args.files, stack)
        for path in args.files:
            try:
                with progress.bar("" if is_url(path) else terminal.safe(path), "B") as update:
                    done = ledger.import_file(
                        path,
                        format=args.format,
                        source=args.source,
                        timezone=args.timezone,
                        as_of=as_of,
                        slots=args.slots,
                        columns=args.columns and args.columns.split(","),
                        mapping=mapping,
                        date_order=args.date_order,
                        decimal_mark=args.decimal_mark,
                        encoding=args.encoding,
                        origin=origin,
                        replace=args.replace,
                        dry_run=args.dry_run,
                        on_reject=on_reject,
                        on_progress=update,
                    )
            except InputError as error:
                terminal.message(f"{args.prog}: {error}")
                clean = False
                continue
            _print(done, args.dry_run)
            clean &= not done.rejected
    return clean


def _print(done: ImportSummary, dry_run: bool) -> None:
    into = f" into {', '.join(map(repr, done.sources))}" if done.sources else ""
    terminal.result(
        f"{done.file} ({done.format}){into}: {done.new:,} new, {done.updated:,} updated, "
        f"{done.unchanged:,} unchanged, {done.skipped:,} skipped, {done.rejected:,} rejected."
    )
    for rule, number in done.skipped_by_rule.items():
        terminal.result(f"  Skipped {rule}: {number:,}.")
    for note in done.notes:
        terminal.result(f"  {note}")
    for warning in done.warnings:
        terminal.message(f"{done.file}: warning: {warning}")
    if dry_run:
        when = f"It is as of {done.as_of:%Y-%m-%d %H:%M:%S} UTC. " if done.as_of else ""
        terminal.result(f"  {when}This was a dry run, so nothing was stored.")
        for example in done.examples:
            terminal.result("")
            show.print_attempt(
                example, f"{example.allocation_id}, in {done.timezone}", ZoneInfo(done.timezone)
            )


def _mapping(options: list[str]) -> dict[str, str]:
    # One option may hold several pairs.
    pairs = [it.partition("=") for option in options for it in re.split(r",(?=[^,=]+=)", option)]
    for field, sign, column in pairs:
        if not (field.strip() and column.strip()):
            raise ValueError(f"--map takes FIELD=COLUMN, not {field + sign + column!r}")
    return {field.strip(): column.strip() for field, _, column in pairs}


def _reporter(path: str | None, inputs: list[str], stack: ExitStack) -> Callable[[Rejection], None]:
    writer, shown = None, 0
    if path is not None:
        refuse_if_input("--rejects", path, inputs)
        refuse_if_database(path)
        file = stack.enter_context(open(path, "w", encoding="utf-8", errors="replace", newline=""))  # noqa: SIM115
        writer = csv.writer(file)
        writer.writerow(output.field_names(Rejection))

    def report(row: Rejection) -> None:
        nonlocal shown
        shown += 1
        if writer is None or shown <= _SHOWN:
            terminal.message(f"{row.file}, line {row.line}: {row.reason}")
        if writer is not None:
            writer.writerow(map(csv_cell, vars(row).values()))

    return report
