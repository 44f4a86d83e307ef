"""Later news never erases what was seen: the merge rule for imports, case by case."""

import json
from functools import reduce
from itertools import permutations

import pytest
from msgspec.structs import replace

from accounting.model.allocation import OPEN, REPORTED, UNTIMED, Phase
from accounting.model.description import Description
from accounting.model.record import with_statement
from accounting.model.restating import _tie_break, combined
from accounting.model.statements import Extra, Statement, imported
from accounting.store.codec import from_row, to_row
from support.books import at

HOUR = 3600 * 10**6
BASE = 1_700_000_000 * 10**6
HELD = Description(
    username="ada",
    resource_pool="gpu",
    project="vision",
    slots=8,
    resources='{"cpu":8,"gpu":8}',
    nodes='["n1"]',
)
WIPED = Description(slots=0, resources="{}")


def hour(number):
    return None if number is None else BASE + number * HOUR


def snapshot(as_of, start=None, end=None, ended=False, **extra):
    """What a snapshot says of a pod that was made at hour 0."""
    statement = Statement(
        "pod",
        WIPED if start is None else HELD,
        request=hour(0),
        grant=hour(start),
        start=hour(start),
        end=hour(end),
        granted=start is not None,
        ended=ended or end is not None,
        extra=Extra(scope="Pod/ml", **extra),
    )
    return imported(statement, hour(as_of))


SEEN_RUNNING = snapshot(10, start=1), snapshot(48, start=1)
LATER = {
    "refused": ([snapshot(49, ended=True)], 48, UNTIMED),
    "an end with no time": ([snapshot(49, start=1, ended=True)], 48, UNTIMED),
    "never granted, and ended before it was last seen": ([snapshot(49, end=2)], 48, UNTIMED),
    "never granted, and ended since": ([snapshot(50, end=49)], 49, REPORTED),
    "refused at a known time": ([snapshot(51, ended=True, alive_until=hour(50))], 48, UNTIMED),
    "last alive since, then wiped": (
        [snapshot(51, start=1, ended=True, alive_until=hour(50)), snapshot(52, ended=True)],
        50,
        UNTIMED,
    ),
    "waiting again": ([snapshot(49)], 48, OPEN),
    "a later start": ([snapshot(72, start=60)], 72, OPEN),
    "a later start, and an end": ([snapshot(72, start=60, end=70)], 70, REPORTED),
    "its request standing in": ([snapshot(49, start=0, start_assumed=True)], 49, OPEN),
    "a true end": ([snapshot(49, start=1, end=40)], 40, REPORTED),
    "completed, then wiped": ([snapshot(49, start=1, end=40), snapshot(60, end=55)], 40, REPORTED),
}


@pytest.mark.parametrize(("later", "until", "ending"), LATER.values(), ids=LATER)
def test_a_hold_that_was_seen_keeps_its_start_wait_and_amounts(later, until, ending):
    for order in permutations([*SEEN_RUNNING, *later]):
        pod = reduce(combined, order).allocation
        assert (pod.description, pod.granted, pod.ending) == (HELD, True, ending)
        assert (pod.request, pod.wait_end) == (hour(0), hour(1))
        assert (pod.start, pod.held_until) == (hour(1), hour(until))


def test_a_wait_that_ends_at_no_known_time_lasts_until_it_was_last_seen():
    for order in permutations([snapshot(2), snapshot(5), snapshot(9, ended=True)]):
        pod = reduce(combined, order).allocation
        assert (pod.granted, pod.wait_end) == (False, hour(5))


def test_a_pod_that_is_later_known_to_have_held_from_its_creation_did_not_wait():
    static = snapshot(72, start=0)
    static = replace(static, allocation=replace(static.allocation, request=None))
    pod = combined(snapshot(70, start=60), static).allocation
    assert (pod.wait_end, pod.start) == (hour(0), hour(0))


def test_thousands_of_snapshots_leave_a_few_statements():
    kept = snapshot(1, start=1)
    for number in range(2, 3000):
        choices = {"start": number}, {"ended": True}, {"start": number, "cut_start": True}, {}
        kept = combined(kept, snapshot(number, **choices[number % 4]))
        assert len(kept.parts) <= 8
    assert (kept.allocation.start, kept.allocation.held_until) == (hour(1), hour(2998))


def test_a_job_that_was_seen_waiting_running_and_ended_leaves_one_statement():
    def row(as_of, start=None, end=None):
        return replace(snapshot(as_of, start, end), extra=None)

    assert reduce(combined, [row(1), row(3, start=2), row(5, start=2, end=4)]) == row(5, 2, 4)


def test_equally_good_statements_are_ordered_by_the_text_that_the_first_release_used():
    statement = snapshot(48, start=1, reason="full", phases=(Phase("PULL", hour(1), None),))
    description = ["ada", "gpu", "vision", 8, '{"cpu":8,"gpu":8}', None, None, None, None, '["n1"]']
    allocation = [hour(0), hour(1), hour(1), None, hour(48), True, OPEN, None, 0, False]
    extra = [("PULL", hour(1), None), "full", "Pod/ml", False, False, None, *[False] * 4]
    expected = ascii((*description, *allocation, *extra))
    assert _tie_break(statement.allocation, statement.extra) == expected


def test_a_statement_that_the_first_release_stored_still_merges():
    description = ["ada", "gpu", "vision", 8, '{"cpu":8,"gpu":8}', None, None, None, None, '["n1"]']
    allocation = [description, hour(0), hour(1), hour(1), None, hour(48), True, 0, None, 0, False]
    extra = [[], None, "Pod/ml", False, False, None, False, False]
    stated = json.dumps([allocation, 0, hour(48), extra, []])
    row = to_row("s", "pod", with_statement(None, SEEN_RUNNING[1]))
    stored = from_row(replace(row, stated=stated).values()).imported
    assert combined(stored, snapshot(49, ended=True)).allocation.held_until == hour(48)


def stamp(moment):
    return f"2024-03-01T{moment}:00Z"


BEGAN = {
    "allocation_id": "a",
    "username": "ada",
    "resource_pool": "gpu",
    "project": "vision",
    "slots": 8,
    "cpu": 16,
    "gpu:t4": 2,
    "request_time": stamp("09:00"),
    "grant_time": stamp("09:30"),
    "start_time": stamp("10:00"),
}
ENDED = {"allocation_id": "a", "end_time": stamp("11:00"), "outcome": "completed"}
LATER_JOB = {"allocation_id": "b", "request_time": stamp("15:00")}


def part_of(row, *fields):
    return {field: row[field] for field in ("allocation_id", *fields)}


ROWS = {
    "only an end": [BEGAN, ENDED],
    "a request and an end": [BEGAN, ENDED | part_of(BEGAN, "request_time")],
    "some resources": [BEGAN, ENDED | part_of(BEGAN, "start_time", "cpu") | {"gpu": 2}],
    "a row for each event": [
        part_of(BEGAN, "request_time", "username", "project", "slots", "cpu"),
        part_of(BEGAN, "grant_time", "resource_pool", "gpu:t4"),
        part_of(BEGAN, "start_time"),
        ENDED,
    ],
}


@pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)
def test_a_field_that_a_row_omits_says_nothing(books, bring, rows):
    for order in (rows, rows[::-1], rows[1:] + rows[:1]):
        for files in ([[*order, LATER_JOB]], [[row, LATER_JOB] for row in order], order):
            books.reset()
            for file in files:
                assert "repeat an id" not in " ".join(bring(file).warnings)
            used = books.used(
                "2024-03-01", "2024-03-01", "username, resource_pool, project, resource"
            )
            hours = {"slots": 8, "cpu": 16, "gpu": 2, "gpu:t4": 2}
            assert used == {("ada", "gpu", "vision", name): n * 3600 for name, n in hours.items()}
            assert books.stats("a") == {
                "QUEUED": (at("09:00"), at("09:30"), "granted"),
                "ALLOCATED": (at("10:00"), at("11:00"), "completed"),
            }


@pytest.mark.parametrize(("given", "slots"), [({"cpu": 16}, 2), ({"gpu": 0}, 0), ({"gpu": 1}, 1)])
def test_the_billed_resource_changes_only_if_a_row_gives_it(books, bring, given, slots):
    bring(BEGAN, slots="gpu")
    bring(ENDED | given, slots="gpu")
    assert books.one("SELECT slots FROM allocations") == slots


def test_replace_still_discards_what_was_seen(books, bring):
    bring(BEGAN)
    bring(ENDED | {"start_time": stamp("10:30")}, replace=True)
    row = books.one("SELECT username, slots, request_time, start_time FROM allocations")
    assert row == ("unknown", 1, None, at("10:30"))


def test_a_default_amount_does_not_override_a_recorded_one(books, bring):
    books.start("09:00", "jsonl").queued("a", slots=8)
    bring(ENDED | part_of(BEGAN, "start_time"))
    assert books.one("SELECT slots FROM allocations") == 8


def test_importing_again_brings_back_a_hold_that_an_earlier_release_erased():
    running, refused = snapshot(48, start=1), snapshot(49, ended=True)
    as_stored_then = replace(refused, parts=(refused, running))
    for again in (running, refused):
        pod = combined(as_stored_then, again).allocation
        assert (pod.start, pod.held_until) == (hour(1), hour(48))


def test_a_refusal_that_an_earlier_release_stored_as_an_end_does_not_lengthen_the_hold():
    running, refused = snapshot(48, start=1), snapshot(61, end=60)
    refused = replace(refused, allocation=replace(refused.allocation, outcome="failed"))
    for as_stored_then in (refused, replace(refused, parts=(refused, running))):
        pod = combined(as_stored_then, running).allocation
        assert (pod.start, pod.held_until, pod.ending) == (hour(1), hour(48), UNTIMED)
