"""A statement as JSON. Its decimals are strings, since most readers take a number for a float."""

from collections.abc import Iterable
from decimal import Decimal

from accounting.billing.statements.outline import projects_of
from accounting.results import Charge, Statement


def document(statement: Statement) -> dict[str, object]:
    """A statement's fields, with each project's subtotal, and each total in minor units too."""
    own_minor = _minor_units(statement.charges)
    return {
        **_with_exact_decimals(statement),
        "total_minor": _total_minor(statement),
        "own_total_minor": own_minor,
        "projects": [
            {
                "project": lines.project,
                "total": f"{lines.total:f}",
                "total_minor": _minor_units(lines.charges),
            }
            for lines in projects_of(statement)
        ],
        "charges": [_with_exact_decimals(charge) for charge in statement.charges],
        "units": [document(unit) for unit in statement.units],
    }


def _with_exact_decimals(result: Statement | Charge) -> dict[str, object]:
    """A result's fields, without the long lists, which go last."""
    fields = {}
    for name, value in vars(result).items():
        if name not in ("charges", "units"):
            fields[name] = f"{value:f}" if isinstance(value, Decimal) else value
    return fields


def _minor_units(charges: Iterable[Charge]) -> int:
    return sum(charge.amount_minor for charge in charges)


def _total_minor(statement: Statement) -> int:
    return _minor_units(statement.charges) + sum(map(_total_minor, statement.units))
