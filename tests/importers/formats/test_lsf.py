"""LSF's `lsb.acct`. The records are composed after lsb.acct(5), OpenLava's source and real logs."""

import time
from random import Random

import pytest

from accounting.errors import InputError
from support.batch_logs import by_task, on_both_databases, sqlite_unless_asked, stored, xdmod_cases
from support.books import ROOT, at, shared

DAY = "2024-03-01", "2024-03-01"
T0 = int(at("00:00").timestamp())
SAMPLE = ROOT / "tests/samples/lsf.txt"


books = sqlite_unless_asked


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


def listed(hosts):
    return " ".join([str(len(hosts)), *map(quoted, hosts)])


def moment(seconds):
    return 0 if seconds is None else T0 + seconds


def finish(
    job=1,
    *,
    release="10.1",
    submit=0,
    begin=None,
    start=100,
    end=1100,
    processors=1,
    hosts=("a",),
    slots=None,
    asked="",
    effective="",
    dependency="",
    status=64,
    exit_info=0,
    name="run",
    command="./run",
    cpu="600.5 99.5",
    maxrss=2048,
    memory=1048576,
    index=0,
    ranges=(),
    reservation="",
    options2=1040,
    last_resize=None,
    host_usage="0",
    limit=-1,
    run_time=0,
    ineligible=-1,
    requeue=None,
    gpu_usage="0",
):
    """A JOB_FINISH record. Its times are seconds from `T0`."""
    if start is None:
        hosts = ()
    time_event = "" if release == "30" else '"" '  # That is OpenLava 3.
    text = (
        f'"JOB_FINISH" "{release}" {moment(end)} {job} 1000 33554450 {processors} {moment(submit)} '
        f'{moment(begin)} 0 {moment(start)} "ada" "normal" {quoted(asked)} {quoted(dependency)} "" '
        f'"login" "work" "" "" "" "1.{job}" 2 "x" "y" {listed(hosts)} {status} 60.0 {quoted(name)} '
        f'{quoted(command)} {cpu} {maxrss}{" 0" * 16} "" "vision" 0 {processors} "" '
        f'{time_event}{index} {memory} 0 "" ""'
    )
    if release != "30":
        text += f' {quoted(reservation)} "" 0 "" {exit_info} "" -1 "/ada" ""'
    if release in ("7.06", "9.11", "10.1"):
        text += f' "" "" -1 "" "" {options2} "" {moment(last_resize or start)} "" "" 1 1032 "0"'
    if release in ("9.11", "10.1"):
        text += (
            f' {host_usage} {limit} 4194304 1024 {quoted(effective)} "" -1 "" -1 0 "" 0 0 "" '
            f'{run_time} "work" 1 "18338657682652659712" 1 ""'
        )
    if release == "10.1":
        spans = " ".join([str(len(ranges)), *ranges])
        text += (
            f" 0.000000 0.00 0.00 0.00 0.00 {listed(slots or hosts)} {ineligible} {spans} "
            f'{moment(requeue)} {gpu_usage} 0 1 "schedulingOverhead" "0.00"'
        )
    return text + "\n"


def resize(job, since, until, hosts, start=100, index=0):
    return (
        f'"JOB_RESIZE" "10.1" {moment(until)} {job} {index} {moment(start)} 1000 "ada" 0 '
        f'{moment(since)} {listed(hosts)} 1 "z" {listed(hosts)} 1 "z"\n'
    )


def jobs(*changes, **common):
    """Jobs numbered from 1, each with some changes."""
    return "".join(finish(number, **common | own) for number, own in enumerate(changes, 1))


def column(books, name):
    """A value of each allocation, in the order of their jobs' numbers."""
    rows = by_task(books, T0)
    return [getattr(rows[task], name) for task in sorted(rows, key=int)]


def test_the_small_shared_input_holds_two_processors_for_an_hour(books, bring):
    done = bring(shared("faults/files/format-lsf/lsb.acct"))
    assert (done.format, done.new, done.warnings) == ("lsf", 1, ())
    assert books.used("2026-03-02", "2026-03-02")["cpu"] == 7200


def test_every_release_gives_the_same_job(books, bring):
    releases = ("30", "6.2", "7.06", "9.11", "10.1")
    text = jobs(*({"release": release} for release in releases), index=7, hosts=("a", "a", "b"))
    done = bring(text)
    assert (done.format, done.sources, done.rejected, done.warnings) == ("lsf", ("lsf",), 0, ())
    rows = stored(books, T0)
    assert set(rows) == {f"{job}[7]@{T0 + 100}" for job in range(1, 6)}
    for row in rows.values():
        assert (row.username, row.resource_pool, row.project) == ("ada", "normal", "vision")
        assert (row.request, row.start, row.end, row.outcome) == (0, 100, 1100, "completed")
        assert (row.slots, row.resources, row.nodes) == (3, {"cpu": 3, "node": 2}, ["a", "b"])
        assert (row.cpu_seconds_used, row.peak_memory, row.time_limit_seconds) == (700, 1, None)
        assert (row.task_id, row.name) == (f"{row.parent_id}[7]", "run")


def test_a_fork_of_openlava_may_add_a_command_and_two_figures(books, bring):
    text = finish(release="30", index=2).replace('"login"', '"clean up" "login"')
    assert bring(text.rstrip() + " 2048 1024\n").warnings == ()
    assert by_task(books)["1[2]"].peak_memory == 1


def test_the_slots_are_those_allocated_and_never_below_the_minimum(books, bring):
    bring(
        jobs(
            {"hosts": ("16*a", "b", "4*c"), "processors": 2},
            {"hosts": ("a",), "slots": ("32*a",)},  # An exclusive job with one task.
            {"hosts": ("a", "b"), "processors": 8},
        )
    )
    assert column(books, "slots") == [21, 32, 8]
    assert column(books, "nodes") == [["a", "b", "c"], ["a"], ["a", "b"]]


def test_a_command_may_have_quotes_line_breaks_and_a_whole_record(books, bring):
    command = f'echo "a" \\"\n\n# comment\nLSF_UNIT_FOR_LIMITS=TB\n{finish(99)}""'
    told = []
    text = jobs({"command": command, "name": 'say "hi"'}, {"asked": "rusage[mem=1024]"})
    bring(text + "junk\n", on_reject=told.append)
    assert column(books, "name") == ['say "hi"', "run"]
    assert by_task(books)["2"].resources["memory"] == 1
    assert [row.line for row in told] == [8]


def test_usage_by_host_does_not_shift_the_later_fields(books, bring):
    layouts = ("2 a 1 0 5 2 0 b 1 0 5 2 0", '2 "a" 1 0 5 2 "b" 1 0 5 2', '1 a 1 0 5 2 1 "k" "v"')
    bring(jobs(*({"host_usage": layout} for layout in layouts), limit=3600, ineligible=40))
    assert column(books, "time_limit_seconds") == [3600] * 3
    assert column(books, "eligible") == [40] * 3


def test_time_that_a_job_did_not_run_comes_off_its_cpus_only(books, bring):
    bring(finish(hosts=("2*a",), run_time=600, effective="rusage[mem=1024,ngpus_physical=1]"))
    assert books.used(*DAY) == {
        "slots": 1200,
        "cpu": 1200,
        "memory": 1000,
        "gpu": 1000,
        "node": 1000,
    }


RESERVATIONS = {  # For four tasks on one host, and two on another.
    "select[mem>9999 || ngpus>0] rusage[r1m=1]": {},
    "rusage[mem=1024.00:duration=1h:decay=0] span[ptile=4]": {"memory": 2},
    "rusage[mem=512/task]": {"memory": 3},
    "rusage[mem=8GB/job,licence=1]": {"memory": 8},
    "rusage[mem=(512 2048 1024):duration=(10 20)]": {"memory": 4},
    "rusage[ngpus_physical=2.00:gmem=9G]": {"gpu": 4},
    "rusage[mem=1G] rusage[ngpus_physical=1.00/task]": {"memory": 2, "gpu": 6},
    "rusage[ngpus_excl_p=1]": {"gpu": 2},
    "rusage[mem=0,ngpus_shared=0]": {},
    "1*{rusage[mem=8G]} + {rusage[mem=1G/task,ngpus_physical=1]}": {"memory": 13, "gpu": 2},
}


def test_memory_and_gpus_follow_from_the_effective_requirement(books, bring):
    effective = ({"effective": requirement} for requirement in RESERVATIONS)
    assert bring(jobs(*effective, asked="rusage[mem=77]", hosts=("4*a", "2*b"))).warnings == ()
    expected = [{"cpu": 6, "node": 2, **amounts} for amounts in RESERVATIONS.values()]
    assert column(books, "resources") == expected


def test_an_unclear_requirement_costs_a_job_only_those_amounts(books, bring):
    unclear = ["rusage[mem=5||mem=9]", "{rusage[mem=5]} || {rusage[mem=9]}", "rusage[mem=lots]"]
    unclear += ["rusage[mem=5/rack]", "rusage[mem=999999999999T]", "rusage[mem=5]" * 1000]
    [warning] = bring(jobs(*({"asked": requirement} for requirement in unclear))).warnings
    assert "cannot be read: 6" in warning
    assert column(books, "resources") == [{"cpu": 1, "node": 1}] * 6


def test_settings_above_the_records_give_the_unit_and_the_method(books, bring):
    settings = (
        '#LSF_UNIT_FOR_LIMITS=KB\nLSF_UNIT_FOR_LIMITS="GB"\nRESOURCE_RESERVE_PER_TASK = y #\n'
    )
    record = finish(hosts=("4*a",), effective="rusage[mem=2,ngpus_physical=1]")
    assert bring(settings + record).warnings == ()
    assert by_task(books)["1"].resources == {"cpu": 4, "memory": 8, "gpu": 1, "node": 1}
    with pytest.raises(InputError, match="Give a unit such as MB"):
        bring("LSF_UNIT_FOR_LIMITS=pints\n" + record)


def test_memory_that_seems_to_be_in_another_unit_is_warned_of(bring):
    amounts = (2, 2 * 1024, 2 * 1024**2)  # Each job uses 1 GiB.
    [warning] = bring(jobs(*({"asked": f"rusage[mem={amount}]"} for amount in amounts))).warnings
    assert "what they used: 2" in warning
    assert "LSF_UNIT_FOR_LIMITS" in warning


def gpus_of(*models):
    hosts = ['"a" 1 "1" ' + quoted(f'GPU_MODELS="{model}-81920{{0[0,1]}}"') for model in models]
    return " ".join([str(len(hosts)), *hosts])


def test_gpus_have_a_model_if_they_are_all_of_one(books, bring):
    mixes = (gpus_of("A100-SXM4", "A100-SXM4"), gpus_of("A100", "T4"))
    bring(jobs(*({"gpu_usage": mix} for mix in mixes), effective="rusage[ngpus_physical=2]"))
    plain = {"cpu": 1, "node": 1, "gpu": 2}
    assert column(books, "resources") == [plain | {"gpu:a100-sxm4": 2}, plain]


def test_the_outcome_follows_from_the_status_and_the_exit_info(books, bring):
    outcomes = {0: "failed", 1: "preempted", 5: "timeout", 10: "requeued", 14: "cancelled"}
    outcomes |= {16: "out_of_memory", 17: "failed", 19: "node_fail", 999: "failed"}
    bring(jobs(*({"exit_info": code} for code in outcomes), {"status": 192}, status=32))
    assert column(books, "outcome") == [*outcomes.values(), "completed"]


def test_unknown_use_is_null_and_bad_use_costs_no_hours(books, bring):
    done = bring(
        jobs(
            {"cpu": "-1.000000 -1.000000", "maxrss": -1, "memory": -1},
            {"cpu": "0 0", "maxrss": 524288, "memory": 0},
            {"cpu": "1e30 0", "memory": "lots"},
        )
    )
    assert column(books, "cpu_seconds_used") == [None, 0, None]
    assert column(books, "peak_memory") == [None, 0.5, None]
    assert [warning.split()[2] for warning in done.warnings] == ["cpu_seconds", "peak_memory"]
    assert books.used(*DAY)["cpu"] == 3000


ELIGIBILITY = [
    ({}, (None, None)),
    ({"dependency": "done(9)"}, (None, None)),  # The record does not say when that was met.
    ({"ineligible": 0}, (0, None)),
    ({"ineligible": 30}, (30, None)),
    ({"ineligible": 30, "dependency": "done(9)"}, (30, "dependency")),
    ({"ineligible": 30, "options2": 1041}, (30, "hold")),
    ({"ineligible": 5000, "dependency": "done(9)"}, (100, "dependency")),
    ({"begin": 60, "release": "7.06"}, (60, "delay")),
    ({"begin": 60, "ineligible": 60, "dependency": "done(9)"}, (60, "delay")),
    ({"begin": -60}, (None, None)),
    ({"start": None, "status": 32, "exit_info": 27}, (None, "dependency")),
]


def test_eligibility_comes_from_the_begin_time_and_the_ineligible_time(books, bring):
    bring(jobs(*(changes for changes, _ in ELIGIBILITY)))
    found = zip(column(books, "eligible"), column(books, "blocked_by"), strict=True)
    assert list(found) == [expected for _, expected in ELIGIBILITY]


def test_each_run_of_a_requeued_job_is_an_attempt_with_its_own_wait(books, bring):
    bring(
        finish(start=0, end=300, status=32, exit_info=10, requeue=300)
        + finish(start=350, end=500, status=32, requeue=300)
        + finish(start=None, end=900, status=32, exit_info=14, requeue=500)
        + finish(submit=5000, start=5010, end=5020)  # The number is used again.
    )
    rows = sorted(stored(books, T0).values(), key=lambda row: row.request)
    assert [(row.task_id, row.request, row.start, row.outcome) for row in rows] == [
        ("1", 0, 0, "requeued"),
        ("1", 300, 350, "failed"),
        ("1", 500, None, "cancelled"),
        ("1", 5000, 5010, "completed"),
    ]
    assert books.used(*DAY)["cpu"] == 300 + 150 + 10


def test_pending_elements_that_are_killed_together_are_each_an_abandoned_wait(books, bring):
    killed = {"start": None, "status": 32, "processors": 4, "asked": "rusage[mem=1024]"}
    bring(finish(index=-1, ranges=("3 4 1", "10 14 2"), **killed))
    rows = by_task(books, T0)
    assert set(rows) == {"1[3]", "1[4]", "1[10]", "1[12]", "1[14]"}
    row = rows["1[12]"]
    assert (row.request, row.start, row.outcome) == (0, None, "cancelled")
    assert (row.resources, row.cpu_seconds_used) == ({"cpu": 4, "memory": 1}, None)
    assert books.used(*DAY) == {}
    assert books.one("SELECT sum(abandoned), sum(abandoned_seconds) FROM queue_daily") == (5, 5500)


def test_a_job_with_a_start_but_no_host_bills_nothing_with_a_warning(books, bring):
    assert "start but no host" in bring(finish(hosts=(), status=32)).warnings[0]
    assert books.used(*DAY) == {}


RESIZED = [  # 2 slots for 200 seconds, 8 for 300, and 1 for 500.
    resize(1, 100, 300, ("a", "a")),
    resize(1, 300, 600, ("4*a", "4*b")),
    finish(processors=2, last_resize=600, cpu="1650 0", run_time=900, begin=50),
]


def test_a_resized_job_is_billed_for_each_size_in_turn(books, bring):
    assert bring("".join(RESIZED)).warnings == ()
    rows = sorted(stored(books, T0).values(), key=lambda row: row.start)
    assert [(row.request, row.start, row.end, row.slots, row.outcome) for row in rows] == [
        (0, 100, 300, 2, "resizing"),
        (None, 300, 600, 8, "resizing"),
        (None, 600, 1100, 1, "completed"),
    ]
    assert [row.cpu_seconds_used for row in rows] == [200, 1200, 250]
    assert [row.eligible for row in rows] == [50, None, None]
    assert {(row.task_id, row.project) for row in rows} == {("1", "vision")}
    assert books.used(*DAY) == {"slots": 3300 * 0.9, "cpu": 3300 * 0.9, "node": 1300}
    books.set("2024-03-02 01:00")
    assert not books.ledger.verify().findings


def test_a_resize_leaves_billed_gpus_alone(books, bring):
    last = finish(last_resize=600, effective="rusage[ngpus_physical=1]")
    bring("".join(RESIZED[:2]) + last, slots="gpu")
    assert books.used(*DAY)["slots"] == 1000


def test_a_resize_in_an_older_or_longer_layout_reads_alike(books, bring):
    older = RESIZED[0].replace(' 2 "a" "a" 1 "z"\n', "\n")
    longer = RESIZED[1].replace(f" {T0 + 300} ", f" {T0 + 300} {T0 + 301} ")
    bring(older + longer + finish(last_resize=600))
    assert books.used(*DAY)["cpu"] == 3300


def test_missing_resizes_are_warned_of(books, bring):
    assert "lack some of their JOB_RESIZE" in bring(RESIZED[1] + RESIZED[2]).warnings[0]
    assert books.used(*DAY)["cpu"] == (8 * 500 + 500) * 0.9


@on_both_databases
def test_the_order_and_the_pieces_of_a_log_do_not_matter(books, bring):
    text = SAMPLE.read_text()
    done = bring(text)
    assert (done.rejected, done.warnings, done.skipped) == (0, (), 3)
    whole, totals = books.records(), books.used(*DAY)
    again = bring(text)
    assert (again.new, again.updated, books.records()) == (0, 0, whole)

    first, *others = text.split('\n"')
    records = [first + "\n", *(f'"{record}\n' for record in others)]
    pieces = ["".join(records[-3::-1]), records[-2], records[-1]]  # It ends with a resized job.
    for order in (pieces, pieces[::-1]):
        books.reset()
        for piece in order:
            bring(piece)
        assert (books.records(), books.used(*DAY)) == (whole, totals)


def test_a_random_log_gives_the_cpu_time_of_a_count_by_the_second(books, bring):
    dice, records, expected = Random(3), [], 0
    for job in range(1, 60):
        start = dice.randrange(1, 500)
        times = sorted(dice.sample(range(start + 20, 900, 20), dice.randrange(1, 5)))
        sizes = [dice.randrange(1, 9) for _ in times]
        for second in range(start, times[-1]):
            expected += next(size for size, end in zip(sizes, times, strict=True) if second < end)
        starts = [start, *times[:-1]]
        for since, until, size in zip(starts, times[:-1], sizes, strict=False):
            records.append(resize(job, since, until, ("a",) * size, start))
        hosts = (f"{sizes[-1]}*a",)
        records.append(finish(job, start=start, end=times[-1], hosts=hosts, last_resize=starts[-1]))
    dice.shuffle(records)
    for first in range(3):
        bring("".join(records[first::3]))
    assert books.used(*DAY)["cpu"] == expected
    assert books.one("SELECT sum(cpu_seconds_used) FROM allocations") == pytest.approx(59 * 700)


def test_a_record_that_was_copied_half_written_is_corrected_by_the_whole_one(books, bring):
    record = finish(index=12, run_time=900, effective="rusage[mem=1024]")
    cut_in_index = record[: record.index(" 12 ") + 2]
    cut_in_run_time = record[: record.index(" 900 ") + 2]
    assert bring(cut_in_index).rejected == 1
    for text in (cut_in_run_time, record, cut_in_run_time):
        bring(text)
    assert books.used(*DAY)["cpu"] == 900


FAULTS = {
    "has no closing quote": finish().partition('/run"')[0],  # The next record goes on this line.
    "ends before its numExHosts": finish().partition(' 1 "a"')[0] + "\n",
    "its jobId is 'one'": finish("one"),
    "its execHosts is '64'": finish().replace(' 1 "a" 64', ' 999999999999 "a" 64'),
    "its submitTime is not set": finish(submit=None),
    "its startTime is 5,": finish(start=5 - T0),
    "ends before it begins": finish(end=50),
    "does not say which elements": finish(index=-1, start=None),
    "over 100,000 elements": finish(index=-1, start=None, ranges=("1 999999999999 1",)),
    "is over the limit": finish(hosts=("999999999*a", "999999999*b")),
    "does not begin as a record": "Accounting information about jobs\n",
    "its userName is '7'": resize(1, 100, 200, ("a",)).replace('"ada"', "7"),
}


def test_a_bad_record_is_rejected_with_its_line_and_cause_and_the_others_load(bring):
    told = []
    text = "".join(fault + finish(job) for job, fault in enumerate(FAULTS.values(), 100))
    assert bring(text, on_reject=told.append).new == len(FAULTS)
    assert [row.line for row in told] == [1, *range(2, 2 * len(FAULTS) - 1, 2)]
    for cause, row in zip(FAULTS, told, strict=True):
        assert cause in row.reason


def test_a_fault_in_a_later_field_is_warned_of_and_keeps_the_hold(books, bring):
    assert "fields after maxRSwap: 1" in bring(finish(exit_info="x")).warnings[0]
    assert books.used(*DAY)["cpu"] == 1000


def test_a_quote_that_never_closes_is_given_up_quickly(bring):
    text = finish().partition('/run"')[0] + ("x" * 999 + "\n") * 1002 + finish(2)
    began = time.process_time()
    done = bring(text)
    assert (done.new, done.rejected > 0) == (1, True)
    assert time.process_time() - began < 5


def test_a_table_that_quotes_a_record_is_no_such_log(bring):
    cell = quoted("\n" + finish())
    assert (
        bring(f"allocation_id,start_time,end_time,name\n1,{T0},{T0 + 5},{cell}\n").format == "csv"
    )


@pytest.mark.parametrize("sample", ["accounting-logs", "gpu-accounting-logs", "truncated-record"])
def test_xdmods_samples_give_the_values_that_it_parses(books, bring, sample):
    for line, theirs in xdmod_cases("lsf", sample):
        books.reset()  # Its lines repeat one job.
        assert bring(line).warnings == ()
        [ours] = stored(books).values()
        assert (ours.task_id, theirs["idx"]) == (theirs["job_id"], "0")
        assert (ours.name or "") == theirs["job_name"]
        assert ours.username == theirs["user_name"]
        assert ours.resource_pool == theirs["queue"]
        assert ours.project == theirs["project_name"]
        assert ours.request == int(theirs["submit_time"])
        assert ours.start == int(theirs["start_time"])
        assert ours.end == int(theirs["event_time"])
        assert ours.resources["cpu"] == int(theirs["num_processors"])
        assert ours.resources["node"] == int(theirs["num_ex_hosts"])
        assert ours.nodes == sorted(theirs["exec_hosts"])
        assert ours.resources.get("gpu", 0) == theirs.get("gpu_count", 0)
        assert (ours.outcome == "completed") == (theirs["j_status"] == "64")
        assert ours.cpu_seconds_used == pytest.approx(theirs["walltime"], abs=1e-6)  # Misnamed.
        assert ours.peak_memory * 2**20 == pytest.approx(int(theirs["max_rmem"]), abs=0.01)
        if "run_limit" in theirs:
            assert (ours.time_limit_seconds or -1) == int(theirs["run_limit"])


def test_xdmods_sample_with_a_multibyte_command_loads(bring):
    [(line, theirs)] = xdmod_cases("lsf", "utf8-multibyte-chars")
    assert not theirs["command"].isascii()
    done = bring(line)
    assert (done.new, done.warnings) == (1, ())
