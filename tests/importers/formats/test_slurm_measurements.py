"""Measured use from sacct: seff's definitions on composed jobs, and real exports recounted."""

import base64
import gzip
import json
import random
import tracemalloc
from dataclasses import dataclass, field, replace
from itertools import permutations

import pytest

from accounting import InputError
from accounting.importers.formats.sacct import steps as step_finding
from accounting.importers.formats.sacct.columns import RECOMMENDED_COMMAND
from support.books import ROOT, at, shared

TEN = int(at("10:00:01").timestamp())
MIB, GIB = 2**20, 2**30
COLUMNS = RECOMMENDED_COMMAND.partition("--format=")[2].split(",")
MEASURED = "cpu_seconds_used, peak_memory, gpu_utilisation, energy_joules, time_limit_seconds"
UNKNOWN = (None,) * 5


@pytest.fixture
def books(sqlite_books):
    """What a file says does not depend on the database."""
    return sqlite_books


@dataclass
class Step:
    """A step to print. Each task has its own peak of memory, in MiB."""

    id: str
    user: float = 0
    system: float = 0
    tasks: tuple = ()
    delay: int = 0  # From its job's start to its own.


@dataclass
class Job:
    """A job to print with its steps. Its times are seconds after `TEN`."""

    id: str = "1"
    steps: list = field(default_factory=list)
    state: str = "COMPLETED"
    submit: int = 0
    start: int = 10
    end: int | None = 1010
    minutes: int = 30
    comment: str = ""
    name: str = "train"

    def rows(self):
        """Its own row and its steps', each by column."""
        end = "Unknown" if self.end is None else TEN + self.end
        common = {"Cluster": "east", "Account": "lab", "State": self.state, "End": end}
        common["JobIDRaw"] = self.id
        common |= {"AllocTRES": "cpu=8,mem=16384M", "Suspended": "00:00:00"}
        common["ElapsedRaw"] = (self.end or 5000) - self.start
        submit = TEN + self.submit
        own = {"JobID": self.id, "User": "ada", "Submit": submit, "Eligible": submit}
        own |= {"Start": TEN + self.start, "TimelimitRaw": self.minutes, "Reason": "None"}
        own |= {"AdminComment": self.comment, "JobName": self.name, "NodeList": "n[1,3]"}
        yield common | own | cpu_cells(self.steps)
        for step in self.steps:
            start = TEN + self.start + step.delay
            cells = {"JobID": f"{self.id}.{step.id}", "JobName": step.id, "ConsumedEnergyRaw": 0}
            cells |= {"Submit": start, "Eligible": start, "Start": start}
            if step.tasks:
                cells["MaxRSS"] = max(step.tasks) * MIB
                cells["TRESUsageInTot"] = (
                    f"cpu=00:00:01,energy=0,gres/gpumem={90 * GIB},gres/gpuutil=100,"
                    f"mem={sum(step.tasks) * MIB},vmem={80 * GIB}"
                )
            yield common | cells | cpu_cells([step])

    def members(self, newer):
        """Its JSON object. An older release gives no CPU time on the job itself."""

        def number(value):
            return {"set": True, "infinite": False, "number": value} if newer else value

        def cpu(steps):
            # Slurm adds seconds and microseconds apart, and carries nothing.
            parts = [part for step in steps for part in (step.user, step.system)]
            micros = sum(round(part % 1 * 1e6) for part in parts)
            return {"total": {"seconds": sum(map(int, parts)), "microseconds": micros}}

        def memory(mib):
            listed = [{"type": "vmem", "count": 80 * GIB}, {"type": "mem", "count": mib * MIB}]
            return listed if mib else []

        steps = [
            {
                "time": cpu([step]),
                "statistics": {"energy": {"consumed": number(0)}},
                "tres": {
                    "requested": {
                        "total": memory(sum(step.tasks)),
                        "max": memory(max(step.tasks, default=0)),
                    },
                    "consumed": {"total": memory(70_000)},
                },
            }
            for step in self.steps
        ]
        times = {"submission": TEN + self.submit, "start": TEN + self.start}
        times |= {"end": TEN + self.end if self.end else 0, "limit": number(self.minutes)}
        times["elapsed"] = (self.end or 5000) - self.start
        return {
            "job_id": self.id,
            "cluster": "east",
            "user": "ada",
            "comment": {"administrator": self.comment},
            "state": {"current": [self.state] if newer else self.state},
            "time": times | cpu(self.steps if newer else []),
            "tres": {"allocated": [{"type": "cpu", "count": 8}, {"type": "mem", "count": 16384}]},
            "steps": steps,
        }


def cpu_cells(steps):
    def spelled(seconds):
        minutes, seconds = divmod(seconds, 60)
        if minutes < 60:
            return f"{minutes:02.0f}:{seconds:06.3f}" if seconds or minutes else "00:00:00"
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:02.0f}"

    user, system = sum(step.user for step in steps), sum(step.system for step in steps)
    times = {"TotalCPU": user + system, "UserCPU": user, "SystemCPU": system}
    return {column: spelled(seconds) for column, seconds in times.items()}


def table(jobs, columns=COLUMNS):
    rows = [row for job in jobs for row in job.rows()]
    return [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]


def parsable(jobs, columns=COLUMNS, delimiter="|"):
    return "".join(delimiter.join(row) + "\n" for row in table(jobs, columns))


def fixed_width(jobs, widest=200):
    rows = table(jobs)
    widths = [min(max(map(len, column)), widest) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def fitted(cell, width):
        return cell.rjust(width) if len(cell) <= width else cell[: width - 1] + "+"

    return "".join(" ".join(map(fitted, row, widths)) + " \n" for row in rows)


def reply(jobs, newer=True):
    return json.dumps({"jobs": [job.members(newer) for job in jobs]})


def without(*names):
    return [column for column in COLUMNS if column not in names]


FORMS = {
    "recommended": parsable,
    "user and system time": lambda jobs: parsable(
        jobs, ["UserCPU", "SystemCPU", *without("TotalCPU")]
    ),
    "fixed width": fixed_width,
    "older JSON": lambda jobs: reply(jobs, newer=False),
    "newer JSON": reply,
}


@pytest.fixture(params=FORMS)
def printed(request):
    return FORMS[request.param]


def measured(books, columns=MEASURED):
    return books.sql(f"SELECT {columns} FROM allocations ORDER BY task_id, start_time")


def one_row(**cells):
    """An export of a job that has ended, with these further columns."""
    cells = {"JobID": 1, "User": "ada", "Submit": TEN, "Start": TEN, "End": TEN + 1000} | cells
    cells.setdefault("AllocTRES", "cpu=2")
    return "|".join(cells) + "\n" + "|".join(map(str, cells.values())) + "\n"


PIPELINE = [
    Step("batch", user=1.5, system=0.75, tasks=(64,)),
    Step("extern", system=0.001, tasks=(0,)),
    Step("0", user=2000.625, system=99.5, tasks=(1024, 1024, 512, 512), delay=5),
    Step("1", user=1000, system=17.624, tasks=(2048,), delay=600),  # It has the largest task.
]


def test_efficiency_on_jobs_with_several_steps_is_as_seff_defines_it(books, bring, printed):
    single = [Step("batch", user=7000, system=200, tasks=(8192,))]
    done = bring(printed([Job("1", PIPELINE), Job("2", single, minutes=2880)]))
    assert (done.new, done.rejected, done.warnings) == (2, 0, ())
    # seff: the steps' CPU time over CPUs x elapsed, and the largest step's total over the memory.
    shares = "cpu_seconds_used / (slots * 1000), peak_memory / 16, time_limit_seconds"
    assert measured(books, shares) == [(3120 / 8000, 3 / 16, 1800), (7200 / 8000, 8 / 16, 172_800)]
    assert measured(books, "gpu_utilisation, energy_joules") == [(None, None)] * 2


def test_max_rss_stands_in_for_the_total_and_the_summary_says_so(books, bring):
    done = bring(parsable([Job(steps=PIPELINE)], without("TRESUsageInTot")))
    assert measured(books, "peak_memory") == [(2,)]
    assert any("only their largest task: 1." in note for note in done.notes)


def test_a_job_row_with_no_cpu_time_gets_the_sum_of_its_steps_each_counted_once(books, bring):
    header, job, *steps = table([Job(steps=PIPELINE)])
    job[header.index("TotalCPU")] = "00:00:00"
    bring("".join("|".join(row) + "\n" for row in (header, job, *steps, *steps)))
    assert measured(books, "cpu_seconds_used") == [(3120,)]


def test_what_slurm_prints_as_zero_is_unknown(books, bring, printed):
    idle = [Step("batch", tasks=(0,)), Step("extern")]
    assert bring(printed([Job("1"), Job("2", idle)])).warnings == ()
    assert measured(books) == [(None, None, None, None, 1800)] * 2


def test_a_running_job_has_only_its_limit_until_an_export_shows_its_end(books, bring, printed):
    running = printed([Job(steps=PIPELINE[2:3], state="RUNNING", end=None)])
    bring(running)
    assert measured(books) == [(None, None, None, None, 1800)]
    bring(printed([Job(steps=PIPELINE, end=6000)]))
    bring(running)
    assert measured(books) == [(3120, 3, None, None, 1800)]


def test_an_export_without_steps_takes_nothing_away_in_any_order(books, bring):
    exports = [(parsable([Job(steps=PIPELINE)]), "11:00"), (parsable([Job()]), "12:00")]
    for order in permutations(exports):
        books.reset()
        for text, moment in order:
            bring(text, as_of=at(moment))
        assert measured(books) == [(3120, 3, None, None, 1800)]


def test_measurements_change_no_hold(books, bring):
    jobs = [Job("1", PIPELINE), Job("2", PIPELINE, state="RUNNING", end=None)]
    bring(parsable(jobs, [*COLUMNS[: COLUMNS.index("TimelimitRaw")], "JobName"]))
    before = books.used("2024-03-01", "2024-03-01"), books.table("task_stats")
    assert measured(books) == [UNKNOWN] * 2
    assert bring(parsable(jobs)).updated == 2
    assert (books.used("2024-03-01", "2024-03-01"), books.table("task_stats")) == before


MIXED = [
    Job("1", [Step("batch", 10, tasks=(4096,))], state="REQUEUED", end=100),
    Job("1", [Step("batch", 20, tasks=(512,)), Step("0", 1, tasks=(1024,), delay=9)], submit=100,
        start=230),
    Job("10_1", [Step("batch", 30, tasks=(256,))]),
    Job("10_10", [Step("batch", 40, tasks=(2048,))]),
    Job("12+0", [Step("batch", 50, tasks=(128,)), Step("0+0", 5, tasks=(512,))]),
    Job("12+1", [Step("0+1", 60, tasks=(3072,))]),
    Job("12+2"),
]  # fmt: skip
ORDERS = {
    "as printed": list,
    "sorted": sorted,
    "reversed": lambda rows: rows[::-1],
    "jobs first": lambda rows: sorted(rows, key=lambda row: "|ada|" not in row),
    "twice and shuffled": lambda rows: random.Random(1).sample(rows * 2, len(rows) * 2),
}


@pytest.mark.parametrize("order", ORDERS)
def test_each_run_task_and_part_gets_its_own_steps_in_any_order_of_rows(books, bring, order):
    header, *rows = parsable(MIXED).splitlines(keepends=True)
    done = bring(header + "".join(ORDERS[order](rows)))
    assert (done.new, done.warnings) == (7, ())
    assert measured(books, "task_id, cpu_seconds_used, peak_memory") == [
        ("1", 10, 4),
        ("1", 21, 1),
        ("10_1", 30, 0.25),
        ("10_10", 40, 2),
        ("12+0", 55, 0.5),
        ("12+1", 60, 3),
        ("12+2", None, None),
    ]


def test_a_step_of_another_cluster_s_job_is_left_out_with_a_warning(books, bring):
    text = parsable([Job(steps=PIPELINE)]).replace("1.0|east", "1.0|west")
    [warning] = bring(text).warnings
    assert warning.startswith("Steps whose job has no row in the file")
    assert warning.endswith(": 1.")
    assert measured(books, "peak_memory") == [(2,)]


def test_too_many_stray_steps_give_no_memory_rather_than_too_little(books, bring, monkeypatch):
    monkeypatch.setattr(step_finding, "MAX_STRAYS", 2)
    header, job, batch, *others = parsable([Job(steps=PIPELINE)]).splitlines(keepends=True)
    [warning] = bring("".join([header, *others, job, batch])).warnings
    assert "steps are not below their jobs" in warning
    assert measured(books, "cpu_seconds_used, peak_memory") == [(3120, None)]


def test_a_job_before_a_fatal_fault_is_kept_without_its_steps(books, bring):
    text = parsable([Job(steps=PIPELINE)]) + "JobID|Account|State\n"
    with pytest.raises(InputError, match="lacks the columns"):
        bring(text)
    assert measured(books, "peak_memory") == [(None,)]


def test_a_resized_job_s_use_is_not_put_on_either_part(books, bring, printed):
    first = Job(steps=PIPELINE, state="RESIZING", end=500)
    second = Job(steps=[Step("2", 5, tasks=(1,), delay=600)], submit=500)
    [warning] = bring(printed([first, second])).warnings
    assert warning.startswith("Rows of resized jobs")
    assert measured(books) == [(None, None, None, None, 1800)] * 2


@pytest.mark.parametrize(
    ("cells", "column", "value"),
    [
        ({"TotalCPU": "5-23:01:30"}, "cpu_seconds_used", 514_890),
        ({"TotalCPU": "14:50.006"}, "cpu_seconds_used", 890.006),
        ({"UserCPU": "14:50.006"}, "cpu_seconds_used", None),
        ({"TotalCPU": "INVALID"}, "cpu_seconds_used", None),
        ({"MaxRSS": "524288K"}, "peak_memory", 0.5),
        ({"MaxRSS": "1.50G"}, "peak_memory", 1.5),
        ({"MaxRSS": f"{GIB}.0"}, "peak_memory", 1),
        ({"TRESUsageInTot": "mem=1,50G,vmem=9G", "MaxRSS": "1G"}, "peak_memory", 1.5),
        ({"TRESUsageInTot": "gres/gpuutil=87"}, "gpu_utilisation", None),
        ({"ConsumedEnergy": "1.50K"}, "energy_joules", 1500),
        ({"ConsumedEnergy": "1.23K", "ConsumedEnergyRaw": 1234}, "energy_joules", 1234),
        ({"AllocTRES": "cpu=2,energy=4321,node=1"}, "energy_joules", 4321),
        ({"ConsumedEnergyRaw": 0}, "energy_joules", None),
        ({"ConsumedEnergyRaw": 2**64 - 2}, "energy_joules", None),
        ({"AllocTRES": "cpu=2,energy=-2"}, "energy_joules", None),
        ({"Timelimit": "1-06:00:00"}, "time_limit_seconds", 108_000),
        ({"Timelimit": "00:10:00"}, "time_limit_seconds", 600),
        ({"TimelimitRaw": "90.0"}, "time_limit_seconds", 5400),
        ({"TimelimitRaw": "UNLIMITED"}, "time_limit_seconds", None),
        ({"Timelimit": "Partition_Limit"}, "time_limit_seconds", None),
        ({"Timelimit": "INVALID"}, "time_limit_seconds", None),
    ],
)
def test_a_cell_is_read_as_sacct_spells_it(books, bring, cells, column, value):
    assert bring(one_row(**cells)).warnings == ()
    assert measured(books, column) == [(value,)]


def test_the_energy_of_steps_that_overlap_is_not_added_up(books, bring):
    steps = "".join(
        f"1.{step}||{TEN}|{TEN}|{TEN + 1000}|{joules}|cpu=2\n"
        for step, joules in (("batch", 400), ("extern", 900), ("0", 850))
    )
    bring(one_row(ConsumedEnergyRaw="") + steps)
    assert measured(books, "energy_joules") == [(900,)]


@pytest.mark.parametrize(
    ("column", "text", "subject"),
    [
        ("TotalCPU", "much", "CPU time"),
        ("TotalCPU", "213503982-14:25:51", "CPU time"),
        ("MaxRSS", "-5K", "peak memory"),
        ("MaxRSS", "9000P", "peak memory"),
        ("TRESUsageInTot", "mem=12+", "peak memory"),
        ("ConsumedEnergyRaw", 2**63, "energy"),
        ("TimelimitRaw", "1,440", "time limit"),
        ("TimelimitRaw", "9" * 5000, "time limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_measurement_is_left_out_and_costs_no_usage(books, bring, column, text, subject):
    [warning] = bring(one_row(**{column: text})).warnings
    assert (
        f"whose {subject} cannot be read, and is left unknown: 1. The first is on line 2" in warning
    )
    assert measured(books) == [UNKNOWN]
    assert books.used("2024-03-01", "2024-03-01")["cpu"] == 2000


def test_json_with_a_bad_step_or_no_limit_keeps_the_job(books, bring):
    job = Job(steps=PIPELINE).members(newer=True)
    job["steps"][0]["tres"] = "none"
    job["time"]["limit"] = {"set": False, "infinite": True, "number": 0}
    job["tres"]["allocated"].append({"type": "energy", "count": 777})
    [warning] = bring({"jobs": [job]}).warnings
    assert "steps.0.tres should be an object" in warning
    assert measured(books) == [(None, None, None, 777, None)]


def test_measurements_that_sacct_cut_short_do_not_refuse_a_fixed_width_file(books, bring):
    done = bring(fixed_width([Job(steps=PIPELINE, comment=summary())], widest=20))
    assert (done.new, measured(books)) == (1, [(3120, 2, None, None, 1800)])
    assert "summary is damaged or cut short" in done.warnings[0]


def packed(data):
    return "JS1:" + base64.b64encode(gzip.compress(data)).decode()


def summary(second_node=None, total_time=1000):
    """Jobstats' summary of a job with three GPUs on two nodes."""
    first = {"cpus": 4, "total_time": 3000.5, "used_memory": 5 * GIB, "total_memory": 8 * GIB}
    second = first | {"total_time": 999.5, "used_memory": GIB, "gpu_utilization": {"0": 0}}
    first["gpu_utilization"] = {"0": 90.5, "3": 59.5}
    nodes = {"n1": first, "n3": second | (second_node or {})}
    return packed(json.dumps({"nodes": nodes, "total_time": total_time, "gpus": 3}).encode())


def test_jobstats_gives_the_gpus_mean_and_what_slurm_lacks(books, bring, printed):
    jobs = [
        Job("1", comment=summary()),
        Job("2", PIPELINE, comment=summary()),
        Job("3", comment=summary({"gpu_utilization": None, "total_time": None})),
        Job("4", comment="JS1:Short"),
        Job("5", comment="JS1:None"),
        Job("6", comment="moved by an administrator"),
    ]
    assert bring(fixed_width(jobs, 999) if printed is fixed_width else printed(jobs)).warnings == ()
    assert measured(books, "cpu_seconds_used, peak_memory, gpu_utilisation") == [
        (4000, 6, 0.5),
        (3120, 3, 0.5),
        (None, 6, None),
        *[(None, None, None)] * 3,
    ]


def test_gpus_that_jobstats_saw_idle_are_zero_and_not_unknown(books, bring):
    idle = {"nodes": {"n1": {"gpu_utilization": {"0": 0}}}}
    bring(one_row(AdminComment=packed(json.dumps(idle).encode())))
    assert measured(books) == [(None, None, 0, None, None)]


@pytest.mark.parametrize(
    ("comment", "cause"),
    [
        (summary()[:-8], "damaged or cut short"),
        ("JS1:AAAA", "damaged or cut short"),
        (summary(total_time=5000), "of a run of 5,000 s, and this one took 1,000 s"),
        (summary({"gpu_utilization": {"0": 250}}), "not as Jobstats writes it"),
        (summary({"total_time": -1}), "not as Jobstats writes it"),
        (packed(b"\xff"), "not as Jobstats writes it"),
        (packed(b'{"x":' + b"[" * 100_000), "not as Jobstats writes it"),
    ],
    ids=["cut", "no gzip", "another run", "over 100%", "negative", "no JSON", "nested"],
)
def test_a_bad_summary_is_left_out_with_its_cause(books, bring, comment, cause):
    [warning] = bring(one_row(TotalCPU="00:01:00", AdminComment=comment)).warnings
    assert cause in warning
    assert measured(books) == [(60, None, None, None, None)]


def test_a_summary_is_unpacked_only_up_to_a_limit(bring):
    text = one_row(AdminComment=packed(b" " * 40_000_000))
    tracemalloc.start()
    try:
        [warning] = bring(text).warnings
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "unpacks to over 2,000,000 bytes" in warning
    assert peak < 20_000_000


@pytest.mark.parametrize("comment", ["", summary(), "note"], ids=["none", "summary", "text"])
def test_no_name_can_move_a_column_of_the_recommended_export(books, bring, comment):
    job = Job(steps=PIPELINE, comment=comment)
    _, other_row, *_ = table([replace(job, start=900, minutes=1, steps=[], comment="")])
    name = "|".join(other_row)
    done = bring(parsable([replace(job, name=name)]))
    assert measured(books, "start_time, cpu_seconds_used, time_limit_seconds, name") == [
        (at("10:00:11"), 3120, 1800, name)
    ]
    assert bool(done.warnings) == (comment == "note")  # Only then is the name in doubt.


def test_a_measurement_that_can_be_read_in_two_ways_is_left_out(books, bring):
    done = bring(one_row(JobName="a|00:01:00", TotalCPU="00:02:00", Comment="b"))
    assert (done.new, measured(books)) == (1, [UNKNOWN])
    assert "a measurement or Eligible cannot be told" in "".join(done.warnings)


def test_commas_as_the_delimiter_do_not_break_up_a_step_s_totals(books, bring):
    bring(parsable([Job(steps=PIPELINE)], delimiter=","))
    assert measured(books) == [(3120, 3, None, None, 1800)]


def test_a_table_with_measurements_is_not_taken_for_sacct_s(bring):
    text = f"job_id,user,start,end,time_limit,max_rss\n1,ada,{TEN},{TEN + 5},60,1G\n"
    with pytest.raises(InputError) as refused:
        bring(text)
    assert "--allusers" not in str(refused.value)


def test_the_documented_export_is_the_one_that_messages_recommend():
    page = (ROOT / "docs/sources/slurm.md").read_text()
    assert f"--format={','.join(COLUMNS)} " in page


def test_a_real_cluster_s_text_and_json_give_the_same_measurements(books, bring):
    bring(shared("slurm/sacct-ALL.txt"))
    from_text = measured(books)
    # Job 2 has three steps, of which one was sampled: mem=3204K in all, and MaxRSS 1644K.
    job = books.one(f"SELECT {MEASURED} FROM allocations WHERE task_id = '2'")
    assert job == (0.087, pytest.approx(3204 / MIB, abs=1e-9), None, None, 600)
    books.reset()
    bring(shared("slurm/sacct.json"))
    for in_json, in_text in zip(measured(books), from_text, strict=True):
        assert in_json[1:] == in_text[1:]
        assert in_json.cpu_seconds_used == pytest.approx(in_text.cpu_seconds_used, abs=0.001)


@pytest.mark.parametrize(
    ("release", "minutes"),
    [("21.8.8", 1440), ("22.5.9", 2880), ("23.2.6", 7200), ("23.11.5", 7200)],
)
def test_the_json_of_each_release_gives_its_limit_and_no_false_zero(books, bring, release, minutes):
    assert bring(shared(f"data/sacct/sarc-slurm-{release}.json")).warnings == ()
    assert measured(books) == [(None, None, None, None, minutes * 60)]
