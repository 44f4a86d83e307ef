"""Three logs of the Parallel Workloads Archive, against totals that other scripts computed."""

from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from support.books import shared


class Log(NamedTuple):
    """The reference totals of one log."""

    zone: str
    jobs: int
    users: int
    jobs_with_usage: int
    seconds: int  # Of processors.
    waits: int | None
    wait_seconds: int | None
    outcomes: dict
    span: tuple  # Its first and its last time, in its zone.


LOGS = {
    "KTH-SP2": Log(
        zone="Europe/Stockholm",
        jobs=28_489,
        users=214,
        jobs_with_usage=28_481,
        seconds=2_024_618_666,
        waits=28_489,
        wait_seconds=438_457_452,
        outcomes={"completed": 20_541, "failed": 7_948},
        span=("1996-09-23 14:00:31", "1997-08-29 10:55:01"),
    ),
    "NASA-iPSC": Log(
        zone="US/Pacific",
        jobs=18_239,
        users=69,
        jobs_with_usage=18_066,
        seconds=474_238_015,
        waits=None,
        wait_seconds=None,
        outcomes={None: 18_239},
        span=("1993-10-01 00:00:03", "1993-12-31 23:03:45"),
    ),
    "RICC-2010-2": Log(
        zone="Asia/Tokyo",
        jobs=447_794,
        users=176,
        jobs_with_usage=447_784,
        seconds=94_418_301_028,
        waits=447_794,
        wait_seconds=7_151_502_235,
        outcomes={"completed": 431_549, "cancelled": 16_245},
        span=("2010-05-01 00:04:55", "2010-09-30 23:58:08"),
    ),
}
PEAKS = {
    "KTH-SP2": "104 of its 100",
    "NASA-iPSC": "176 of its 128",
    "RICC-2010-2": "28,416 of its 8,192",
}
# Processor-seconds, jobs started, the sum of their waits, and its mean.
KTH_DAYS = {
    "Europe/Stockholm": {
        "1996-10-27": (5_597_331, 11, 808_844, 73_531.27),
        "1997-01-15": (6_028_467, 82, 1_400_160, 17_075.12),
        "1997-03-30": (6_927_686, 10, 576_360, 57_636.00),
        "1997-06-10": (6_306_207, 118, 493_020, 4_178.14),
    },
    "UTC": {
        "1996-10-27": (5_270_947, 14, 1_400_984, 100_070.29),
        "1997-01-15": (6_061_706, 82, 1_421_100, 17_330.49),
        "1997-03-30": (7_092_797, 20, 1_717_980, 85_899.00),
        "1997-06-10": (6_386_498, 120, 460_800, 3_840.00),
    },
}
TOTALS = "FROM resource_aggregates WHERE aggregation_type = 'total'"


def load(cli, books, name, zone):
    path = shared(f"data/swf/{name}.swf.gz")
    init = ["init", "--timezone", zone, "--change-timezone"]
    for command in (init, ["import", path], ["aggregate-day"]):
        status, _, messages = cli(*command, "--db", books.url)
        assert (status, messages) == (0, "")
    books.set(datetime.now(UTC))  # As the commands' clock is.
    return path


@pytest.mark.parametrize("name", LOGS)
def test_a_real_log_gives_its_reference_totals(cli, books, name):
    log = LOGS[name]
    load(cli, books, name, log.zone)
    assert books.one("SELECT count(*), count(DISTINCT username) FROM allocations") == (
        log.jobs,
        log.users,
    )
    busy = "SELECT count(*) FROM allocations WHERE end_time > start_time AND slots > 0"
    assert books.one(busy) == log.jobs_with_usage
    assert books.one(f"SELECT sum(seconds) {TOTALS}") == log.seconds
    assert books.one("SELECT sum(seconds) FROM usage_daily WHERE resource = 'cpu'") == log.seconds
    waits = books.one("SELECT sum(waits), sum(wait_seconds) FROM queue_daily")
    assert waits == (log.waits, log.wait_seconds)
    assert dict(books.sql("SELECT outcome, count(*) FROM allocations GROUP BY 1")) == log.outcomes
    ends = books.one(
        "SELECT min(coalesce(request_time, start_time)) AS first_time, max(end_time) AS last_time"
        " FROM allocations"
    )
    span = tuple(f"{time.astimezone(ZoneInfo(log.zone)):%Y-%m-%d %H:%M:%S}" for time in ends)
    assert span == log.span

    checked = books.ledger.verify()
    assert checked.errors == 0
    [crowded] = (found.message for found in checked.findings if found.kind == "over-capacity")
    assert f"held {PEAKS[name]} slots" in crowded


@pytest.mark.parametrize("zone", KTH_DAYS)
def test_kth_by_day_and_user_and_a_second_import_changes_nothing(cli, books, zone):
    path = load(cli, books, "KTH-SP2", zone)
    for day, (seconds, waits, waited, mean) in KTH_DAYS[zone].items():
        assert books.total(day) == seconds
        assert round(books.day(day)["queued", "total"], 2) == mean
        sql = f"SELECT sum(waits), sum(wait_seconds) FROM queue_daily WHERE date = '{day}'"
        assert books.one(sql) == (waits, waited)
    assert books.one(f"SELECT count(*) {TOTALS} AND date <= '1997-08-29'") == 341
    assert books.one(f"SELECT count(*) {TOTALS} AND seconds > 0") == 334
    assert books.sql(
        "SELECT aggregation_key, sum(seconds) FROM resource_aggregates"
        " WHERE aggregation_type = 'username' GROUP BY 1 ORDER BY 2 DESC LIMIT 3"
    ) == [("6", 178_743_368), ("3", 152_647_374), ("14", 129_068_927)]

    before = books.tables()
    assert "0 new, 0 updated, 28,489 unchanged" in cli("import", path, "--db", books.url)[1]
    assert books.ledger.aggregate_day().days == ()
    assert books.tables() == before
