"""Record a master's events, which come on standard input as one JSON object on each line."""

import argparse
import logging
import os
import sys
from contextlib import ExitStack, suppress
from functools import partial

from accounting.cli import log, terminal
from accounting.cli.last_lines import waiting_for_last_lines
from accounting.errors import InputError
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.recording.wire import json_schema
from accounting.results import RecordSummary, Rejection

EXAMPLES = """\
  ./master | accounting record --spool /var/spool/accounting
  accounting record < events.jsonl
  ACCOUNTING_TOKEN=... accounting record --db https://ledger.example.org < events.jsonl
  accounting record --spool /var/spool/accounting < /dev/null
  accounting record --json-schema > event.schema.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--spool",
        metavar="FILE_OR_FOLDER",
        help="keep events there until the database has them, and deliver any that were left",
    )
    parser.add_argument(
        "--json-schema", action="store_true", help="print the JSON Schema of an event, and exit"
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Record standard input to its end. It fails if an event is neither stored nor spooled."""
    if args.json_schema:
        sys.stdout.write(json_schema())
        return True
    if sys.stdin is None:
        raise InputError("standard input is closed. Pipe events to it, or give it /dev/null.")

    lines = sys.stdin.buffer
    is_pipe = not (lines.seekable() or lines.isatty())
    with ExitStack() as stack:
        stack.enter_context(log.on_terminal(logging.WARNING, partial(_log_line, args.prog)))
        if is_pipe:
            stack.enter_context(waiting_for_last_lines())
        if is_pipe and os.name == "posix":
            # In a pipe that its maker left non-blocking, a pause would look like the end.
            os.set_blocking(lines.fileno(), True)
        summary = ledger.record(lines, spool=args.spool, on_reject=_report_rejection)
    _print_summary(summary)
    if summary.rejected or summary.backlog.rejected:
        return False
    # With no input, its only job was to deliver the spool.
    return summary.recorded > 0 or summary.backlog.events == 0


def _print_summary(summary: RecordSummary) -> None:
    parts = [f"{counted(summary.recorded, 'event')} recorded", f"{summary.rejected:,} rejected"]
    if summary.backlog.rejected:
        parts.append(f"{summary.backlog.rejected:,} set aside by the spool")
    if summary.backlog.events:
        parts.append(f"{summary.backlog.events:,} left in the spool")
    terminal.result(f"{', '.join(parts)}.")


def _report_rejection(rejection: Rejection) -> None:
    # A master that has died may have been the reader. Its last events must still be stored.
    with suppress(OSError):
        terminal.message(f"{rejection.file}, line {rejection.line}: {rejection.reason}")


def _log_line(command: str, record: logging.LogRecord) -> str:
    return f"{command}: {record.getMessage()}"
