"""Why the draft of an open month may not be its final bill, beyond that it is open."""

from collections.abc import Iterator

from accounting.billing.books import Books
from accounting.model.months import Month
from accounting.model.silence import LIMIT_WITHOUT_HEARTBEATS
from accounting.model.times import written
from accounting.store.records import retired


def draft_notes(books: Books, period: Month) -> Iterator[str]:
    """What the reader of a draft should know. Nothing is recounted for it."""
    if books.today <= period.last:
        yield f"The month is not over: these are its charges up to {books.today}."
    if books.last_close and period != books.last_close.period.next:
        yield (
            f"{books.last_close.period.next} is not closed yet. Corrections and adjustments are on "
            "its draft, and not on this one."
        )
    yield from _days_not_rolled_up(books, period)
    yield from _stopped_feeds(books, period)


def _days_not_rolled_up(books: Books, period: Month) -> Iterator[str]:
    days = {*books.missing_days(period), *books.stale_days(period)}
    late = sum(day < books.today for day in days)
    if late:
        yield f"{late} of the month's days {'is' if late == 1 else 'are'} not rolled up."


def _stopped_feeds(books: Books, period: Month) -> Iterator[str]:
    """The sources in use that fell silent before the month's end, or long before now."""
    expected = books.window_of(period).end
    if books.now < expected:
        expected = books.now - LIMIT_WITHOUT_HEARTBEATS
    retired_sources = retired.sources(books.tx, books.now)
    for source, last_sign in sorted(retired.last_signs_of_life(books.tx, books.now).items()):
        if last_sign < expected and source not in retired_sources:
            since = f" since {written(last_sign)}" if last_sign else ""
            yield f"The source {source!r} has shown nothing{since}, so usage may be missing."
