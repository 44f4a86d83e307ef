"""The live page's fixtures. A module shares one ledger, so its tests must not change it."""

import shutil
from contextlib import ExitStack

import pytest

from support import live_page
from support.books import Books
from support.databases import new_database
from support.serving import served


@pytest.fixture(scope="module")
def sqlite_site(sqlite_template, tmp_path_factory):
    """The `LiveSite` of `support.live_page`, on SQLite."""
    folder = tmp_path_factory.mktemp("site")
    path = shutil.copy(sqlite_template, folder / "ledger.db")
    with Books(f"sqlite:///{path}") as books, live_page.live_site(books, folder) as site:
        yield site


@pytest.fixture(scope="module")
def postgresql_site(server, postgres_template, tmp_path_factory):
    """The same on PostgreSQL."""
    folder = tmp_path_factory.mktemp("site")
    with (
        new_database(server, postgres_template) as url,
        Books(url) as books,
        live_page.live_site(books, folder) as site,
    ):
        yield site


@pytest.fixture
def site(request):
    """The site on SQLite. To have both, parametrize it indirectly with "sqlite", "postgresql"."""
    database = getattr(request, "param", "sqlite")
    return request.getfixturevalue(f"{database}_site")


@pytest.fixture
def small_site(sqlite_books):
    """An empty ledger of the test's own, which it may change."""
    with served(sqlite_books.ledger) as server:
        yield live_page.LiveSite(sqlite_books, server)


@pytest.fixture
def look(chromium, site):
    """A function that opens the page as someone, with the arguments of `live_page.opened_as`."""
    with ExitStack() as stack:

        def look(who, address="#/now", **options):
            opened = live_page.opened_as(chromium, site, who, address, **options)
            return stack.enter_context(opened)

        yield look
