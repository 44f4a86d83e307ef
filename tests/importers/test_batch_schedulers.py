"""What must hold alike for the formats of the batch schedulers."""

import json
import re
from zoneinfo import ZoneInfo

import pytest

from accounting.importers.formats import FORMATS
from accounting.importers.items import ImportOptions
from support.batch_logs import sqlite_unless_asked
from support.books import ROOT, shared
from support.erasing import contents, lines_with
from support.saved_tables import CLEAN, SAVED_AS

BATCH_FORMATS = ("pbs", "lsf", "sge", "htcondor", "jobcomp", "squeue")
SAMPLES = ROOT / "tests/samples"
OTHER_SAMPLES = {
    "sge-8.1.9.txt": ["sge"],
    "slurm-22.05-jobcomp.log": ["jobcomp"],
    "slurm-22.05-squeue-early.json": ["squeue"],
    "sacct.txt": [],
    "pods.yaml": [],
    "ray-tasks.yaml": [],
    "kai-cycle.log": [],
}

books = sqlite_unless_asked


def sample(format):
    return (SAMPLES / f"{format}.txt").read_text()


def claimants(text, formats=BATCH_FORMATS, **options):
    """Those of the formats that recognise a text."""
    lines = [line for line in text.splitlines(keepends=True) if line.strip()][:400]
    given = ImportOptions(ZoneInfo("UTC"), **options)
    return [format for format in formats if FORMATS[format].recognises(lines, given)]


@pytest.mark.parametrize("format", BATCH_FORMATS)
def test_a_sample_is_recognised_as_its_own_format_and_no_other(format):
    assert claimants(sample(format)) == [format]
    assert claimants(sample(format), FORMATS)[0] == format


@pytest.mark.parametrize("name", OTHER_SAMPLES)
def test_a_file_is_not_claimed_by_another_scheduler(name):
    assert claimants((SAMPLES / name).read_text()) == OTHER_SAMPLES[name]


@pytest.mark.parametrize("release", ["21.8.8", "22.5.9", "23.2.6", "23.11.5"])
def test_the_json_of_sacct_is_not_taken_for_the_controllers(release):
    assert claimants(shared(f"data/sacct/sarc-slurm-{release}.json").read_text()) == []


@pytest.mark.parametrize("format", BATCH_FORMATS)
def test_a_table_that_quotes_a_log_is_not_taken_for_one(format):
    assert claimants(json.dumps({"allocation_id": 1, "name": sample(format)})) == []


def test_a_plain_table_or_a_servers_own_log_is_claimed_by_none():
    pbs_record = sample("pbs").splitlines()[1]
    others = [
        CLEAN,
        SAVED_AS["JSON Lines"],
        f'allocation_id,name\n1,"a\n{pbs_record}\n"\n',
        "03/01/2024 00:00:00;0008;Server@s;Job;1.s;Job Queued at request of ada\n",
    ]
    assert [claimants(text) for text in others] == [[]] * len(others)


@pytest.mark.parametrize("format", BATCH_FORMATS)
def test_a_file_with_a_mapping_is_left_to_the_tables(format):
    assert claimants(sample(format), mapping={"username": "owner"}) == []


@pytest.mark.parametrize(
    ("format", "place"),
    [
        ("pbs", r"(?<=jobname=)run"),
        ("lsf", r'(?<= ")run(?=" )'),
        ("sge", r"(?<=:ada:)run"),
        ("htcondor", r"train\.sh"),
    ],
)
def test_a_long_job_name_is_cut_and_costs_no_job(books, bring, format, place):
    assert bring(re.sub(place, "x" * 5000, sample(format))).rejected == 0
    assert books.one("SELECT max(length(name)) FROM allocations") == 4096


@pytest.mark.parametrize(
    ("format", "host"),
    [("pbs", r"(?<=\.)pro\b"), ("sge", r"(?<=:)[bcd](?=:lab:)"), ("htcondor", r"\bap1\b")],
)
def test_an_erasure_reaches_a_name_in_the_import_state(books, bring, format, host):
    """The state has no users, but it has hosts, which may be called after one."""
    text = re.sub(host, "zelda-pc", re.sub(r"\b(ada|bo)\b", "zelda", sample(format)))
    bring(text)
    before = contents(books)
    summary = books.ledger.erase("zelda")
    assert summary.changed["accounting_memos"]
    assert bring(text).new == 0
    assert lines_with("zelda", books) == []
    after = contents(books, {summary.pseudonym: "zelda"})
    assert after["accounting_records"] == before["accounting_records"]
    assert len(after["accounting_memos"]) == len(before["accounting_memos"])


def test_an_erasure_leaves_the_resources_in_the_import_state_their_names(books, bring):
    bring(re.sub(r"\bada\b", "zelda", sample("pbs")))
    stored = '["c",0,0,0,"{\\"gpu:zelda\\":1}"]'
    books.sql("INSERT INTO accounting_memos VALUES ('pbs', 'job 99', :name, 1)", name=stored)
    books.ledger.erase("zelda")
    assert books.one("SELECT name FROM accounting_memos WHERE topic = 'job 99'") == stored
