"""What each release wrote opens whole in this one, and its client program gets the same answers."""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys

import pytest

import postgres
from support.books import ROOT

RELEASES = sorted(path for path in (ROOT / "tests/releases").iterdir() if path.name.isdigit())
RELEASED_MIGRATIONS = {
    "v0001_ledger.py": "a886a23e30b7eab86fe5b66699ff89d3f3b98f17a6be5a94330bfc7a457979ce",
    "v0002_books_and_members.py": (
        "45148e2a63193b05c1230edcfaa63141592911282e4ad78a9cebf659ece78845"
    ),
}


def unpacked(path):
    return gzip.decompress(path.read_bytes())


def restore(release, url):
    """Put the ledger that this release wrote into an empty database."""
    if url.startswith("sqlite"):
        with open(url.removeprefix("sqlite:///"), "wb") as file:
            file.write(unpacked(release / "ledger.sqlite.gz"))
        return
    programs = (postgres.find_programs() / "initdb").resolve().parent
    psql = [programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    dump = unpacked(release / "postgresql.sql.gz")
    subprocess.run(psql, input=dump, check=True, stdout=subprocess.DEVNULL)


def without_new_fields(found, expected):
    """`found`, less the fields that results have gained since the release."""
    if isinstance(found, dict) and isinstance(expected, dict):
        shared = found.keys() & expected.keys()
        return {key: without_new_fields(found[key], expected[key]) for key in shared}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(without_new_fields, found, expected))
    return found


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_ledger_spool_and_program_give_the_same_answers(release, url, tmp_path):
    restore(release, url)
    shutil.copy(release / "undelivered.spool", tmp_path / "spool")
    program = [sys.executable, release / "client.py", url, tmp_path]
    found = json.loads(subprocess.check_output(program))
    expected = json.loads(unpacked(release / "answers.json.gz"))
    for stage, answers in expected.items():
        assert without_new_fields(found[stage], answers) == answers, stage


@pytest.mark.parametrize(("name", "digest"), RELEASED_MIGRATIONS.items())
def test_a_released_migration_never_changes(name, digest):
    source = (ROOT / "migrations/versions" / name).read_text()
    assert hashlib.sha256(source.encode()).hexdigest() == digest
