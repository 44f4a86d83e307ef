"""Deliberate mistakes in the source, which `scripts/break-rules` expects the tests to notice."""

from typing import NamedTuple

TESTS = ("restart_properties", "model", "import", "recorder", "rollup", "cases", "state_machine")


class Break(NamedTuple):
    """One mistake: in `file`, the text `right` occurs once, and is replaced by `wrong`."""

    rule: str
    file: str
    right: str
    wrong: str
    tests: tuple[str, ...] = TESTS  # The test modules that should notice, in the order to try.
