"""A real year that is closed month by month, with late jobs, costs what its log says."""

import gzip
import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from math import floor
from typing import NamedTuple
from zoneinfo import ZoneInfo

from support.books import shared
from support.swf_logs import COLUMNS

ZONE = ZoneInfo("Europe/Stockholm")
LOG_BEGINS = 843_480_031  # Its header `UnixStartTime`.
# The log runs from September 1996 to August 1997. The last late jobs arrive three months later.
BOUNDS = [datetime(1996 + number // 12, number % 12 + 1, 1, tzinfo=ZONE) for number in range(8, 24)]

RATES = """\
resource,price,currency,from,outcome,factor
cpu,0.37,SEK,,,
cpu,0.4125,,1997-02-15,,
,,,,failed,0.5
"""
PRICE_RISE = int(datetime(1997, 2, 15, tzinfo=ZONE).timestamp())


class Job(NamedTuple):
    """A line of the log. Times are Unix seconds."""

    text: str
    user: str
    processors: int
    start: int
    end: int
    has_failed: bool


def read_log():
    """The header that an import needs, and the jobs."""
    lines = gzip.decompress(shared("data/swf/KTH-SP2.swf.gz").read_bytes()).decode().splitlines()
    header = [line for line in lines if line.startswith(("; Computer", "; UnixStartTime"))]
    jobs = []
    for line in lines:
        if not line.startswith(";"):
            fields = dict(zip(COLUMNS, map(int, line.split()), strict=False))
            start = LOG_BEGINS + fields["submit"] + fields["wait"]
            user, has_failed = str(fields["user"]), fields["status"] == 0
            jobs.append(
                Job(line, user, fields["processors"], start, start + fields["run"], has_failed)
            )
    return header, jobs


def true_cost(jobs):
    """The öre of each month, user and price, straight from the log."""
    cuts = sorted([PRICE_RISE, *(int(bound.timestamp()) for bound in BOUNDS)])
    processor_seconds = Counter()
    for since, until in pairwise(cuts):
        month = f"{datetime.fromtimestamp(since, ZONE):%Y-%m}"
        price = Fraction("0.37" if since < PRICE_RISE else "0.4125")
        for job in jobs:
            if job.start < until and job.end > since:
                seconds = min(job.end, until) - max(job.start, since)
                line = month, job.user, price / 2 if job.has_failed else price
                processor_seconds[line] += job.processors * seconds
    costs = Counter()
    for (month, user, price), seconds in processor_seconds.items():
        costs[month, user, float(price)] = floor(price * seconds / 3600 * 100 + Fraction(1, 2))
    return +costs


def arrivals(jobs):
    """The jobs by the number of the month before whose close they arrive.

    Each comes in the month in which it starts, except that a tenth are one to three months late.
    """
    rng = random.Random(1)
    late = set(rng.sample(jobs, len(jobs) // 10))
    by_month = defaultdict(list)
    for job in jobs:
        month = sum(bound.timestamp() <= job.start for bound in BOUNDS) - 1
        by_month[month + (rng.randint(1, 3) if job in late else 0)].append(job)
    return by_month


def test_kth_with_a_tenth_of_its_jobs_late_comes_to_the_money_of_one_calculation(books, tmp_path):
    header, jobs = read_log()
    ledger, by_month = books.ledger, arrivals(jobs)
    ledger.migrate(timezone=ZONE.key, change_timezone=True)
    (tmp_path / "rates.csv").write_text(RATES)
    ledger.billing.load(rates=tmp_path / "rates.csv")

    totals = {}
    for number, (begins, ends) in enumerate(pairwise(BOUNDS)):
        books.set(ends + timedelta(days=5))  # By then every job that began in the month has ended.
        path = tmp_path / "month.swf"
        path.write_text("\n".join([*header, *(job.text for job in by_month[number]), ""]))
        assert ledger.import_file(path, source="kth").rejected == 0
        ledger.recorder("kth").heartbeat()
        ledger.aggregate_day()
        summary = ledger.billing.close(f"{begins:%Y-%m}")
        totals[summary.period] = summary.total * 100

    expected = true_cost(jobs)
    booked = books.sql(
        "SELECT usage_month, username, unit_price, sum(amount_minor) AS amount FROM charges "
        "GROUP BY 1, 2, 3 HAVING sum(amount_minor) <> 0"
    )
    assert {
        (row.usage_month, row.username, row.unit_price): row.amount for row in booked
    } == expected
    assert sum(totals.values()) == expected.total()
    # No bill has changed since it was closed.
    assert dict(books.sql("SELECT period, sum(amount_minor) FROM charges GROUP BY 1")) == totals

    corrections = "FROM charges WHERE kind = 'correction'"
    assert books.one(f"SELECT count(DISTINCT usage_month) {corrections}") == 12
    assert 0.05 < books.one(f"SELECT sum(amount_minor) {corrections}") / expected.total() < 0.15
    assert ledger.verify(from_day="1997-02-01", to_day="1997-03-31").errors == 0
