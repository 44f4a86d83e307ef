"""Why a task waits, in cases whose cause is known and in a real log."""

import gzip
import json
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import pytest

from accounting import LedgerError, NotFoundError
from support.books import at, hold, shared


@pytest.fixture
def pool(books):
    """Eight slots and four GPUs. The task `me` asks for two of each at 10:00, and it is noon."""
    rec = books.start("12:00")
    rec.capacity("unknown", slots=8, resources={"gpu:a100": 4}, at=at("00:00"))

    def add(id, *times, gpus=2, model="gpu"):
        hold(rec, id, *times, username=f"{id}'s", slots=2, resources={model: gpus})

    add("me", "10:00")
    add.rec = rec
    return add


CASES = {
    "pool-full": [("a", "09:00", "09:00"), ("b", "09:30", "09:30")],
    "behind-others": [("a", "09:00", "09:00"), ("b", "09:30")],
    "overtaken": [("a", "09:00", "09:00"), ("b", "10:30", "10:31")],
    "room": [("a", "09:00", "09:00"), ("b", "10:30")],
}


@pytest.mark.parametrize("verdict", CASES)
def test_each_known_cause(books, pool, verdict):
    for case in CASES[verdict]:
        pool(*case)
    found = books.ledger.why("me")
    holders, ahead, overtakers = (
        [rival["allocation_id"] for rival in found.facts[key]]
        for key in ("holders", "ahead", "overtakers")
    )
    assert (found.verdict, [holders, ahead, overtakers]) == (
        verdict,
        {
            "pool-full": [["a", "b"], [], []],
            "behind-others": [["a"], ["b"], []],
            "overtaken": [["a", "b"], [], ["b"]],
            "room": [["a"], [], []],
        }[verdict],
    )
    assert found.facts["resources"]["gpu"]["short"] == (2 if "b" in holders else 0)
    assert ("priority, quota or placement" in found.markdown) == ("b" not in holders)


@pytest.mark.parametrize(("gpus", "model"), [(5, "gpu"), (1, "gpu:h100")])
def test_a_request_that_can_never_fit(books, pool, gpus, model):
    pool("big", "11:00", gpus=gpus, model=model)
    found = books.ledger.why("big")
    assert (found.verdict, found.facts["resources"][model]["short"]) == ("too-large", 1)


def test_a_wait_that_has_ended_divides_into_full_and_room(books, pool, cli):
    pool("a", "08:00", "08:10", "11:30", gpus=4)
    pool.rec.allocated("me", at=at("11:40"))
    facts = json.loads(cli("why", "me", "--format=json", "--db", books.url).output)
    assert (facts["verdict"], facts["full_seconds"], facts["room_seconds"]) == (
        "pool-full",
        5400,
        600,
    )
    assert [rival["allocation_id"] for rival in facts["releases"]] == ["a"]
    assert (facts["usual"]["waits"], facts["usual"]["median_seconds"]) == (1, 600)
    verdicts = [
        books.ledger.why("me", at=at(moment)).verdict for moment in ("09:00", "11:35", "11:50")
    ]
    assert verdicts == ["not-waiting", "room", "not-waiting"]


def test_unknown_capacity_is_reported_with_the_schedulers_own_reason(books, bring):
    header = "JobID|State|Submit|Start|End|AllocTRES|ReqTRES|Reason\n"
    bring(
        f"{header}7|PENDING|2024-03-01T10:00:01|Unknown|Unknown||cpu=2|QOSMaxJobs\n",
        as_of=at("11:00"),
    )
    found = books.ledger.why("7")
    assert (found.verdict, found.facts["waited_seconds"]) == ("unknown-capacity", 3599)
    assert ("QOSMaxJobs" in found.markdown, "capacity_since" in found.markdown) == (True, True)


class SwfJob(NamedTuple):
    """The first five fields of a line of an SWF log. Times are in seconds from the log's start."""

    number: int
    submit: int
    wait: int
    run: int
    size: int

    @property
    def start(self):
        return self.submit + self.wait

    @property
    def end(self):
        return self.start + self.run


def holding(jobs, moment):
    """The sizes of the jobs that run at this moment, by number."""
    return {str(job.number): job.size for job in jobs if job.start <= moment < job.end}


def test_ten_long_waits_in_kth_equal_a_recount_from_the_log(books):
    log = shared("data/swf/KTH-SP2.swf.gz")
    books.ledger.import_file(log)
    lines = gzip.decompress(log.read_bytes()).decode().splitlines()
    base = int(next(line for line in lines if "UnixStartTime" in line).split()[-1])
    jobs = [SwfJob(*map(int, line.split()[:5])) for line in lines if not line.startswith(";")]
    for waiting in sorted(jobs, key=lambda job: -job.wait)[:10]:
        near = [job for job in jobs if job.start <= waiting.start and job.end >= waiting.submit]
        moment = waiting.submit + waiting.wait // 2
        when = datetime.fromtimestamp(base + moment, UTC)
        facts = books.ledger.why(str(waiting.number), at=when).facts
        holders = {
            holder["allocation_id"].partition("@")[0]: holder["amounts"]["cpu"]
            for holder in facts["holders"]
        }
        assert holders == holding(near, moment)
        assert facts["resources"]["cpu"]["free"] == max(100 - sum(holders.values()), 0)

        changes = (time for job in near for time in (job.start, job.end))
        inside = {time for time in changes if waiting.submit < time < waiting.start}
        full = sum(
            until - since
            for since, until in pairwise(sorted({waiting.submit, waiting.start, *inside}))
            if sum(holding(near, since).values()) + waiting.size > 100
        )
        expected = full, waiting.wait - full
        assert (facts["full_seconds"], facts["room_seconds"]) == pytest.approx(expected)


def test_room_is_not_claimed_for_a_resource_of_unknown_capacity(books, pool):
    pool("licensed", "09:00", model="licence")
    assert "none is on record for `licence`" in books.ledger.why("licensed").markdown


def test_holders_outlast_their_file_and_a_wait_is_known_only_up_to_its_own(books, bring):
    bring("source,resource_pool,capacity_since,slots\nlab,p,2024-01-01,8\n")
    head = "source,allocation_id,resource_pool,slots,request_time,start_time,end_time\n"
    bring(f"{head}lab,h,p,8,2024-03-01 08:00,2024-03-01 08:00,\n", as_of=at("10:00"))
    bring(f"{head}lab,w,p,4,2024-03-01 09:00,,\n", as_of=at("10:05"))
    for moment in (None, at("2024-04-01 00:00")):
        found = books.ledger.why("w", at=moment)
        assert (found.verdict, found.facts["full_seconds"]) == ("pool-full", 3900)
        assert found.facts["at"] == found.facts["known_until"] == at("10:05")


def test_a_dead_masters_wait_stops_at_its_last_heartbeat(books, pool):
    pool("a", "08:00", "08:00", gpus=4)
    pool.rec.heartbeat()
    books.start("2024-05-01 00:00", "another")
    found = books.ledger.why("me")
    assert (found.verdict, found.facts["waited_seconds"]) == ("pool-full", 7200)
    assert "last heard of this wait at 2024-03-01 12:00:00" in found.markdown


def test_what_is_granted_is_not_free_before_its_hold_starts(books, pool):
    pool("a", "08:00", gpus=4)
    pool.rec.allocated("a", at=at("08:00"), start_time=at("11:00"))
    assert books.ledger.why("me", at=at("10:30")).verdict == "pool-full"


def test_a_grant_counts_though_its_hold_began_after_the_whole_wait(books, pool):
    pool("a", "08:00", gpus=4)
    pool.rec.allocated("a", at=at("08:00"), start_time=at("11:00"))
    pool.rec.released("a", at=at("11:30"))
    pool.rec.released("me", at=at("10:30"))
    assert books.ledger.why("me").verdict == "pool-full"


def test_a_grant_at_the_last_instant_is_listed_as_it_is_counted(books, pool):
    pool("a", "11:00", "12:00", gpus=4)
    found = books.ledger.why("me")
    assert (found.verdict, len(found.facts["overtakers"])) == ("overtaken", 1)


def test_capacity_of_other_resources_says_nothing(books, pool):
    hold(pool.rec, "odd", "10:00", slots=0, resources={"licence": 1})
    assert books.ledger.why("odd").verdict == "unknown-capacity"


def test_slurms_reason_outlasts_the_wait(books, bring):
    bring(
        "JobID|State|Submit|Start|End|AllocTRES|Reason\n"
        "7|COMPLETED|2024-03-01T10:00:01|2024-03-01T11:00:01|2024-03-01T12:00:01|cpu=2|Dependency\n"
    )
    assert books.ledger.why("7").facts["scheduler_reason"] == "Dependency"


def test_times_in_a_repeated_hour_carry_their_offset(books, cli):
    books.reset("Europe/Oslo")  # On 27 October 2024, 03:00 +02:00 became 02:00 +01:00.
    rec = books.start("2024-10-28 00:00")
    hold(rec, "me", *(f"2024-10-27 {time}" for time in ("00:30", "01:30", "02:30")), slots=1)
    first, second = "2024-10-27 02:30:00+02:00", "2024-10-27 02:30:00+01:00"
    for command in ("why", "show"):
        out = cli(command, "me", "--db", books.url).output
        assert (first in out, second in out) == (True, True)
    assert "2024-10-27 03:30:00 " in out
    assert f"At {second} Europe/Oslo" in cli("now", "--at", second, "--db", books.url).output


def test_a_task_that_the_ledger_lacks_is_not_found(books, pool):
    ledger = books.ledger
    for ask in (ledger.why, ledger.show, lambda id: ledger.timeline(task=id)):
        with pytest.raises(NotFoundError, match="no task or allocation with the id or name 'you'"):
            ask("you")


def test_an_id_in_two_sources_is_refused_with_the_option_that_picks_one(books, pool, cli):
    hold(books.start("12:00", "another"), "me", "10:00")
    with pytest.raises(LedgerError, match=r"2 tasks match 'me'.* or source=\.$"):
        books.ledger.why("me")
    assert "or --source." in cli("why", "me", "--db", books.url).messages


def test_a_long_list_is_cut_and_says_where_the_rest_is(books, pool, cli):
    for number in range(12):
        pool(f"earlier{number}", "09:00")
    assert "And 2 more, which `facts` shows." in books.ledger.why("me").markdown
    assert "And 2 more, which `--format json` shows." in cli("why", "me", "--db", books.url).output
