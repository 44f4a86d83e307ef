"""The examples and the lists of columns in docs/statements.md."""

import re
import shlex
from dataclasses import fields

import pytest

from accounting.billing.statements import as_csv, as_focus
from accounting.results import Statement
from support.books import ROOT
from support.university import close_march_and_april, university

PAGE = (ROOT / "docs" / "statements.md").read_text()


def block(beginning):
    """The text of the page's one fenced block that begins so."""
    [text] = re.findall(f"^```{re.escape(beginning)}(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return text


@pytest.fixture
def here(sqlite_books, tmp_path, monkeypatch):
    """The folder in which the examples run, on the ledger that they speak of."""
    close_march_and_april(university(sqlite_books, tmp_path))
    monkeypatch.setenv("ACCOUNTING_DB", sqlite_books.url)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_commands_run_and_print_what_the_page_shows(here, cli):
    for command in block("sh\n").splitlines():
        _program, *arguments = shlex.split(command, comments=True)
        assert cli(*arguments).status == 0
    assert (here / "statements" / "2024-04-Physics.html").is_file()

    arguments, _, shown = block("\n$ accounting").partition("\n")
    assert cli(*arguments.split()).output == shown


def test_the_python_example_runs(here, sqlite_books, capsys):
    exec(block("py\n"), {"ledger": sqlite_books.ledger})

    assert capsys.readouterr().out == "S-2024-04-002 Biology 0.94\nS-2024-04-003 Physics 60.92\n"
    assert "Research Computing" in (here / "science.html").read_text()
    assert len(list((here / "statements").iterdir())) == 3


def test_every_column_and_field_is_described():
    names = [*as_csv.Row._fields, *as_focus.Row._fields, *(each.name for each in fields(Statement))]
    assert [name for name in names if f"`{name}`" not in PAGE] == []
