"""`usage`, the report and the metrics say when a source's feed has stopped."""

from datetime import timedelta

from support.books import at, hold
from support.report_data import figures

JOBS = """\
allocation_id,username,start_time,end_time
a,ada,2024-03-10T09:00Z,2024-03-10T10:00Z
"""


def stopped(notes):
    return [note for note in notes if "usage may be missing" in note]


def gauges(books):
    """The values of the gauges about feeds, by their series."""
    lines = books.ledger.metrics().splitlines()
    pairs = (line.split() for line in lines if line.startswith("accounting_feed_"))
    return {series.removeprefix("accounting_feed_"): float(value) for series, value in pairs}


def test_a_month_whose_feed_died_says_so_until_the_source_is_retired(books, bring):
    bring(JOBS, source="batch")
    books.start("2024-04-02 00:00", "live").heartbeat()
    ledger = books.ledger
    ledger.aggregate_day()
    assert ledger.usage(month="2024-03").notes == (
        "The source 'batch' has shown nothing since 2024-03-10 10:00:00, so usage may be missing. "
        'If it is shut down, run `retire("batch")`.',
    )
    assert stopped(ledger.usage(from_day="2024-03-20", to_day="2024-03-31").notes)
    assert not stopped(ledger.usage(to_day="2024-03-09").notes)

    ledger.retire("batch")
    assert ledger.usage(month="2024-03").notes == ()
    assert gauges(books) == {'age_seconds{source="live"}': 0, 'stopped{source="live"}': 0}


def test_a_feed_stops_after_an_hour_with_heartbeats_and_two_days_without(books):
    books.start("12:00", "beats").heartbeat()
    hold(books.start("12:00", "events"), "a", "11:00", "11:00", "12:00")
    for seconds, of_beats, of_events in [
        (3600, 0, 0),
        (3601, 1, 0),
        (172_800, 1, 0),
        (172_801, 1, 1),
    ]:
        books.set(at("12:00") + timedelta(seconds=seconds))
        assert gauges(books) == {
            'age_seconds{source="beats"}': seconds,
            'age_seconds{source="events"}': seconds,
            'stopped{source="beats"}': of_beats,
            'stopped{source="events"}': of_events,
        }
        assert len(stopped(books.ledger.usage().notes)) == of_beats + of_events
        assert len(stopped(books.ledger.usage(source="events").notes)) == of_events
        books.ledger.aggregate_day()


def test_a_forgotten_source_has_no_feed(books, bring):
    bring(JOBS, source="batch")
    assert gauges(books)['stopped{source="batch"}'] == 1
    books.ledger.forget(source="batch")
    assert gauges(books) == {}


def test_a_filtered_report_names_only_the_stopped_sources_of_its_own_records(books, bring):
    bring(JOBS, source="hers")
    bring(JOBS.replace("ada", "bo"), source="his")
    assert len(stopped(figures(books.ledger.report())["notes"])) == 2
    [note] = stopped(figures(books.ledger.report(username="ada"))["notes"])
    assert "'hers'" in note
