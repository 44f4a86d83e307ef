"""The tests themselves stay independent: of each other, and the oracle of the ledger."""

import ast

import pytest

from support.books import ROOT

TESTS = ROOT / "tests"


def imported_names(path):
    """The dotted name of everything that a file imports. `from a import b` gives `a.b`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or ''}.{alias.name}" for alias in node.names)


def test_nothing_imports_a_test_module_or_conftest():
    """What several modules need belongs in `tests/support`, or is a fixture."""
    forbidden = {"conftest", *(path.stem for path in TESTS.rglob("test_*.py"))}
    offences = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in TESTS.rglob("*.py")
        for name in imported_names(path)
        if forbidden.intersection(name.split("."))
    ]
    assert offences == []


@pytest.mark.parametrize("module", ["oracle", "model_ledger", "model_bills"])
def test_the_expected_answers_owe_nothing_to_the_ledger(module):
    for name in imported_names(TESTS / "support" / f"{module}.py"):
        assert not name.startswith("accounting"), name
        # The rest of `support` imports the ledger.
        assert not name.startswith("support") or name.startswith("support.oracle."), name
