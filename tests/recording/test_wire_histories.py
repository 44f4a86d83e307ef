"""A history that is sent as JSON gives the ledger that the same calls in Python give."""

from datetime import UTC, datetime
from itertools import pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import oracle
from support.books import at
from support.wire import line, on_the_day
from support.wire_calls import TIME_FORMS, as_line
from support.workloads import play, troubled_runs, workloads

ADA = {"username": "ada", "resource_pool": "gpu", "slots": 1}


def record(books, lines, **options):
    summary = books.ledger.record(lines, **options)
    assert (summary.recorded, summary.rejected, summary.backlog.events) == (len(lines), 0, 0)


@given(data=st.data())
def test_a_history_sent_in_pieces_with_resends_equals_the_python_calls(books, tmp_path, data):
    workload = data.draw(workloads())
    run = data.draw(troubled_runs(workload, crashes=True))
    books.reset(workload.zone)
    play(books, run.calls)
    books.roll_up(workload.now)
    from_python = [books.records(), books.tables()]

    books.reset(workload.zone)
    time_forms = st.sampled_from(TIME_FORMS)
    lines = [as_line(call, data.draw(time_forms)) for call in run.calls]
    cuts = data.draw(st.sets(st.integers(1, len(lines)), max_size=3))
    for first, end in pairwise(sorted({0, *cuts, len(lines)})):
        # A master that is unsure of what arrived goes back, and may repeat any earlier line.
        resent_from = data.draw(st.integers(0, first))
        repeats = data.draw(st.lists(st.sampled_from(lines[:end]), max_size=3))
        spool = data.draw(st.sampled_from([None, tmp_path / "events.spool"]))
        record(books, lines[resent_from:end] + repeats, spool=spool)
    books.roll_up(workload.now)
    assert [books.records(), books.tables()] == from_python
    assert books.tables() == oracle.tables(run.jobs, workload.zone, workload.now)


MEMBERS = ["submit", "w1", "w2"]
member_steps = st.tuples(
    st.sampled_from(MEMBERS),
    st.sampled_from(["queued", "allocated", "released", "heartbeat", "heartbeat", "recover"]),
    st.sampled_from("abc"),
)


@given(steps=st.lists(member_steps, min_size=5, max_size=30))
def test_members_that_share_one_stream_equal_their_python_recorders(books, steps):
    """Each step takes a minute, and a member starts anew just before it recovers."""
    books.reset()
    books.set("09:00")
    recorders = {member: books.ledger.recorder("prod", member=member) for member in MEMBERS}
    started = dict.fromkeys(MEMBERS, "09:00")
    lines = []
    for minute, (member, call, id) in enumerate(steps):
        now = f"10:{minute:02}"
        books.set(now)
        keys = {}
        if call == "recover":
            recorders[member] = books.ledger.recorder("prod", member=member)
            started[member] = now
        elif call != "heartbeat":
            keys["id"] = id
        getattr(recorders[member], call)(**keys)
        lines.append(line(call, now, started[member], member=member, **keys))
    books.roll_up()
    from_python = [books.records(), books.tables()]

    books.reset()
    for _first_and_resent in range(2):
        record(books, lines)
        books.roll_up()
        assert [books.records(), books.tables()] == from_python


@pytest.fixture(params=["directly", "through a spool"])
def send(request, books, tmp_path):
    """A function that records lines, and then all of them once more."""
    books.set("2024-03-02 01:00")
    spool = None
    if request.param == "through a spool":
        spool = tmp_path / "events.spool"

    def send(*lines):
        for _ in range(2):
            record(books, lines, spool=spool)

    return send


def test_a_crash_bills_the_lost_up_to_the_last_heartbeat(books, send):
    first_life = [line(call, id=id, **ADA) for id in "XYZ" for call in ("queued", "allocated")]
    first_life.append(line("heartbeat", "11:00"))
    send(*first_life)
    books.roll_up()
    assert books.total() == 10_800

    send(
        line("restored", "13:00", started="13:00", id="X", request_time=None, running=True),
        line("recover", "13:00", started="13:00"),
        line("released", "14:00", started="13:00", id="X"),
        line("released", "11:30", started="13:00", id="Z"),
    )
    send(*first_life)
    books.roll_up()
    assert books.total() == 23_400
    assert books.sql("SELECT allocation_id, end_time, outcome FROM allocations ORDER BY 1") == [
        ("X", at("14:00"), None),
        ("Y", at("11:00"), "lost"),
        ("Z", at("11:30"), None),
    ]


def test_a_start_that_is_learnt_at_the_end_counts_in_any_order(books, send):
    lines = [
        line("queued", "10:00", id="a", **ADA),
        line("allocated", "10:05", id="a"),
        line("released", "11:00", id="a", start_time=on_the_day("10:30")),
    ]
    for order in permutations(lines):
        books.reset()
        send(*order)
        books.roll_up()
        assert (books.day()["queued", "total"], books.total()) == (1_800, 1_800)


def test_a_member_recovers_only_its_own(books, send):
    send(
        line("queued", "10:00", member="submit", id="A", **ADA),
        line("queued", "10:00", member="submit", id="B", **ADA),
        line("allocated", "10:00", member="w1", id="A"),
        line("heartbeat", "10:01", member="w1"),
        line("heartbeat", "11:59", member="submit"),
        line("recover", "12:00", started="12:00", member="w1"),
        line("heartbeat", "23:00", member="submit"),
    )
    books.roll_up()
    assert books.total() == 60
    assert books.stats("A")["ALLOCATED"] == (at("10:00"), at("10:01"), "lost")
    assert books.stats("B") == {"QUEUED": (at("10:00"), None, None)}


def test_a_resent_recover_does_not_close_what_has_shown_life_since(books, send):
    recover = line("recover", "12:00", started="12:00")
    send(line("allocated", id="a", **ADA), line("heartbeat", "11:00"), recover)
    assert books.stats("a")["ALLOCATED"].outcome == "lost"
    send(line("heartbeat", "13:00"), recover)  # The old master was only cut off.
    assert books.stats("a")["ALLOCATED"] == (at("10:00"), None, None)


def test_phases_capacity_and_zero_times_are_stored_as_pythons_are(books, send):
    zero = datetime(1, 1, 1, tzinfo=UTC)
    rec = books.start("09:00", "prod")
    books.set("2024-03-02 01:00")
    rec.capacity("gpu", slots=8, resources={"gpu:t4": 8}, at=at("10:00"))
    rec.allocated("a", at=at("10:00"), start_time=zero, labels={"try": 2}, nodes=["n1"], **ADA)
    rec.phase("a", "IMAGEPULL", start_time=at("10:00"), end_time=None)
    rec.heartbeat(at=at("10:30"))
    rec.released("a", at=zero, outcome="failed")
    rec.heartbeat(at=at("11:00"))
    from_python = [books.records(), books.table("accounting_capacity")]
    assert books.stats("a")["ALLOCATED"].end_time == at("10:30")

    books.reset()
    zero = "0001-01-01T00:00:00Z"
    send(
        line("capacity", resource_pool="gpu", slots=8, resources={"gpu:t4": 8}),
        line("allocated", id="a", start_time=zero, labels={"try": 2}, nodes=["n1"], **ADA),
        line("phase", id="a", event_type="IMAGEPULL", start_time=on_the_day("10:00")),
        line("heartbeat", "10:30"),
        line("heartbeat", at=zero),
        line("released", id="a", at=zero, outcome="failed", resources=None),
        line("heartbeat", "11:00"),
    )
    assert [books.records(), books.table("accounting_capacity")] == from_python
