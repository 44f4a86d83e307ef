"""The loader and the Standard Workload Format, on small logs written here."""

import gzip
import subprocess
import sys
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounting import Ledger, LedgerError
from accounting.errors import InputError
from accounting.importers import loader
from support.books import at
from support.swf_logs import HEADER, START, TEXT, job


@pytest.fixture
def load(books, tmp_path):
    """Import text or bytes, and return the counts."""

    def load(content, **options):
        books.set("2024-04-01 00:00")
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        done = books.ledger.import_file(path, **options)
        return done.new, done.updated, done.unchanged, done.skipped, done.rejected

    return load


def test_fields_map_as_documented(books, load):
    jobs = job(1, partition=3, queue=2) + job(2, queue=0, status=5) + job(3, user=-1, status=-1)
    assert load(HEADER + jobs) == (3, 0, 0, 0, 0)
    assert books.sql(
        "SELECT source, task_id, username, resource_pool, slots, outcome"
        " FROM allocations ORDER BY 2"
    ) == [
        ("Blåbär", "1", "7", "3", 2, "completed"),
        ("Blåbär", "2", "7", "0", 2, "cancelled"),
        ("Blåbär", "3", "unknown", "default", 2, None),
    ]
    assert books.stats(f"1@{START}") == {
        "QUEUED": (at("00:00:00"), at("00:00:10"), "granted"),
        "ALLOCATED": (at("00:00:10"), at("00:01:50"), "completed"),
    }
    assert books.one("SELECT slots_nano FROM accounting_capacity") == 64 * 10**9


def test_unknown_values_add_nothing_and_fractions_are_exact(books, load):
    load(HEADER + job(1, wait=-1) + job(2, run=-1) + job(3, procs=-1) + job(4, wait=0.25, run=1.5))
    books.roll_up()
    assert books.total() == 200 + 3
    assert books.one("SELECT waits, wait_seconds FROM queue_daily") == (3, 20.25)


def test_a_preempted_job_is_counted_by_its_parts_and_not_again_by_its_summary(books, load):
    parts = job(run=40, status=2) + job(submit=-1, wait=500, run=60, status=3)
    assert load(HEADER + job() + parts) == (2, 0, 0, 1, 0)
    assert books.sql("SELECT task_id, start_time, end_time FROM allocations ORDER BY 2") == [
        ("1", at("00:00:10"), at("00:00:50")),
        ("1", at("00:09:10"), at("00:10:10")),
    ]


def test_runs_with_one_job_number_stay_apart_but_a_repeated_line_does_not(load):
    assert load(HEADER + job() + job(wait=300) + job() + job(submit=5)) == (3, 0, 1, 0, 0)


def test_joined_logs_each_keep_their_own_header(books, load):
    second = f"\ufeff; Computer: other\n; UnixStartTime: {START + 3600}\n"
    load(HEADER + job() + second + job() + job(2))
    assert books.sql("SELECT source, request_time FROM allocations ORDER BY 2") == [
        ("Blåbär", at("00:00")),
        ("other", at("01:00")),
        ("other", at("01:00")),
    ]


SAVED_AS = {
    "gzip": gzip.compress(TEXT.encode()),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 with no BOM, gzipped": gzip.compress(TEXT.encode("utf-16-be")),
    "Latin-1": TEXT.encode("latin-1"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "tabs and blank lines": "\n" + TEXT.replace(" ", "\t").replace("\n", " \n\n"),
    "no last line end": TEXT.rstrip(),
    "lower-case header": TEXT.replace("UnixStartTime", "unixstarttime"),
}


def test_a_file_as_people_save_it_reads_like_a_clean_one(load):
    assert load(TEXT) == (2, 0, 0, 0, 0)
    for name, content in SAVED_AS.items():
        assert load(content) == (0, 0, 2, 0, 0), name


def test_bad_lines_are_reported_by_number_and_the_good_ones_load(books, cli, tmp_path):
    bad = ["1 2 3\n", job(run="1x\x1b"), job(submit=-1), job(procs=2.5), job(run=10**15)]
    bad += [job(procs=10**12), job(submit=60 * 365 * 86400)]
    (tmp_path / "log").write_text(HEADER + job(8) + "".join(bad) + job(9))
    status, output, messages = cli("import", tmp_path / "log", "--db", books.url)
    assert status == 1
    assert "2 new" in output
    assert "7 rejected" in output
    lines = dict(line.split(", line ")[1].split(": ", 1) for line in messages.splitlines())
    assert sorted(map(int, lines)) == [5, 6, 7, 8, 9, 10, 11]
    assert lines["6"] == r"the run time is '1x\x1b', which is not a number"
    assert books.sql("SELECT task_id FROM allocations ORDER BY 1") == [("8",), ("9",)]


def test_a_truncated_file_loads_its_whole_lines_and_a_rerun_finishes(books, load):
    whole = gzip.compress((HEADER + "".join(job(n, n * n) for n in range(1, 1001))).encode())
    with pytest.raises(LedgerError, match=r"cut short after line \d+.*importing again is safe"):
        load(whole[: len(whole) // 2])
    loaded = books.one("SELECT count(*) FROM allocations")
    assert 0 < loaded < 1000
    new, updated, unchanged, *_ = load(whole)
    assert (new, updated, unchanged) == (1000 - loaded, 0, loaded)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\x1f\x8b\x08", "cut short"),
        (b"\x1f\x8b" + bytes(40), "damaged"),
        (b"BZh91AY", "bzip2"),
        (b"id,user\n1,ada\n", "cannot tell the format.*format="),
        (job().encode(), "line 1: .*no UnixStartTime"),
        (b"; UnixStartTime: 0\n" + job().encode(), "after 1970"),
        (gzip.compress(b"1" * 20_000_000), "line 1 is over 1,000,000 characters"),
    ],
    ids=range(9),
)
def test_an_unusable_file_gets_one_message_and_the_next_file_loads(cli, tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    (tmp_path / "good").write_text(TEXT)
    files = tmp_path / "bad", tmp_path / "good"
    status, output, messages = cli("import", *files, "--db", tmp_path / "x.db")
    assert (status, messages.count("\n"), output.count("\n")) == (1, 1, 1)
    assert "2 new" in output
    with pytest.raises(InputError, match=message), Ledger(tmp_path / "x.db") as ledger:
        ledger.import_file(tmp_path / "bad")


def test_standard_input_creates_the_ledger(url):
    command = [sys.executable, "-m", "accounting", "import", "-", "--source", "s", "--db", url]
    done = subprocess.run(command, input=SAVED_AS["gzip"], capture_output=True, check=True)
    assert done.stdout.startswith(b"standard input (swf) into 's': 2 new")


def test_the_as_of_time_is_the_option_else_the_header_else_the_last_event(books, load):
    def run_time():
        start, end = books.one("SELECT start_time, end_time FROM allocations WHERE task_id = '1'")
        return (end - start).total_seconds()

    load(HEADER + job(run=1) + job(2, submit=7200))
    load(HEADER + job(run=2) + job(2, submit=7200, run=50))
    assert run_time() == 1
    dated = HEADER + "; TimeZoneString: Asia/Tokyo\n; EndTime: Fri Mar 01 {}:00:00 JST 2024\n"
    load(dated.format(11) + job(run=3))
    assert run_time() == 1
    assert load(dated.format(12) + job(run=4)) == (0, 1, 0, 0, 0)
    assert run_time() == 4
    load(dated.format(11) + job(run=5), as_of=at("03:00:01"))
    assert run_time() == 5


def test_an_import_and_a_recorder_may_speak_of_one_allocation_in_either_order(books, load):
    def record(source):
        rec = books.start("00:00:05", source)
        rec.queued(f"1@{START}", project="p")
        rec.allocated(f"1@{START}", at=at("00:00:08"))

    record("first")
    for source in ("first", "second"):
        load(HEADER + job(), source=source)
    record("second")
    sql = "SELECT username, project, slots, request_time, start_time, end_time FROM allocations"
    assert books.sql(sql) == [("7", "p", 2, at("00:00"), at("00:00:08"), at("00:01:50"))] * 2


versions = st.dictionaries(st.integers(1, 4), st.sampled_from([-1, 5, 90_000, 200_000]), min_size=1)


@given(files=st.lists(versions, min_size=1, max_size=4), data=st.data())
def test_files_may_overlap_repeat_and_come_in_any_order(books, load, monkeypatch, files, data):
    """Each file is newer than the one before, and gives jobs a run time or, with -1, none."""
    monkeypatch.setattr(loader, "_BATCH", 2)
    books.reset()
    repeats = data.draw(st.lists(st.integers(0, len(files) - 1), max_size=2))
    for age in data.draw(st.permutations([*range(len(files)), *repeats])):
        text = "".join(job(number, run=run, procs=age + 1) for number, run in files[age].items())
        load(HEADER + text, as_of=at("00:00") + timedelta(days=5 + age))
        books.roll_up("2024-03-05 00:00")

    expected = {}
    for age, file in enumerate(files):
        expected |= {number: run * (age + 1) for number, run in file.items() if run > 0}
    sql = "SELECT sum(seconds) FROM resource_aggregates WHERE aggregation_type = 'total'"
    assert books.one(sql) == sum(expected.values())


def test_a_bad_cluster_name_rejects_only_the_rows_under_it(books, load):
    bad = HEADER.replace("Blåbär", "s" * 300)
    assert load(bad + job(1) + HEADER + job(2)) == (1, 0, 0, 0, 1)
    assert books.sql("SELECT DISTINCT source FROM accounting_capacity") == [("Blåbär",)]


@pytest.mark.parametrize("field", ["nodes", "labels"])
def test_a_batch_of_wide_rows_is_bounded_by_its_size(bring, monkeypatch, field):
    monkeypatch.setattr(loader, "_BATCH_TEXT", 10_000)
    wide = {f"{number:0100}": "x" for number in range(20)}  # 2,000 characters or more.
    row = {"start_time": START, "elapsed": 1, field: wide if field == "labels" else list(wide)}
    batches = []
    rows = [row | {"allocation_id": number} for number in range(20)]
    assert bring(rows, on_progress=lambda *_: batches.append(1)).new == 20
    assert len(batches) == 4
