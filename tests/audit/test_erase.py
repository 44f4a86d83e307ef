"""`erase` takes a name out of every table, moves no figure, and leaves all else alone."""

import re
from pathlib import Path

import pytest
from sqlalchemy import Text, inspect
from sqlalchemy.exc import DBAPIError

from accounting import Ledger, NotFoundError
from accounting.store.erasing.columns import COLUMNS
from support.books import Books, at
from support.erasing import contents, dump, lines_with
from support.office import Office

NAME, ALIAS = "lovelace", "countess@uni.edu"
POLICY = {
    "rates": """\
resource,price,factor,currency,project,label,unit,pool,outcome
gpu,1.00,,USD,,,,,
gpu,0.37,,,lovelace,,,,
gpu,,0.5,,,owner=lovelace,,,
gpu,,3,,,,lovelace-lab,,
gpu,,2,,,,,lovelace-queue,
gpu,,0.1,,,,,,cancelled by lovelace
""",
    "org": """\
project,unit,parent,managers
,lovelace-lab,Science,lovelace
lovelace,lovelace-lab,,
phys,Science,,
""",
    "aliases": f"kind,alias,name\nuser,{ALIAS},lovelace\nproject,lovelace-old,lovelace\n",
    "budgets": "user,project,amount,from,to\nlovelace,lovelace,100,2024-01-01,2024-12-31\n",
}


def fill(office):
    """Put the name wherever a ledger can have it, and close March and April."""
    office.load(**POLICY)
    own = {
        "username": NAME,
        "project": NAME,
        "resource_pool": "lovelace-queue",
        "labels": {"owner": NAME, "lovelace/role": "head"},
        "name": "/home/lovelace/x\nlovelace",
        "task_id": "lovelace/task",
        "parent_id": "lovelace/parent",
        "nodes": ["lovelace-desk", "n1"],
    }
    office.recorder.capacity("lovelace-queue", slots=100, at=at("00:00"))
    office.job("lovelace/jupyter-lovelace", hours=30, **own)
    office.recorder.phase(
        "lovelace/jupyter-lovelace",
        "mount lovelace",
        start_time=at("2024-03-10 00:00"),
        end_time=None,
    )
    office.job("lovelace/open", "2024-03-30 00:00", hours=None, **own)
    office.job("by-alias", username=ALIAS, project="lovelace-old")
    office.job("shared", username="bo", project=NAME, outcome="CANCELLED by lovelace")
    office.job("other", username="bo")
    office.billing.refund(["lovelace/jupyter-lovelace"], reason="for lovelace", actor=NAME)
    office.billing.adjust("-1", username=NAME, project=NAME, reason="a gift to lovelace")
    office.billing.adjust("2", unit="lovelace-lab", reason="rent")
    office.close("2024-03", force="lovelace is waiting")
    office.job("lovelace/late", "2024-03-11 00:00", **own)
    office.billing.refund(outcome="cancelled by lovelace", reason="not bo's fault")
    office.close("2024-04")


@pytest.fixture
def office(books, tmp_path):
    return Office(books, tmp_path)


def test_no_table_keeps_the_name_and_nothing_else_changes(office, books):
    fill(office)
    before = contents(books)
    dry_run = office.ledger.erase(NAME, dry_run=True)
    assert contents(books) == before
    assert dry_run.pseudonym is None

    summary = office.ledger.erase(NAME)
    assert lines_with(NAME, books) == lines_with("countess", books) == []
    assert (summary.names, summary.remaining) == ((NAME, ALIAS), {})
    assert "in 1 allocation of other users" in summary.notes[0]

    of_alias = books.one("SELECT username FROM allocations WHERE allocation_id = 'by-alias'")
    after = contents(books, {summary.pseudonym: NAME, of_alias: ALIAS})
    [entry] = set(after["accounting_journal"]) - set(before["accounting_journal"])
    assert "'erase'" in entry
    after["accounting_journal"].remove(entry)
    # Canonical JSON is sorted, so a renamed key may take another place.
    assert characters_of(after) == characters_of(before)
    rows_with_name = {
        table: sum(NAME in row or ALIAS in row for row in rows) for table, rows in before.items()
    }
    assert summary.changed == dry_run.changed == {t: n for t, n in rows_with_name.items() if n}
    assert len(summary.changed) >= 15


def characters_of(tables):
    return {table: sorted(map(sorted, rows)) for table, rows in tables.items()}


def test_no_charge_moves_then_or_at_the_next_close(office, books, tmp_path):
    fill(office)
    findings, revisions = office.ledger.verify().findings, books.table("aggregate_revisions")
    due = [(line.kind, line.amount_minor) for line in office.billing.statement("2024-05").charges]
    pseudonym = office.ledger.erase(NAME).pseudonym

    assert office.ledger.verify().findings == findings == ()
    assert [(c.kind, c.amount_minor) for c in office.billing.statement("2024-05").charges] == due
    for line in office.billing.statement("2024-03").charges:
        explained = repr(office.billing.explain("2024-03", line.line))
        assert NAME not in explained
        assert line.kind == "adjustment" or line.username == "bo" or pseudonym in explained

    office.load(**POLICY)  # The admin's files still have the name. They restate nothing.
    # 31 days of one GPU, at 0.37 with the factors 0.5, 3 and 2.
    assert office.close("2024-05") == [("usage", "2024-05", "gpu", 744 * 111)]
    office.ledger.aggregate_day(from_day="2024-03-01", to_day="2024-04-30")
    assert len(books.table("aggregate_revisions")) == len(revisions) > 0
    assert lines_with(NAME, books) == []
    with pytest.raises(DBAPIError, match="never changes"):
        books.sql("UPDATE accounting_charges SET username = 'bo'")


def test_erasing_again_changes_nothing(office, books):
    office.job("a", username=NAME)
    first = office.ledger.erase(NAME)
    before = contents(books), books.table("accounting_erasures")
    for dry_run in (True, False):
        again = office.ledger.erase(NAME, dry_run=dry_run)
        assert (again.pseudonym, again.changed) == (first.pseudonym, {})
    assert (contents(books), books.table("accounting_erasures")) == before


def test_erasing_again_takes_an_alias_that_was_loaded_since(office, books):
    office.job("a", username=NAME)
    office.job("b", username=ALIAS)
    pseudonym = office.ledger.erase(NAME).pseudonym
    office.load(aliases=POLICY["aliases"])
    assert office.ledger.erase(NAME).names == (NAME, ALIAS)
    assert lines_with("countess", books) == []
    usage = office.ledger.usage(by="username", from_day="2024-03-10", to_day="2024-03-10")
    assert {row.username for row in usage} == {pseudonym}


def test_an_alias_leads_to_its_user_unless_several_have_had_it(sqlite_books, tmp_path):
    office = Office(sqlite_books, tmp_path)
    office.load(
        aliases="kind,alias,name,from,to\nuser,al,ada,,\nuser,unknown,ada,,\n"
        "user,visitor,ada,,2024-01-31\nuser,visitor,bo,2024-02-01,\n"
    )
    assert office.ledger.erase("al", dry_run=True).names == ("al", "ada", "visitor")
    assert office.ledger.erase("visitor", dry_run=True).names == ("visitor",)


def test_users_with_similar_names_are_left_alone(office, books):
    others = ["adam", "ada2", "ada.b", "ada-lee", "Ada", "ada@uni.edu"]
    for user in [*others, "ada"]:
        theirs = {"project": user, "resource_pool": user, "labels": {"owner": user}}
        office.job(f"{user}/1", username=user, name=f"/home/{user}/x", **theirs)
    office.finish("2024-03")
    query = "SELECT * FROM accounting_records WHERE username <> :user ORDER BY 1"
    before = books.sql(query, user="ada")
    summary = office.ledger.erase("ada")
    assert books.sql(query, user=summary.pseudonym) == before
    [own] = books.sql(query.replace("<>", "="), user=summary.pseudonym)
    assert not re.search(r"\bada\b", repr(own))
    assert summary.remaining["accounting_records.username"] == 4
    assert "'Ada', 'ada-lee', 'ada.b', 'ada@uni.edu'. If one" in summary.notes[0]
    assert office.ledger.verify().findings == ()


@pytest.mark.parametrize("name", ["gpu", "total", "default", "cpu", "slots", "1001", "fpga"])
def test_a_user_called_by_a_common_word_is_replaced_as_a_user_alone(office, books, name):
    office.load(rates=f"resource,price,currency,label\ngpu,1,USD,\ngpu,2,,qos={name}\n")
    words = {"project": name, "resource_pool": name, "name": name, "nodes": [name]}
    resources = {"gpu": 1, "cpu": 1001, "fpga": 1}
    for user, id in (("bo", name), (name, "own")):
        labels = {"qos": name, name: "1", "user": user}
        office.job(id, username=user, outcome=name, labels=labels, resources=resources, **words)
    office.close("2024-03")
    others_record = "SELECT * FROM accounting_records WHERE username = 'bo'"
    before, day = books.one(others_record), books.day("2024-03-10")

    summary = office.ledger.erase(name)
    assert books.one(others_record) == before
    day["username", summary.pseudonym] = day.pop(("username", name))
    day["label", f"user={summary.pseudonym}"] = day.pop(("label", f"user={name}"))
    assert books.day("2024-03-10") == day
    assert {row.username for row in books.table("charges")} == {"bo", summary.pseudonym}
    assert "common word" in summary.notes[0]
    assert summary.remaining["accounting_records.project"] == 2
    assert office.ledger.verify().findings == ()
    assert office.close("2024-04") == []


def test_what_others_share_keeps_the_name_and_the_summary_says_why(books):
    recorder = books.ledger.recorder("ada", member="ada-host")
    books.set("12:00")
    shared = {"resource_pool": "ada", "resources": {"gpu:rtx-ada": 1}, "nodes": ["ada-01"]}
    for user in ("ada", "bo"):
        recorder.allocated(f"{user}/1", username=user, name=f"/home/{user}", **shared)
    summary = books.ledger.erase("ada")
    own = books.one("SELECT * FROM accounting_records WHERE username <> 'bo'")
    assert (own.allocation_id, own.name) == (f"{summary.pseudonym}/1", f"/home/{summary.pseudonym}")
    assert (own.source, own.resource_pool, own.nodes) == ("ada", "ada", '["ada-01"]')
    for column in ("source", "resource_pool", "resources", "nodes", "watchers"):
        assert summary.remaining[f"accounting_records.{column}"] == 2
    for reason in ("No pool", "No node", "A source", "A resource", "A member"):
        assert any(note.startswith(reason) for note in summary.notes)


@pytest.mark.parametrize("name", ["zoë", "李雷", "o'bri%en", 'CORP\\"jo"'])
def test_a_name_of_any_characters_is_found(office, books, name):
    office.job(f"{name}/1", username=name, name=f"/{name.upper()}/", labels={"dir": f"/{name}"})
    office.finish("2024-03")
    office.job("late", username=name)
    office.finish("2024-03")
    summary = office.ledger.erase(name)
    longest_word = max(re.findall(r"\w+", name), key=len)
    assert not re.search(rf"\b{longest_word}\b", repr(contents(books)), re.IGNORECASE)
    assert summary.remaining == {}
    assert office.ledger.verify().findings == ()


def test_a_pseudonym_is_random_and_the_digest_is_salted(tmp_path):
    stored = []
    for path in (tmp_path / "one.db", tmp_path / "other.db"):
        with Books(f"sqlite:///{path}") as books:
            books.ledger.migrate()
            books.start().queued("a", username=NAME)
            books.ledger.erase(NAME)
            stored.append(books.one("SELECT pseudonym, digest, reach FROM accounting_erasures"))
    assert all(one != other for one, other in zip(*stored, strict=True))


def test_what_is_no_user_is_refused(office, books):
    office.job("a", username=None)
    office.job("b", username=NAME)
    pseudonym = office.ledger.erase(NAME).pseudonym
    before = contents(books)
    with pytest.raises(ValueError, match="'unknown' cannot be erased"):
        office.ledger.erase("unknown")
    with pytest.raises(ValueError, match="a pseudonym already"):
        office.ledger.erase(pseudonym)
    with pytest.raises(NotFoundError, match="no user 'lovelance'"):
        office.ledger.erase("lovelance")
    assert contents(books) == before


def test_every_text_column_is_thought_of(books):
    inspector = inspect(books.engine)
    in_database = {
        table: {c["name"] for c in inspector.get_columns(table) if isinstance(c["type"], Text)}
        for table in inspector.get_table_names()
        if table != "accounting_version"
    }
    in_database["aggregate_revisions"].discard("revised_time")  # A time, as SQLite keeps it.
    assert in_database == {table.name: set(columns) for table, columns in COLUMNS.items()}


def files_with(name, books):
    database = Path(books.engine.url.database)
    files = database.parent.glob(f"{database.name}*")
    return [file.name for file in files if name.encode() in file.read_bytes()]


def test_no_byte_of_a_sqlite_file_or_its_log_keeps_the_name(sqlite_books, tmp_path):
    books = sqlite_books
    fill(Office(books, tmp_path))
    # What was deleted long ago lies in free pages, unless SQLite was built to overwrite them.
    with books.engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA secure_delete = OFF")
        connection.exec_driver_sql(f"CREATE TABLE old AS SELECT '{NAME * 20_000}'")
        connection.exec_driver_sql("DROP TABLE old")
    assert "ledger.db-wal" in files_with(NAME, books)
    assert len(books.ledger.erase(NAME).notes) == 1
    assert files_with(NAME, books) == []


def test_a_reader_that_holds_up_compaction_is_told_of(sqlite_books, monkeypatch):
    books = sqlite_books
    monkeypatch.setattr("accounting.store.erasing.leftovers._PATIENCE_SECONDS", 0)
    books.start().queued("a", username=NAME)
    with books.engine.connect() as reader:
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT * FROM accounting_records").all()
        assert "Erase again" in books.ledger.erase(NAME).notes[0]
        assert files_with(NAME, books)
    assert books.ledger.erase(NAME).notes == ()
    assert files_with(NAME, books) == []


def test_a_hosts_sqlite_file_is_not_compacted(sqlite_books):
    books = sqlite_books
    books.sql("CREATE TABLE hosts_own (word text)")
    books.start().queued("a", username=NAME)
    with Ledger(books.engine) as ledger:
        assert "until you run VACUUM" in ledger.erase(NAME).notes[0]
    assert NAME not in dump(books)


def test_the_statistics_of_postgresql_lose_the_name(pg_books):
    recorder = pg_books.start()
    for id in "abc":
        recorder.queued(id, username=NAME)
    pg_books.sql("ANALYZE accounting_records")
    query = f"SELECT count(*) FROM pg_stats WHERE CAST(most_common_vals AS text) LIKE '%{NAME}%'"
    assert pg_books.one(query)
    assert "VACUUM FULL" in pg_books.ledger.erase(NAME).notes[0]
    assert not pg_books.one(query)


def test_a_ledger_in_a_schema_of_its_own_is_erased(postgres_url):
    with Books(postgres_url) as books, Ledger(postgres_url, schema="Books-1") as ledger:
        ledger.migrate()
        recorder = ledger.recorder()
        recorder.queued(f"{NAME}/1", username=NAME)
        ledger.erase(NAME)
        for id in "23":
            recorder.queued(f"{NAME}/{id}", username=NAME)
        assert lines_with(NAME, books) == []


def test_the_command_says_what_it_changes_and_what_stays(sqlite_books, cli):
    recorder = sqlite_books.start()
    recorder.queued("a", username="ada")
    recorder.queued("b", username="ada-lee")
    command = "erase", "--user", "ada", "--db", sqlite_books.url
    status, output, _ = cli(*command, "--dry-run")
    assert status == 0
    assert output.splitlines()[:4] == [
        "This would replace 'ada' by a pseudonym in 1 row:",
        "          1  accounting_records",
        "These would keep the name:",
        "          1  accounting_records.username",
    ]
    assert re.match(r"Replaced 'ada' by erased-[0-9a-f]{12} in 1 row:", cli(*command).output)
    assert cli(*command).output.startswith("No row is left in which to replace 'ada'.")
    status, _, messages = cli("erase", "--user", "unknown", "--db", sqlite_books.url)
    assert status != 0
    assert "cannot be erased" in messages
