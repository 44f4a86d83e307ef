"""Why the draft of an open month may not be its final bill, beyond that it is open."""

from collections.abc import Iterator

from accounting.billing.books import Books
from accounting.billing.obstacles import notes_on_records
from accounting.model.months import Month
from accounting.queries.feeds import feeds


def draft_notes(books: Books, period: Month) -> Iterator[str]:
    """What the reader of a draft should know. Nothing is recounted for it."""
    if books.today <= period.last:
        yield f"The month is not over: these are its charges up to {books.today}."
    if books.last_close and period != books.last_close.period.next:
        yield (
            f"{books.last_close.period.next} is not closed yet. Corrections are on "
            "its draft, and not on this one."
        )
    yield from _days_not_rolled_up(books, period)
    yield from _stopped_feeds(books, period)
    yield from notes_on_records(books, period)


def _days_not_rolled_up(books: Books, period: Month) -> Iterator[str]:
    days = {*books.missing_days(period), *books.stale_days(period)}
    late = sum(day < books.today for day in days)
    if late:
        yield f"{late} of the month's days {'is' if late == 1 else 'are'} not rolled up."


def _stopped_feeds(books: Books, period: Month) -> Iterator[str]:
    """The sources that have not reached the month's end. While it runs, those that have stopped."""
    month_end = books.window_of(period).end
    is_over = month_end <= books.now
    for feed in feeds(books.tx, books.now):
        if feed.last_sign < month_end and (is_over or feed.is_stopped):
            yield f"{feed.silence(books.zone)}, so usage may be missing."
