"""The two entry points, the options that all commands share, and exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from accounting.cli import process, terminal
from accounting.command_spelling import CommandLineSpelling
from accounting.errors import LedgerError
from accounting.wording import spelled_as

SUCCESS = 0
FAILURE = 1
WRONG_USAGE = 2
INTERRUPTED = 130

# Each command's module in this package, in the order of `--help`.
_COMMANDS = {
    "init": "init",
    "import": "importing",
    "record": "record",
    "collect": "collect",
    "aggregate-day": "aggregate",
    "usage": "usage",
    "efficiency": "efficiency",
    "waits": "waits",
    "now": "now",
    "export": "export",
    "metrics": "metrics",
    "report": "report",
    "timeline": "timeline",
    "why": "why",
    "serve": "serve",
    "token": "token",
    "billing": "billing",
    "budgets": "budgets",
    "verify": "verify",
    "explain": "explain",
    "show": "show",
    "forget": "forget",
    "erase": "erase",
    "archive": "archive",
    "archived": "archived",
    "unarchive": "unarchive",
    "expire": "expire",
    "publish": "publish",
    "fleet": "fleet",
    "retire": "retire",
    "roles": "roles",
}


class _CommandParser(argparse.ArgumentParser):
    """Reports wrong usage in one line, which repeats no password from the arguments."""

    def error(self, message: str) -> NoReturn:
        terminal.message(f"{self.prog}: {message} (see {self.prog} --help)")
        sys.exit(WRONG_USAGE)


class _PrintVersion(argparse.Action):
    """Prints the release and its format, which are looked up only when they are asked for."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> NoReturn:
        """Print the release and the ledger format that it writes, and exit."""
        from importlib import metadata

        from accounting.store.schema import REVISION

        try:
            release = metadata.version("task-accounting")
        except metadata.PackageNotFoundError:
            release = "(not installed)"
        terminal.result(f"{parser.prog} {release} (ledger format {REVISION})")
        parser.exit()


def accounting(argv: Sequence[str] | None = None) -> int:
    """Run `accounting`, and return its exit status.

    With no `argv` it is the process's main program: it reads `sys.argv`, tunes the interpreter and
    handles signals. With `argv` it leaves the process as it is.
    """
    if argv is None:
        return process.run_as_main_program(accounting)
    parser = _CommandParser(
        prog="accounting",
        description="A ledger of who used a cluster and who waited.",
        allow_abbrev=False,
    )
    _add_version_option(parser)
    _add_database_options(parser)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _commands_to_load(argv):
        command = _load(name)
        _configure(subparsers.add_parser(name, help=command.__doc__), command)
    return _run(parser.parse_args(argv))


def aggregate_day(argv: Sequence[str] | None = None) -> int:
    """Run `aggregate-day`, with `argv` as for `accounting`."""
    if argv is None:
        return process.run_as_main_program(aggregate_day)
    parser = _CommandParser(prog="aggregate-day")
    _add_version_option(parser)
    _configure(parser, _load("aggregate-day"))
    return _run(parser.parse_args(argv))


def _commands_to_load(argv: Sequence[str]) -> list[str]:
    """Only the command that comes first in `argv`, which starts faster, or else all of them."""
    if argv and argv[0] in _COMMANDS:
        return [argv[0]]
    return list(_COMMANDS)


def _load(command: str) -> ModuleType:
    return import_module(f"accounting.cli.{_COMMANDS[command]}")


def _configure(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    """Give a parser the help, the options and the `run` function of a command's module.

    A module that has `SUBCOMMANDS` only groups those, and each has a module of its own.
    """
    parser.description = command.__doc__
    parser.epilog = f"examples:\n{command.EXAMPLES}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.allow_abbrev = False  # A new option must not break a script that abbreviates an old one.
    if hasattr(command, "SUBCOMMANDS"):
        subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
        for name, subcommand in command.SUBCOMMANDS.items():
            _configure(subparsers.add_parser(name, help=subcommand.__doc__), subcommand)
    else:
        command.add_arguments(parser)
        parser.set_defaults(run=command.run, prog=parser.prog)
    _add_database_options(parser)


def _add_version_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--version",
        action=_PrintVersion,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the release and the ledger format that it uses, and exit",
    )


def _add_database_options(parser: argparse.ArgumentParser) -> None:
    # These may stand before or after the command. A default would override one given before it.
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
    """Run the parsed command on its ledger, and turn its outcome into an exit status."""
    from accounting.ledger import Ledger

    db = getattr(args, "db", os.environ.get("ACCOUNTING_DB") or "accounting.db")
    schema = getattr(args, "schema", os.environ.get("ACCOUNTING_SCHEMA")) or None
    try:
        with spelled_as(CommandLineSpelling()), Ledger(db, schema=schema) as ledger:
            succeeded = args.run(ledger, args)
        sys.stdout.flush()
        return SUCCESS if succeeded else FAILURE
    except LedgerError as error:
        terminal.message(f"{args.prog}: {error}")
        return FAILURE
    except ValueError as error:
        terminal.message(f"{args.prog}: {error}")
        return WRONG_USAGE
    except KeyboardInterrupt:
        terminal.message(f"{args.prog}: interrupted. Finished work is kept; run it again.")
        return INTERRUPTED
    except BrokenPipeError:  # The output's reader has left, as `head` does. That needs no message.
        return FAILURE
    except OSError as error:
        terminal.message(f"{args.prog}: {error}")
        return FAILURE
