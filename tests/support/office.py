"""`Office`, which records jobs, loads policy and closes months in a ledger under test."""

from datetime import UTC, date, datetime, timedelta

from support.books import at

RATES = "resource,price,currency\ncpu,0.04,USD\ngpu,1.00,\ngpu:a100,2.50,\n"


class Office:
    """Keeps the books of the source `prod`. The clock begins on 2 April 2024."""

    def __init__(self, books, folder):
        self.books = books
        self.ledger = books.ledger
        self.billing = books.ledger.billing
        self.recorder = books.start("2024-04-02 00:00", "prod")
        self._folder = folder

    def load(self, restate=False, **texts):
        """Load parts of the policy, each given as the text of its file."""
        paths = {kind: self._folder / f"{kind}.csv" for kind in texts}
        for kind, text in texts.items():
            paths[kind].write_text(text)
        return self.billing.load(**paths, restate=restate)

    def job(self, id, start="2024-03-10 00:00", hours=1, outcome="completed", **description):
        """Record a hold, by default of one GPU for ada of phys. With no `hours`, it stays open."""
        usual = {"username": "ada", "project": "phys", "resources": {"gpu": 1}}
        self.recorder.queued(id, at=at(start), **usual | {"resource_pool": "main"} | description)
        self.recorder.allocated(id, at=at(start))
        if hours is not None:
            self.recorder.released(id, at=at(start) + timedelta(hours=hours), outcome=outcome)

    def finish(self, month):
        """Move on to the second day after a month, with a heartbeat and a roll-up."""
        next_month = (date.fromisoformat(f"{month}-01") + timedelta(days=31)).replace(day=2)
        morning = datetime(next_month.year, next_month.month, next_month.day, tzinfo=UTC)
        self.books.set(max(self.books.now, morning))
        self.recorder.heartbeat()
        self.ledger.aggregate_day()

    def close(self, month, **options):
        """Finish a month and close it. Return each line as (kind, month, resource, cents)."""
        self.finish(month)
        charges = self.billing.close(month, **options).charges
        return [(line.kind, line.usage_month, line.resource, line.amount_minor) for line in charges]
