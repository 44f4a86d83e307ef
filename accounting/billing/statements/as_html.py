"""A statement as one printable HTML page, which has no script and loads nothing."""

import html
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from string import Template
from typing import NamedTuple

from accounting.billing.statements import phrases
from accounting.billing.statements.outline import Heading, NoUnit, Project, Total, is_empty, outline
from accounting.model.months import Month
from accounting.results import BudgetStatus, Charge, Statement

_CHARGE_HEADINGS = (">Line", "Project", "User", "Source, pool", "Resource", ">Hours", ">Price")


class Sheet(NamedTuple):
    """All that one page shows."""

    statement: Statement
    issuer: str | None
    managers: Sequence[str]
    budgets: Sequence[BudgetStatus]


def page(sheet: Sheet) -> str:
    """The whole file."""
    statement = sheet.statement
    heading, total_label, footer, warning = "Statement", "Total", statement.number or "", ""
    if statement.is_draft:
        heading, total_label, footer = "Draft statement", "Draft total", "DRAFT"
        warning = f'<p class="warning">{_text(phrases.standing(statement))}</p>'
    sections = [*_notes(statement), *_units(statement), *_budgets(sheet), *_charges(statement)]
    return Template(_asset("page.html")).substitute(
        title=_text(phrases.title(statement)),
        style=_asset("page.css"),
        footer=footer,
        issuer=f'<p class="issuer">{_text(sheet.issuer)}</p>' if sheet.issuer else "",
        heading=f"{heading} for {statement.period}",
        addressee=_text(phrases.unit_name(statement)),
        total_label=total_label,
        total=_text(f"{phrases.money(statement.total)} {statement.currency}"),
        warning=warning,
        facts="\n".join(
            f"<dt>{name}</dt><dd>{_text(value)}</dd>" for name, value in _facts(sheet).items()
        ),
        sections="\n".join(sections),
    )


def _facts(sheet: Sheet) -> dict[str, str]:
    """What the head of the page says, by its label."""
    statement, month = sheet.statement, Month.named(sheet.statement.period)
    facts = {
        "Number": statement.number,
        "Period": f"{month.first} to {month.last} ({statement.timezone})",
        "Unit": statement.unit_path,
        "Managers": ", ".join(sheet.managers),
    }
    if close := statement.close:
        facts["Closed"] = f"{close.time:%Y-%m-%d %H:%M} UTC, by {close.actor}"
        facts["Close forced"] = close.reason
    return {name: value for name, value in facts.items() if value}


# The sections. Each gives no lines if it has nothing to show.


def _units(statement: Statement) -> Iterator[str]:
    """The subtotals along the tree, ahead of the lines."""
    if not statement.units:
        return
    rows = []
    for entry in outline(statement):
        if isinstance(entry, Heading):
            unit = entry.statement
            cells = [
                f'<td style="--depth: {entry.depth}">{_text(phrases.unit_name(unit))}</td>',
                _cell(unit.number or "Draft", "whole"),
                _cell(phrases.money(unit.own_total), "number"),
                _cell(phrases.money(unit.total), "number"),
            ]
            rows.append(_row(cells))
    currency = statement.currency
    headings = ("Unit", "Statement", f">Own lines, {currency}", f">With its units, {currency}")
    yield from _table("Summary", headings, rows)


def _budgets(sheet: Sheet) -> Iterator[str]:
    if not sheet.budgets:
        return
    headings = ("For", "Days", "In", ">Granted", ">Used", ">Left")
    rows = [_budget_row(budget, sheet.statement) for budget in sheet.budgets]
    yield from _table("Budgets", headings, rows)
    last_day = Month.named(sheet.statement.period).last
    yield (
        f'<p class="aside">Nothing after {last_day} is counted. The records and the budgets are '
        "those of the time at which this page was made.</p>"
    )
    for note in dict.fromkeys(note for budget in sheet.budgets for note in budget.notes):
        yield f'<p class="aside">{_text(note)}</p>'


def _charges(statement: Statement) -> Iterator[str]:
    if is_empty(statement):
        yield f"<h2>Charges</h2>\n<p>{_text(phrases.no_charges(statement))}</p>"
        return
    headings = (*_CHARGE_HEADINGS, f">{statement.currency}")
    yield from _table("Charges", headings, _charge_rows(statement))
    yield (
        '<p class="aside">A price is for one resource-hour. Each line is worked out from its exact '
        "hours and rounded once, and each total is a sum of lines.</p>"
    )


def _notes(statement: Statement) -> Iterator[str]:
    # What a forced close passed over is about the whole ledger, and is for its keeper to read.
    notes = phrases.remarks(statement) if statement.unit is None else statement.notes
    if notes:
        yield "<h2>Notes</h2>\n<ul>"
        yield from (f"<li>{_text(note)}</li>" for note in notes)
        yield "</ul>"


# Their rows


def _budget_row(budget: BudgetStatus, statement: Statement) -> str:
    names = {"Project": budget.project, "User": budget.username}
    holder = ", ".join(f"{noun} {name}" for noun, name in names.items() if name)
    amounts = (budget.granted, budget.used, budget.left)
    if budget.resource:
        measure = f"{budget.resource} hours"
        figures = [phrases.hours(amount) for amount in amounts]
    else:
        measure = statement.currency
        figures = [phrases.money_like(amount, statement.total) for amount in amounts]
    cells = [
        _cell(holder or budget.unit),
        _cell(f"{budget.first_day} to {budget.last_day}", "whole"),
        _cell(measure),
        *(_cell(figure, "number") for figure in figures),
    ]
    return _row(cells, "overspent" if budget.left < 0 else "")


def _charge_rows(statement: Statement) -> Iterator[str]:
    for entry in outline(statement):
        unit = entry.statement
        match entry:
            case Heading(depth=depth) if depth:
                part = " (part)" if unit.is_part else ""
                yield _spanning(f"{unit.unit_path}{part}", unit.number or "", "unit")
            case NoUnit():
                yield _spanning(phrases.NO_UNIT, unit.number or "", "unit")
            case Project(lines=lines):
                for charge in lines.charges:
                    yield from _rows_of_line(charge)
                name = lines.project or phrases.NO_PROJECT
                yield _spanning(f"Subtotal {name}", phrases.money(lines.total), "subtotal")
            case Total(depth=0):
                yield _spanning("Total", phrases.money(unit.total), "total")
            case Total():
                name = phrases.unit_name(unit)
                yield _spanning(f"Total {name}", phrases.money(unit.total), "unit-total")


def _rows_of_line(charge: Charge) -> Iterator[str]:
    """A line's figures, and unless it is plain usage, a row under them that says what it is for."""
    cells = [
        _cell(str(charge.line), "number"),
        _cell(charge.project),
        _cell(charge.username),
        _cell(", ".join(filter(None, (charge.source, charge.resource_pool)))),
        _cell(charge.resource),
        _cell(phrases.hours(charge.hours), "number"),
        _cell(phrases.price(charge), "number"),
        _cell(phrases.money(charge.amount), "number"),
    ]
    purpose = phrases.purpose(charge)
    if charge.resource is None:  # An adjustment has room for its reason beside its amount.
        line, project, username, *_empty, amount = cells
        yield _row([line, project, username, _wide_cell(purpose, 4), amount])
    elif purpose:
        yield _row(cells, "explained")
        yield _row([_cell(""), _wide_cell(purpose, len(cells) - 1)], "purpose")
    else:
        yield _row(cells)


def _spanning(label: str, last: str, style: str) -> str:
    """A row of the charges that has one label, and something in the column of the amounts."""
    return _row([_wide_cell(label, len(_CHARGE_HEADINGS)), _cell(last, "number")], style)


# Markup


def _table(title: str, headings: Iterable[str], rows: Iterable[str]) -> Iterator[str]:
    """A section with a table. A heading that begins with ">" is aligned to the right."""
    yield f"<h2>{title}</h2>\n<section><table>\n<thead><tr>"
    for heading in headings:
        style = _class("number" if heading.startswith(">") else "")
        yield f"<th{style}>{_text(heading.removeprefix('>'))}</th>"
    yield "</tr></thead>\n<tbody>"
    yield from rows
    yield "</tbody>\n</table></section>"


def _row(cells: Iterable[str], style: str = "") -> str:
    return f"<tr{_class(style)}>{''.join(cells)}</tr>"


def _cell(text: str | None, style: str = "") -> str:
    return f"<td{_class(style)}>{_text(text or '')}</td>"


def _wide_cell(text: str, columns: int) -> str:
    return f'<td colspan="{columns}">{_text(text)}</td>'


def _class(style: str) -> str:
    return f' class="{style}"' if style else ""


def _text(text: str) -> str:
    """Text as markup. A character that would hide or reorder its neighbours is spelled out."""
    if not text.isprintable():
        text = "".join(map(_visible, text))
    return html.escape(text)


def _visible(character: str) -> str:
    if character.isspace():
        return " "
    if character.isprintable() or character in "\u200c\u200d":  # Some scripts need these joiners.
        return character
    return character.encode("unicode_escape").decode()


def _asset(name: str) -> str:
    return (resources.files("accounting.billing.statements") / name).read_text("utf-8")
