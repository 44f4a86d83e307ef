"""`accounting roles`: on a real server, each role can do its own work and no other's."""

import secrets
import shlex
from contextlib import ExitStack
from datetime import timedelta

import psycopg
import pytest
from psycopg import sql
from sqlalchemy import make_url

from accounting import Ledger, LedgerError
from accounting.cli import roles as command
from accounting.store.migrate import run_alembic
from support.books import at, engine_of, hold
from support.serving import served

KINDS = ("reader", "recorder", "rollup", "billing")
PASSWORD = "of-a-test"


class Site:
    """A database as its superuser sees it. All databases share roles, so `prefix` is unique."""

    def __init__(self, url, stack):
        self.url, self.now = url, at("10:00")
        self.prefix = f"t{secrets.token_hex(4)}"
        self.admin = stack.enter_context(psycopg.connect(url, autocommit=True))
        self._stack = stack

    def url_of(self, role):
        """The URL for a role, which is given a password."""
        statement = sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(role), PASSWORD)
        self.admin.execute(statement)
        url = make_url(self.url).set(username=role, password=PASSWORD)
        return url.render_as_string(hide_password=False)

    def ledger(self, role=None, schema=None):
        url = self.url_of(role) if role else self.url
        return self._stack.enter_context(Ledger(url, schema=schema, clock=lambda: self.now))

    def roles(self):
        """Each role that has the prefix, and whether it has a password."""
        query = "SELECT rolname, rolpassword IS NOT NULL FROM pg_authid WHERE rolname ^@ %s"
        return dict(self.admin.execute(query, [f"{self.prefix}_"]))

    def privileges(self):
        """Who may do what with each table and column."""
        return self.admin.execute(
            "SELECT grantee, table_name, column_name, privilege_type "
            "FROM information_schema.column_privileges WHERE grantee ^@ %s ORDER BY 1, 2, 3, 4",
            [self.prefix],
        ).fetchall()


@pytest.fixture
def site(postgres_url):
    with ExitStack() as stack:
        yield Site(postgres_url, stack)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "log.swf").write_text("; UnixStartTime: 1709251200\n1 0 0 3600 1" + " -1" * 13)
    (tmp_path / "rates.csv").write_text("resource,price,currency\nslots,1,USD\n")
    (tmp_path / "budgets.csv").write_text("user,amount,from,to\nada,2,2024-01-01,2024-12-31\n")
    return tmp_path


def record_a_day(site, ledger):
    """Make every kind of call, for 5,400 slot-seconds on 1 March. Return the first recorder."""
    rec = ledger.recorder()
    rec.heartbeat()
    rec.capacity("gpu", slots=4)
    rec.capacity("gpu", slots=8)
    for id in "ab":
        hold(rec, id, "10:00", "10:00", username="ada")
        rec.phase(id, "PULL", start_time=at("10:00"), end_time=None)
    rec.released("a", at=at("11:00"), outcome="failed")
    site.now = at("12:00")
    ledger.recorder().recover()
    rec.heartbeat(at=at("10:30"))
    site.now = at("2024-03-02 01:00")
    return rec


def test_each_role_can_do_its_own_work_and_no_other(site, files):
    owner = site.ledger(schema="Led-ger")
    owner.migrate()
    owner.roles(prefix=site.prefix)
    ledgers = {kind: site.ledger(f"{site.prefix}_{kind}", "Led-ger") for kind in KINDS}
    reader, recorder, rollup, billing = ledgers.values()

    recorder.migrate()
    rec = record_a_day(site, recorder)
    assert recorder.import_file(files / "log.swf", source="old").new == 1
    recorder.retire("old")
    rollup.aggregate_day()
    rec.released("b", at=at("12:00"))
    assert len(rollup.aggregate_day().revised) == 1

    for mend in (rollup.aggregate_day, rec.heartbeat):
        site.now += timedelta(days=30)
        wrong = recorder.recorder()
        wrong.restored("b", request_time=None)
        wrong.heartbeat()
        site.now -= timedelta(days=30)
        assert "future-recorder" in reader.verify().counts
        mend()
    assert "future-recorder" not in reader.verify().counts

    def finish(moment):
        site.now = at(moment)
        rec.heartbeat()
        rollup.aggregate_day()

    billing.billing.load(rates=files / "rates.csv", budgets=files / "budgets.csv")
    finish("2024-04-02 00:00")
    assert billing.billing.close("2024-03").total == 4
    hold(rec, "late", "09:00", "09:00", "09:30", username="lovelace")
    owner.erase("lovelace")
    hold(rec, "later", "08:00", "08:00", "08:15", username="lovelace")
    billing.billing.refund(["b"], reason="a bad node")
    billing.billing.refund(outcome="failed", reason="our fault")
    billing.billing.adjust(5, username="ada", reason="storage")
    finish("2024-05-02 00:00")
    assert billing.billing.close("2024-04").total == 0.75 - 3 + 5

    for ledger in ledgers.values():
        assert ledger.verify().errors == 0
        assert ledger.explain("2024-03-01", "total", "total").seconds == 4.75 * 3600
        assert len(ledger.show("a")) == 1
        assert ledger.billing.statement("2024-03").total == 4
        assert not ledger.budget_guard().check(username="ada").allowed
        assert "accounting_budget_used" in ledger.metrics()

    finish("2024-06-02 00:00")
    (files / "budgets.csv").write_text("user,amount,from,to\nada,3,2024-01-01,2024-12-31\n")
    work = [
        ("recorder", lambda ledger: ledger.recorder().queued("c")),
        ("recorder", lambda ledger: ledger.recorder().heartbeat()),
        ("recorder", lambda ledger: ledger.retire("default")),
        ("rollup", lambda ledger: ledger.aggregate_day("2024-03-01")),
        ("billing", lambda ledger: ledger.billing.load(budgets=files / "budgets.csv")),
        ("billing", lambda ledger: ledger.billing.close("2024-05")),
        ("billing", lambda ledger: ledger.billing.refund(["late"], reason="no")),
        ("billing", lambda ledger: ledger.billing.adjust(1, username="ada", reason="no")),
        ("owner", lambda ledger: ledger.forget(source="default")),
        ("owner", lambda ledger: ledger.erase("ada")),
    ]
    for whose, attempt in work:
        for kind in set(KINDS) - {whose}:
            with pytest.raises(LedgerError, match="permission denied"):
                attempt(ledgers[kind])

    for kind, statement in [
        ("rollup", "DELETE FROM aggregate_revisions"),
        ("billing", "UPDATE accounting_charges SET username = 'x'"),
        ("billing", "UPDATE accounting_erasures SET under_way = true"),
        ("reader", "SELECT * FROM accounting_erasures"),
    ]:
        with psycopg.connect(site.url_of(f"{site.prefix}_{kind}"), autocommit=True) as connection:
            connection.execute('SET search_path = "Led-ger"')
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)


def test_it_can_be_run_again_and_completes_roles_that_were_made_by_hand(site, cli):
    site.ledger().migrate()
    site.admin.execute("CREATE TABLE hosts_own (secret text)")
    site.admin.execute(f"CREATE ROLE {site.prefix}_reader LOGIN PASSWORD 'kept'")
    site.admin.execute(f"CREATE ROLE {site.prefix}_rollup NOINHERIT IN ROLE {site.prefix}_reader")
    arguments = ("roles", "--prefix", site.prefix, "--db", site.url)

    first = cli(*arguments)
    assert (first.status, "no password" in first.output) == (0, True)
    assert site.roles() == {f"{site.prefix}_{kind}": kind == "reader" for kind in KINDS}
    privileges = site.privileges()
    tables = {table for role, table, *_ in privileges if role == f"{site.prefix}_rollup"}
    assert {"charges", "open_allocations", "accounting_version"} <= tables
    assert "hosts_own" not in tables

    again = cli(*arguments)
    assert (again.status, "no password" in again.output) == (0, False)
    assert site.privileges() == privileges


def test_roles_that_were_made_for_format_0001_work_on_after_an_upgrade(site):
    engine = engine_of(site.url)
    with engine.begin() as connection:
        run_alembic(connection, None, "0001")
    engine.dispose()
    reader, recorder = f"{site.prefix}_Reader %s", f"{site.prefix}_recorder"
    site.admin.execute(f"""
        CREATE ROLE "{reader}" LOGIN;
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO "{reader}";
        CREATE ROLE {recorder} LOGIN IN ROLE "{reader}";
        GRANT INSERT, UPDATE ON accounting_records, accounting_recorders TO {recorder};
        GRANT INSERT ON accounting_changes TO {recorder};
    """)
    site.ledger().migrate()

    site.now = at("12:00")
    hold(site.ledger(recorder).recorder(), "a", "10:00", "10:00", "11:00", username="ada")
    assert site.ledger(reader).usage()[0].hours == 1
    assert site.ledger(reader).verify().errors == 0
    may_read = "SELECT has_table_privilege(%s, 'accounting_erasures', 'SELECT')"
    assert site.admin.execute(may_read, [reader]).fetchall() == [(False,)]


def test_a_dry_run_changes_nothing_and_prints_sql_that_does_the_same(site, cli):
    site.ledger().migrate()
    site.prefix += """ É"; %s :x 'y"""
    printed = cli("roles", "--dry-run", "--prefix", site.prefix, "--db", site.url)
    assert (printed.status, site.roles()) == (0, {})
    with site.admin.transaction(force_rollback=True):
        site.admin.execute(printed.output)
        by_hand = site.roles(), site.privileges()
    site.ledger().roles(prefix=site.prefix)
    assert (site.roles(), site.privileges()) == by_hand
    assert set(site.roles()) == {f"{site.prefix}_{kind}" for kind in KINDS}

    first_example, _ = command.EXAMPLES.splitlines()
    usual = cli(*shlex.split(first_example)[1:], "--db", site.url).output
    assert all(f'CREATE ROLE "ledger_{kind}" LOGIN;' in usual for kind in KINDS)


def test_a_caller_who_may_not_do_it_all_is_told_what_to_ask_for(site):
    boss, stranger = f"{site.prefix}boss", f"{site.prefix}stranger"
    site.admin.execute(f"CREATE ROLE {boss} LOGIN; CREATE ROLE {stranger} LOGIN CREATEROLE")
    site.admin.execute(f"CREATE SCHEMA books; GRANT USAGE, CREATE ON SCHEMA books TO {boss}")
    owner = site.ledger(boss, "books")
    owner.migrate()
    site.admin.execute(f"GRANT USAGE ON SCHEMA books TO {stranger}")
    site.admin.execute(f"GRANT SELECT ON books.accounting_version TO {stranger}")
    before = site.privileges()

    with pytest.raises(LedgerError, match=f"does not own the ledger.* as '{boss}'"):
        site.ledger(stranger, "books").roles(prefix=site.prefix)
    with pytest.raises(LedgerError, match="may not create roles") as refusal:
        owner.roles(prefix=site.prefix)
    assert site.roles() == {}
    _, statements, _ = str(refusal.value).split("`")
    site.admin.execute(statements)
    with pytest.raises(LedgerError, match="may not let others use the schema 'books'"):
        owner.roles(prefix=site.prefix)
    assert site.privileges() == before

    site.admin.execute(f"ALTER SCHEMA books OWNER TO {boss}")
    owner.roles(prefix=site.prefix)
    assert site.ledger(f"{site.prefix}_reader", "books").timezone == "UTC"


def test_it_needs_a_ledger_on_postgresql_and_a_prefix_that_it_can_keep(site, sqlite_books, cli):
    for arguments, status, message in [
        (["--db", sqlite_books.url], 1, "only PostgreSQL has roles"),
        (["--db", site.url], 1, "accounting init"),
        (["--db", site.url, "--prefix", "é" * 28], 2, "--prefix must be up to 54 bytes"),
        (["--db", site.url, "--prefix", "a\nb"], 2, "printable"),
        (["--db", site.url, "--prefix", ""], 2, "--prefix must not be empty"),
        (["--db", site.url, "--prefix", "pg"], 2, "pg_"),
    ]:
        refused = cli("roles", *arguments)
        assert (refused.status, message in refused.messages) == (status, True), refused.messages


def test_a_server_records_as_the_recorder_and_only_answers_as_the_reader(site):
    owner = site.ledger()
    owner.migrate()
    owner.roles(prefix=site.prefix)
    token = owner.add_token("office", admin=True)
    event = {
        "event": "queued",
        "source": "prod",
        "id": "a",
        "started": 1709251200,
        "at": 1709251200,
    }
    for kind, status in [("reader", 503), ("recorder", 200)]:
        ledger = site.ledger(f"{site.prefix}_{kind}")
        with served(ledger) as server:
            client = server.client(token)
            assert client.post("/v1/events", json=[event]).status_code == status
            assert client.get("/v1/now").json()["pending"] == (kind == "recorder")
        with pytest.raises(LedgerError, match="permission denied"):
            ledger.add_token("their own", admin=True)
