"""Old detail is dropped for good, and its totals and charges stay."""

import io
import threading
from decimal import Decimal

import pytest

from accounting import LedgerError
from accounting.archive import expiring
from accounting.billing import condensing
from accounting.store.archive import due
from accounting.store.archive.folder import Folder
from accounting.store.records import changes
from support.archived_office import (
    BUDGETS,
    BY_OUTCOME,
    OPEN_RATES,
    bill_spring,
    on_sqlite,
    out_of_reach,
    used,
)
from support.archives import files_in, in_database
from support.books import at, books_unlocked, eventually, hold, ids, python
from support.office import Office


def totals(books):
    ledger = books.ledger
    usage = list(ledger.usage(by=["month", "username"], resource="all"))
    return books.tables(), usage, list(ledger.waits(by="month"))


def refusal(ledger, before="2024-03"):
    """The message of an expiry that is refused, which a dry run must give too."""
    messages = set()
    for dry_run in (True, False):
        with pytest.raises(LedgerError, match="cannot expire yet") as caught:
            ledger.expire(before=before, dry_run=dry_run)
        messages.add(str(caught.value))
    [message] = messages
    return message


@pytest.mark.parametrize(
    ("books", "archived_before"),
    [("sqlite", None), ("sqlite", "2024-04"), ("postgresql", "2024-02")],
    indirect=["books"],
)
def test_what_ended_before_the_month_goes_and_no_total_moves(spring, archived_before):
    before = totals(spring)
    rows = spring.sql("SELECT allocation_id, max(end_time) AS end_time FROM task_stats GROUP BY 1")
    staying = {row.allocation_id for row in rows if not row.end_time or row.end_time.month >= 3}
    if archived_before:
        spring.ledger.archive(before=archived_before, to=spring.folder)

    planned = spring.ledger.expire(before="2024-03", dry_run=True)
    assert planned.allocations == len(rows) - len(staying)
    assert in_database(spring) + spring.ledger.archived().allocations == len(rows)
    assert spring.ledger.expire(before="2024-03") == planned

    assert spring.ledger.aggregate_day(rebuild=True).revised == ()
    assert totals(spring) == before
    assert spring.ledger.verify().errors == 0
    assert {path.parent.name for path in files_in(spring.folder)} <= {"month=2024-03"}
    spring.ledger.unarchive("2024-03")
    assert ids(spring) == staying
    assert {row.allocation_id for row in spring.table("accounting_phases")} <= staying
    assert spring.table("accounting_archived_names") == []


@on_sqlite
def test_an_old_log_again_counts_nothing_twice_and_says_what_it_left_out(spring):
    before = totals(spring)
    summary = spring.ledger.expire(before="2024-03")
    dropped = sum(month.allocations for month in summary.months if month.source == "old/hpc")

    for options in ({"dry_run": True}, {}, {"replace": True}):
        again = spring.ledger.import_file(spring.log, source="old/hpc", **options)
        assert (again.new, again.unchanged, again.skipped) == (0, 40 - dropped, dropped)
        assert f"have expired and cannot change: {dropped}." in " ".join(again.warnings)
    spring.ledger.aggregate_day()
    assert totals(spring) == before


def test_a_late_measurement_does_not_bring_an_expired_allocation_back(books, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "allocation_id,username,slots,start_time,end_time\n"
        "imported,ada,1,2024-03-01T10:00Z,2024-03-01T11:00Z\n"
    )
    rec = books.start("12:00")
    hold(rec, "recorded", "09:00", "10:00", "11:00")
    books.ledger.import_file(log, source="default")
    books.roll_up("2024-05-01 12:00")
    books.ledger.expire(before="2024-04")

    for id in ("recorded", "imported"):
        rec.measured(id, {"cpu_seconds": 60})
    rec.queued("recorded", at=at("09:00"))
    rec.allocated("recorded", at=at("10:00"))
    again = books.ledger.import_file(log, source="default")
    assert books.sql("SELECT allocation_id FROM task_stats") == []
    assert (again.new, again.updated, again.unchanged, again.skipped) == (0, 0, 0, 1)


@pytest.mark.parametrize(
    ("owner", "step"), [(Folder, "delete"), (due, "drop"), (expiring, "_drop_copies")]
)
@on_sqlite
def test_a_run_that_was_stopped_is_finished_by_the_next(books, tmp_path, monkeypatch, owner, step):
    office = bill_spring(books, tmp_path)
    office.ledger.archive(before="2024-03", to=office.archive)
    before = totals(books)

    def die(*_arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, die)
        with pytest.raises(KeyboardInterrupt):
            office.ledger.expire(before="2024-04")
    assert totals(books) == before
    assert office.close("2024-04") == []

    office.ledger.expire(before="2024-04")
    assert (ids(books), books.table("accounting_billed_holds")) == (set(), [])
    assert files_in(office.archive) == files_in(office.archive, "billed_holds") == []
    assert [entry.action for entry in office.billing.history()].count("expire") == 1


@on_sqlite
def test_it_refuses_until_the_days_stand_and_the_months_are_fully_billed(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(rates=OPEN_RATES)
    office.job("a", "2024-02-27 00:00")
    assert "3 are missing or stale, from 2024-02-27 on" in refusal(office.ledger)
    office.finish("2024-03")
    assert "has rates, and 2024-02 is not closed" in refusal(office.ledger)
    office.close("2024-02")
    assert "2024-03 is not closed" in refusal(office.ledger, "2024-04")

    office.billing.refund(["a"], reason="a test")
    assert "pending for 2024-02" in refusal(office.ledger)
    office.close("2024-03")
    office.ledger.archive(before="2024-03", to=tmp_path / "archive")
    office.recorder.released("a", at=at("2024-02-27 00:30"))
    assert "1 late call about archived allocations" in refusal(office.ledger)
    office.ledger.aggregate_day()
    assert "pending for 2024-02" in refusal(office.ledger)
    office.close("2024-04")

    with pytest.raises(ValueError, match="can be 2024-05 at the latest"):
        office.ledger.expire(before="2024-06")
    assert office.ledger.expire(before="2024-03").allocations == 1


@on_sqlite
def test_files_that_are_out_of_reach_are_not_taken_for_deleted(spring):
    archived = spring.ledger.archive(before="2024-03", to=spring.folder)
    with out_of_reach(spring.folder), pytest.raises(LedgerError, match="cannot use the archive"):
        spring.ledger.expire(before="2024-03")
    assert spring.ledger.archived().months == archived.months


@on_sqlite
def test_a_new_outcome_that_comes_after_the_first_check_still_stops_it(
    books, tmp_path, monkeypatch
):
    office = bill_spring(books, tmp_path, BY_OUTCOME)
    condense = condensing.condense

    def condense_and_be_overtaken(*arguments):
        condense(*arguments)
        books.sql("UPDATE accounting_records SET outcome = 'failed' WHERE allocation_id = 'early'")

    monkeypatch.setattr(condensing, "condense", condense_and_be_overtaken)
    with pytest.raises(LedgerError, match="pending for 2024-02"):
        office.ledger.expire(before="2024-03")
    assert "early" in ids(books)


def test_a_writer_that_has_not_committed_yet_is_waited_for(pg_books, tmp_path, monkeypatch):
    office = Office(pg_books, tmp_path)
    office.job("a", "2024-02-10 00:00")
    office.finish("2024-03")
    log = tmp_path / "log.csv"
    log.write_text(
        "allocation_id,username,slots,start_time,end_time\n"
        "a,ada,1,2024-02-10T00:00Z,2024-02-10T01:00Z\nlate,bo,1,2024-02-11T00:00Z,2024-02-11T01:00Z"
    )
    has_written, note = threading.Event(), changes.note

    def note_and_linger(*arguments):
        note(*arguments)
        has_written.set()
        eventually(lambda: pg_books.one("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    monkeypatch.setattr(changes, "note", note_and_linger)
    importer = threading.Thread(target=lambda: office.ledger.import_file(log, source="prod"))
    importer.start()
    assert has_written.wait(60)
    with pytest.raises(LedgerError, match="missing or stale"):
        office.ledger.expire(before="2024-03")
    importer.join()
    assert ids(pg_books) == {"a", "late"}


def test_bills_and_budgets_of_an_expired_month_stay(office):
    office.ledger.archive(before="2024-04", to=office.archive)
    office.load(budgets=BUDGETS)
    office.billing.refund(["failed"], reason="our fault")
    office.close("2024-04")
    pages = [office.billing.statement_page(month).html for month in ("2024-02", "2024-03")]

    assert office.ledger.expire(before="2024-03").allocations == 2

    assert [office.billing.statement_page(month).html for month in ("2024-02", "2024-03")] == pages
    assert used(office) == [Decimal("11.00"), 11]
    for month in ("2024-02", "2024-04"):
        with pytest.raises(LedgerError, match=f"the detail of line 1 of {month} has expired"):
            office.billing.explain(month, 1)
    shares = office.billing.explain("2024-03", 1).shares
    assert [(share.allocation_id, share.hours) for share in shares] == [
        ("march", 5),
        ("crossing", 4),
    ]
    assert office.close("2024-05") == []
    assert office.ledger.verify().errors == 0
    with pytest.raises(LedgerError, match="have expired"):
        office.ledger.unarchive("2024-02")


@on_sqlite
def test_no_load_or_refund_reprices_an_expired_month(office):
    office.load(budgets=BUDGETS)
    office.ledger.expire(before="2024-03")
    assert office.load(org="unit,project\nScience,phys\nScience,new\n").warnings == ()

    loaded = office.load(
        rates=OPEN_RATES.replace("1.00", "2.00"),
        org="unit,project\nPhysics,phys\n",
        budgets=BUDGETS.replace("Science", "Physics").replace("02-15", "01-01"),
        restate=True,
    )
    assert loaded.restated == {"2024-03": Decimal("9.00")}
    assert "changes nothing that is billed for them: 2024-02." in " ".join(loaded.warnings)
    # February stays at 4.00 for CPUs and 5.00 for GPUs, under the unit's new name.
    assert used(office) == [Decimal("27.00"), 14]

    refund = office.billing.refund(["crossing"], reason="a test")
    assert refund.amounts == {"2024-03": Decimal("-8.00")}
    assert "before 2024-03 has expired" in refund.notes[0]
    for gone in ({"ids": ["failed"]}, {"outcome": "failed"}):
        with pytest.raises(LedgerError, match="before 2024-03 has expired"):
            office.billing.refund(**gone, reason="a test")
    lines = office.close("2024-04")
    assert {month for _kind, month, _resource, _cents in lines} == {"2024-03"}
    assert sum(cents for *_, cents in lines) == 900 - 800
    assert office.ledger.verify().errors == 0


@on_sqlite
def test_verify_finds_charges_of_an_expired_month_that_were_tampered_with(office):
    office.ledger.expire(before="2024-03")
    with office.books.engine.begin() as connection, books_unlocked(connection):
        connection.exec_driver_sql("DELETE FROM accounting_charges WHERE username = 'bo'")
    [found] = [found for found in office.ledger.verify().findings if found.kind == "wrong-charge"]
    assert "2024-02 differ from its condensed holds, on 1 line and by +4.00 USD" in found.message


@on_sqlite
def test_books_that_begin_after_an_expiry_say_what_they_cannot_bill(books, tmp_path):
    office = Office(books, tmp_path)
    office.job("gone", "2024-02-20 00:00", 3)
    office.job("march", hours=5)
    office.finish("2024-03")
    office.ledger.expire(before="2024-03")

    loaded = office.load(rates=OPEN_RATES, org="unit,project\nScience,phys\n", budgets=BUDGETS)
    assert "billed for them: 2024-02." in " ".join(loaded.warnings)
    money, hours = office.ledger.budgets()
    assert (money.used, hours.used) == (Decimal("5.00"), 8)
    assert money.notes == (
        "Usage before 2024-03-01 has expired without a bill, and is not counted.",
    )
    with pytest.raises(LedgerError, match="2024-02 has no bill, and can get none"):
        office.billing.close("2024-02", force="please")
    closed = office.billing.close("2024-03")
    assert closed.total == Decimal("5.00")
    assert "The usage before 2024-03 has expired, and is never billed." in closed.notes
    assert office.close("2024-04") == []


def test_the_command_asks_first(sqlite_books, tmp_path, cli, monkeypatch):
    bill_spring(sqlite_books, tmp_path)
    command = ("expire", "--before", "2024-03", "--db", sqlite_books.url)

    assert "This would drop 2 allocations of 1 month." in cli(*command, "--dry-run").output
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    declined = cli(*command)
    assert (declined.status, in_database(sqlite_books)) == (1, 4)
    assert "Drop 2 allocations of 1 month? This cannot be undone." in declined.messages
    assert "Dropped 2 allocations" in cli(*command).output
    assert "no allocation that ended before 2024-03" in cli(*command, "--yes").output


def test_a_ledger_with_no_archive_needs_no_pyarrow(sqlite_books, tmp_path):
    bill_spring(sqlite_books, tmp_path)
    done = python(
        """
        sys.modules["pyarrow"] = None
        print(Ledger(sys.argv[1]).expire(before="2024-03").allocations)
        """,
        sqlite_books.url,
    )
    assert (done.stdout, done.stderr) == ("2\n", "")
