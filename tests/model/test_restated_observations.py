"""What several files come to on an allocation's measured use and its eligibility."""

from functools import reduce
from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from accounting.model.description import Description
from accounting.model.measurements import Measurements
from accounting.model.restating import combined
from accounting.model.statements import Extra, Statement, imported
from accounting.model.times import FIRST_REAL, HOUR


def hour(number):
    return None if number is None else FIRST_REAL + number * HOUR


def stated(as_of, start=None, end=None, eligible=None, **observed):
    """A statement of a job that was requested at hour 1. Its times are in hours."""
    statement = Statement(
        allocation_id="a",
        description=Description(username="ada"),
        request=hour(1),
        grant=None,
        start=hour(start),
        end=hour(end),
        granted=start is not None,
        ended=end is not None,
        eligible=hour(eligible),
        **observed,
    )
    return imported(statement, hour(as_of))


def merged(*statements):
    """The allocation that these come to, which must be the same in every order."""
    [allocation] = {reduce(combined, order * 2).allocation for order in permutations(statements)}
    return allocation


def test_an_export_with_fewer_columns_erases_no_measurement():
    with_steps = stated(6, start=2, end=5, used=Measurements(cpu_time=7, peak_memory=8))
    corrected = stated(7, start=2, end=5, used=Measurements(cpu_time=6, time_limit=9))
    bare = stated(8, start=2, end=5)
    assert merged(with_steps, corrected, bare).used == Measurements(6, 8, time_limit=9)


def test_the_same_export_with_more_columns_takes_the_place_of_the_old():
    rich = stated(6, start=2, end=5, eligible=1, used=Measurements(cpu_time=7))
    assert combined(stated(6, start=2, end=5), rich) == rich


def test_a_later_hold_blocks_a_job_that_was_eligible():
    allocation = merged(stated(2, eligible=1), stated(3, blocked_by="hold"))
    assert (allocation.eligible, allocation.blocked_by) == (None, "hold")


def test_the_blocker_is_remembered_after_the_job_has_run():
    allocation = merged(stated(2, blocked_by="dependency"), stated(6, start=4, end=5, eligible=3))
    assert (allocation.eligible, allocation.blocked_by) == (hour(3), "dependency")


def test_a_block_that_a_later_snapshot_lacks_ended_when_it_was_last_seen():
    gated = [stated(at, blocked_by="gate", extra=Extra(scope="Pod/ml")) for at in (2, 3)]
    assert merged(*gated).eligible is None
    assert merged(*gated, stated(4, extra=Extra(scope="Pod/ml"))).eligible == hour(3)


def test_a_log_that_says_nothing_of_blocks_does_not_lift_one():
    assert merged(stated(2, blocked_by="hold"), stated(4)).eligible is None


values = st.none() | st.integers(0, 2)
statements = st.builds(
    stated,
    as_of=st.integers(5, 7),
    start=st.sampled_from([None, 3]),
    end=st.sampled_from([None, 4]),
    eligible=st.sampled_from([None, 1, 2]),
    blocked_by=st.sampled_from([None, "dependency", "other"]),
    used=st.none() | st.builds(Measurements, cpu_time=st.integers(0, 2), energy=values),
    extra=st.sampled_from([None, Extra(scope="Pod/ml")]),
)


@given(st.lists(statements, min_size=2, max_size=4))
def test_in_any_order_a_measurement_that_some_file_gives_is_kept(some):
    energies = {each.allocation.used.energy for each in some if each.allocation.used} - {None}
    used = merged(*some).used
    assert (used and used.energy) in (energies or {None})
