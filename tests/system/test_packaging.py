"""The package works when it is installed away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.books import ROOT, Books

PROGRAM = """
import sys
from datetime import UTC, datetime
import accounting
assert accounting.__file__.startswith(sys.prefix), accounting.__file__
with accounting.Ledger(sys.argv[1]) as ledger:
    ledger.migrate()
    rec = ledger.recorder()
    rec.allocated("a", at=datetime(2024, 3, 1, 10, tzinfo=UTC), username="ada", slots=2)
    rec.released("a", at=datetime(2024, 3, 1, 11, tzinfo=UTC))
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, tmp_path_factory):
    """The `bin` folder of a new environment that has had nothing but a plain install."""
    folder = tmp_path_factory.mktemp(request.param)
    source = folder / "source"
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "*.db*")
    shutil.copytree(ROOT, source, ignore=junk)
    if request.param == "wheel":
        run(sys.executable, "-m", "build", cwd=source)  # The wheel is built from the sdist.
        [package] = (source / "dist").glob("*.whl")
        with zipfile.ZipFile(package) as wheel:
            names = wheel.namelist()
        assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"accounting"}
        assert "accounting/py.typed" in names
    else:
        git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *command, cwd=source)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", "--no-compile", package, cwd=folder)
    assert not list(folder.glob("venv/lib/*/site-packages/migrations"))
    return folder / "venv/bin"


def test_an_installed_copy_migrates_records_and_aggregates(programs, url, tmp_path):
    run(programs / "python", "-c", PROGRAM, url, cwd=tmp_path)
    run(programs / "aggregate-day", "2024-03-01", "--db", url, cwd=tmp_path)
    with Books(url) as books:
        assert books.total() == 7200


def test_python_that_runs_in_the_clone_finds_the_clones_migrations(programs, tmp_path):
    clone = programs.parent.parent / "source"
    program = PROGRAM.replace("sys.prefix", repr(str(clone)))
    run(programs / "python", "-c", program, tmp_path / "ledger.db", cwd=clone)
    with Books(f"sqlite:///{tmp_path / 'ledger.db'}") as books:
        assert books.one("SELECT slots FROM allocations") == 2
