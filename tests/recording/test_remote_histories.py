"""A master that records through a server leaves the records that it would leave in the database."""

import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounting import Ledger
from accounting.model.calls import Call
from accounting.recording.routes import CollectingRoute
from accounting.recording.shortcut import ORDINARY
from accounting.recording.wire.decoding import decode_event, parse_json
from accounting.recording.wire.encoding import encode_event
from accounting.recording.wire.translating import Translator
from accounting.store import codec
from support import oracle
from support.books import ROOT, at, ids
from support.serving import served
from support.wire import line
from support.workloads import play, troubled_runs, workloads

ADA = {"username": "ada", "resource_pool": "gpu"}
ZERO = datetime(1, 1, 1, tzinfo=UTC)
TOKEN = "an-administrators"
FEWER = settings(max_examples=settings.default.max_examples // 4)


@pytest.fixture
def remote(books):
    """The ledger of `books`, through a server. Its token outlasts `books.reset()`."""
    with (
        served(books.ledger, admin_token=TOKEN) as server,
        Ledger(server.url, token=TOKEN, clock=lambda: books.now) as ledger,
    ):
        yield ledger


def stored(books):
    """All that recording writes, down to the facts and the ids of recorders."""
    tables = ("accounting_records", "accounting_recorders", "accounting_capacity")
    return {table: books.table(table) for table in tables}


def numbered_recorders(ledger, source="prod"):
    """A function that makes a member's recorder, whose id is the same in every run."""
    numbers = count()

    def new_recorder(member):
        digits = SimpleNamespace(token_hex=lambda _size: f"{next(numbers):016x}")
        with patch("accounting.model.life.secrets", digits):
            return ledger.recorder(source, member=member)

    return new_recorder


@FEWER
@given(data=st.data())
def test_a_troubled_history_gives_the_totals_of_the_model(books, remote, data):
    workload = data.draw(workloads())
    run = data.draw(troubled_runs(workload, crashes=True))
    results = []
    for ledger in (books.ledger, remote):
        books.reset(workload.zone)
        with patch.object(books, "ledger", ledger):
            play(books, run.calls)
        books.roll_up(workload.now)
        results.append([books.records(), books.tables()])
    directly, over_http = results
    assert over_http == directly
    assert books.tables() == oracle.tables(run.jobs, workload.zone, workload.now)


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=5)
names = texts.filter(str.strip)
amounts = st.integers(0, 8) | st.floats(0, 100) | st.decimals(0, 10**9, places=9)
resources = st.dictionaries(st.sampled_from(["cpu", "GPU", "gpu:t4", "gpu:a100", "é"]), amounts)
descriptions = st.fixed_dictionaries(
    {},
    optional={
        "username": texts,
        "resource_pool": st.sampled_from(["gpu", "cpu", ""]),
        "slots": st.none() | amounts,
        "resources": resources,
        "labels": st.dictionaries(st.sampled_from("kl"), texts | st.integers()),
        "nodes": st.lists(names, max_size=2),
        **dict.fromkeys(["project", "task_id", "parent_id", "name"], texts),
    },
)
# A time is left out, is unknown, or lies this long before the call.
ages = st.sampled_from([None, ZERO]) | st.timedeltas(timedelta(0), timedelta(hours=2))
allocation_ids = st.sampled_from("abc")


def calls_of(method, described=False, **keywords):
    own = st.fixed_dictionaries(keywords)
    return st.tuples(st.just(method), own, descriptions if described else st.just({}))


any_call = st.one_of(
    calls_of("queued", True, id=allocation_ids, at=ages),
    calls_of("allocated", True, id=allocation_ids, at=ages, start_time=ages),
    calls_of("released", id=allocation_ids, at=ages, start_time=ages, outcome=st.none() | texts),
    calls_of(
        "restored",
        True,
        id=allocation_ids,
        at=ages,
        request_time=ages,
        start_time=ages,
        running=st.booleans(),
    ),
    calls_of("phase", id=allocation_ids, event_type=names, start_time=ages, end_time=ages),
    calls_of("capacity", resource_pool=names, slots=amounts, resources=resources, at=ages),
    calls_of("heartbeat", at=ages),
    calls_of("recover"),
    calls_of("restart"),
)
# Between calls the clock stands still, goes on, leaps ahead, or is set back.
ticks = st.sampled_from([0, 0.000001, 60.5, 60.5, 3600, 3 * 86_400, -3 * 86_400])
histories = st.lists(
    st.tuples(ticks, st.sampled_from([None, None, "w 1", "@é"]), any_call), min_size=8, max_size=25
)


def act(history, clock, new_recorder):
    """Make a history's calls, by one recorder for each member and each of its restarts."""
    clock.now = at("12:00")
    recorders = {}
    for tick, member, (method, keywords, description) in history:
        clock.now += timedelta(seconds=tick)
        if method == "restart" or member not in recorders:
            recorders[member] = new_recorder(member)
        timed = {
            keyword: clock.now - value
            for keyword, value in keywords.items()
            if isinstance(value, timedelta)
        }
        if method != "restart":
            getattr(recorders[member], method)(**keywords | timed | description)


@FEWER
@given(history=histories)
def test_any_calls_with_restarts_and_wrong_clocks_leave_the_same_rows(books, remote, history):
    # The direct route's shortcut leaves false times to the next heartbeat. A server voids them at
    # the next event, as a spool does.
    is_set_back = any(tick < 0 for tick, _member, _call in history)
    shortcuts = () if is_set_back else ORDINARY
    results = []
    for ledger in (books.ledger, remote):
        books.reset()
        with patch("accounting.recording.routes.ORDINARY", shortcuts):
            act(history, books, numbered_recorders(ledger))
        results.append(stored(books))
    directly, over_http = results
    assert over_http == directly


def read_back(call, reader):
    """The call that a server makes of a call's event."""
    [same] = reader.calls_of(decode_event(parse_json(encode_event(call).decode())))
    return same


def as_spooled(call):
    """A call as a spool gives it, with lists and tuples alike."""
    return codec.decode_spool_line(codec.encode_spool_line(call))


@given(history=histories)
def test_an_event_says_all_that_its_call_says_whatever_the_readers_clock(tmp_path, history):
    clock = SimpleNamespace()
    made = CollectingRoute()
    ledger = Ledger(tmp_path / "unused.db", clock=lambda: clock.now)
    act(history, clock, lambda member: ledger.recorder("prod", member=member)._through(made))
    clock.now = at("2020-01-01 00:00")
    reader = Translator(ledger.recorder())
    for call in made.take():
        assert as_spooled(read_back(call, reader)) == as_spooled(call)


def test_values_at_the_limits_arrive_whole(books, remote):
    models = {f"kind{number}:model": 10**18 for number in range(254)}
    models |= {"gpu:a": Decimal("999999999999999999.999999999"), "gpu:b": 10**18}
    results = []
    for ledger in (books.ledger, remote):
        books.reset()
        books.set("2099-12-30 23:59:59.999999")
        numbered_recorders(ledger, "é" * 255)("%" * 200).allocated(
            "a\n\u2028\x1a",
            slots=Decimal("999999999.999999999"),
            resources=models,
            nodes=[f"node-{number}" for number in range(100_000)],
        )
        results.append(stored(books))
    directly, over_http = results
    assert len(over_http["accounting_records"]) == 1
    assert over_http == directly


def deliver(ledger, spool):
    summary = ledger.record([], spool=spool)
    assert (summary.backlog.events, summary.backlog.rejected) == (0, 0)


def spool_of(path, calls):
    path.write_bytes(codec.encode_spool_header(0) + b"".join(map(codec.encode_spool_line, calls)))
    return path


def test_a_spool_of_release_0001_goes_to_a_server_as_to_a_database(books, remote, tmp_path):
    results = []
    for ledger in (books.ledger, remote):
        books.reset()
        deliver(ledger, shutil.copy(ROOT / "tests/releases/0001/undelivered.spool", tmp_path))
        results.append(stored(books))
    directly, over_http = results
    assert ids(books) == {"survivor", "spooled", "cancelled"}
    assert over_http == directly


@pytest.mark.parametrize("began_over_http", [False, True])
def test_a_spool_may_go_half_one_way_and_half_the_other(books, remote, tmp_path, began_over_http):
    """The heartbeat in the second half must cover the hold in the first."""
    first, second = books.ledger, remote
    if began_over_http:
        first, second = second, first
    spool = tmp_path / "spool"
    books.set("10:00")
    with first.recorder("prod", spool=spool) as rec:
        rec.allocated("a", **ADA)
        assert rec.flush(60)
        left = CollectingRoute()
        books.set("11:00")
        rec._through(left).heartbeat()
    books.set("13:00")
    deliver(second, spool_of(spool, left.take()))
    second.recorder("prod").recover()
    assert books.stats("a")["ALLOCATED"] == (at("10:00"), at("11:00"), "lost")


def test_a_late_spool_voids_the_times_of_a_clock_that_was_set_back(books, remote, tmp_path):
    made = CollectingRoute()
    rec = books.start("10:00")._through(made)
    rec.allocated("a", **ADA)
    for moment in ("11:00", "2024-03-04 11:00"):
        books.set(moment)
        rec.heartbeat()
    books.set("12:00")
    rec.queued("other", **ADA)
    books.set("2024-03-10 00:00")
    deliver(remote, spool_of(tmp_path / "spool", made.take()))
    books.roll_up("2024-03-11 00:00")
    assert books.one("SELECT sum(seconds) FROM usage_daily WHERE resource = 'slots'") == 3600


def test_a_call_of_a_newer_release_is_rejected_by_the_server(books, remote, tmp_path, caplog):
    made = CollectingRoute()
    books.start()._through(made).queued("a")
    [known] = made.take()
    spool = spool_of(tmp_path / "spool", [Call(known.by, known.made, "resized", ["a"]), known])
    assert remote.record([], spool=spool).backlog.rejected == 1
    assert 'there is no event "resized"' in caplog.text
    assert ids(books) == {"a"}


def test_lines_that_go_through_a_server_are_the_same_masters(books, remote):
    books.set("13:00")
    books.ledger.record([line("allocated", id="a", member="w", **ADA)])
    remote.record([line("heartbeat", "11:00", member="w"), line("recover", "12:00", "12:00")])
    assert books.stats("a")["ALLOCATED"] == (at("10:00"), at("11:00"), "lost")


def test_an_event_that_names_another_sources_recorder_does_not_move_its_times(books):
    books.start("10:00", "prod").heartbeat()
    books.set("13:00")
    books.ledger.record([line("heartbeat")])
    before = books.table("accounting_recorders")
    strays = [
        line(call, "12:00", source="other", recorder=row.id)
        for row in before
        for call in ("heartbeat", "recover")
    ]
    summary = books.ledger.record(strays)
    assert (summary.recorded, summary.rejected) == (0, 4)
    assert books.table("accounting_recorders") == before
