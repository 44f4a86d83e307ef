"""Give a month's bill with subtotals along the tree of units. An open month's is a draft."""

import argparse
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from accounting.billing.statements import as_csv, as_focus, as_json, as_text, phrases
from accounting.billing.statements.outline import is_empty
from accounting.cli import output, terminal
from accounting.fileio import table_output
from accounting.fileio.output_file import open_output
from accounting.ledger import Ledger
from accounting.model.text import checked_text, counted
from accounting.results import Statement

EXAMPLES = """\
  accounting billing statement 2026-03
  accounting billing statement 2026-03 --unit Physics --out physics.csv
  accounting billing statement 2026-03 --format html --out statements/
  accounting billing statement 2026-03 --format focus --issuer "Research Computing" > focus.csv"""

_STANDARD_OUTPUT = "-"
_FORMATS = ("table", "csv", "json", "html", "focus")
_FORMAT_OF_SUFFIX = {
    "": "table",
    ".txt": "table",
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
    ".htm": "html",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("month", metavar="YYYY-MM")
    add("--unit", metavar="NAME", help="only this unit, with those under it")
    add("--format", choices=_FORMATS, help="default: by the suffix of --out, or else table")
    add(
        "--out",
        default=_STANDARD_OUTPUT,
        metavar="PATH",
        help="a file, or for html a folder that gets a page for each unit (default: print it)",
    )
    add(
        "--issuer",
        metavar="NAME",
        help=f"who sends the bill, for html and focus (in focus by default: "
        f"{as_focus.DEFAULT_ISSUER})",
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    out = checked_text(args.out, "--out", limit=4096)
    format = args.format or _format_of(out)
    issuer = args.issuer
    if issuer is not None:
        issuer = checked_text(issuer, "--issuer")
        if format not in ("html", "focus"):
            raise ValueError("--issuer goes with --format html or --format focus")

    if format == "html":
        statement, wrote = _write_pages(ledger, args.month, args.unit, issuer, out)
    else:
        if _names_a_folder(out):
            raise ValueError(f"{out} is a folder, which only --format html fills. Name a file")
        statement, wrote = ledger.billing.statement(args.month, unit=args.unit), out
        _write(statement, format, issuer or as_focus.DEFAULT_ISSUER, out)

    if out != _STANDARD_OUTPUT:
        total = f"{phrases.money(statement.total)} {statement.currency}"
        terminal.result(f"{phrases.title(statement)}, {total}. Wrote {wrote}.")
    if out != _STANDARD_OUTPUT or format in ("csv", "focus"):
        _warn(statement)
    return True


def _names_a_folder(out: str) -> bool:
    return out != _STANDARD_OUTPUT and (out.endswith("/") or Path(out).is_dir())


def _format_of(out: str) -> str:
    """The format that the name of the output asks for."""
    if _names_a_folder(out):
        return "html"
    suffix = Path(out).suffix.lower()
    if suffix not in _FORMAT_OF_SUFFIX:
        raise ValueError(
            f"{suffix} is not one of the formats. Give --format: {', '.join(_FORMATS)}"
        )
    return _FORMAT_OF_SUFFIX[suffix]


def _write_pages(
    ledger: Ledger, month: str, unit: str | None, issuer: str | None, out: str
) -> tuple[Statement, str]:
    """Write one page, or a folder of them. Return the statement, and what was written."""
    page = ledger.billing.statement_page(month, unit=unit, issuer=issuer)
    is_new_folder = out != _STANDARD_OUTPUT and not (Path(out).suffix or Path(out).exists())
    if is_new_folder or _names_a_folder(out):
        return page.statement, f"{counted(len(page.save_all(out)), 'page')} to {out}"
    page.save(out)
    return page.statement, out


def _write(statement: Statement, format: str, issuer: str, out: str) -> None:
    if format == "csv":
        _write_csv(as_csv.Row._fields, as_csv.rows(statement), out)
    elif format == "focus":
        _write_csv(as_focus.Row._fields, as_focus.rows(statement, issuer), out)
    elif format == "json":
        _write_text(output.json_pieces(as_json.document(statement)), out)
    elif out == _STANDARD_OUTPUT:
        print(*as_text.lines(statement, terminal.safe), sep="\n")
    else:
        lines = as_text.lines(statement, partial(terminal.safe, encoding="utf-8"))
        _write_text((f"{line}\n" for line in lines), out)


def _write_csv(header: Sequence[str], rows: Iterable[Sequence[object]], out: str) -> None:
    if out == _STANDARD_OUTPUT:
        output.print_csv(header, rows)
    else:
        with open_output(out) as file:
            table_output.write("csv", dict.fromkeys(header, "text"), rows, file)


def _write_text(pieces: Iterable[str], out: str) -> None:
    with open_output(out) as file:
        file.write("".join(pieces).encode())


def _warn(statement: Statement) -> None:
    """Say what the person at the terminal would not see in a file, or among its columns."""
    if statement.close is None or statement.close.reason:
        terminal.message(phrases.standing(statement))
    if is_empty(statement):
        terminal.message(phrases.no_charges(statement))
    for note in statement.notes:
        terminal.message(note)
