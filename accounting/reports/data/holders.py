"""Who had the most of each peak in a saved report, and the command that lists all who did."""

import shlex
from collections.abc import Mapping
from typing import Any

from accounting.command_spelling import CommandLineSpelling
from accounting.model.amounts import UNIT
from accounting.queries.peaks import Level, Levels
from accounting.queries.scope import Scope
from accounting.reports.data.measures import bytes_in_a_page

MOST_USERS = 8  # At each peak, if the page has room.
_MAX_BYTES = 250_000


def holders(
    peaks: Mapping[str, list[Levels]], resources: list[str], scope: Scope
) -> dict[str, Any]:
    """The page's `holders`. Each peak names as many users as fit.

    For each kind of peak, it has a table for each resource and step. A row of such a table has an
    index into `users`, the amount, and the number of allocations.
    """
    for most_users in range(MOST_USERS, -1, -1):
        tables = _tables(peaks, resources, most_users)
        if bytes_in_a_page(tables) <= _MAX_BYTES:
            break
    return {**tables, "commands": [_command(scope, resource) for resource in resources]}


def _tables(
    peaks: Mapping[str, list[Levels]], resources: list[str], most_users: int
) -> dict[str, Any]:
    indexes: dict[str, int] = {}

    def rows(level: Level) -> list[list[float]]:
        return [
            [
                indexes.setdefault(share.username, len(indexes)),
                in_units(share.amount),
                share.allocations,
            ]
            for share in level.largest[:most_users]
        ]

    tables = {
        kind: [[rows(levels[resource]) for levels in by_step] for resource in resources]
        for kind, by_step in peaks.items()
    }
    return {**tables, "users": list(indexes)}


def in_units(billionths: int) -> float:
    """An amount as a number that is short to write."""
    if billionths % UNIT == 0:
        return billionths // UNIT
    return billionths / UNIT


def _command(scope: Scope, resource: str) -> str:
    """`accounting now` with a report's filters, for a shell. The page adds `--at`."""
    labels = [f"{label.key}={value}" for label in scope.labels for value in sorted(label.values)]
    options = {"resource": [resource], **scope.filters, "unit": scope.units, "label": labels}
    words = ["accounting", "now", "--list"]
    for keyword, values in options.items():
        flag = CommandLineSpelling().argument(keyword)
        for value in values:
            if value.startswith("-"):  # On its own, it would be taken for a flag.
                words.append(f"{flag}={value}")
            else:
                words += [flag, value]
    return shlex.join(words)
