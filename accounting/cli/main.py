"""The two entry points, the options that all commands share, and exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from accounting.cli import process, terminal
from accounting.cli.spelling import CommandLineSpelling
from accounting.errors import LedgerError
from accounting.wording import spelled_as

FAILURE, WRONG_USAGE, INTERRUPTED = 1, 2, 130

_COMMANDS = {
    "init": "init",
    "import": "importing",
    "aggregate-day": "aggregate",
    "usage": "usage",
    "waits": "waits",
    "now": "now",
    "export": "export",
    "metrics": "metrics",
    "report": "report",
    "timeline": "timeline",
    "why": "why",
    "verify": "verify",
    "explain": "explain",
    "show": "show",
    "forget": "forget",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        terminal.message(f"{self.prog}: {message} (see {self.prog} --help)")
        sys.exit(WRONG_USAGE)


class _Version(argparse.Action):
    """Prints the release and its format, which are looked up only when they are asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *ignored: Any, **more: Any) -> NoReturn:
        from importlib import metadata

        from accounting.store.schema import REVISION

        try:
            release = metadata.version("task-accounting")
        except metadata.PackageNotFoundError:
            release = "(not installed)"
        terminal.result(f"{parser.prog} {release} (ledger format {REVISION})")
        parser.exit()


def accounting(argv: Sequence[str] | None = None) -> int:
    """Run `accounting`. Only with no `argv` does it take the process for its own, and tune it."""
    if argv is None:
        return process.run_as_owner(accounting)
    parser = _Parser(
        prog="accounting",
        description="A ledger of who used a cluster and who waited.",
        allow_abbrev=False,
    )
    _add_version_option(parser)
    _add_database_options(parser)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS:
        command = _load(name)
        _configure(commands.add_parser(name, help=command.__doc__), command)
    return _run(parser.parse_args(argv))


def aggregate_day(argv: Sequence[str] | None = None) -> int:
    """Run `aggregate-day`, with `argv` as for `accounting`."""
    if argv is None:
        return process.run_as_owner(aggregate_day)
    parser = _Parser(prog="aggregate-day")
    _add_version_option(parser)
    _configure(parser, _load("aggregate-day"))
    return _run(parser.parse_args(argv))


def _load(command: str) -> ModuleType:
    return import_module(f"accounting.cli.{_COMMANDS[command]}")


def _configure(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    parser.description = command.__doc__
    parser.epilog = f"examples:\n{command.EXAMPLES}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.allow_abbrev = False  # A new option must not break a script that abbreviates an old one.
    command.add_arguments(parser)
    _add_database_options(parser)
    parser.set_defaults(run=command.run, prog=parser.prog)


def _add_version_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the release and the ledger format that it uses, and exit",
    )


def _add_database_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--db",
        metavar="URL_OR_PATH",
        default=argparse.SUPPRESS,
        help="PostgreSQL URL or SQLite file (default: $ACCOUNTING_DB, else ./accounting.db)",
    )
    parser.add_argument(
        "--schema",
        default=argparse.SUPPRESS,
        help="PostgreSQL schema of the ledger (default: $ACCOUNTING_SCHEMA)",
    )


def _run(args: argparse.Namespace) -> int:
    from accounting.ledger import Ledger

    db = getattr(args, "db", os.environ.get("ACCOUNTING_DB") or "accounting.db")
    schema = getattr(args, "schema", os.environ.get("ACCOUNTING_SCHEMA")) or None
    try:
        with spelled_as(CommandLineSpelling()), Ledger(db, schema=schema) as ledger:
            worked = args.run(ledger, args)
        sys.stdout.flush()
        return 0 if worked else FAILURE
    except (LedgerError, ValueError) as error:
        terminal.message(f"{args.prog}: {error}")
        return FAILURE if isinstance(error, LedgerError) else WRONG_USAGE
    except KeyboardInterrupt:
        terminal.message(f"{args.prog}: interrupted. Finished work is kept; run it again.")
        return INTERRUPTED
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # Its reader has left, as `head` does.
            terminal.message(f"{args.prog}: {error}")
        return FAILURE
