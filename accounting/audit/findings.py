"""The kinds of finding that `verify` makes, and a list that keeps only the first of each."""

from collections import Counter
from datetime import date
from typing import Literal

from accounting.results import Finding, Verification

_CORRECT = "`accounting forget` it and record it again, or correct it with `import --replace`."

# An error is a figure that is wrong, or usage that goes uncounted. A warning may be either.
KINDS: dict[str, tuple[Literal["error", "warning"], str]] = {
    "mismatch": (
        "error",
        "Run `aggregate-day DATE` to recount the day, and find out what wrote to the tables.",
    ),
    "missing": ("error", "Run `aggregate-day`, and check that its nightly job works."),
    "stale": ("error", "Run `aggregate-day`."),
    "future-day": (
        "warning",
        "Check the clock of the host that runs `aggregate-day`, and of this one. The next "
        "`aggregate-day` under the right clock mends these days.",
    ),
    "backward": ("error", f"Check the source's clocks. Then {_CORRECT}"),
    "undescribed": ("error", "Describe it with queued() or restored(), or `accounting forget` it."),
    "untimed": ("error", "Call allocated() with the real time, or `accounting forget` it."),
    "reused": (
        "warning",
        "If that was a new request, it is not counted: record it under an id of its own.",
    ),
    "revived": (
        "warning",
        f"The end stands, as the master may have had stale state. If it is wrong, {_CORRECT}",
    ),
    "conflicting": (
        "warning",
        f"The earlier stands, as `accounting show` prints it. If that is wrong, {_CORRECT}",
    ),
    "future": ("warning", f"Check the source's clocks. If the time is wrong, {_CORRECT}"),
    "future-recorder": (
        "warning",
        "Check the master's clock, and this host's. A time that is over a day ahead is taken back "
        "by the master's next calls under the right clock.",
    ),
    "future-capacity": (
        "warning",
        "It applies from then on. If that is wrong, import the right amounts for that same time "
        "with `import --replace`.",
    ),
    "silent": (
        "warning",
        "Check its master, spool or import. If it has ended, call released() or recover().",
    ),
    "unconfirmed": (
        "warning",
        "If it has ended, call released() or recover(). Heartbeats would show whether it lives.",
    ),
    "long-wait": ("warning", f"If its request time is wrong, {_CORRECT}"),
    "long-hold": ("warning", f"If its start or end is wrong, {_CORRECT}"),
    "over-capacity": (
        "warning",
        "Check the capacity, and look for jobs loaded twice. Oversubscription does this too.",
    ),
    "mixed-units": ("warning", "resource_aggregates adds them up, so bill from usage_daily."),
}


class Findings:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._counts: Counter[str] = Counter()
        self._listed: dict[str, list[Finding]] = {kind: [] for kind in KINDS}

    def add(
        self,
        kind: str,
        day: date | None,
        message: str,
        source: str | None = None,
        allocation_id: str | None = None,
    ) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= self._limit:
            severity, advice = KINDS[kind]
            finding = Finding(severity, kind, day, source, allocation_id, message, advice)
            self._listed[kind].append(finding)

    def result(self, days: int) -> Verification:
        counts = {kind: self._counts[kind] for kind in KINDS if self._counts[kind]}
        errors = sum(number for kind, number in counts.items() if KINDS[kind][0] == "error")
        listed = tuple(finding for own in self._listed.values() for finding in own)
        return Verification(days, errors, sum(counts.values()) - errors, counts, listed)
