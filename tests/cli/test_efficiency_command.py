"""What `accounting efficiency` prints, and what `show` says of use and eligibility."""

import csv
import json
import shlex

import pytest

from accounting.cli import efficiency
from support.books import at, shared
from support.measured_jobs import HOUR, record_sweep, run
from support.policies import load

FOX_COLUMNS = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,"
    "ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,"
    "Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)
HOSTILE = "=1+1\x1b[31m"


@pytest.fixture
def ask(cli, sqlite_books, tmp_path):
    """Runs a command on a ledger with a sweep, a failed job on a GPU, and a price for CPUs."""
    rec = sqlite_books.start("2024-03-03 00:00")
    record_sweep(rec, HOSTILE)
    used = {"cpu_seconds": HOUR, "gpu_utilisation": 0.6, "energy_joules": 5.4e6, "peak_memory": 3}
    run(rec, "train", used, outcome="failed", username="bo", resources={"cpu": 2, "gpu": 1})
    rec.blocked("train", "hold", until=at("01:00"))
    load(sqlite_books, tmp_path, rates="resource,price,currency\ncpu,0.10,EUR\n")

    def ask(arguments):
        done = cli(*shlex.split(arguments), "--db", sqlite_books.url)
        assert done.status == 0, done.messages
        return done

    return ask


def lines_of(done):
    return [" ".join(line.split()) for line in done.output.splitlines()]


def test_the_text_has_the_groups_the_worst_jobs_and_the_requests_that_are_enough(ask):
    done = ask("efficiency --by user")
    assert {
        "ada cpu core-hours 48.00 48.00 100.0% 6.00 42.00 12.5% 4.20 0.00 -",
        "bo gpu device-hours 1.00 1.00 100.0% 0.60 0.40 60.0% - 1.00 1.50",
        "Total cpu core-hours 50.00 50.00 100.0% 7.00 43.00 14.0% 4.30 2.00 1.50",
        "The jobs whose energy was measured used 1.5 kWh.",
        "gpu train bo failed 1 60.0% 0.40 -",
    } <= set(lines_of(done))
    assert any(
        line.endswith("3 16 -> 4 64 -> 12 1d 00h -> 1h 15m 36.00") for line in lines_of(done)
    )
    assert "WASTED EUR" in done.output
    assert "\x1b" not in done.output


def test_csv_and_json_have_one_table_and_leave_the_notes_to_standard_error(ask):
    done = ask("efficiency --resource gpu --format json")
    [row] = json.loads(done.output)
    assert (row["efficiency"], row["wasted_cost"], row["failed_hours"]) == (0.6, None, 1)
    assert "has no rate" in done.messages
    [job] = csv.DictReader(ask("efficiency --table recurring --format csv").output.splitlines())
    assert (job["name"], job["enough_cpus"]) == ("'" + json.dumps(HOSTILE), "4.0")
    worst = json.loads(ask("efficiency --table worst --jobs 1 --format json").output)
    assert [job["wasted_hours"] for job in worst] == [15, 0.4, 58]


def test_the_energy_of_jobs_that_held_only_slots_is_printed(cli, sqlite_books):
    run(sqlite_books.start("2024-03-03 00:00"), "a", {"energy_joules": 7.2e6}, resources=None)
    assert "used 2 kWh." in cli("efficiency", "--db", sqlite_books.url).output


def test_the_examples_run(ask):
    for line in efficiency.EXAMPLES.splitlines():
        assert ask(line.strip().removeprefix("accounting ")).output


def test_show_gives_each_measurement_with_its_share_and_the_time_of_eligibility(ask):
    assert {
        "Measured: CPU time 1h 00m (50.0% of its CPUs), peak 3 GiB, GPU utilisation 60.0%, "
        "energy 1.5 kWh.",
        "Blocked (hold), and eligible from 2024-03-01 01:00:00.",
    } <= set(lines_of(ask("show train")))


def test_the_ended_jobs_of_a_real_export_used_a_quarter_of_their_cpu_time(cli, sqlite_books):
    """Their UserCPU and SystemCPU come to 25.28% of ElapsedRaw times their CPUs, 716.36 hours."""
    sqlite_books.set("2025-10-01 00:00")
    export = shared("data/sacct/fox-sonar.txt")
    sqlite_books.ledger.import_file(export, columns=FOX_COLUMNS.split(","), timezone="Europe/Oslo")
    done = cli("efficiency", "--db", sqlite_books.url)
    cpu = next(line.split() for line in lines_of(done) if line.startswith("cpu core-hours"))
    assert {"716.36", "25.3%"} <= set(cpu)


def test_a_table_of_no_jobs_is_refused_and_not_shown_as_no_waste(cli, sqlite_books):
    status, _, message = cli("efficiency", "--db", sqlite_books.url, "--table=worst", "--jobs=0")
    assert status == 2
    assert "--jobs must be at least 1" in message
