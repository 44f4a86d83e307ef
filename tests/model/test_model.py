"""The algebra of merging, and the edges of days. No database is needed."""

from datetime import UTC, date, datetime
from functools import reduce
from types import SimpleNamespace
from zoneinfo import ZoneInfo, available_timezones

from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from accounting.importers.formats import swf
from accounting.importers.items import ImportOptions, Rejected, Stated
from accounting.model import events
from accounting.model.allocation import Phase
from accounting.model.days import bounds, day_of
from accounting.model.description import Description
from accounting.model.merge import merge, resolve
from accounting.model.record import with_facts, with_statement
from accounting.model.restating import combined, unamended
from accounting.model.statements import Extra, Statement, imported
from accounting.store.codec import from_row, to_row

BASE = 1_700_000_000 * 10**6
known = st.integers(0, 5).map(lambda n: BASE + n)
times = st.none() | known
fields = st.fixed_dictionaries(
    {}, optional={"username": st.sampled_from("ab"), "slots": st.integers(0, 2)}
)
any_event = st.one_of(
    st.builds(events.queued, times, fields),
    st.builds(events.allocated, times, times, fields, known),
    st.builds(events.released, times, st.sampled_from([None, "a", "b"]), known, times),
    st.builds(events.restored, times, times, times, st.booleans(), fields, known),
    st.builds(events.phase, st.sampled_from("XY"), times, times),
)
RESOURCES = [None, "{}", '{"cpu":1}', '{"cpu":2,"gpu":1}', '{"gpu":2,"gpu:t4":2}', '{"gpu":0}']
descriptions = st.fixed_dictionaries(
    {},
    optional={
        "username": st.sampled_from("ab"),
        "project": st.sampled_from("pq"),
        "slots": st.sampled_from([None, 0, 1, 2]),
        "resources": st.sampled_from(RESOURCES),
    },
).map(lambda given: Description(**given))
statements = st.builds(
    Statement,
    allocation_id=st.just("a"),
    description=descriptions,
    request=times,
    grant=times,
    start=times,
    end=times,
    granted=st.booleans(),
    ended=st.booleans(),
    outcome=st.sampled_from([None, "x", "y"]),
    detail=st.integers(0, 1),
    suspended=st.integers(0, 1),
    slots_are_cpus=st.booleans(),
    extra=st.none(),
)
extras = st.builds(
    Extra,
    phases=st.sampled_from([(), (Phase("PULL", BASE, None),)]),
    reason=st.none(),
    scope=st.sampled_from([None, "Pod/a"]),
    alive_until=times,
    **dict.fromkeys(("cut_start", "cut_end", "slots_assumed", "start_assumed"), st.booleans()),
)
with_extras = statements | st.builds(replace, statements, extra=extras)
RUNNING = Statement(
    "a", Description(), request=BASE, grant=BASE, start=BASE, end=None, granted=True, ended=False
)
many = settings(max_examples=max(300, settings().max_examples))


@many
@given(st.lists(any_event, min_size=1, max_size=6), st.data())
def test_merging_is_blind_to_order_grouping_and_repeats(history, data):
    mixed = data.draw(st.permutations(history + data.draw(st.lists(st.sampled_from(history)))))
    cut = data.draw(st.integers(0, len(mixed)))
    halves = (reduce(merge, half, events.Facts()) for half in (mixed[:cut], mixed[cut:]))
    assert merge(*halves) == reduce(merge, history, events.Facts())


@many
@given(statements, statements, known, known)
@example(replace(RUNNING, end=BASE + 1), RUNNING, BASE + 2, BASE + 3)
def test_detail_beats_a_reported_end_which_beats_a_newer_statement(a, b, a_time, b_time):
    first, second = imported(a, a_time), imported(b, b_time)
    if (a.detail, a.end is not None, a_time) > (b.detail, b.end is not None, b_time):
        both = combined(first, second).allocation
        if first.allocation.granted and a.start and a.end:
            assert both.end == a.end
        if a.description.project and a.granted:
            assert both.description.project == a.description.project


@many
@given(st.lists(st.builds(imported, with_extras, known), min_size=1, max_size=5), st.data())
def test_statements_combine_alike_in_any_order_and_grouping(history, data):
    mixed = data.draw(
        st.permutations(history + data.draw(st.lists(st.sampled_from(history), min_size=1)))
    )
    cut = data.draw(st.integers(1, len(mixed) - 1))
    halves = (reduce(combined, half) for half in (mixed[:cut], mixed[cut:]))
    assert combined(*halves) == reduce(combined, history)


@many
@given(st.lists(st.builds(imported, with_extras, known), min_size=2, max_size=5))
def test_what_statements_come_to_follows_from_those_that_are_kept(history):
    whole = reduce(combined, history)
    assert unamended(whole) == whole


@many
@given(st.lists(any_event, max_size=4), st.none() | with_extras, known)
def test_a_record_survives_being_stored(history, statement, as_of):
    record = None if statement is None else with_statement(None, imported(statement, as_of))
    if history or record is None:
        record = with_facts(record, reduce(merge, history, events.Facts()))
    assert from_row(to_row("source", "a", record).values()) == record


def test_an_imported_open_hold_lasts_until_its_files_as_of_time():
    assert imported(RUNNING, BASE + 99).allocation.held_until == BASE + 99


def test_a_hold_that_ends_before_it_starts_has_nothing_to_bill():
    def held_until(end):
        granted = events.allocated(BASE, BASE, {"slots": 1}, BASE)
        return resolve(merge(granted, events.released(end, None, BASE))).held_until

    assert held_until(BASE + 1) == BASE + 1
    assert held_until(BASE) == BASE
    assert held_until(BASE - 1) is None


@many
@given(st.sampled_from(sorted(available_timezones())), st.integers(10**14, 4 * 10**15))
@example("America/St_Johns", 1_130_640_000 * 10**6)  # Clocks went back from 00:01 to 23:01.
@example("Pacific/Apia", 1_325_239_200 * 10**6)  # The day before this one was skipped.
def test_every_instant_lies_in_its_own_day(name, instant):
    zone = ZoneInfo(name)
    day = day_of(instant, zone)
    window = bounds(day, zone)
    assert window.start <= instant < window.end
    assert abs(day - datetime.fromtimestamp(instant / 10**6, UTC).date()).days <= 1


def test_a_skipped_day_is_empty():
    window = bounds(date(2011, 12, 30), ZoneInfo("Pacific/Apia"))
    assert window.start == window.end


words = st.one_of(
    st.integers(-2, 5).map(str),
    st.sampled_from(["1.5", "1e99", "-", "--1", "9" * 30, "nan", "1_0", "\u0663", "."]),
)


@many
@given(
    st.lists(
        st.lists(st.one_of(*[st.integers(-1, 3).map(str)] * 3, words), min_size=17, max_size=18)
    )
)
def test_every_swf_line_is_accounted_for(lines):
    text = ["; UnixStartTime: 1700000000\n"] + [" ".join(line) + "\n" for line in lines]
    context = SimpleNamespace(options=ImportOptions(ZoneInfo("UTC")))
    items = [item for item in swf.read(text, context) if hasattr(item, "line")]
    assert sorted(item.line for item in items) == list(range(2, len(lines) + 2))
    for item in items:
        assert not isinstance(item, Stated) or len(lines[item.line - 2]) == 18
        assert not isinstance(item, Rejected) or item.reason
