"""The peaks in a report's charts, against a count at every instant, and against `now`."""

import json
import random
import shlex
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from accounting.queries import peaks as sweeping
from accounting.reports.data import holders
from support.books import at, hold, shared
from support.policies import load
from support.report_data import figures

HOUR = timedelta(hours=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# On this day `optics` moves from Physics to Biology, and `old` begins to be an alias of `ada`.
MOVE = date(2024, 3, 31)
ORG = f"project,unit,from\noptics,Physics,\noptics,Biology,{MOVE}\ngenes,Biology,\n"
ALIASES = f"kind,alias,name,from\nuser,old,ada,{MOVE}\nresource,cores,cpu,\n"
FILTERS = [{}, {"username": "ada"}, {"unit": "Biology"}, {"label": "team=a", "resource_pool": "p"}]


class Peak(NamedTuple):
    amount: float
    at: datetime | None
    shares: dict[str, float]  # By user.


class Job(NamedTuple):
    """An allocation as it must count. One that is open ends at the last heartbeat."""

    username: str
    project: str
    resource_pool: str
    label: str
    amounts: dict[str, Fraction]
    used: tuple[datetime, datetime]
    pending: tuple[datetime, datetime]

    def shown_on(self, day):
        """What each of the `FILTERS` sees of it on a day."""
        has_moved = day >= MOVE
        return {
            "username": "ada" if self.username == "old" and has_moved else self.username,
            "unit": "Biology" if self.project == "genes" or has_moved else "Physics",
            "label": self.label,
            "resource_pool": self.resource_pool,
        }


def peaks_in(data, kind, resource="slots"):
    """A report's `Peak` in each step. The kind is "used" or "pending"."""
    series, place = data["series"], data["resources"].index(resource)
    peaks, names = series["peaks"][kind][place], series["holders"]["users"]
    tables = series["holders"][kind][place]
    return [
        Peak(
            amount,
            at=micros and EPOCH + timedelta(microseconds=micros),
            shares={names[user]: share for user, share, _allocations in rows},
        )
        for amount, micros, rows in zip(peaks["amounts"], peaks["times"], tables, strict=True)
    ]


def highest(peaks):
    return max(peaks, key=lambda peak: peak.amount)


def random_history(books, chance, grid):
    """Record 40 allocations whose times lie on a grid of 30 points, so that many coincide."""
    began = at("2024-03-31 00:00") - 14 * grid
    last = began + 30 * grid
    rec = books.start(last)
    jobs = []
    for number in range(40):
        request = began + grid * chance.randrange(30)
        start = request + grid * chance.choice([0, 0, 1, 3, 40])
        end = start + grid * chance.choice([0, 1, 2, 9, 40])
        slots, cores = chance.choice(["0", "0.1", "1", "2"]), chance.choice([0, 1, 4])
        team, is_granted = chance.choice("ab"), chance.random() < 0.85
        owner = {
            "username": chance.choice(["ada", "old", "bo"]),
            "project": chance.choice(["optics", "genes"]),
            "resource_pool": chance.choice("ppq"),
        }
        needs = {"slots": float(slots), "resources": {chance.choice(["cpu", "cores"]): cores}}
        rec.queued(f"a{number}", at=request, labels={"team": team}, **needs, **owner)
        if not is_granted:
            end = start
        elif start < last:
            rec.allocated(f"a{number}", at=start)
        if end < last:
            rec.released(f"a{number}", at=end)
        start, end = min(start, last), min(end, last)
        amounts = {"slots": Fraction(slots), "cpu": Fraction(cores)}
        times = {"used": (start, end), "pending": (request, start)}
        jobs.append(Job(**owner, label=f"team={team}", amounts=amounts, **times))
    rec.heartbeat()
    books.set(last + 200 * HOUR)
    return jobs


def counted_peak(jobs, kind, resource, step, zone, filters):
    """A step's peak, from adding up all jobs at each instant at which the sum may rise."""
    since, until = step
    move = datetime(MOVE.year, MOVE.month, MOVE.day, tzinfo=zone).astimezone(UTC)
    instants = {since, move, *(min(getattr(job, kind)) for job in jobs)}
    best = Peak(0, None, {})
    for instant in sorted(instant for instant in instants if since <= instant < until):
        shares = Counter()
        for job in jobs:
            start, end = getattr(job, kind)
            if start <= instant < end:
                shown = job.shown_on(instant.astimezone(zone).date())
                if filters.items() <= shown.items():
                    shares[shown["username"]] += job.amounts[resource]
        if float(shares.total()) > best.amount:
            in_floats = {user: float(share) for user, share in shares.items() if share}
            best = Peak(float(shares.total()), instant, in_floats)
    return best


@pytest.mark.parametrize(
    ("grid", "zone", "batch_size"),
    [(HOUR / 3, "UTC", 10_000), (5 * HOUR, "Europe/Oslo", 1), (19 * HOUR, "America/Santiago", 2)],
)
def test_every_peak_equals_a_count_at_each_instant(
    books, tmp_path, monkeypatch, grid, zone, batch_size
):
    monkeypatch.setattr(sweeping, "_BATCH_SIZE", batch_size)
    books.reset(zone)
    jobs = random_history(books, random.Random(zone), grid)
    load(books, tmp_path, org=ORG, aliases=ALIASES)
    for filters in FILTERS:
        for days in ({}, {"from_day": MOVE, "to_day": MOVE}):
            data = figures(books.ledger.report(**filters, **days))
            edges = [EPOCH + timedelta(milliseconds=edge) for edge in data["series"]["edges"]]
            for kind in ("used", "pending"):
                for place, resource in enumerate(data["resources"]):
                    found = peaks_in(data, kind, resource)
                    assert found == [
                        counted_peak(jobs, kind, resource, step, ZoneInfo(zone), filters)
                        for step in pairwise(edges)
                    ]
                    means = data["series"][kind][place]
                    for mean, peak in zip(means, found, strict=True):
                        assert mean <= peak.amount * (1 + 1e-5)
            assert days or data["resources"] == ["slots", "cpu"]


def test_a_burst_keeps_its_height_in_a_step_of_a_day(books):
    rec = books.start("2024-04-01 00:00")
    hold(rec, "steady", "00:00", "00:00", "2024-03-31 00:00", slots=16, username="ada")
    times = ("2024-03-10 08:00", "2024-03-10 09:00", "2024-03-10 11:00")
    hold(rec, "burst", *times, slots=132, username="bo")
    data = figures(books.ledger.report())
    [means] = data["series"]["used"]
    assert max(means) == 27
    assert highest(peaks_in(data, "used")) == (148, at("2024-03-10 09:00"), {"bo": 132, "ada": 16})
    assert highest(peaks_in(data, "pending")) == (132, at("2024-03-10 08:00"), {"bo": 132})


def test_the_peaks_of_kth_are_those_of_its_log_and_of_now(books, bring):
    bring(shared("data/swf/KTH-SP2.swf.gz"))
    data = figures(books.ledger.report())
    used, pending = (highest(peaks_in(data, kind)) for kind in ("used", "pending"))
    assert (used.amount, used.at.date()) == (104, date(1997, 1, 12))
    assert (pending.amount, pending.at.date()) == (1626, date(1996, 11, 6))
    for peak, state in ((used, "running"), (pending, "pending")):
        users = books.ledger.now(at=peak.at, resource="slots").users
        shares = Counter()
        for row in users:
            shares[row.username] += getattr(row, state)
        assert shares.total() == peak.amount
        assert peak.shares == {user: shares[user] for user in peak.shares}
        assert min(peak.shares.values()) >= sorted(shares.values(), reverse=True)[:8].pop()
    assert data["findingCounts"]["over-capacity"] == 1


def test_the_command_at_a_peak_has_the_filters_and_lists_who_held_it(sqlite_books, cli):
    rec = sqlite_books.start("12:00")
    user, labels = "-o'brien; $(x)", {"team": "a b"}
    hold(rec, "first", "09:00", "09:00", "11:00", username=user, labels=labels)
    hold(rec, "last", "10:00", "10:00:00.000500", "11:00", username=user, labels=labels)
    hold(rec, "unlabelled", "09:00", "09:00", "11:00", username=user)
    hold(rec, "foreign", "09:00", "09:00", "11:00", username="bo", labels=labels)
    data = figures(sqlite_books.ledger.report(username=user, label="team=a b"))
    [command] = data["series"]["holders"]["commands"]
    _program, *arguments = shlex.split(command)
    moment = highest(peaks_in(data, "used")).at.isoformat()
    result = cli(*arguments, "--at", moment, "--format", "json", "--db", sqlite_books.url)
    listed = json.loads(result.output)["allocations"]
    assert {job["allocation_id"]: job["state"] for job in listed} == {
        "first": "running",
        "last": "running",
    }


def test_peaks_name_fewer_users_to_stay_within_their_room(sqlite_books, monkeypatch):
    rec = sqlite_books.start("12:00")
    for slots in range(1, 11):
        hold(rec, str(slots), "10:00", "10:00", "11:00", slots=slots, username=f"u{slots}")
    roomy = highest(peaks_in(figures(sqlite_books.ledger.report()), "used"))
    assert (roomy.amount, list(roomy.shares.values())) == (55, [10, 9, 8, 7, 6, 5, 4, 3])

    monkeypatch.setattr(holders, "_MAX_BYTES", 3000)
    data = figures(sqlite_books.ledger.report())
    tight = highest(peaks_in(data, "used"))
    assert (tight.amount, tight.shares) == (55, {"u10": 10, "u9": 9})
    assert len(json.dumps(data["series"]["holders"], separators=(",", ":"))) < 3000


def test_a_busy_step_is_swept_in_small_batches(books, bring, monkeypatch):
    sizes, add = [], sweeping.Sweep._add

    def add_and_note_size(sweep, levels, batch, *more):
        sizes.append(len(batch.intervals))
        add(sweep, levels, batch, *more)

    monkeypatch.setattr(sweeping, "_BATCH_SIZE", 20)
    monkeypatch.setattr(sweeping.Sweep, "_add", add_and_note_size)
    lines = ["allocation_id,username,slots,start_time,end_time"]
    lines.append("long,ada,1,2024-03-01T00:00:00Z,2024-04-01T00:00:00Z")
    for second in range(500):
        start, end = (at("10:00") + timedelta(seconds=second + later) for later in (0, 3))
        lines.append(f"{second},bo,1,{start.isoformat()},{end.isoformat()}")
    bring("\n".join(lines))
    assert highest(peaks_in(figures(books.ledger.report()), "used")).amount == 4
    assert max(sizes) < 30
