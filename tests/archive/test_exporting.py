"""An export has the same allocations in every format, wherever they are kept."""

import json
from datetime import datetime
from decimal import Decimal
from operator import itemgetter

import pyarrow.parquet
import pytest

from accounting.errors import ArchiveError, ExpiredError
from support.archives import files_in
from support.books import at, hold
from support.policies import load

ODD = ["\\N", "NULL", 'a,"b"\r\nc', "50% {x}", "Zoë 😀"]
ORG = "project,unit,from\nvision,Eyes,\nspeech,Eyes,\nspeech,Ears,2024-02-10\n"
OBSERVED = {
    "cpu_seconds_used": 60.000001,
    "peak_memory": 1.000000001,
    "gpu_utilisation": 0.25,
    "energy_joules": 7.001,
    "time_limit_seconds": 7200,
    "eligible_time": "2024-01-13T09:00:00Z",
    "blocked_by": "gate",
}
SELECTIONS = [
    {},
    {"month": "2024-02"},
    {"from_day": "2024-03-20"},
    {"to_day": "2024-01-20"},
    {"last": "2w"},
    {"source": "old/hpc", "username": ["ada", "dee"]},
    {"resource_pool": "gpu", "project": ["vision", "50% {x}"]},
    {"label": ["team=red", "team=50% {x}"]},
    {"unit": "Ears"},
    {"unit": "Eyes", "from_day": "2024-02-15"},
]


def add_rare_kinds(books, folder):
    """Add oddly named and undescribed allocations, and imported ones with phases or suspension."""
    recorder = books.ledger.recorder("odd")
    for name in ODD:
        names = dict.fromkeys(["username", "project", "name", "task_id"], name)
        times = [f"2024-01-10 {time}" for time in ("10:00", "10:01", "11:00")]
        hold(recorder, name, *times, labels={"team": name}, slots=Decimal("1e-9"), **names)
    hold(recorder, "waiting", "2024-01-11 10:00", slots=10**9)
    recorder.released("undescribed", at=at("2024-01-12 10:00"))
    recorder.phase("only a phase", "PULL", start_time=at("2024-01-12 10:00"), end_time=None)
    recorder.measured("only measured", {"cpu_seconds": 1})
    begun = {"username": "ada", "slots": 2, "start_time": "2024-01-13T10:00:00Z"}
    begun |= {"granted": True, "end_inferred": False}  # Only an export's rows may have flags.
    ended = begun | {"end_time": "2024-01-13T12:00:00Z"}
    rows = [
        ended | {"allocation_id": "phased", "phases": [["PULL", begun["start_time"], None]]},
        ended | {"allocation_id": "paused", "suspended": 60.000001, "slots_are_cpus": True},
        ended | {"allocation_id": "measured"} | OBSERVED,
        begun | {"allocation_id": "untimed", "ended": True},
        begun | {"allocation_id": "moved", "ended": False, "recorded": True},
    ]
    columns = dict.fromkeys(name for row in rows for name in row)
    (folder / "rare.jsonl").write_text("\n".join(json.dumps(columns | row) for row in rows))
    assert books.ledger.import_file(folder / "rare.jsonl", source="rare").rejected == 0
    load(books, folder, org=ORG)
    books.ledger.aggregate_day()


def exported(ledger, path, **selection):
    """The rows of an export to JSON Lines or Parquet, in one form and one order."""
    summary = ledger.export("allocations", path, **selection)
    if path.suffix == ".parquet":
        rows = pyarrow.parquet.read_table(path).to_pylist()
        for row in rows:
            for name in ("resources", "labels", "nodes", "phases"):
                row[name] = row[name] and json.loads(row[name], parse_float=Decimal)
    else:
        rows = [json.loads(line, parse_float=Decimal) for line in path.read_text().splitlines()]
        for row in rows:
            for name in (
                "request_time",
                "grant_time",
                "start_time",
                "end_time",
                "last_seen",
                "eligible_time",
            ):
                row[name] = row[name] and datetime.fromisoformat(row[name])
    assert summary.rows == len(rows)
    return sorted(rows, key=itemgetter("source", "allocation_id"))


def test_parquet_has_the_rows_of_json_lines_before_and_after_archiving(spring, tmp_path):
    add_rare_kinds(spring, tmp_path)

    def in_each_selection(suffix):
        path = tmp_path / f"out.{suffix}"
        return [exported(spring.ledger, path, **selection) for selection in SELECTIONS]

    expected = in_each_selection("jsonl")
    everything, *selected = expected
    assert len(everything) == spring.one("SELECT count(*) FROM accounting_records") - 1
    assert "only measured" not in {row["allocation_id"] for row in everything}
    assert all(0 < len(rows) < len(everything) for rows in selected)
    for column in ("phases", "last_seen", "recorded", "end_inferred", "suspended", *OBSERVED):
        assert {row["source"] for row in everything if row[column]} >= {"rare"}, column
    assert in_each_selection("parquet") == expected

    spring.ledger.archive(before="2024-04", to=spring.folder)
    assert in_each_selection("jsonl") == expected
    assert in_each_selection("parquet") == expected


def test_a_corrected_allocation_is_exported_once_and_an_unreadable_file_is_an_error(
    spring, tmp_path
):
    ledger, out = spring.ledger, tmp_path / "out.parquet"
    ledger.archive(before="2024-04", to=spring.folder)
    before = exported(ledger, out)
    header, first, *_ = spring.log.read_text().splitlines()
    spring.log.write_text(f"{header},name\n{first},renamed")
    ledger.import_file(spring.log, source="old/hpc")

    after = exported(ledger, out)
    changed = [new["name"] for old, new in zip(before, after, strict=True) if old != new]
    assert changed == ["renamed"]

    for file in files_in(spring.folder):
        file.unlink()
    for path in (out, tmp_path / "out.csv"):
        with pytest.raises(ArchiveError, match="is missing"):
            ledger.export("allocations", path)
    assert (pyarrow.parquet.read_metadata(out).num_rows, path.exists()) == (len(after), False)
    assert [row["allocation_id"] for row in exported(ledger, out, last="1w")] == ["runs"]


def test_an_export_says_what_has_expired(spring, tmp_path):
    ledger, out = spring.ledger, tmp_path / "out.jsonl"
    staying = exported(ledger, out, from_day="2024-03-01")
    ledger.expire(before="2024-03")

    assert exported(ledger, out) == staying
    for selection in ({}, {"to_day": "2024-03-01"}):
        [note] = ledger.export("allocations", out, **selection).notes
        assert "ended before 2024-03-01 have expired" in note
    for selection in ({"from_day": "2024-02-29"}, {"to_day": "2024-02-29"}, {"last": "1y"}):
        with pytest.raises(ExpiredError, match="from 2024-03-01 on"):
            ledger.export("allocations", out, **selection)
    assert ledger.export("allocations", out, from_day="2024-03-01").notes == ()
    assert ledger.export("usage_daily", out, month="2024-01").rows > 0
