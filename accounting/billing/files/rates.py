"""Reading a file of rates: prices, factors and weights, and the usage to which each applies."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from fractions import Fraction

from msgspec import structs

from accounting.billing import currencies
from accounting.billing.files import sheet
from accounting.billing.files.numbers import number
from accounting.billing.files.sheet import Layout, Row
from accounting.billing.files.weights import parsed_weights
from accounting.errors import InputError
from accounting.model.amounts import parent_resource
from accounting.model.counting import SLOTS
from accounting.model.money import exact_decimal
from accounting.model.organisation import PATH_SEPARATOR
from accounting.model.policy import EVERY_MODEL, Rate, RateTable, folded_outcome
from accounting.wording import call

_PLAIN_COLUMNS = ("resource", "price", "pool", "source", "from", "currency")
_BILLING_COLUMNS = ("project", "unit", "label", "outcome", "factor", "weights")
_LAYOUT = Layout(
    subject="rates",
    columns=_PLAIN_COLUMNS + _BILLING_COLUMNS,
    required=(("resource",), ("price", "factor", "weights")),
    max_lines=10_000,
    synonyms={"resourcepool": "pool", "weight": "weights"},
)


def read_rate_table(path: str) -> RateTable:
    """The rates in a file that is to be loaded. A fault in it raises `InputError`."""
    reader = _RateReader(path, _LAYOUT)
    _check_service_units(path, reader.lines_of_service_units, reader.rates.values())
    try:
        currency = reader.marks.currency()
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None
    return RateTable(currency, tuple(reader.rates.values()))


def read_prices(path: str) -> list[Rate]:
    """The rates in a file that prices one answer. They are plain prices, in any currency."""
    advice = f"Only bills go by that: load the file with {call('billing.load', rates='FILE')}."
    layout = _LAYOUT._replace(
        columns=_PLAIN_COLUMNS, refused=dict.fromkeys(_BILLING_COLUMNS, advice), is_stored=False
    )
    return list(_RateReader(path, layout).rates.values())


class _RateReader:
    """Gathers the rates of one file, and checks each row against those before it."""

    def __init__(self, path: str, layout: Layout) -> None:
        self.rates: dict[Rate, Rate] = {}  # By their resource, conditions and date.
        self.marks = currencies.Marks()
        self.lines_of_service_units: dict[str, int] = {}
        self._is_stored = layout.is_stored
        sheet.read(path, layout, self._take)
        if not self.rates:
            raise InputError(f"{path}: it has no rates.")

    def _take(self, row: Row) -> None:
        price = currencies.split_price(row.text("price"))
        for mark in filter(None, (row.text("currency"), *price.marks)):
            self.marks.add(mark, row.line)
        key = _key_to_store(row) if self._is_stored else _plain_key(row)
        factor, weights = row.text("factor"), row.text("weights")
        if factor and (price.number or weights):
            raise ValueError("it has a factor beside a price or weights. Give that its own row")
        if not (key.resource or factor):
            raise ValueError("it names no resource")
        if not (price.number or factor or weights):
            raise ValueError(f"it gives {key.resource[:40]} no price. If that is free, write 0")

        if price.number:
            self._set(key, "price", number(price.number, "price", row.delimiter))
        if factor:
            self._set(key, "factor", _factor(factor, row.delimiter))
        if weights:
            if key.resource == SLOTS or ":" in key.resource:
                raise ValueError(f"a service unit cannot be called {key.resource!r}. Try 'su'")
            self._set(key, "weights", parsed_weights(weights))
            self.lines_of_service_units.setdefault(key.resource, row.line)

    def _set(self, key: Rate, field: str, value: object) -> None:
        """Give a rate its price, factor or weights, unless an earlier line gave it others."""
        rate = self.rates.get(key, key)
        if getattr(rate, field) not in (None, value):
            other = "other weights" if field == "weights" else f"another {field}"
            raise ValueError(
                f"an earlier line gives {key.resource or 'every resource'} {other} for the same "
                "place and date"
            )
        self.rates[key] = structs.replace(rate, **{field: value})


def _plain_key(row: Row) -> Rate:
    """A row's resource, pool, source and date."""
    return Rate(
        resource=row.text("resource").lower(),
        pool=row.text("pool"),
        source=row.text("source"),
        since=row.day("from") or date.min,
    )


def _key_to_store(row: Row) -> Rate:
    """A row's resource, conditions and date."""
    resource = row.name("resource").lower()
    parent, colon, model = resource.partition(":")
    if colon and not (parent and model):
        raise ValueError(f"the resource {resource!r} should look like 'gpu' or 'gpu:a100'")
    if EVERY_MODEL in resource and (EVERY_MODEL in parent or model != EVERY_MODEL):
        raise ValueError(
            f"the resource {resource!r} is no pattern. Only a whole model can be *, as in gpu:*"
        )
    return Rate(
        resource=resource,
        pool=row.name("pool"),
        source=row.name("source"),
        project=row.name("project"),
        unit=unit_named(row),
        label=_label(row.name("label")),
        outcome=folded_outcome(row.name("outcome")),
        since=row.day("from") or date.min,
    )


def unit_named(row: Row) -> str:
    """The unit that a rate or a budget is for. Names are unique, so a path stands for its last."""
    _above, _separator, unit = row.text("unit").rpartition(PATH_SEPARATOR)
    if row.name("unit") and not unit.strip():
        raise ValueError(f"the unit {row.text('unit')!r} does not end in a name")
    return unit.strip()


def _label(text: str) -> str:
    if not text:
        return ""
    key, equals, value = map(str.strip, text.partition("="))
    if not (key and equals):
        raise ValueError(f"the label {text[:40]!r} should look like qos=high")
    return f"{key}={value}"


def _factor(text: str, delimiter: str) -> Decimal:
    """A factor such as 0.5, which a spreadsheet may show as 50%."""
    factor = number(text.removesuffix("%").strip(), "factor", delimiter)
    return exact_decimal(Fraction(factor) / 100) if text.endswith("%") else factor


def _check_service_units(path: str, lines: dict[str, int], rates: Iterable[Rate]) -> None:
    """Refuse weights that name a service unit. `lines` say where each is first defined."""
    for rate in rates:
        if rate.weights is None:
            continue
        for name in (*rate.weights.summed, *rate.weights.largest):
            if parent_resource(name) in lines:
                raise sheet.fault(
                    path,
                    lines[parent_resource(name)],
                    f"it makes {parent_resource(name)} a service unit, and the weights of "
                    f"{rate.resource} name {name}. Weights are of what allocations hold, so give "
                    "the service unit a name of its own",
                )
