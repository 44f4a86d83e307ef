"""Exports, their way back into a ledger, and hostile names in every output."""

import csv
import io
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pandas
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounting import LedgerError
from support.books import at, hold, shared
from support.workloads import play, troubled_runs, workloads

FORMATS = ["csv", "jsonl", "parquet"]
NAMES = [
    "=cmd()",
    '"; DROP TABLE allocations; --',
    "\x1b[31mred\x9b",
    " a\r\nb ",
    "'+1",
    "#null",
    "@\u202e",
]


def carried_over(books, path, now):
    """The ledger before, and after an export has been imported into an empty one."""
    zone = books.ledger.timezone
    books.roll_up(now)
    before = books.tables(), books.records()
    books.ledger.export("allocations", path)
    books.reset(zone)
    assert books.ledger.import_file(path).rejected == 0
    books.roll_up(now)
    return before, (books.tables(), books.records())


@given(workload=workloads(), suffix=st.sampled_from(FORMATS), data=st.data())
def test_an_export_gives_an_empty_ledger_the_same_figures(books, tmp_path, workload, suffix, data):
    calls, _ = data.draw(troubled_runs(workload, crashes=True))
    books.reset(workload.zone)
    play(books, [call for call in calls if data.draw(st.integers(0, 5))])  # Some are lost.
    before, after = carried_over(books, tmp_path / f"out.{suffix}", workload.now)
    assert after == before


def test_suspended_jobs_phases_and_capacity_are_carried_over(books, tmp_path):
    books.set("2026-03-12 00:00")
    books.ledger.import_file(shared("slurm/sacct-epoch.txt"))
    rec = books.ledger.recorder()
    rec.phase("x", "PULL", start_time=books.now, end_time=None)
    rec.capacity("gpu", slots=1.5, resources={"gpu:t4": 2})
    offers = books.sql("SELECT * FROM accounting_capacity")
    books.ledger.export("capacity", tmp_path / "capacity.csv")
    before, after = carried_over(books, tmp_path / "out.csv", books.now)
    books.ledger.import_file(tmp_path / "capacity.csv")
    assert (after, books.sql("SELECT * FROM accounting_capacity")) == (before, offers)


MEASURED = {
    "least": ("0.000001", "0.000000001", "0.000000001", "0.001", "0.000001"),
    "most": (
        "8999999999999.999999",
        "999999999.999999999",
        "1",
        "999999999999999.999",
        "9999999999.999999",
    ),
    "idle": ("0", "0", "0", "0", "0"),
    "partly": ("1.234", None, "0.455", None, None),
}
MEASURED_COLUMNS = (
    "cpu_seconds_used",
    "peak_memory",
    "gpu_utilisation",
    "energy_joules",
    "time_limit_seconds",
)
OBSERVED = """
    SELECT allocation_id, cpu_used_us, peak_memory_nano, gpu_utilisation_nano, energy_milli,
           time_limit_us, eligible_us, blocked_by
    FROM accounting_records ORDER BY allocation_id
"""


def read_back(path):
    """The rows of an export, as the standard tools read them."""
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    lines = path.read_text().splitlines()
    if path.suffix == ".jsonl":
        return [json.loads(line, parse_float=Decimal) for line in lines]
    return [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(lines)]


def decimals(values):
    return [None if value is None else Decimal(value) for value in values]


@pytest.mark.parametrize("suffix", FORMATS)
def test_measured_use_and_eligibility_are_carried_over_exactly(books, tmp_path, suffix):
    rec = books.start("12:00")
    for id, amounts in MEASURED.items():
        hold(rec, id, "09:00", "10:00", "11:00", username="ada")
        rec.measured(id, dict(zip(MEASURED_COLUMNS, decimals(amounts), strict=True)))
    rec.blocked("most", "dependency", until=at("09:30:00.000001"))
    rec.eligible("least", at=at("09:10"))
    for id, reason, until in [("held", "hold", None), ("later", "delay", at("2030-01-01 00:00"))]:
        hold(rec, id, "09:00", username="ada")
        rec.blocked(id, reason, until=until)
    stored = books.sql(OBSERVED)

    books.ledger.export("allocations", path := tmp_path / f"out.{suffix}")
    rows = {row["allocation_id"]: row for row in read_back(path)}
    assert list(rows["held"])[-7:] == [*MEASURED_COLUMNS, "eligible_time", "blocked_by"]
    for id, amounts in (MEASURED | {"held": [None] * 5}).items():
        assert decimals(rows[id][name] for name in MEASURED_COLUMNS) == decimals(amounts)

    books.reset()
    done = books.ledger.import_file(path)
    assert (done.rejected, done.warnings, books.sql(OBSERVED)) == (0, (), stored)


@pytest.mark.parametrize("suffix", FORMATS)
def test_what_has_only_been_measured_is_not_exported_and_can_still_begin(books, tmp_path, suffix):
    rec = books.start("12:00")
    hold(rec, "real", "09:00", "10:00", "11:00", username="ada")
    rec.measured("early", {"cpu_seconds": 5})
    books.ledger.export("allocations", path := tmp_path / f"out.{suffix}")
    assert [row["allocation_id"] for row in read_back(path)] == ["real"]
    books.reset()
    assert books.ledger.import_file(path).rejected == 0
    hold(books.start("12:00"), "early", "11:00", "11:30", username="ada")
    assert [running.allocation_id for running in books.ledger.now().allocations] == ["early"]


def test_a_master_restores_and_recovers_on_the_ledger_that_it_was_moved_to(books, tmp_path):
    rec = books.start("12:00")
    rec.restored("x", request_time=at("08:00"), running=True, username="ada")
    hold(rec, "dead", "10:00", "10:00", username="bo")
    hold(rec, "left", "11:00", username="bo")
    rec.heartbeat(at=at("12:30"))
    books.ledger.export("allocations", path := tmp_path / "out.csv")
    books.reset("UTC")
    books.ledger.import_file(path)
    rec = books.start("13:00")
    rec.restored("x", request_time=at("08:00"), running=True, username="ada")
    rec.recover()
    rec.released("x")
    assert books.ledger.now().allocations == ()
    used = {row.username: row.hours for row in books.ledger.usage(by="user")}
    [waited] = books.ledger.waits()
    assert used == {"ada": 1, "bo": 2.5}
    assert (waited.waits, waited.wait_seconds, waited.abandoned_seconds) == (1, 0, 5400)


def test_an_export_names_stale_days_and_unknown_users(books, cli, tmp_path):
    hold(books.start("2024-03-03 12:00"), "a", "10:00", "10:00", username="ada")
    books.ledger.aggregate_day("2024-03-01")
    result = cli("export", "usage_daily", "--to=2024-03-02", "--db", books.url)
    assert result.status == 0
    assert "1 of the days are missing or stale. Run `aggregate-day` first." in result.messages
    summary = books.ledger.export("usage_daily", tmp_path / "days.csv", to_day="2024-03-02")
    assert summary.notes == ("1 of the days are missing or stale. Run `aggregate_day()` first.",)
    with pytest.raises(LedgerError, match="nearest are 'ada'"):
        books.ledger.export("allocations", tmp_path / "out.csv", username=["ada", "adda"])
    with pytest.raises(ValueError, match="cannot write 'gz'"):
        books.ledger.export("allocations", tmp_path / "out.csv.gz")
    assert not list(tmp_path.glob("*out*"))


def test_no_output_replaces_a_database_and_other_files_keep_their_mode(cli, tmp_path):
    db, other, out = (tmp_path / name for name in ("a.db", "b.db", "out.csv"))
    for path in (db, other):
        cli("init", "--db", path)
        for command in (("export", "--format=csv", "--out"), ("import", "x", "--rejects")):
            assert "belongs to a database" in cli(*command, path, "--db", db).messages
        assert cli("now", "--db", path).status == 0
    out.touch(0o600)
    assert (cli("export", "--out", out, "--db", db).status, out.stat().st_mode & 0o777) == (
        0,
        0o600,
    )


def test_an_export_whose_reader_leaves_ends_quietly(books):
    books.ledger.import_file(shared("data/swf/NASA-iPSC.swf.gz"))
    command = [Path(sys.executable).with_name("accounting"), "export", "--db", books.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"source,")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.fixture
def hostile(books):
    """A ledger that has each of `NAMES` in every field that takes a name."""
    rec = books.start("12:00")
    for name in NAMES:
        owner = {"username": name, "resource_pool": name, "project": name, "name": name}
        hold(
            rec,
            name,
            "10:00",
            "10:01",
            labels={"k": name},
            nodes=[name],
            resources={name: 1},
            **owner,
        )
    hold(rec, "id", "10:00", name="source", resource_pool="gpu", project="tpu")
    rec.heartbeat()
    return books


@pytest.mark.parametrize("suffix", FORMATS)
def test_hostile_names_survive_the_round_trip(hostile, tmp_path, suffix):
    before, after = carried_over(hostile, tmp_path / f"out.{suffix}", "2024-03-02 01:00")
    assert after == before
    assert [hostile.ledger.usage(username=name)[0].seconds for name in NAMES] == [7140] * len(NAMES)


def test_hostile_names_stay_text_in_every_output(hostile, cli):
    commands = [
        ("usage", "--by=user,label", "--resource=all"),
        ("waits", "--by=pool"),
        ("now", "--list"),
        ("now",),
    ]
    runs = [
        (*command, f"--format={format}")
        for command in commands
        for format in ("table", "csv", "json")
    ]
    for arguments in (
        *runs,
        ("export", "--format=csv"),
        ("export", "--format=jsonl"),
        ("metrics",),
    ):
        result = cli(*arguments, "--db", hostile.url)
        output = result.output
        assert (
            result.status,
            "cmd()" in output,
            output.replace("\r\n", "").replace("\n", "").isprintable(),
        ) == (0, True, True), arguments
        if arguments[-1].endswith("csv"):
            cells = [cell for row in csv.reader(io.StringIO(output)) for cell in row]
            assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    rows = json.loads(cli("usage", "--by=user", "--format=json", "--db", hostile.url).output)
    assert {row["username"] for row in rows} == set(NAMES)


def test_parquet_has_typed_columns(books, tmp_path):
    hold(books.start("12:00"), "a", "10:00", "10:01", "11:01", slots=1.5)
    books.roll_up()
    for table, column, expected in [
        ("allocations", "start_time", at("10:01")),
        ("usage_daily", "seconds", 5400),
        ("queue_daily", "date", at("00:00").date()),
    ]:
        assert books.ledger.export(table, tmp_path / "out.parquet", month="2024-03").rows == 1
        assert pyarrow.parquet.read_table(tmp_path / "out.parquet")[column].to_pylist() == [
            expected
        ]
    assert books.ledger.export("allocations", tmp_path / "out.parquet", month="2024-04").rows == 0


def test_a_frame_that_pandas_saved_as_parquet_is_imported_and_a_cut_one_is_named(books, tmp_path):
    books.set("2024-03-02 12:00")
    starts = pandas.to_datetime(["2024-03-01 11:00:00.000000001"] * 2)
    frame = {"job": [1, 2], "start_time": starts, "cpu": [2, 3], "gpu": [float("nan"), 1]}
    frame["elapsed"] = pandas.to_timedelta(["1h", "2h"])
    pandas.DataFrame(frame).to_parquet(path := tmp_path / "jobs")
    summary = books.ledger.import_file(path, mapping={"allocation_id": "job"})
    used = {row.resource: row.hours for row in books.ledger.usage(resource="all")}
    assert (summary.format, used) == ("parquet", {"cpu": 8, "gpu": 2, "slots": 8})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(LedgerError, match="jobs: it cannot be read as Parquet"):
        books.ledger.import_file(path)


def test_a_failed_export_leaves_the_old_file(books, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "old.csv").write_text("old")
    books.sql("ALTER TABLE accounting_records RENAME COLUMN facts TO broken")
    with pytest.raises(LedgerError):
        books.ledger.export("allocations", folder / "old.csv")
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_a_role_that_can_only_read_gets_every_answer(pg_books, cli):
    hold(pg_books.start("12:00"), "a", "10:00", "10:01", username="ada")
    role = f"reader_{pg_books.url.rpartition('_')[2]}"
    pg_books.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
    pg_books.sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    pg_books.sql(f"ALTER ROLE {role} SET default_transaction_read_only = on")
    url = f"postgresql://{role}:x@{pg_books.url.partition('@')[2]}"
    for command in ("usage", "waits", "now", "export", "metrics"):
        result = cli(command, "--db", url)
        assert (result.status, result.messages) == (0, ""), command


def test_an_id_keeps_a_leading_byte_order_mark_in_parquet_and_in_the_archive(books, tmp_path):
    hold(books.start("12:00"), "\ufeffa", "10:00", "10:01", "11:01")
    books.roll_up("2024-04-02 01:00")

    def exported_ids():
        books.ledger.export("allocations", tmp_path / "out.parquet")
        return pyarrow.parquet.read_table(tmp_path / "out.parquet")["allocation_id"].to_pylist()

    assert exported_ids() == ["\ufeffa"]
    assert books.ledger.archive(before="2024-04", to=tmp_path / "archive").allocations == 1
    assert exported_ids() == ["\ufeffa"]
