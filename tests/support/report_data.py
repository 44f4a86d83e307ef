"""Reads the figures that a report's page carries as JSON, and names the fields of its lists."""

import json
import re
from typing import NamedTuple


class PivotRow(NamedTuple):
    """A row of the table `days` or `months`. Each name is an index into the page's `values`."""

    period: int
    source: int
    user: int
    pool: int
    project: int
    label: int
    outcome: int
    allocations: int
    unsized_seconds: float
    slot_seconds: float


class TreeFigures(NamedTuple):
    allocations: int
    unsized_seconds: float
    slot_seconds: float


class TreeWaits(NamedTuple):
    seconds: float
    ended: int
    pending: int


class TreeNode(NamedTuple):
    parent: int
    kind: str
    name: str | None
    detail: str
    figures: TreeFigures
    waits: TreeWaits


def figures(report):
    """The JSON inside a report's page."""
    found = re.search(r'id="data" type="application/json">(.*?)</script>', report.html)
    return json.loads(found.group(1))


def pivot_rows(data, table):
    """The rows of the table `days` or `months`."""
    return [_leading_fields(PivotRow, row) for row in data[table]["rows"]]


def tree_nodes(data):
    """The nodes of the tree of projects and tasks. The root comes first."""
    nodes = map(TreeNode._make, data["tree"])
    return [
        node._replace(
            figures=_leading_fields(TreeFigures, node.figures), waits=TreeWaits._make(node.waits)
        )
        for node in nodes
    ]


def cost_in(figures):
    """The cost in a row or in a node's list of figures, in a report with rates."""
    *_, priced_seconds = figures
    return priced_seconds / 3600


def _leading_fields(kind, values):
    """Name the first values. Those that follow are of resources that vary from page to page."""
    return kind._make(values[: len(kind._fields)])
