"""Importing a Determined master's database repairs its history."""

import psycopg
import pytest

from accounting.errors import InputError
from accounting.store.determined import open_master
from support.books import ROOT, at, shared
from support.databases import new_database

DAY = "2024-07-29"
MARCH_1 = "2024-03-01", "2024-03-01"


@pytest.fixture
def master(server, books):
    books.set("2024-08-01 00:00")
    with new_database(server) as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute(shared("formats/samples/determined.sql").read_text())
        name = connection.info.dbname
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        connection.execute(f"ALTER DATABASE {name} SET timezone = 'America/New_York'")
        yield url, connection


class Master:
    """A database of our own making, with one experiment whose allocations have 8 slots."""

    def __init__(self, url, connection):
        self.url, self.execute = url, connection.execute
        self.execute("SET TIME ZONE 'UTC'")
        self.execute((ROOT / "tests/samples/determined-schema.sql").read_text(encoding="utf-8"))

    def allocation(self, id, state, start=None, end=None, queued=()):
        times = [at(time) if time else None for time in (start, end)]
        self.execute("INSERT INTO allocations VALUES (%s, %s, %s, %s)", [id, state, *times])
        for since, until in queued:
            self.stat(id, "QUEUED", since, until)

    def stat(self, id, kind, since, until):
        self.execute(
            "INSERT INTO task_stats VALUES (%s, %s, %s, %s)", [id, kind, at(since), at(until)]
        )


@pytest.fixture
def lab(server, books):
    books.set("2024-08-01 00:00")
    with new_database(server) as url, psycopg.connect(url, autocommit=True) as connection:
        yield Master(url, connection)


def test_false_waits_are_dropped_and_the_totals_are_determineds_own(books, master):
    url, connection = master
    theirs = connection.execute(
        "SELECT aggregation_type, aggregation_key, seconds FROM resource_aggregates"
    )
    expected = {(kind, key): seconds for kind, key, seconds in theirs}
    expected["project", "Uncategorized"] = 45.32112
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


def test_an_allocation_has_its_owner_its_first_wait_and_its_pulls(books, lab):
    restarts = [("0001-01-01 00:00", "10:20"), ("09:00", "10:30"), ("10:39:59", "10:40")]
    lab.allocation("a", "TERMINATED", "10:01", "11:01", [("09:00", "10:00"), *restarts])
    lab.stat("a", "IMAGEPULL", "10:01", "10:03")
    lab.allocation("b", "TERMINATED", "10:00", "10:00:10", [("0001-01-01 00:00", "10:00:05")])
    lab.execute("UPDATE allocations SET task_id = 'orphan' WHERE allocation_id = 'b'")
    done = books.ledger.import_file(lab.url)
    assert (done.sources, done.as_of, done.warnings[0][-3:]) == (("lab",), at("12:00"), " 4.")
    assert books.used(*MARCH_1, "username") == {"åsa": 8 * 3600, "unknown": 8 * 10}
    totals = books.day()
    assert totals["project", "vision"] == totals["label", "paper=true"] == 8 * 3600
    assert books.one("SELECT sum(waits), sum(wait_seconds) FROM queue_daily") == (1, 3600)
    assert books.stats("a")["IMAGEPULL"][:2] == (at("10:01"), at("10:03"))
    assert books.one("SELECT parent_id FROM allocations WHERE name = 'shell'") == "trial"


def test_an_open_hold_counts_to_the_masters_heartbeat_until_it_ends(books, lab):
    lab.allocation("a", "RUNNING", "11:00")
    books.ledger.import_file(lab.url)
    assert books.used(*MARCH_1) == {"slots": 8 * 3600}
    lab.execute("UPDATE allocations SET end_time = '2024-03-01 12:05'")
    assert books.ledger.import_file(lab.url).updated == 1
    assert books.used(*MARCH_1) == {"slots": 8 * 3900}


@pytest.mark.parametrize(
    ("state", "end", "queued", "held"),
    [
        ("PENDING", None, [], 0),
        ("TERMINATED", None, [], 0),
        ("TERMINATED", "12:00", [], 0),
        ("ASSIGNED", None, [("01:00", "11:00")], 0),
        ("RUNNING", None, [("01:00", "11:00")], 3600),
        ("TERMINATED", "11:30", [("01:00", "11:00")], 1800),
    ],
)
def test_the_start_that_a_restart_gives_a_waiting_trial_bills_nothing(
    books, lab, state, end, queued, held
):
    lab.allocation("a", state, "02:00", end, queued)
    done = books.ledger.import_file(lab.url)
    assert books.used(*MARCH_1).get("slots", 0) == 8 * held
    assert ("never" in "".join(done.warnings)) == (held == 0)


def test_a_trial_that_was_imported_while_pending_counts_once_it_runs(books, lab):
    lab.allocation("a", "PENDING", "02:00")
    books.ledger.import_file(lab.url)
    lab.stat("a", "QUEUED", "01:00", "13:00")
    lab.execute("UPDATE allocations SET state = 'RUNNING'")
    lab.execute("UPDATE cluster_id SET cluster_heartbeat = '2024-03-01 14:00'")
    books.ledger.import_file(lab.url)
    assert books.used(*MARCH_1) == {"slots": 8 * 3600}
    assert books.stats("a")["QUEUED"] == (at("01:00"), at("13:00"), "granted")


@pytest.mark.parametrize(
    ("upgraded", "held"),
    [(None, ["2022"]), ("2023-06-01", ["2022", "2023"]), ("2025-01-01", ["2022"])],
)
def test_an_allocation_from_before_task_stats_needs_no_queued_row(books, lab, upgraded, held):
    for year in ("2022", "2023", "2024"):
        lab.allocation(year, "TERMINATED", f"{year}-03-01 10:00", f"{year}-03-01 11:00")
    if upgraded:
        lab.execute("CREATE TABLE gopg_migrations (version bigint, created_at timestamptz)")
        lab.execute("INSERT INTO gopg_migrations VALUES (20220418222555, %s)", [upgraded])
    books.ledger.import_file(lab.url)
    billed = "SELECT allocation_id FROM allocations WHERE end_time > start_time ORDER BY 1"
    assert [id for (id,) in books.sql(billed)] == held


@pytest.mark.parametrize(
    "setting",
    [
        "DateStyle = 'SQL, DMY'",
        "DateStyle = 'German'",
        "DateStyle = 'Postgres, MDY'",
        "timezone = 'America/St_Johns'",
        "client_encoding = 'KOI8R'",
        "search_path = ''",
        "default_transaction_isolation = 'serializable'",
    ],
)
def test_the_servers_settings_change_nothing(books, lab, setting):
    lab.allocation("a", "TERMINATED", "10:00", "11:00", [("09:00", "10:00")])
    lab.execute(f"ALTER DATABASE {lab.url.rpartition('/')[2]} SET {setting}")
    books.ledger.import_file(lab.url)
    assert books.used(*MARCH_1, "username") == {"åsa": 8 * 3600}


def test_the_servers_time_limits_are_lifted_for_the_reading(lab):
    limits = "statement_timeout", "idle_in_transaction_session_timeout"
    for limit in limits:
        lab.execute(f"ALTER DATABASE {lab.url.rpartition('/')[2]} SET {limit} = '20s'")
    shown = " || ".join(f"current_setting('{limit}')" for limit in limits)
    lab.execute("DROP TABLE cluster_id")
    lab.execute(
        f"CREATE VIEW cluster_id AS SELECT {shown} AS cluster_id, "
        "timestamp '2024-03-01' AS cluster_heartbeat"
    )
    with open_master(lab.url) as master:
        assert master.cluster().id == "00"


def test_another_database_is_refused_without_its_password(books, server):
    with pytest.raises(InputError, match="not a Determined") as refused:
        books.ledger.import_file(server)
    assert server.split(":")[2].partition("@")[0] not in str(refused.value)
