"""Skipping the tests of a program or a package that is not installed. CI may skip none."""

import importlib.util
import os
import shutil

import pytest

from support.books import ROOT

TOOLS = ROOT / ".tools"  # Where `.ci/run` puts the programs that the system does not have.


def program(name):
    """The path of a program, from `.tools/bin` or from PATH. Without it, the test is skipped."""
    folders = [str(TOOLS / "bin"), os.environ.get("PATH", "")]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(f"the program {name}")


def package(name):
    """Skip the test, or the module that calls this as it loads, unless a package is installed."""
    if importlib.util.find_spec(name) is None:
        missing(f"the package {name}")


def missing(what):
    """Skip for want of something, or fail in a run that may skip nothing."""
    reason = f"{what} is not installed. `.ci/run` installs it."
    if os.environ.get("ACCOUNTING_REQUIRE_INTEGRATIONS"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
