"""Importing a Determined master's database repairs its history."""

import psycopg
import pytest

from accounting import LedgerError
from books import at, shared
from conftest import new_database

DAY = "2024-07-29"


@pytest.fixture
def master(server, books):
    books.set("2024-08-01 00:00")
    with new_database(server) as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute(shared("formats/samples/determined.sql").read_text())
        name = connection.info.dbname
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        connection.execute(f"ALTER DATABASE {name} SET timezone = 'America/New_York'")
        yield url, connection


def test_false_waits_are_dropped_and_the_totals_are_determineds_own(books, master):
    url, connection = master
    theirs = connection.execute(
        "SELECT aggregation_type, aggregation_key, seconds FROM resource_aggregates"
    )
    expected = {row[:2]: row[2] for row in theirs} | {("project", "Uncategorized"): 45.32112}
    done = books.ledger.import_file(url)
    assert (done.new, done.sources, done.warnings[0][-3:]) == (4, ("sample-cluster",), " 2.")
    connection.execute(
        "INSERT INTO task_stats VALUES "
        "('1.A1.1', 'QUEUED', '2024-07-29 18:06:40Z', '2024-07-29 18:06:40.003Z'),"
        "('1.A1.1', 'QUEUED', '2024-07-29 18:06:29.753275Z', '2024-07-29 18:06:45Z'),"
        "('1.A1.1', 'IMAGEPULL', '2024-07-29 18:06:31Z', '2024-07-29 18:06:33Z')"
    )
    assert books.ledger.import_file(url).warnings[0][-3:] == " 4."
    books.ledger.aggregate_day(DAY)
    assert books.day(DAY) == pytest.approx(expected)
    assert books.stats("1.A1.1")["IMAGEPULL"][:2] == (at("18:06:31", DAY), at("18:06:33", DAY))


def test_an_open_hold_counts_to_the_masters_heartbeat_until_it_ends(books, master):
    url, connection = master
    connection.execute(
        "INSERT INTO allocations VALUES ('x', '1.A1', 'gpu', 2, 'RUNNING', '2024-07-29 18:17:00')"
    )
    books.ledger.import_file(url)
    assert books.used(DAY, DAY, "resource_pool")["gpu"] == 2 * 48
    connection.execute(
        "UPDATE allocations SET end_time = '2024-07-29 18:19' WHERE allocation_id = 'x'"
    )
    assert books.ledger.import_file(url).updated == 1
    assert books.used(DAY, DAY, "resource_pool")["gpu"] == 2 * 120


def test_another_database_is_refused_without_its_password(books, server):
    with pytest.raises(LedgerError, match="not a Determined") as refused:
        books.ledger.import_file(server)
    assert server.split(":")[2].partition("@")[0] not in str(refused.value)
