"""Blocked waits in `waits`, `now`, the view `open_allocations` and the metrics."""

import json
import random
import re
import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from accounting.queries.selection import checked_scope
from accounting.queries.waits import waits
from support.books import at, hold, shared

MINUTE = timedelta(minutes=1)


def figures(rows):
    return [(row.waits, row.wait_seconds, row.abandoned, row.abandoned_seconds) for row in rows]


@pytest.fixture
def morning(books):
    """Waits from 09:00 to 10:00, one of each kind. Each has its kind for its user."""
    rec = books.start("12:00")
    granted = {"plain": None, "early": "08:00", "late": "09:50", "forced": "11:00", "vague": None}
    abandoned = {"gave up": "09:45", "cancelled": "11:00", "held": None}
    for id, until in (granted | abandoned).items():
        start, end = ("10:00", "10:30") if id in granted else (None, "10:00")
        hold(rec, id, "09:00", start, end, username=id)
        if id != "plain":
            rec.blocked(id, "dependency", until=until and at(until))
    return books.ledger


def test_each_kind_of_wait_counts_from_eligibility_as_the_manual_says(books, morning):
    books.roll_up()
    rows = morning.waits(by="user", from_eligible=True)
    assert dict(zip((row.username for row in rows), figures(rows), strict=True)) == {
        "plain": (1, 3600, 0, 0),
        "early": (1, 3600, 0, 0),
        "late": (1, 600, 0, 0),
        "forced": (1, 0, 0, 0),
        "vague": (1, 3600, 0, 0),
        "gave up": (0, 0, 1, 900),
    }
    assert figures(rows.totals) == [(5, 11400, 1, 900)]
    known, in_doubt, left_out = rows.notes
    assert "blocked part of 3 waits" in known
    assert "1 wait that had been blocked until an unknown time" in in_doubt
    assert left_out.startswith("Left out: 2 waits")
    assert figures(morning.waits()) == [(5, 5 * 3600, 3, 3 * 3600)]


def test_the_notes_on_eligibility_speak_only_of_the_waits_that_were_asked_about(books, morning):
    books.roll_up()
    [note] = morning.waits(username="plain", from_eligible=True).notes
    assert "None of these waits has a known time of eligibility" in note
    rows = morning.waits(username="held", from_eligible=True)
    assert (list(rows), [note[:16] for note in rows.notes]) == ([], ["Left out: 1 wait"])

    scope = checked_scope({})._replace(viewer="late")
    rows = morning._ask(lambda *given: waits(*given, from_eligible=True), scope, None)
    assert figures(rows) == [(1, 600, 0, 0)]
    assert re.findall(r"\d+ waits?", " ".join(rows.notes)) == ["1 wait"]


def test_a_past_moment_shows_who_was_blocked_then(morning):
    def blocked(snapshot):
        return {row.allocation_id for row in snapshot.allocations if row.state == "blocked"}

    to_the_end = {"forced", "cancelled", "held"}
    assert blocked(morning.now(at=at("09:00"))) == to_the_end | {"late", "gave up"}
    snapshot = morning.now(at=at("09:50"))
    assert (blocked(snapshot), snapshot.blocked, snapshot.pending) == (to_the_end, 3, 5)
    oldest = {row.username: row.oldest_wait_seconds for row in snapshot.users}
    assert [oldest[user] for user in ("plain", "gave up", "late", "held")] == [3000, 300, 0, None]
    [note] = snapshot.notes
    assert note.startswith("1 pending allocation may still have been blocked")
    assert blocked(morning.now(at=at("10:00"))) == set()


def test_groups_and_percentiles_from_eligibility_equal_a_plain_recount(sqlite_books):
    draw, rec = random.Random(7), sqlite_books.start("2024-03-05 00:00")
    lengths = defaultdict(list)
    for number in range(60):
        request = at("22:00") + draw.randrange(30) * MINUTE
        eligible = request + draw.randrange(100) * MINUTE
        grant = eligible + draw.randrange(1, 60) * MINUTE
        slots, team = draw.choice([1, 4]), draw.choice(["red", "blue"])
        rec.queued(f"j{number}", at=request, slots=slots, labels={"team": team})
        rec.eligible(f"j{number}", at=eligible)
        rec.allocated(f"j{number}", at=grant)
        if team == "red":
            lengths[grant.date(), grant.hour, slots].append((grant - eligible).total_seconds())

    rows = sqlite_books.ledger.waits(by="day,hour,size", label="team=red", from_eligible=True)
    assert len(rows) == len(lengths)
    for row in rows:
        expected = lengths[row.period, row.hour, row.size]
        assert (row.wait_seconds, row.max_seconds) == (sum(expected), max(expected))
        assert row.median_seconds == pytest.approx(statistics.median(expected), rel=0.01)


def test_now_the_view_and_the_metrics_call_the_same_allocations_blocked(books, cli):
    now = datetime.now(UTC)  # The view goes by the database's clock.
    rec = books.start(now - 120 * MINUTE)
    expected = {
        "plain": ("pending", None),
        "due": ("pending", None),
        "held": ("blocked", "hold"),
        "not due": ("blocked", "delay"),
        "unnamed": ("blocked", "other"),
        "forced": ("running", None),
        "starting": ("pending", None),
        "forgotten": ("silent", None),
    }
    slots = {id: 2**number for number, id in enumerate(expected)}
    for id in expected:
        its_master = books.ledger.recorder() if id == "forgotten" else rec
        its_master.queued(id, slots=slots[id], at=now - 10 * MINUTE if id == "plain" else None)
    rec.blocked("due", "delay", until=now - 30 * MINUTE)
    rec.eligible("unnamed", at=now + 60 * MINUTE)
    for id in ("not due", "starting"):
        rec.blocked(id, "delay", until=now + 60 * MINUTE)
    for id in ("held", "forced", "forgotten"):
        rec.blocked(id, "hold")
    books.set(now)
    rec.allocated("forced", at=now - MINUTE)
    rec.allocated("starting", at=now - MINUTE, start_time=now + 60 * MINUTE)
    rec.heartbeat()

    in_view = books.sql("SELECT * FROM open_allocations")
    for rows in (books.ledger.now().allocations, in_view):
        assert {row.allocation_id: (row.state, row.blocked_by) for row in rows} == expected
    gauges = dict(re.findall(r"^accounting_(\w+)\S* (\S+)$", books.ledger.metrics(), re.MULTILINE))
    for state in ("running", "pending", "blocked", "silent"):
        assert float(gauges[state]) == sum(slots[id] for id in slots if expected[id][0] == state)
    assert float(gauges["oldest_wait_seconds"]) == 1800

    shown = cli("now", "--list", "--db", books.url).output
    assert "1 running, 3 pending, 3 blocked, and 1 with" in shown
    assert re.search(r"PENDING +BLOCKED +SILENT.*\n.* 67 +28 +128 ", shown)
    assert ("blocked (hold)" in shown, "1 to 8 of 8" in shown) == (True, True)


def test_slurms_waits_from_eligibility_are_its_reserved_times(sqlite_books):
    sqlite_books.set("2026-03-12 00:00")
    sqlite_books.ledger.import_file(shared("slurm/sacct-X.txt"))
    rows = sqlite_books.ledger.waits(by="day,user", from_eligible=True)
    assert {
        (row.period.day, row.username): (row.waits, row.wait_seconds) for row in rows if row.waits
    } == {
        (10, "alice"): (5, 4),
        (10, "bob"): (6, 4),
        (10, "carol"): (6, 27),
        (11, "alice"): (5, 95),
        (11, "bob"): (1, 0),
        (11, "carol"): (2, 141),
        (11, "gwen"): (3, 0),
    }


def test_three_days_on_a_dependency_are_not_the_clusters_doing(sqlite_books, cli):
    sqlite_books.set("2026-03-12 00:00")
    ledger = sqlite_books.ledger
    ledger.import_file(shared("faults/files/sacct-dependency-counted-as-queueing/sacct.txt"))
    for options, seconds in (([], 3 * 86400 + 5), (["--from-eligible"], 5)):
        [row] = json.loads(cli("waits", "--format=json", *options, "--db", sqlite_books.url).output)
        assert row["wait_seconds"] == seconds
    [gpus] = ledger.now(at=at("2026-03-02 00:00"), resource="gpu").pools
    assert (gpus.pending, gpus.blocked) == (0, 1)
    report = ledger.why("1").markdown
    assert "it awaited a dependency" in report
    assert "only for the other 5s" in report
    assert "priority, quota or placement" not in report
