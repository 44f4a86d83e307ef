"""Load history from files, creating the ledger if there is none."""

import argparse
import re
from datetime import datetime
from functools import partial

from accounting.cli import progress, terminal
from accounting.errors import InputError
from accounting.importers.formats import FORMATS
from accounting.ledger import Ledger
from accounting.model.days import zone_named

EXAMPLES = """\
  accounting import KTH-SP2.swf.gz
  accounting import jan.swf feb.swf --source cluster-a
  accounting import corrected.swf --source cluster-a --replace
  zcat log.swf.gz | accounting import - --format swf --as-of 2026-03-01T00:00Z"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="plain or gzipped; - is stdin")
    parser.add_argument("--format", choices=FORMATS, help="default: told from the content")
    parser.add_argument("--source", help="default: the cluster that the file names")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="of times that carry none (default: the ledger's)"
    )
    parser.add_argument(
        "--as-of",
        metavar="TIME",
        help="when the file was written (default: what it says, else its last event)",
    )
    parser.add_argument(
        "--replace", action="store_true", help="override what is stored about these allocations"
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    as_of = None if args.as_of is None else _as_of(args.as_of, args.timezone, ledger)
    clean = True
    for path in args.files:
        name = "standard input" if path == "-" else path
        try:
            with progress.bar(terminal.safe(name), "B") as update:
                done = ledger.import_file(
                    path,
                    format=args.format,
                    source=args.source,
                    timezone=args.timezone,
                    as_of=as_of,
                    on_reject=partial(_reject, name),
                    replace=args.replace,
                    on_progress=update,
                )
        except InputError as error:
            terminal.message(f"{args.prog}: {error}")
            clean = False
            continue
        into = f" into {', '.join(map(repr, done.sources))}" if done.sources else ""
        terminal.result(
            f"{name} ({done.format}){into}: {done.new:,} new, {done.updated:,} updated, "
            f"{done.unchanged:,} unchanged, {done.skipped:,} skipped, {done.rejected:,} rejected."
        )
        clean &= not done.rejected
    return clean


def _reject(name: str, line: int, reason: str) -> None:
    terminal.message(f"{name}, line {line}: {reason}")


def _as_of(text: str, zone: str | None, ledger: Ledger) -> datetime:
    import pendulum

    try:
        # Pendulum alone would complete a bare time of day from the clock.
        moment = pendulum.parse(text, tz=None) if re.match(r"\d{4}-\d\d-\d\d", text) else None
    except (ValueError, OverflowError):
        moment = None
    if not isinstance(moment, datetime):
        raise ValueError(f"--as-of {text!r} is not a time. Write it as 2026-03-01T12:00:00Z.")
    if moment.tzinfo is not None:
        return moment
    if zone is None:
        ledger.migrate()
    return datetime.combine(moment.date(), moment.time(), zone_named(zone or ledger.timezone))
