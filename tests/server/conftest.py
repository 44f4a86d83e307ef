"""A server on the ledger of `support.neighbours`, which the tests of one module share."""

import shutil
from contextlib import ExitStack

import pytest

from support.books import Books
from support.databases import new_database
from support.neighbours import neighbours
from support.office import RATES
from support.serving import served


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def street(request, tmp_path_factory):
    """The running server. Its `books` and its file of `rates` are there for comparison."""
    folder = tmp_path_factory.mktemp("street")
    with ExitStack() as stack:
        if request.param == "sqlite":
            template = request.getfixturevalue("sqlite_template")
            url = f"sqlite:///{shutil.copy(template, folder / 'ledger.db')}"
        else:
            postgres, template = map(request.getfixturevalue, ("server", "postgres_template"))
            url = stack.enter_context(new_database(postgres, template))
        books = stack.enter_context(Books(url))
        neighbours(books, folder)
        rates = folder / "prices.csv"
        rates.write_text(RATES)
        server = stack.enter_context(served(books.ledger, rates=rates))
        server.books, server.rates = books, rates
        yield server
