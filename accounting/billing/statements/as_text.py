"""A statement as lines of text, for a terminal or a mail."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from accounting.billing.statements import phrases
from accounting.billing.statements.outline import Heading, NoUnit, Project, Total, is_empty, outline
from accounting.fileio import text_table
from accounting.results import Statement

_INDENT = "  "


class _Row(NamedTuple):
    line: str = ""
    name: str = ""  # Of a unit or a project.
    username: str = ""
    source: str = ""
    pool: str = ""
    resource: str = ""
    hours: str = ""
    price: str = ""
    amount: str = ""
    note: str = ""


def lines(statement: Statement, safe: Callable[[str], str]) -> list[str]:
    """The title, the table and the notes. `safe` makes a text harmless where it will be shown."""
    head = [safe(phrases.title(statement)), safe(phrases.standing(statement)), ""]
    if is_empty(statement):
        total = f"Total: {phrases.money(statement.total)} {statement.currency}."
        body = [safe(f"{phrases.no_charges(statement)} {total}")]
    else:
        headings = _Row(
            line=">LINE",
            name="UNIT, PROJECT",
            username="USER",
            source="SOURCE",
            pool="POOL",
            resource="RESOURCE",
            hours=">HOURS",
            price=">PRICE",
            amount=f">{safe(statement.currency)}",
            note="NOTE",
        )
        rows = [[safe(cell) for cell in row] for row in _rows(statement)]
        body = text_table.plain_lines(headings, rows)
    if remarks := phrases.remarks(statement):
        body += ["", *map(safe, remarks)]
    return head + body


def _rows(statement: Statement) -> Iterator[_Row]:
    for entry in outline(statement):
        unit = entry.statement
        match entry:
            case Heading(depth=depth) if depth:
                name = _INDENT * (depth - 1) + phrases.unit_name(unit)
                yield _Row(name=name, note=unit.number or "")
            case NoUnit():
                yield _Row(name=phrases.NO_UNIT)
            case Project():
                yield from _project_rows(entry)
            case Total(depth=0):
                yield _Row(name="Total", amount=phrases.money(unit.total))
            case Total(depth=depth):
                name = f"{_INDENT * (depth - 1)}Total {phrases.unit_name(unit)}"
                yield _Row(name=name, amount=phrases.money(unit.total))


def _project_rows(entry: Project) -> Iterator[_Row]:
    indent = _INDENT * entry.depth
    project = entry.lines.project or phrases.NO_PROJECT
    for charge in entry.lines.charges:
        yield _Row(
            line=str(charge.line),
            name=indent + project,
            username=charge.username or "",
            source=charge.source or "",
            pool=charge.resource_pool or "",
            resource=charge.resource or "",
            hours=phrases.hours(charge.hours),
            price=phrases.price(charge),
            amount=phrases.money(charge.amount),
            note=phrases.purpose(charge),
        )
    yield _Row(name=f"{indent}Subtotal {project}", amount=phrases.money(entry.lines.total))
