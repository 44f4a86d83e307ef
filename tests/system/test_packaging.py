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
    """Run a command that must succeed, with no way to import from the checkout."""
    environment = dict(os.environ)
    environment.pop("PYTHONPATH", None)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Each run would compile SQLAlchemy again.
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def built_wheel(source):
    """Build the wheel from the sdist, check what it holds, and return its path."""
    run(sys.executable, "-m", "build", cwd=source)
    [path] = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = wheel.namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"accounting"}
    files = (path for path in (source / "accounting").rglob("*") if path.is_file())
    assert {path.relative_to(source).as_posix() for path in files} <= set(names)
    return path


def git_url(source):
    """Make a repository of the folder, and return the URL from which pip installs it."""
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, tmp_path_factory):
    """The `bin` folder of a new environment that has had nothing but a plain install."""
    folder = tmp_path_factory.mktemp(request.param)
    source = folder / "source"
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "*.db*")
    shutil.copytree(ROOT, source, ignore=junk)
    package = built_wheel(source) if request.param == "wheel" else git_url(source)
    # Our own pip installs into the new environment, which saves installing pip there.
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = (sys.executable, "-m", "pip", "--python", folder / "venv/bin/python")
    run(*pip, "install", "--no-compile", package, cwd=folder)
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
