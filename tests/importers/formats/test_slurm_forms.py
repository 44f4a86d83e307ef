"""Composed jobs, printed in each of sacct's ways, and what is odd in real exports."""

import json
import tracemalloc
from dataclasses import dataclass, field, replace
from itertools import permutations

import pytest

from accounting import InputError
from accounting.importers.formats.sacct.hostlists import nodes_in
from support.books import at

DAY = "2024-03-01", "2024-03-01"
TEN = int(at("10:00:01").timestamp())
COLUMNS = ["JobID", "JobName", "Cluster", "User", "Account", "State", "Submit", "Start", "End"]
COLUMNS += ["ElapsedRaw", "NodeList", "ReqTRES", "AllocTRES"]
TIMES = f"{TEN}|{TEN}|{TEN + 100}"


@dataclass
class Job:
    """A job to print. Its times are seconds after `TEN`, and its memory is in MiB."""

    id: int = 1
    state: tuple = ("COMPLETED",)  # As JSON lists it. Text shows the last word.
    start: int | None = 10
    end: int | None = 110
    elapsed: int = 100
    held: dict = field(default_factory=lambda: {"cpu": 4})
    asked: dict = field(default_factory=lambda: {"cpu": 4})
    cluster: str = "east"
    user: str = "ada"
    nodes: str = "n[1-2]"

    def cells(self):
        """Its text for each of `COLUMNS`."""

        def listed(amounts):
            sizes = ("mem", "gres/gpumem", "bb/dw")
            return ",".join(f"{name}={n}{'M' * (name in sizes)}" for name, n in amounts.items())

        times = ["Unknown" if time is None else TEN + time for time in (0, self.start, self.end)]
        owner = [self.id, "train", self.cluster, self.user, "physics", self.state[-1]]
        rest = [self.elapsed, self.nodes, listed(self.asked), listed(self.held)]
        return [str(cell) for cell in (*owner, *times, *rest)]

    def members(self, newer):
        """Its JSON object, as a newer or an older release writes it."""

        def listed(amounts):
            entries = []
            for resource, count in amounts.items():
                kind, _, name = resource.partition("/")
                entries.append({"type": kind, "name": name, "count": count})
            return entries

        times = {"submission": 0, "start": self.start, "end": self.end}
        return {
            "job_id": self.id,
            "name": "train",
            "cluster": self.cluster,
            "user": self.user,
            "account": "physics",
            "nodes": self.nodes,
            "array": {"job_id": 0, "task_id": {"set": False, "number": 0} if newer else None},
            "state": {"current": list(self.state) if newer else self.state[-1]},
            "time": {name: 0 if time is None else TEN + time for name, time in times.items()}
            | {"elapsed": self.elapsed},
            "tres": {"allocated": listed(self.held), "requested": listed(self.asked)},
        }


def parsable(jobs, delimiter="|", closed=False, header=True):
    rows = [COLUMNS] * header + [job.cells() for job in jobs]
    return "".join(delimiter.join(row) + delimiter * closed + "\n" for row in rows)


def fixed_width(jobs):
    rows = [COLUMNS, *(job.cells() for job in jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(" ".join(map(str.rjust, row, widths)) + " \n" for row in rows)


def reply(jobs, newer=True, **members):
    return json.dumps({"jobs": [job.members(newer) for job in jobs], **members}, indent=1)


FORMS = {
    "parsable2": parsable,
    "parsable": lambda jobs: parsable(jobs, closed=True),
    "fixed width": fixed_width,
    "older JSON": lambda jobs: reply(jobs, newer=False),
    "newer JSON": reply,
}


@pytest.fixture(params=FORMS)
def printed(request):
    return FORMS[request.param]


@pytest.fixture(params=["parsable2", "newer JSON"])
def text_or_json(request):
    return FORMS[request.param]


def waiting(**changes):
    job = Job(state=("PENDING",), start=None, end=None, elapsed=0, held={}, nodes="None assigned")
    return replace(job, **changes)


def test_every_way_of_printing_gives_the_same_usage_and_waits(books, bring, printed):
    held = {"cpu": 2, "mem": 3072, "gres/gpu": 2, "gres/gpu:a100": 2, "gres/gpumem": 16384}
    held |= {"bb/dw": 1024, "gres/tmpfs": 2**53, "license/cad@srv": 1, "energy": -2}
    jobs = [
        Job(1, held=held, user="bo"),
        Job(2, elapsed=70),  # It was suspended for 30 s.
        Job(3, ("PENDING", "REQUEUED"), start=20, end=25, elapsed=5),
        Job(4, ("PENDING", "RESIZING"), start=30, end=37, elapsed=7),
        Job(5, ("RUNNING",), start=40, end=None, elapsed=960),
        waiting(id=6),
        waiting(id=7, state=("CANCELLED",), end=50),
    ]
    done = bring(printed(jobs))
    assert (done.format, done.new, done.warnings, done.as_of) == ("sacct", 7, (), at("10:16:41"))
    assert books.used(*DAY, where="username = 'ada'")["cpu"] == 4 * (70 + 5 + 7 + 960)
    amounts = {"slots": 2, "cpu": 2, "memory": 3, "gpu": 2, "gpu:a100": 2, "gpumem": 16}
    amounts |= {"bb/dw": 1, "tmpfs": 2**53, "license/cad@srv": 1}
    assert books.used(*DAY, where="username = 'bo'") == {
        name: amount * 100 for name, amount in amounts.items()
    }
    queue = "SELECT sum(waits), sum(wait_seconds), sum(abandoned) FROM queue_daily"
    assert books.one(queue) == (5, 10 + 10 + 20 + 30 + 40, 1)


def test_one_bad_cell_rejects_only_its_row(books, bring, printed):
    bad = [
        Job(2, held={"cpu": "many"}),
        Job(3, user="u" * 300),
        Job(4, nodes="n" * 300 + "[1-9]"),
        Job(5, nodes="n[a-b]"),
        Job(6, ("FAILED",), end=None, elapsed=10**11),
        Job(7, cluster="c" * 300),
    ]
    done = bring(printed([Job(1), *bad, Job(9)]))
    assert (done.new, done.rejected, books.used(*DAY)["cpu"]) == (2, len(bad), 800)


def test_a_final_state_with_no_end_holds_for_its_elapsed_time(books, bring, text_or_json):
    endless = text_or_json([Job(state=("CANCELLED",), end=None, elapsed=300)])
    assert "no End" in bring(endless).warnings[0]
    assert books.used(*DAY)["cpu"] == 4 * 300
    for files in permutations([endless, text_or_json([Job(state=("CANCELLED",))])]):
        books.reset()
        for file in files:
            bring(file)
        assert books.used(*DAY)["cpu"] == 4 * 100


def test_a_job_that_ran_with_no_start_holds_for_its_elapsed_time(books, bring, text_or_json):
    never_ran = waiting(id=2, state=("CANCELLED",), end=50, elapsed=500)
    done = bring(text_or_json([Job(start=None), never_ran]))
    assert (done.new, "no Start" in done.warnings[0]) == (2, True)
    assert books.used(*DAY)["cpu"] == 4 * 100


@pytest.mark.parametrize(
    ("columns", "cells", "warning"),
    [
        ("State|Submit|Start|End|NCPUS", f"FAILED|{TEN}|{TEN}|Unknown|4", "neither an End nor"),
        ("Submit|Start|End|AllocTRES", f"{TIMES}|", "give no amounts"),
        ("Submit|Start|End|AllocTRES|ReqTRES", f"{TIMES}|cpu=1|gres/gpu=1", "asked for GPUs"),
        ("Submit|Start|End|NCPUS|ReqMem", f"{TIMES}|4|2Gn", "memory cannot be told"),
        ("Submit|Start|End|NCPUS|NNodes|ReqMem", f"{TIMES}|4|1|2.00Pn", "memory cannot be told"),
    ],
)
def test_what_cannot_be_counted_gets_a_warning(books, bring, columns, cells, warning):
    assert warning in "".join(bring(f"JobID|{columns}\n1|{cells}\n").warnings)
    assert books.used(*DAY).keys() <= {"slots", "cpu", "node"}


@pytest.mark.parametrize(
    ("columns", "cells", "amounts"),
    [
        ("NCPUS|ReqTRES", "8|cpu=4,mem=8G,gres/gpu=2", {"cpu": 8, "memory": 8, "gpu": 2}),
        ("NCPUS|AllocTRES|ReqTRES", "8||gres/gpu=2", {"cpu": 8, "gpu": 2}),
        ("NCPUS|ReqCPUS|ReqTRES", "0|1|cpu=4", {"cpu": 4}),
        ("NCPUS|AllocGRES|ReqTRES", "8|7696487:4|gres/gpu=2", {"cpu": 8, "gpu": 4}),
        ("NCPUS|ReqMem|ReqTRES", "8|1Gc|cpu=4,mem=4G", {"cpu": 8, "memory": 8}),
        ("NCPUS|ReqMem|ReqTRES", "8|0n|mem=4G", {"cpu": 8, "memory": 4}),
        ("NCPUS|NNodes|ReqMem", "8|2|3Gn", {"cpu": 8, "node": 2, "memory": 6}),
        ("NCPUS|NNodes|ReqMem", f"8|2|{2**31 + 2048}Mn", {"cpu": 8, "node": 2, "memory": 16}),
        ("NCPUS|ReqMem", f"8|{2**21 + 2}Gn", {"cpu": 8, "memory": 16}),
        ("NCPUS|ReqMem", f"8|{2**31 + 512}Mc", {"cpu": 8, "memory": 4}),
        ("NCPUS|ReqMem", f"8|{2**63 + 512}M", {"cpu": 8, "memory": 4}),
        ("AllocTRES", f"cpu=8,mem={2**31 + 512}M,fs/disk=NONE", {"cpu": 8, "memory": 4}),
        ("AllocTRES", f"cpu=500000,mem={2**31 + 1024}M", {"cpu": 500_000, "memory": 2**21 + 1}),
    ],
)
def test_amounts_come_from_the_best_column_that_gives_each(books, bring, columns, cells, amounts):
    bring(f"JobID|Submit|Start|End|{columns}\n1|{TIMES}|{cells}\n")
    used = books.used(*DAY, where="resource <> 'slots'")
    assert used == {name: amount * 100 for name, amount in amounts.items()}


def test_a_later_export_says_nothing_of_the_columns_that_it_lacks(books, bring):
    earlier = f"JobID|Submit|Start|End|NCPUS|User|ReqTRES|NodeList\n1|{TIMES}|4|ada|gres/gpu=2|n1\n"
    later = f"JobID|Submit|Start|End|NCPUS|Account|Partition\n1|{TIMES}|4|physics|main\n"
    bring(earlier)
    bring(later, as_of=at("12:00"))
    assert books.used(*DAY, "username, project", "resource = 'gpu'") == {("ada", "physics"): 200}


@pytest.mark.parametrize("source", [None, "federation"])
def test_a_revoked_copy_is_no_wait_in_any_order_of_exports(books, bring, text_or_json, source):
    before = text_or_json([waiting(cluster="east"), waiting(cluster="west")])
    revoked = waiting(state=("CANCELLED", "REVOKED"), start=10, end=10)
    after = text_or_json([Job(cluster="west"), revoked])
    for files in permutations([before, after]):
        books.reset()
        for file in files:
            bring(file, source=source)
        waits = "SELECT source, outcome FROM task_stats WHERE event_type = 'QUEUED'"
        assert books.sql(waits) == [(source or "west", "granted")]
        assert books.used(*DAY)["cpu"] == 400


@pytest.mark.parametrize("delimiter", ["^|^", "|:|", "::", "##", "<SEP>", ";;", "\x1f", "|"])
def test_any_delimiter_does_without_a_header(books, bring, delimiter):
    for closed in (False, True):
        books.reset()
        text = parsable([Job(asked={})], delimiter, closed, header=False)
        assert bring(text.replace("train", "a|b"), columns=COLUMNS).new == 1
        assert books.one("SELECT name, username, slots FROM allocations") == ("a|b", "ada", 4)
        assert bring(text, columns=COLUMNS).rejected == 0


@pytest.mark.parametrize(
    ("columns", "cells", "name"),
    [
        ("JobName|User|Account|WorkDir", "sort|uniq|ada|physics|/home/ada", "sort|uniq"),
        ("JobName|User|Account|WorkDir", "sort|ada|physics|/home/a|/b", "sort"),
        ("WorkDir|User|Account|JobName", "/home/ada|ada|physics|a b|c d", "a b|c d"),
        ("JobName|User|Account|Reservation", "sort|uniq|ada|physics|", "sort|uniq"),
        ("JobName|User|Account|QOS|", "sort | uniq|ada|physics||", "sort | uniq"),
    ],
)
def test_a_bar_in_text_does_not_change_the_payer(books, bring, columns, cells, name):
    bring(f"JobID|Submit|Start|End|AllocTRES|{columns}\n1|{TIMES}|cpu=4|{cells}\n")
    assert books.one("SELECT username, project, name FROM allocations") == ("ada", "physics", name)


def test_a_row_with_two_readings_is_rejected_unless_they_differ_only_in_the_name(books, bring):
    rejections, header = [], "JobID|Submit|Start|End|AllocTRES|JobName"
    rows = f"1|{TIMES}|cpu=4|a|b|ada|c\n1.0|{TIMES}|cpu=4|a|b||c\n2|{TIMES}|cpu=4|a|ada|c\n"
    done = bring(f"{header}|User|Comment\n{rows}", on_reject=rejections.append)
    assert (done.new, done.skipped, [row.line for row in rejections]) == (1, 1, [2])
    assert "User can be read in two ways" in rejections[0].reason
    done = bring(f"{header}|Comment|User\n3|{TIMES}|cpu=4|a|b|c|ada\n")
    assert (done.new, "name may be wrong" in done.warnings[0]) == (1, True)


def test_a_row_may_begin_with_a_hash(books, bring):
    names = ["#2 rerun", "#a|b", "# jobid"]
    rows = "".join(f"{name}|{id}|{TIMES}|cpu=1\n# note | {id}\n" for id, name in enumerate(names))
    assert bring(f"JobName|JobID|Submit|Start|End|AllocTRES\n{rows}").rejected == 0
    assert books.sql("SELECT name FROM allocations ORDER BY task_id") == [(n,) for n in names]
    done = bring(parsable([Job(8), Job(9)]).replace("\n8|", "\n#8|"))
    assert (done.new, done.skipped_by_rule) == (1, {"rows that are commented out": 1})
    bring(parsable([Job(7)]).replace("train", "two\n#lines"))
    assert books.one("SELECT name FROM allocations WHERE task_id = '7'") == "two\n#lines"


def test_slurms_own_errors_are_passed_on(bring):
    errors = [{"description": "The database is down", "error_number": 7000}]
    for text in (reply([], errors=errors), json.dumps({"meta": {"slurm": {}}, "errors": errors})):
        with pytest.raises(InputError, match="in place of jobs: The database is down"):
            bring(text)
    error_line = "sacct: error: The database is down\n"
    partial = reply([], errors=errors) + reply([Job()])
    for text in (
        partial,
        error_line + parsable([]),
        parsable([Job()]) + error_line,
        error_line + fixed_width([]),
    ):
        done = bring(text)
        assert (done.rejected, done.warnings[0].endswith("The database is down")) == (0, True)
    assert bring(reply([], errors=[{"error_number": 9003}])).warnings == ()


def test_the_controllers_json_is_refused_once_if_it_is_called_sacct_s(bring):
    rejections, job = [], {"job_id": 1, "job_state": ["RUNNING"], "submit_time": {"number": TEN}}
    with pytest.raises(InputError, match=r"controller's JSON.*`sacct --json`"):
        bring({"jobs": [job, job]}, format="sacct", on_reject=rejections.append)
    assert rejections == []


def test_a_table_that_shares_some_of_sacct_s_names_is_still_a_table(bring):
    text = f"job_id,user,account,state,start_time,end_time\n1,ada,lab,COMPLETED,{TEN},{TEN + 5}\n"
    with pytest.raises(InputError, match="mapping=") as refused:
        bring(text)
    assert "--allusers" not in str(refused.value)
    assert bring(text, mapping={"allocation_id": "job_id"}).new == 1
    assert bring(text.replace("state", "allocation_id")).format == "csv"
    with pytest.raises(InputError, match=r"lacks the columns Start.*--allusers.*mapping="):
        bring("JobID|Account|State\n1|lab|COMPLETED\n")


@pytest.mark.parametrize(
    ("text", "columns", "keyword", "flag"),
    [
        ("JobID|Account|State\n1|lab|COMPLETED\n", [], "with mapping=", "with --map"),
        (
            parsable([Job()], header=False),
            [],
            'as in columns=["JobID", "User"]',
            "as in --columns JobID,User",
        ),
        ("1 ada\n", COLUMNS, "as columns= says", "as --columns says"),
    ],
    ids=["missing columns", "no header", "too few fields"],
)
def test_advice_names_the_keyword_in_python_and_the_flag_in_a_command(
    books, bring, cli, tmp_path, text, columns, keyword, flag
):
    path = tmp_path / "jobs.txt"
    path.write_text(text)
    with pytest.raises(InputError) as refused:
        bring(path, columns=columns)
    assert keyword in str(refused.value)
    flags = ["--columns", ",".join(columns)] if columns else []
    assert flag in cli("import", path, "--db", books.url, *flags).messages


def test_fixed_width_output_with_cut_values_is_refused(books, bring):
    with pytest.raises(InputError, match="cut the values of AllocTRES short"):
        bring(fixed_width([Job(), Job(2, held={"cpu": "1+"})]))
    assert books.records() == [[], []]


def test_node_lists_take_memory_for_one_row_at_most():
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="a node's name has 2,006 characters"):
            nodes_in("n" * 2000 + "[1-100000]")
        assert nodes_in("[1-99999]" * 50 + "[2-1]") is None
        assert nodes_in("[2-1]" + "[1-99999]" * 50) == "[]"
        for first in range(200):
            assert nodes_in(f"{'n' * 100}[{first}-{first + 199}]").count(",") == 199
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000
