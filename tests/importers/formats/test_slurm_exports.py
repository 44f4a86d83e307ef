"""Real output of sacct, against the figures of sreport, Open XDMoD and the data's notes."""

import csv
from collections import Counter
from itertools import permutations

import pytest

from accounting import InputError
from support.books import at, shared

DAYS = "2026-03-10", "2026-03-11"
AS_OF = at("2026-03-11 01:00")
WHOLE = ["sacct-epoch.txt", "sacct-P.txt", "sacct-X.txt", "sacct-trailing-pipe.txt", "sacct.json"]
SREPORT_COLUMNS = "Cluster", "Account", "Login", "Proper Name", "TRES Name", "Used"
XDMOD = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
    "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
FOX = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,"
    "ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,"
    "Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)


def sreport():
    """sreport's figures by day, user and resource, corrected where the ledger means to differ."""
    figures = Counter()
    for number, day in enumerate(DAYS, 1):
        for line in shared(f"slurm/sreport-day{number}.txt").read_text().splitlines()[5:]:
            cells = dict(zip(SREPORT_COLUMNS, line.split("|"), strict=True))
            user, used = cells["Login"], cells["Used"]
            name = cells["TRES Name"].removeprefix("gres/").replace("mem", "memory")
            if user and int(used):
                figures[day, user, name] += int(used) / (1024 if name == "memory" else 1)
    figures[DAYS[0], "bob", "cpu"], figures[DAYS[1], "bob", "cpu"] = 250 + 2 / 3, 24 + 1 / 3
    figures[DAYS[1], "gwen", "cpu"], figures[DAYS[1], "gwen", "memory"] = 87, 3_706_880 / 1024
    figures[DAYS[1], "gwen", "billing"] -= 2 * 9  # The overlap of the resized job's two rows.
    return dict(figures)


def used(books):
    return books.used(*DAYS, "date, username, resource", "resource NOT IN ('slots', 'node')")


def without_measurements(books):
    blank = dict.fromkeys(("cpu_seconds_used", "peak_memory", "time_limit_seconds"))
    allocations, stats = books.records()
    return [allocation._replace(**blank) for allocation in allocations], stats


@pytest.mark.parametrize("name", [*WHOLE, "sacct-X-by-id.txt", "sacct-ALL.txt"])
def test_usage_is_sreports_and_waits_are_the_notes(books, bring, name):
    done = bring(shared(f"slurm/{name}"))
    assert (done.format, done.sources, done.rejected, done.as_of) == ("sacct", ("lab",), 0, AS_OF)
    assert used(books) == pytest.approx(sreport())
    waits = "SELECT date, username, sum(waits), sum(wait_seconds) FROM queue_daily WHERE waits > 0"
    assert books.sql(f"{waits} GROUP BY 1, 2 ORDER BY 1, 2") == [
        (DAYS[0], "alice", 5, 18),
        (DAYS[0], "bob", 6, 15),
        (DAYS[0], "carol", 6, 82),
        (DAYS[1], "alice", 5, 95),
        (DAYS[1], "bob", 1, 0),
        (DAYS[1], "carol", 2, 141),
        (DAYS[1], "gwen", 3, 0),
    ]


def test_every_way_of_printing_gives_the_same_records(books, bring):
    bring(shared(f"slurm/{WHOLE[0]}"))
    first = books.records()
    for name in WHOLE[1:-1]:
        done = bring(shared(f"slurm/{name}"))
        assert (done.new, done.updated, books.records()) == (0, 0, first), name
    before = without_measurements(books)
    assert bring(shared("slurm/sacct.json")).new == 0  # Only the JSON has measurements.
    assert without_measurements(books) == before
    assert bring(shared("slurm/sacct-P.txt")).skipped_by_rule == {"job steps": 30}
    assert books.one("SELECT count(*) FROM allocations WHERE task_id = '7'") == 2
    assert books.one("SELECT name FROM allocations WHERE task_id = '13'") == "fails|exit 3"
    pending = "SELECT task_id FROM allocations WHERE start_time IS NULL AND outcome IS NULL"
    assert sorted(books.sql(pending)) == [("33",), *((f"35_{n}",) for n in range(5))]


def test_truncated_windows_add_up_to_whole_jobs_in_any_order(books, bring):
    days = [shared(f"slurm/sacct-X-truncated-day{n}.txt") for n in (1, 2)]
    whole = shared("slurm/sacct-X.txt")
    bring(whole)
    expected = books.records()
    for files in (*permutations(days), *permutations([*days, whole])):
        books.reset()
        for file in files:
            bring(file)
        assert books.records() == expected
        # As the notes say, -T shows the job that is still suspended as if it had been running.
        found, wanted = used(books), sreport()
        del found[DAYS[1], "gwen", "cpu"], wanted[DAYS[1], "gwen", "cpu"]
        assert found == pytest.approx(wanted)


def test_an_export_without_duplicates_lacks_only_the_first_run(books, bring):
    bring(shared("slurm/sacct-X-no-duplicates.txt"))
    assert books.used(*DAYS, "username", "resource = 'cpu'")["bob"] == pytest.approx(275 - 42)


@pytest.mark.parametrize(
    ("name", "cause"), [("table", "cut .*AllocTRES"), ("default", "Start, End, User")]
)
def test_a_file_that_cannot_give_totals_is_refused(books, bring, name, cause):
    with pytest.raises(InputError, match=f"{cause}.*sacct --allusers --duplicates"):
        bring(shared(f"slurm/sacct-{name}.txt"))
    assert books.records() == [[], []]


def test_all_of_open_xdmods_daily_figures(books, bring):
    bring(shared("data/sacct/xdmod-phillips.log"), columns=XDMOD.split(","))
    usage = books.used("2016-12-20", "2017-01-03", "date, resource")
    waits = books.sql("SELECT date, sum(wait_seconds), sum(waits) FROM queue_daily GROUP BY 1")
    waits = {day: (seconds / 3600, number) for day, seconds, number in waits}
    with shared("data/sacct/xdmod-phillips.daily.csv").open() as file:
        _, *rows = csv.reader(file)
    assert len(rows) == len({day for day, _ in usage}) == 11
    for day, *theirs in rows:
        ours = [usage.get((day, resource), 0) / 3600 for resource in ("cpu", "gpu")]
        ours += waits.get(day, (0, 0))
        assert list(map(float, ours)) == pytest.approx(list(map(float, theirs)), abs=0.00005), day
    totals = books.used("2016-12-20", "2017-01-03")
    assert (totals["cpu"], totals["gpu"]) == (42_364_758, 1_824_886)
    queue = "SELECT sum(waits), sum(wait_seconds), sum(abandoned) FROM queue_daily"
    assert books.one(queue) == (4046, 67_787_745, 239)


def test_a_real_export_with_steps_and_running_jobs(books, bring):
    done = bring(shared("data/sacct/fox-sonar.txt"), columns=FOX.split(","), timezone="Europe/Oslo")
    assert (done.skipped, done.rejected, done.as_of) == (179, 0, at("2025-09-26 07:19:11"))
    totals = books.used("2025-08-01", "2025-09-30")
    assert (totals["cpu"], totals["gpu"]) == (2_578_906 + 212_424_618, 110_363 + 3_249_670)
    queue = "SELECT sum(waits), sum(wait_seconds) FROM queue_daily"
    assert books.one(queue) == (55 + 32, 113_336 + 2_902_029)


def recount_of_fox():
    """The CPU seconds and the KiB of the largest step of each job that ran and ended."""

    def seconds(text):
        days, _, clock = text.rpartition("-")
        parts = reversed(clock.split(":"))
        return int(days or 0) * 86400 + sum(float(part) * 60**n for n, part in enumerate(parts))

    cpu, kib = {}, Counter()
    with shared("data/sacct/fox-sonar.txt").open() as file:
        for row in csv.DictReader(file, FOX.split(","), delimiter="|"):
            job, _, step = row["JobID"].partition(".")
            if step:
                size = row["MaxRSS"].lstrip("0") or "0K"
                kib[job] = max(kib[job], round(float(size[:-1]) * 1024 ** "KMG".index(size[-1])))
            elif row["Start"][0].isdigit() and row["End"][0].isdigit():
                cpu[job] = seconds(row["UserCPU"]) + seconds(row["SystemCPU"])
    return cpu, kib


def test_fox_s_ended_jobs_used_a_quarter_of_the_cpu_time_that_they_held(books, bring):
    path = shared("data/sacct/fox-sonar.txt")
    assert bring(path, columns=FOX.split(","), timezone="Europe/Oslo").warnings == ()
    if books.is_sqlite:
        length = "(strftime('%s', end_time) - strftime('%s', start_time))"
    else:
        length = "extract(epoch FROM end_time - start_time)"
    jobs, used, held = books.one(
        f"SELECT count(*), sum(cpu_seconds_used), sum(slots * {length}) FROM allocations"
        " WHERE cpu_seconds_used IS NOT NULL"
    )
    assert (jobs, held, f"{used / float(held):.1%}") == (55, 2_578_906, "25.3%")

    cpu, kib = recount_of_fox()
    measured = books.sql("SELECT * FROM allocations WHERE cpu_seconds_used IS NOT NULL")
    assert {job.task_id: job.cpu_seconds_used for job in measured} == pytest.approx(cpu)
    assert {job.task_id: round((job.peak_memory or 0) * 2**20) for job in measured} == {
        job: kib[job] for job in cpu
    }
    assert books.one("SELECT count(*) FROM allocations WHERE time_limit_seconds IS NULL") == 0


@pytest.mark.parametrize(
    ("release", "cpus", "gpus", "wait", "held"),
    [
        ("21.8.8", 4, 1, 0, 94_363),
        ("22.5.9", 96, 16, 1_579_828, 124_403),
        ("23.2.6", 4, 2, 0, 83_853_331),
        ("23.11.5", 4, 2, 0, 102_228_976),
    ],
)
def test_the_json_of_each_release(bring, release, cpus, gpus, wait, held):
    [job] = bring(shared(f"data/sacct/sarc-slurm-{release}.json"), dry_run=True).examples
    assert (job.slots, job.resources["gpu"]) == (cpus, gpus)
    assert [step.seconds for step in job.steps] == [wait, held]
