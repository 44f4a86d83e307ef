"""Grid Engine's `accounting`: rows composed after accounting(5), and a file that 8.1.9 wrote."""

import json
import re
from random import Random

import pytest

from accounting.errors import InputError
from support.batch_logs import by_task, on_both_databases, sqlite_unless_asked, stored, xdmod_cases
from support.books import ROOT, at, shared

DAY = "2024-03-01", "2024-03-01"
T0 = int(at("00:00").timestamp())
GIB = 2**30
HEADER = "# Version: 8.1.9\n# \n# DO NOT MODIFY THIS FILE MANUALLY!\n# \n"
DEFAULTS = {
    "form": "sge",
    "host": "a",
    "name": "run",
    "account": "sge",
    "project": "NONE",
    "department": "defaultdepartment",
    "submit": 0,
    "start": 100,
    "end": 1100,
    "failed": 0,
    "exit": 0,
    "pe": "NONE",
    "slots": 1,
    "index": 0,
    "category": "NONE",
    "pe_task": "NONE",
    "arid": 0,
    "cpu": "700.000000",
    "largest_kib": 2048,
    "virtual": GIB,
    "resident": 0,
    "deleted_by": "NONE",
    "wallclock": "1000.250000",
}
UNITS_IN_A_SECOND = {"6.1": 1, "sge": 1, "univa": 1000, "json": 10**6}


books = sqlite_unless_asked


def row(job=1, **changes):
    """A line of the file. Its times are seconds from `T0`."""
    fields = DEFAULTS | changes | {"job": job}
    for name in ("submit", "start", "end"):
        seconds, units = fields[name], UNITS_IN_A_SECOND[fields["form"]]
        fields[name] = 0 if seconds is None else T0 * units + round(seconds * units)
    if fields["form"] == "json":
        return json_row(fields)
    text = (
        "all.q:{host}:lab:ada:{name}:{job}:{account}:0:{submit}:{start}:{end}:{failed}:{exit}:1000:"
        "0.1:0.2:{largest_kib}:0:0:0:0:301:0:0:0.000000:8:0:0:0:5:2:{project}:{department}:{pe}:"
        "{slots}:{index}:{cpu}:0.000203:0.000020:{category}:0.000000:{pe_task}:{virtual}"
    )
    if fields["form"] != "6.1":
        text += ":{arid}:0"
    if fields["form"] == "univa":
        text += ":NONE:{deleted_by}:{resident}:0:login:NONE:qsub run.sh:{wallclock}:9:NONE:0:0"
    return text.format(**fields) + "\n"


def json_row(fields):
    """As Open Cluster Scheduler writes it, which leaves out what is not set."""
    names = {"job": "job_number", "index": "task_number", "submit": "submission_time"}
    names |= {"start": "start_time", "end": "end_time", "host": "hostname", "name": "job_name"}
    names |= {"exit": "exit_status", "pe": "granted_pe", "pe_task": "pe_taskid"}
    for same in ("account", "project", "slots", "category", "failed", "arid", "deleted_by"):
        names[same] = same
    written = {names[name]: fields[name] for name in names if fields[name] != "NONE"}
    usage = {"cpu": float(fields["cpu"]), "maxvmem": fields["virtual"], "wallclock": 5.125}
    written["usage"] = {
        "rusage": {"ru_maxrss": fields["largest_kib"]},
        "eusage": usage | {"maxrss": fields["resident"]},
    }
    return json.dumps(written | {"qname": "all.q", "owner": "ada", "group": "lab"}) + "\n"


def jobs(*changes, **common):
    """Jobs numbered from 1, each with some changes."""
    return "".join(row(number, **common | own) for number, own in enumerate(changes, 1))


def column(books, name):
    """A value of each allocation, in the order of their jobs' numbers."""
    rows = by_task(books, T0)
    return [getattr(rows[task], name) for task in sorted(rows, key=int)]


def test_the_small_shared_input_holds_four_slots_for_an_hour(books, bring):
    done = bring(shared("faults/files/format-sge/accounting"))
    assert (done.format, done.new, done.warnings) == ("sge", 1, ())
    assert books.used("2026-03-02", "2026-03-02")["cpu"] == 14400


@pytest.mark.parametrize("form", UNITS_IN_A_SECOND)
def test_every_form_gives_the_same_job(books, bring, form):
    category = "-U staff -l h_rt=3600,h_vmem=2G -pe smp 4"
    done = bring(row(form=form, index=7, slots=4, pe="smp", project="vision", category=category))
    assert (done.format, done.sources, done.rejected, done.warnings) == ("sge", ("sge",), 0, ())
    job = stored(books, T0)[f"1.7@{T0 + 100}"]
    assert (job.task_id, job.parent_id, job.name, job.outcome) == ("1.7", "1", "run", "completed")
    assert (job.username, job.resource_pool, job.project) == ("ada", "all.q", "vision")
    assert (job.request, job.start, job.end, job.nodes) == (0, 100, 1100, ["a"])
    assert (job.cpu_seconds_used, job.peak_memory, job.time_limit_seconds) == (700, 1, 3600)
    assert books.used(*DAY) == {"slots": 4000, "cpu": 4000, "memory": 8000}


def test_a_file_that_changed_its_form_keeps_fractions_of_seconds(books, bring):
    bring(HEADER + jobs({}, {"form": "univa", "end": 1100.125}, {"form": "json", "end": 1100.0625}))
    assert column(books, "end") == [1100, 1100.125, 1100.0625]


def test_each_nesting_of_the_usage_in_json_is_read(books, bring):
    flat = json.loads(row(2, form="json"))
    for group in flat.pop("usage").values():
        flat |= group
    bring(row(form="json").replace('"eusage"', '"usage"') + json.dumps(flat))
    assert column(books, "cpu_seconds_used") == [700, 700]


def test_a_file_with_only_its_header_is_recognised(bring):
    done = bring(HEADER)
    assert (done.format, done.new, done.rejected) == ("sge", 0, 0)


def test_the_account_stands_in_for_the_project_and_the_rest_are_labels(books, bring):
    bring(
        jobs({}, {"account": "grant7"}, {"account": "x", "project": "p", "department": "physics"})
    )
    bring(row(4, arid=12))
    assert column(books, "project") == [None, "grant7", "p", None]
    lab = {"group": "lab"}
    labels = [lab, lab, lab | {"department": "physics"}, lab | {"reservation": "12"}]
    assert column(books, "labels") == labels


def test_colons_inside_fields_shift_nothing(books, bring):
    done = bring(
        jobs(
            {"category": "-l tag=a:b,h_rt=1:00:00"},
            {"category": "-l h_rt=1::,tag=a:1", "form": "univa"},
            {"category": "-l h_rt=3600 -soft -l arch=x:0.0:1.node:0"},  # It mimics a task's row.
            {"name": "step:1", "category": "-l h_rt=3600"},
            {"account": "a:b", "category": "-l h_rt=::3600", "form": "6.1"},
        )
    )
    assert (done.new, done.rejected, done.warnings) == (5, 0, ())
    assert column(books, "time_limit_seconds") == [3600] * 5
    assert column(books, "peak_memory") == [1] * 5
    assert (by_task(books)["4"].name, by_task(books)["5"].project) == ("step:1", "a:b")


CATEGORIES = {  # For four slots.
    "-": {},
    "-l h_vmem=1G": {"memory": 4},
    "-l h_vmem=8G,mem_free=512M": {"memory": 2},
    "-l m_mem_free=1.500G,gpu=2": {"memory": 6, "gpu": 2},
    "-l mem_free=1g": {"memory": pytest.approx(4e9 / GIB)},
    "-l mem_free=0,h_vmem=1073741824": {"memory": 4},
    "-l h_vmem=INFINITY,gpu=false,num_proc=64": {},
    "-l gpus=1(gpu0) -soft -q x -l mem_free=1G": {"gpu": 1},
    "-scope global -soft -l gpu=8 -scope master -hard -l h_vmem=4G -scope slave -hard "
    "-l h_vmem=1G,gpu=1": {"memory": 7, "gpu": 3},
}


def test_memory_counts_for_each_slot_and_gpus_for_the_job(books, bring):
    done = bring(jobs(*({"category": category} for category in CATEGORIES), slots=4))
    assert column(books, "resources") == [{"cpu": 4, **amounts} for amounts in CATEGORIES.values()]
    assert (done.warnings, "several slots: 3" in done.notes[0]) == ((), True)


def test_a_bad_request_or_measurement_costs_a_job_nothing_else(books, bring):
    done = bring(
        row(1, category="-l h_vmem=lots,gpu=true,h_rt=soon")
        + row(2, category="-l h_vmem=99999999999T", cpu="nan", virtual="-5")
        + row(3, cpu="1e300")
    )
    assert [re.search(r"(\S+) (?:cannot|is no)", warning)[1] for warning in done.warnings] == [
        *("memory", "GPUs", "time", "cpu_seconds", "peak_memory")
    ]
    assert column(books, "cpu_seconds_used") == [700, None, None]
    assert column(books, "peak_memory") == [1, None, 1]
    assert books.used(*DAY) == {"slots": 3000, "cpu": 3000}


def test_peak_memory_is_resident_where_that_is_logged(books, bring):
    bring(
        jobs(
            {"form": "univa", "resident": GIB // 4},
            {"form": "json", "resident": GIB // 4},
            {"form": "univa"},
            {"virtual": 0, "largest_kib": 2**19},
            {"virtual": 0, "largest_kib": 0, "cpu": "0.000000", "failed": 100},
        )
    )
    assert column(books, "peak_memory") == [0.25, 0.25, 1, 0.5, None]
    assert column(books, "cpu_seconds_used") == [700, 700, 700, 700, None]


def test_univas_time_in_suspension_comes_off_the_cpus_only(books, bring):
    bring(row(form="univa", wallclock="600.000", slots=2, category="-l gpu=1"))
    assert books.used(*DAY) == {"slots": 1200, "cpu": 1200, "gpu": 1000}


OUTCOMES = [
    ({"exit": 3}, "failed"),
    ({"failed": 24}, "requeued"),
    ({"failed": 25, "exit": 99}, "requeued"),
    ({"failed": 37, "exit": 137, "category": "-l h_rt=1000"}, "timeout"),
    ({"failed": 37, "exit": 137, "category": "-l h_rt=5000"}, "failed"),
    ({"failed": 100, "exit": 137}, "failed"),
    ({"failed": 100, "exit": 137, "form": "univa", "deleted_by": "ada@login"}, "cancelled"),
    ({"failed": 100, "exit": 137, "form": "json", "deleted_by": "ada@login"}, "cancelled"),
]


def test_the_outcome_follows_from_the_codes(books, bring):
    bring(jobs(*(changes for changes, _ in OUTCOMES)))
    assert column(books, "outcome") == [outcome for _, outcome in OUTCOMES]


def test_a_failed_attempt_to_start_adds_no_wait_and_a_lost_run_is_warned_of(books, bring):
    failed = row(start=None, end=None, failed=26)
    done = bring(failed + failed + row())
    assert (done.new, done.skipped, done.warnings) == (1, 2, ())
    done = bring(row(2, submit=None, start=None, end=None, failed=25) + row(2))
    assert "without their times" in done.warnings[0]
    assert column(books, "request") == [0, 0]


def test_a_hosts_clock_that_lags_gives_no_backward_wait(books, bring):
    bring(jobs({"submit": 102}, {"submit": 1000}, {"submit": None}))
    assert column(books, "request") == [100, None, None]
    assert books.used(*DAY)["cpu"] == 3000


PARALLEL = {"pe": "mpi", "slots": 8}
TWO_RUNS = [
    row(pe_task="1.b", host="b", submit=None, start=101, end=1099, cpu="2000", **PARALLEL),
    row(pe_task="1.c", host="c", submit=101, start=101, end=600, cpu="300", **PARALLEL),
    row(pe_task="2.c", host="c", submit=600, start=600, end=1099, cpu="40", **PARALLEL),
    row(cpu="5", failed=25, **PARALLEL),
    row(pe_task="1.d", host="d", start=1108, end=1190, cpu="100", **PARALLEL),  # Its clock lags.
    row(submit=1100, start=1110, end=1200, cpu="1", **PARALLEL),
]


def test_parallel_tasks_add_their_use_and_hosts_to_their_own_run_and_no_hold(books, bring):
    done = bring("".join(TWO_RUNS))
    assert (done.new, done.skipped, done.notes, done.warnings) == (2, 4, (), ())
    first, second = sorted(stored(books, T0).values(), key=lambda run: run.start)
    # Two of the first run's three tasks followed each other, so their memory does not add up.
    assert (first.cpu_seconds_used, first.peak_memory, first.nodes) == (2345, 3, ["a", "b", "c"])
    assert (second.cpu_seconds_used, second.peak_memory, second.nodes) == (101, 2, ["a", "d"])
    assert (first.task_id, second.task_id, second.request) == ("1", "1", 1100)
    assert books.used(*DAY)["cpu"] == 8 * 1090


def test_tasks_are_not_given_to_another_job_with_their_number(books, bring):
    other = row(submit=9000, start=9000, end=9100, cpu="1", **PARALLEL)
    done = bring(TWO_RUNS[0] + other + row(index=2, cpu="1", **PARALLEL))
    assert "own row is imported: 1" in done.notes[0]
    assert [run.cpu_seconds_used for run in stored(books).values()] == [1, 1]


@on_both_databases
def test_the_order_and_the_pieces_of_a_file_do_not_matter(books, bring):
    bring("".join(TWO_RUNS))
    whole = books.records()
    again = bring("".join(TWO_RUNS))
    assert (again.new, again.updated, books.records()) == (0, 0, whole)
    bring(TWO_RUNS[3], as_of=at("12:00"))
    assert books.records() == whole
    for lines in (TWO_RUNS, TWO_RUNS[::-1]):
        books.reset()
        for line in lines:
            bring(line)
        assert books.records() == whole


def test_many_batches_of_shuffled_parallel_jobs_give_each_its_own_sum(books, bring, monkeypatch):
    monkeypatch.setattr("accounting.importers.formats.gridengine.parallel._MAX_UNCHECKED", 7)
    dice, lines, expected = Random(5), [], []
    for job in range(1, 21):
        seconds = [dice.randrange(1000) for _ in range(dice.randrange(1, 5))]
        expected.append(sum(seconds))
        lines.append(row(job, cpu=seconds.pop(), **PARALLEL))
        for number, cpu in enumerate(seconds, 1):
            lines.append(row(job, cpu=cpu, pe_task=f"{number}.a", **PARALLEL))
    dice.shuffle(lines)
    assert bring("".join(lines)).notes == ()
    assert column(books, "cpu_seconds_used") == expected


def test_a_row_that_was_copied_half_written_is_corrected_by_the_whole_one(books, bring):
    for text in (row()[:-8], row(), row()[:-8]):
        bring(text)
    assert column(books, "peak_memory") == [1]


FAULTS = {
    "and this has 12": ":".join(row().split(":")[:12]) + "\n",
    "its job_number is 'one'": row("one"),
    "its slots is 'many'": row(slots="many"),
    "its slots is negative": row(slots=-1),
    "its start_time is 5,": row(start=5 - T0),
    "ends before it starts": row(end=50),
    "cannot be told from the colons": row(name="a:7", account="b"),
    "its pe_taskid is '?'": row(pe_task="?"),
    "two rows on one line": row().rstrip() + row(2),
    "not a JSON object": row(form="json")[:50] + "\n",
    "it has no owner": row(form="json").replace('"ada"', "null"),
    "has 300 characters": row(pe_task="1.a", host="a" * 300),
}


def test_a_bad_row_is_rejected_with_its_line_and_cause_and_the_others_load(bring):
    told = []
    text = "".join(fault + row(job) for job, fault in enumerate(FAULTS.values(), 100))
    assert bring(text, on_reject=told.append).new == len(FAULTS)
    assert [bad.line for bad in told] == list(range(1, 2 * len(FAULTS), 2))
    for cause, bad in zip(FAULTS, told, strict=True):
        assert cause in bad.reason


def test_the_reporting_file_is_refused(bring):
    as_json = f'{{"time":{T0},"type":"acct",' + row(form="json")[1:]
    for text in (f"{T0}:acct:{row()}", as_json):
        with pytest.raises(InputError, match="Import the file `accounting`"):
            bring(HEADER + text)


def test_the_composed_sample_loads_whole(bring):
    done = bring(ROOT / "tests/samples/sge.txt")
    assert (done.format, done.new, done.skipped, done.rejected) == ("sge", 10, 5, 0)


def test_a_file_that_grid_engine_wrote_agrees_with_its_qacct(books, bring):
    done = bring(ROOT / "tests/samples/sge-8.1.9.txt")
    assert (done.new, done.skipped, done.rejected) == (20, 6, 0)
    runs = stored(books).values()
    # `qacct -o` gave a CPU of 2.451 and a WALLCLOCK of 57, of which 11 are of parallel tasks.
    assert sum(run.cpu_seconds_used for run in runs) == pytest.approx(2.451, abs=0.0005)
    assert sum(run.end - run.start for run in runs) == 57 - 11
    in_order = sorted(runs, key=lambda run: run.start)
    outcomes = {
        name: [run.outcome for run in in_order if run.name == name]
        for name in ("array", "again", "paragain", "overtime", "colon")
    }
    assert outcomes == {
        "array": ["completed"] * 3,
        "again": ["requeued", "completed"],
        "paragain": ["requeued", "completed"],
        "overtime": ["timeout"],
        "colon": ["failed"],
    }
    books.ledger.aggregate_day()
    assert not books.ledger.verify().findings


@pytest.mark.parametrize("shredder", ["sge", "uge"])
def test_xdmods_samples_give_the_values_that_it_parses(books, bring, shredder):
    for line, theirs in xdmod_cases(shredder, "accounting-logs"):
        books.reset()  # Its lines repeat one job.
        assert bring(line).warnings == ()
        [ours] = stored(books).values()
        assert (ours.task_id, theirs["task_number"]) == (theirs["job_number"], "0")
        assert ours.name == theirs["job_name"]
        assert ours.username == theirs["owner"]
        assert ours.labels["group"] == theirs["groupname"]
        assert ours.labels.get("department", "defaultdepartment") == theirs["department"]
        assert ours.resource_pool == theirs["qname"]
        assert (ours.project or "NONE") == theirs["project"]
        assert ours.nodes == [theirs["hostname"]]
        assert int(ours.request) == int(theirs["submission_time"])  # It drops milliseconds.
        assert int(ours.start) == int(theirs["start_time"])
        assert int(ours.end) == int(theirs["end_time"])
        assert ours.end - ours.start == pytest.approx(float(theirs["ru_wallclock"]), abs=1e-5)
        assert ours.resources["cpu"] == int(theirs["slots"])
        assert ours.resources.get("gpu", 0) == int(theirs.get("resource_list_gpu", 0))
        assert (ours.outcome == "completed") == (theirs["failed"] == theirs["exit_status"] == "0")
        assert ours.cpu_seconds_used == float(theirs["cpu"])
        assert (ours.time_limit_seconds or 0) == int(theirs.get("resource_list_h_rt", 0))
        if "m_mem_free" not in line:  # XDMoD reads neither that nor Univa's `maxrss`.
            assert ours.resources.get("memory", 0) * 2**20 == theirs.get(
                "resource_list_mem_free", 0
            )
            assert ours.peak_memory * GIB == pytest.approx(float(theirs["maxvmem"]), abs=1)
