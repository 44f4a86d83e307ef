"""Erasing users from a year of closed books, and what imports cost afterwards."""

from functools import partial

from accounting import Ledger
from benchmarks import table, workload
from benchmarks.harness import Bench, agree, timed
from benchmarks.workload import DAYS, FIRST_DAY

_ALLOCATIONS = 400_000
_USERS = {"user499": "the least active user", "user0": "the most active user"}
_TOTALS = (
    "SELECT 'seconds', sum(seconds) FROM usage_daily "
    "UNION ALL SELECT 'cents', CAST(sum(amount_minor) AS double precision) FROM charges"
)


def run(bench: Bench) -> None:
    """Report the time of a dry run and of an erasure, and check that no total moves."""
    per_day = bench.scaled(_ALLOCATIONS) // DAYS
    ended = [job for job in workload.jobs(bench.seed, per_day, range(DAYS)) if job.end]
    for kind in bench.kinds:
        url = bench.database(kind)
        with Ledger(url) as ledger:
            ledger.migrate()
            workload.load(url, ended)
            _close_the_year(bench, ledger)
            bench.settle(url)
            totals = bench.sql(url, _TOTALS)
            import_again = partial(workload.load, url, ended[: len(ended) // 10])
            import_before = timed(import_again)
            for user, description in _USERS.items():
                own = sum(job.username == user for job in ended)
                work = f"{description}, with {own:,} of {len(ended):,} allocations, {kind}"
                dry_run = timed(partial(ledger.erase, user, dry_run=True))
                erasure = timed(partial(ledger.erase, user))
                table.time_ratio(f"Erase {work}", erasure, "its dry run", dry_run)
            work = f"Import a tenth again after two erasures, {kind}"
            table.time_ratio(work, timed(import_again), "before them", import_before)
            agree("the totals across erasures", bench.sql(url, _TOTALS), totals)


def _close_the_year(bench: Bench, ledger: Ledger) -> None:
    rates = bench.folder / "rates.csv"
    rates.write_text("resource,price,currency\ncpu,0.04,USD\ngpu,1.00,\n")
    ledger.billing.load(rates=rates)
    ledger.aggregate_day(from_day=FIRST_DAY, to_day=workload.day_named(DAYS - 1))
    for month in range(1, 13):
        ledger.billing.close(f"{FIRST_DAY.year}-{month:02}", force="the generated year is over")
