"""Writing results as JSON."""

from datetime import date
from decimal import Decimal


def as_json_value(value: object) -> object:
    """What stands in JSON for a result, a date or a decimal. It is an encoder's `default`."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    return vars(value)
