"""HTCondor's history and its epoch history."""

import json
from collections import Counter
from random import Random

import pytest

from accounting import LedgerError
from support.books import ROOT, at, shared

SAMPLE = (ROOT / "tests/samples/htcondor.txt").read_text()
DAY = "2024-03-01", "2024-03-01"
MIDNIGHT = int(at("00:00").timestamp())
HOUR = 3600
BANNER = '*** Offset = 0 ClusterId = 1 ProcId = 0 Owner = "ada" CompletionDate = 0\n'

# For what does not depend on the database.
in_sqlite = pytest.mark.parametrize("books", ["sqlite"], indirect=True)


def unix(moment):
    return int(at(moment).timestamp())


def ad(cluster=1, **changes):
    """A job that waits from 00:00, and has 2 CPUs from 01:00 to 02:00, as `-long` prints it."""
    values = {
        "ClusterId": cluster,
        "ProcId": 0,
        "GlobalJobId": f'"ap#{cluster}.0#{MIDNIGHT}"',
        "Owner": '"ada"',
        "JobStatus": 4,
        "QDate": MIDNIGHT,
        "JobStartDate": unix("01:00"),
        "JobCurrentStartDate": unix("01:00"),
        "CompletionDate": unix("02:00"),
        "RemoteWallClockTime": "3600.0",
        "RequestCpus": 2,
    } | changes
    lines = (f"{name} = {value}\n" for name, value in values.items() if value is not None)
    return "".join(lines) + "\n"


def of_task(books, task, columns):
    query = f"SELECT {columns} FROM allocations WHERE task_id = :task"
    return books.sql(f"{query} ORDER BY coalesce(start_time, request_time)", task=task)


def test_four_cpus_for_an_hour_are_14400_seconds(books, bring):
    done = bring(shared("faults/files/format-htcondor/history.txt"))
    assert (done.format, done.warnings) == ("htcondor", ())
    assert books.used("2026-03-02", "2026-03-02")["cpu"] == 14_400


def test_each_kind_of_job_is_billed_for_what_it_held(books, bring):
    done = bring(SAMPLE)
    assert (done.format, done.rejected, done.skipped, done.warnings) == ("htcondor", 0, 5, ())
    cpu_seconds = {
        "provisioned": 4 * HOUR,
        "suspended": 2 * (HOUR - 600),
        "two runs": 5400,
        "three runs": 2 * 5400,
        "parallel": 3 * 8 * HOUR,
        "deferred": HOUR,
        "out of memory": 900,
        "routed": HOUR,
    }
    used = books.used(*DAY)
    assert used["cpu"] == used["slots"] == sum(cpu_seconds.values())
    assert used["memory"] == (8 + 2 + 3) * HOUR
    assert used["gpu"] == used["gpu:nvidia-l40"] == 2 * HOUR
    books.roll_up()
    assert books.ledger.verify().errors == 0

    before = books.records()
    again = bring(SAMPLE)
    assert (again.new, again.updated, again.warnings, books.records()) == (0, 0, (), before)


@in_sqlite
def test_jobs_have_their_owners_parents_and_machines(books, bring):
    bring(SAMPLE)
    expected = {
        "1.0": ("ada", "group_vision", "default", None, "train.sh"),
        "2.0": ("bo", "group_speech", "default", "2", "sweep"),
        "4.0": ("ada", None, "default", "3.0", "align"),
        "7.0": ("ada", None, "cm.partner.example.org", "7", None),
        "10.0": ("ada", None, "grid", "10", None),
    }
    for task, names in expected.items():
        assert set(of_task(books, task, "username, project, resource_pool, parent_id, name")) == {
            names
        }
    [parallel] = of_task(books, "6.0", "nodes, resources")
    assert json.loads(parallel.nodes) == ["cpu1.example.org", "cpu2.example.org"]
    assert json.loads(parallel.resources) == {"cpu": 24, "memory": 3, "node": 2}


@in_sqlite
def test_each_run_has_its_own_wait_and_outcome(books, bring):
    bring(SAMPLE)
    columns = "request_time, start_time, end_time, outcome"
    assert of_task(books, "2.0", "outcome") == [("failed",)]
    assert of_task(books, "4.0", columns) == [
        (at("00:00"), at("01:00"), at("01:30"), "requeued"),
        (at("01:30"), at("03:00"), at("04:00"), "completed"),
    ]
    assert of_task(books, "5.0", columns) == [
        (at("00:00"), at("01:00"), at("01:20"), "requeued"),  # From its epoch.
        (None, at("01:20"), at("01:30"), "requeued"),  # What is left of the earlier runs.
        (at("03:10"), at("05:00"), at("06:00"), "completed"),
    ]
    assert of_task(books, "8.0", columns) == [
        (at("00:00"), at("01:00"), at("01:15"), "out_of_memory"),
        (at("01:15"), None, None, "cancelled"),
    ]
    assert books.stats(f"ap1.example.org#2.1#{MIDNIGHT}") == {
        "QUEUED": (at("00:00"), at("00:30"), "abandoned")
    }


@in_sqlite
def test_use_and_eligibility_are_those_of_each_run(books, bring):
    bring(SAMPLE)
    columns = "cpu_seconds_used, peak_memory, gpu_utilisation, time_limit_seconds"
    assert of_task(books, "1.0", columns) == [(7200, 2, 0.75, 7200)]
    assert of_task(books, "4.0", "cpu_seconds_used") == [(1000,), (3000,)]
    assert of_task(books, "6.0", columns) == [(80_000, None, None, None)]
    assert of_task(books, "10.0", columns) == [(None, None, None, 86_400)]
    blocked = books.sql(
        "SELECT task_id, eligible_time, blocked_by FROM allocations"
        " WHERE eligible_time IS NOT NULL OR blocked_by IS NOT NULL ORDER BY 1"
    )
    assert blocked == [("2.1", None, "hold"), ("7.0", at("06:50"), "delay"), ("8.0", None, "hold")]


def as_object(text):
    """An ad as `-json` prints it."""
    members = {}
    for line in filter(None, text.splitlines()):
        name, value = line.split(" = ", 1)
        try:
            members[name] = json.loads(value)
        except ValueError:
            members[name] = f"/Expr({value})/"
    return members


@in_sqlite
def test_every_form_of_the_history_reads_alike(books, bring):
    ads, lines = [], []
    for line in SAMPLE.splitlines(keepends=True):
        if not line.startswith("***"):
            lines.append(line)
            continue
        if "SPAWN" not in line:  # `condor_history` leaves those out.
            ads.append("".join(lines))
        lines = []
    upper_names = (line.partition(" = ") for line in "\n".join(ads).splitlines())
    forms = {
        "-long": "-- Schedd: ap1\n" + "\n".join(reversed(ads)),
        "-json": json.dumps(list(map(as_object, ads)), indent=1).replace("/", "\\/"),
        "-jsonl": "\n".join(json.dumps(as_object(text)) for text in ads),
        "capitals": "\n".join(name.upper() + sign + value for name, sign, value in upper_names),
    }
    bring(SAMPLE)
    expected = books.records()
    for name, text in forms.items():
        books.reset()
        done = bring(text)
        assert (done.format, done.rejected, books.records()) == ("htcondor", 0, expected), name
    books.reset()
    for text in ads:  # As files of one job each.
        bring(text)
    assert books.records() == expected


def simulated_job(dice, cluster):
    """A job's last ad, the epoch of each of its runs, and what those come to."""
    cpus, now = dice.randrange(1, 9), MIDNIGHT
    values = {"RequestCpus": cpus, "CompletionDate": None, "JobStatus": 2}
    epochs, seconds = [], Counter()
    count = dice.randrange(1, 6)
    for number in range(1, count + 1):
        wait, length = dice.randrange(1, 3000), dice.randrange(100, 3000)
        start, suspended = now + wait, dice.choice([0, 50])
        now = start + length
        values |= {
            "JobStartDate": values.get("JobStartDate", start),
            "JobLastStartDate": values.get("JobCurrentStartDate"),
            "JobCurrentStartDate": start,
            "NumShadowStarts": number,
            "RemoteWallClockTime": seconds["held"],
            "CumulativeSuspensionTime": seconds["suspended"] + suspended,
        }
        values |= {"ExitCode": 0} if number == count else {"LastVacateTime": now}
        epochs.append(
            ad(cluster, **values, UncommittedSuspensionTime=suspended, EpochWriteDate=now)
        )
        values["LastRemoteWallClockTime"] = length
        seconds.update(held=length, suspended=suspended, waited=wait)
    values |= {
        "JobStatus": 4,
        "CompletionDate": now,
        "RemoteWallClockTime": seconds["held"],
        "CommittedSuspensionTime": suspended,
    }
    totals = Counter(
        cpu=cpus * (seconds["held"] - seconds["suspended"]),
        node=seconds["held"],
        waited=seconds["waited"],
        runs=count,
    )
    return ad(cluster, **values), epochs, totals


def simulated_pool(seed):
    dice = Random(seed)
    history, epochs, totals = [], [], Counter()
    for cluster in range(1, 41):
        last_ad, runs, of_job = simulated_job(dice, cluster)
        history.append(last_ad)
        epochs += runs
        totals += of_job
    dice.shuffle(epochs)
    return "".join(history), epochs, totals


@pytest.mark.parametrize(
    ("books", "share_of_epochs"),
    [("sqlite", 0), ("sqlite", 0.5), ("sqlite", 1), ("postgresql", 0.5)],
    indirect=["books"],
)
def test_no_run_is_lost_or_doubled_whichever_epochs_come_in_any_order(
    books, bring, share_of_epochs
):
    history, epochs, totals = simulated_pool(seed=1)
    epochs = epochs[: int(len(epochs) * share_of_epochs)]
    early, late = "".join(epochs[::2]), "".join(epochs[1::2])
    outcomes = []
    for files in (
        [history, early, late],
        [late, history, early, history],
        [early + late + history],
    ):
        books.reset()
        for text in filter(None, files):
            done = bring(text)
            assert (done.rejected, done.warnings) == (0, ())
        outcomes.append(books.records())
    assert outcomes[0] == outcomes[1] == outcomes[2]
    used = books.used(*DAY)
    assert (used["cpu"], used["node"]) == (totals["cpu"], totals["node"])
    waited = books.one("SELECT sum(wait_seconds) FROM queue_daily")
    assert waited == totals["waited"] if share_of_epochs == 1 else waited < totals["waited"]


@in_sqlite
def test_the_epoch_history_alone_gives_each_run(books, bring):
    _history, epochs, totals = simulated_pool(seed=2)
    assert bring("".join(epochs)).new == totals["runs"]
    assert books.used(*DAY)["cpu"] == totals["cpu"]
    assert books.one("SELECT sum(wait_seconds) FROM queue_daily") == totals["waited"]
    assert dict(books.sql("SELECT outcome, count(*) FROM allocations GROUP BY 1")) == {
        "completed": 40,
        "requeued": totals["runs"] - 40,
    }


@in_sqlite
def test_an_epoch_of_an_older_release_ends_at_its_banner_and_has_its_own_size(books, bring):
    run = ad(JobStatus=2, CompletionDate=None, CpusProvisioned=8).rstrip()
    banner = f'*** ClusterId=1 ProcId=0 RunInstanceId=0 Owner="ada" CurrentTime={unix("01:10")}'
    bring(f"{run}\n{banner}\n")
    last = {"JobCurrentStartDate": unix("01:30"), "RemoteWallClockTime": 2400, "NumShadowStarts": 2}
    bring(ad(**last))
    assert books.used(*DAY)["cpu"] == 8 * 600 + 2 * 1800


REMOVED = {"JobStatus": 3, "CompletionDate": 0, "EnteredCurrentStatus": unix("09:00")}
ENDINGS = {
    "removed as it ran": (REMOVED | {"LastJobStatus": 2}, HOUR, ["cancelled"]),
    "removed after it completed": ({"JobStatus": 3, "LastJobStatus": 4}, HOUR, ["completed"]),
    "held at once, and removed later": (
        REMOVED | {"LastJobStatus": 5, "RemoteWallClockTime": "0.0"},
        0,
        ["requeued", "cancelled"],
    ),
    "held for its duration": (
        REMOVED | {"LastJobStatus": 5, "HoldReasonCode": 46},
        HOUR,
        ["timeout", "cancelled"],
    ),
    "removed before its time was added up": (
        REMOVED | {"LastJobStatus": 2, "RemoteWallClockTime": "0.0"},
        8 * HOUR,
        ["cancelled"],
    ),
    "removed in suspension": (
        REMOVED | {"LastJobStatus": 7, "LastSuspensionTime": unix("01:45")},
        2700,
        ["cancelled"],
    ),
    "killed": ({"ExitBySignal": "TRUE"}, HOUR, ["failed"]),
    "with its own code for success": (
        {"ExitCode": 3, "JobSuccessExitCode": 3},
        HOUR,
        ["completed"],
    ),
}


@in_sqlite
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_job_is_billed_only_while_it_ran(books, bring, ending):
    changes, seconds, outcomes = ENDINGS[ending]
    assert bring(ad(**changes)).warnings == ()
    assert books.used(*DAY).get("cpu", 0) == 2 * seconds
    assert [row.outcome for row in of_task(books, "1.0", "outcome")] == outcomes


@in_sqlite
def test_only_expressions_of_constants_are_worked_out(books, bring):
    mebibytes = {
        "2 * 1024": 2048,
        "(MY.requestcpus + 1) * 512 - 512": 1024,
        "1024 + -7 / 2 * 128": 1024 - 3 * 128,
        "1.536E+03": 1536,
        "ifthenelse(MemoryUsage =!= undefined,MemoryUsage,1)": None,
        "MemoryUsage * 2": None,
        "RequestMemory + 1": None,
        "1024 / 0": None,
        "2 ** 8": None,
        "(" * 5000 + "1" + ")" * 5000: None,
        '"2GB"': None,
        "-1": None,
    }
    ads = (
        ad(cluster, RequestMemory=expression, MemoryUsage=100)
        for cluster, expression in enumerate(mebibytes)
    )
    [warning] = bring("".join(ads)).warnings
    assert "RequestMemory cannot be worked out afterwards, so that it is not counted: 8." in warning
    for cluster, expected in enumerate(mebibytes.values()):
        [row] = of_task(books, f"{cluster}.0", "resources")
        assert json.loads(row.resources).get("memory") == (expected and expected / 1024)


@in_sqlite
@pytest.mark.parametrize(
    ("changes", "warning", "cpu_seconds"),
    [
        ({"RequestCpus": "TARGET.Cpus"}, "how many CPUs they held, and which count 1", HOUR),
        ({"JobStartDate": None, "JobCurrentStartDate": None}, "have no start", 2 * HOUR),
        ({"JobStartDate": unix("00:10"), "RemoteWallClockTime": None}, "their last run", 2 * HOUR),
        ({"CompletionDate": None, "RemoteWallClockTime": None}, "for how long", 0),
        (
            {"JobStartDate": None, "JobCurrentStartDate": None, "RemoteWallClockTime": 0},
            "no sign of having run",
            0,
        ),
        ({"RemoteUserCpu": "1e30"}, "cpu_seconds is no number or is out of range", 2 * HOUR),
        ({"ResidentSetSize": -5}, "peak_memory is no number", 2 * HOUR),
        ({"RequestGPUs": 1, "GPUsAverageUsage": 7}, "gpu_utilisation is no number", 2 * HOUR),
    ],
)
def test_what_cannot_be_counted_gets_a_warning(books, bring, changes, warning, cpu_seconds):
    done = bring(ad(**changes))
    assert (done.rejected, [warning in told for told in done.warnings]) == (0, [True])
    assert books.used(*DAY).get("cpu", 0) == cpu_seconds


@in_sqlite
def test_an_accounting_group_is_told_from_its_user(books, bring):
    projects = [
        ({"AccountingGroup": '"group_a.sub.j.doe"', "Owner": '"j.doe"'}, "group_a.sub"),
        ({"AccountingGroup": '"group_a.pilot"'}, "group_a"),
        ({"AccountingGroup": '"group_a"', "ProjectName": '"other"'}, "group_a"),
        ({"AccountingGroup": '"bo"', "AcctGroupUser": '"bo"'}, None),
        ({"ProjectName": r'"a \"b\" \c"'}, r'a "b" \c'),
    ]
    bring("".join(ad(cluster, **names) for cluster, (names, _) in enumerate(projects)))
    found = books.sql("SELECT project FROM allocations ORDER BY task_id")
    assert found == [(project,) for _, project in projects]


@in_sqlite
def test_a_repeated_attribute_has_its_last_value_and_a_reused_number_is_another_job(books, bring):
    repeated = "RemoteWallClockTime = 0.000000\nJobStatus = 1\n" + ad()
    assert bring(repeated + ad(GlobalJobId='"ap2#1.0#1"')).new == 2
    assert books.used(*DAY)["cpu"] == 4 * HOUR


@in_sqlite
@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (ad(GlobalJobId=None), "it has no GlobalJobId"),
        (ad(JobStatus=None), "it has no JobStatus"),
        (ad(QDate='"today"'), "QDate is '\"today\"', which is not a number"),
        (ad(JobCurrentStartDate=17), "JobCurrentStartDate is no Unix time"),
        (ad(RemoteWallClockTime=10**9), "reach into the future"),
        (ad(JobUniverse=11), "MaxHosts"),
        (ad(EpochWriteDate=MIDNIGHT), "an EpochWriteDate after that"),
        (ad().replace("RequestCpus =", "Request Cpus"), "line 23 of its ad is no attribute"),
        (ad().rstrip() + "\n" + ad(3), "several ads run together"),
        (ad()[:-3], "it is cut short"),
        ("$ condor_history -long\n", "it is no attribute of an ad"),
    ],
    ids=range(11),
)
def test_a_faulty_ad_is_rejected_with_its_line_and_cause(books, bring, faulty, reason):
    told = []
    done = bring(ad(2)[:-1] + BANNER + faulty, on_reject=told.append)
    assert (done.new, [(row.line, reason in row.reason) for row in told]) == (1, [(13, True)])


@in_sqlite
def test_an_endless_ad_is_refused_and_all_runs_before_it_are_kept(books, bring):
    three_runs = ad(JobStartDate=unix("00:10"), RemoteWallClockTime=4000, NumShadowStarts=3)
    with pytest.raises(LedgerError, match="line 14: an object is over 16,000,000 characters"):
        bring(three_runs + f'Env = "{"x" * 900_000}"\n' * 18)
    assert books.used(*DAY)["cpu"] == 2 * 4000


@in_sqlite
def test_a_table_that_has_htcondors_names_is_still_a_table(bring):
    row = {"GlobalJobId": "ap#1.0#1", "start_time": MIDNIGHT, "end_time": MIDNIGHT + 60}
    assert bring(json.dumps(row | {"allocation_id": "a"})).format == "jsonl"
    assert bring(json.dumps(row), mapping={"allocation_id": "GlobalJobId"}).format == "jsonl"
