"""Checking the keyword arguments of a question, and making a `Scope` of them."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple, TypedDict

from accounting.model.days import check_order, checked_day
from accounting.model.months import Month
from accounting.model.owner import Owner
from accounting.model.text import checked_text
from accounting.queries.scope import CYCLES, PERIODS, LabelFilter, Lookback, Scope
from accounting.wording import argument

Names = str | Iterable[str] | None

# Each word that `by` takes, besides those of time, and its field in `GroupKey`. The field's own
# name is taken too.
GROUPINGS = {
    "user": "username",
    "pool": "resource_pool",
    "project": "project",
    "source": "source",
    "label": "label",
    "unit": "unit",
    "outcome": "outcome",
}
MOST_JOBS_LISTED = 10_000
_ONE_LABEL = "label:"
_UNIT_LEVEL = "unit:"
_LONGEST_NAME = 1000


class Owners(TypedDict, total=False):
    """The filters of a question. Each is one name or several."""

    source: Names
    username: Names
    resource_pool: Names
    project: Names
    label: Names
    unit: Names


class Selection(Owners, total=False):
    """The filters of a question, and its days."""

    from_day: date | str | None
    to_day: date | str | None
    last: str | None
    month: str | None


class EfficiencyQuestion(NamedTuple):
    """The checked arguments of a question about efficiency."""

    scope: Scope
    resources: list[str]  # As they were named. With none, those that can be measured.
    top: int | None
    jobs: int  # How many to list. With 0, the records are read only once.
    # A page shows `usage` too. So it gets no rows unless something was measured, and fewer notes.
    is_for_a_page: bool = False


class _Days(NamedTuple):
    """The days that a question asks for: between two dates, or reaching back from today."""

    first: date | None = None
    last: date | None = None
    lookback: Lookback | None = None


class _Groups(NamedTuple):
    """What the rows are grouped by, with the finest period, label keys and level of units."""

    by: frozenset[str]
    period: str | None
    label_keys: tuple[str, ...]
    unit_depth: int | None


def checked_scope(selection: Selection | Owners, by: Names = None, sizes: bool = False) -> Scope:
    """The scope of a question. With `sizes`, it may be grouped by size too."""
    _check_keywords(selection, Selection.__optional_keys__)
    filters = _checked_filters(selection)
    labels = _label_filters(filters.pop("label", []))
    units = tuple(filters.pop("unit", []))
    days = _checked_days(selection)
    groups = _checked_groups(by, sizes)
    return Scope(
        first=days.first,
        last=days.last,
        lookback=days.lookback,
        filters=filters,
        labels=labels,
        by=groups.by,
        period=groups.period,
        label_keys=groups.label_keys,
        units=units,
        unit_depth=groups.unit_depth,
    )


def checked_owners(owners: Owners) -> Scope:
    """The scope of a question that takes filters, and no days."""
    _check_keywords(owners, Owners.__optional_keys__)
    return checked_scope(owners)


def grouping_words(*, sizes: bool) -> list[str]:
    """All that `by` takes, for a message. With `sizes`, as for a question about waits."""
    size = ["size"] if sizes else []
    return [*GROUPINGS, f"{_ONE_LABEL}KEY", f"{_UNIT_LEVEL}LEVEL", *size, *PERIODS, *CYCLES]


def checked_top(top: int | None) -> int | None:
    if top is not None and top < 1:
        raise ValueError(f"{argument('top')} must be 1 or more, not {top}")
    return top


def checked_jobs(jobs: int) -> int:
    """How many jobs a question about efficiency lists."""
    if not 0 <= jobs <= MOST_JOBS_LISTED:
        raise ValueError(f"{argument('jobs')} must be from 0 to {MOST_JOBS_LISTED:,}, not {jobs}")
    return jobs


def resource_names(given: Names) -> list[str]:
    """The resources asked for, in lower case. One text may name several, with commas."""
    return [name.lower() for name in _split_at_commas(checked_names(given, "a resource"))]


def asked_resources(given: Names, *, with_cost: bool) -> list[str] | None:
    """The resources of a question about usage, where `None` is all.

    If it names none, they are the slots, or all if it asks for their cost.
    """
    asked = resource_names(given) or ["all" if with_cost else "slots"]
    return None if "all" in asked else asked


def checked_names(given: Names, what: str) -> list[str]:
    """One name or several, checked, and each once."""
    several = [given] if isinstance(given, str) else given or ()
    return list(dict.fromkeys(checked_text(name, what, _LONGEST_NAME) for name in several))


def _split_at_commas(texts: list[str]) -> list[str]:
    return [word.strip() for text in texts for word in text.split(",")]


def _check_keywords(given: Iterable[str], known: frozenset[str]) -> None:
    unknown = set(given) - known
    if unknown:
        raise TypeError(f"unexpected argument {min(unknown)!r}. Try: {', '.join(sorted(known))}.")


def _checked_filters(selection: Mapping[str, Any]) -> dict[str, list[str]]:
    filters = {}
    for field in (*Owner._fields, "label", "unit"):
        if selection.get(field) is not None:
            filters[field] = checked_names(selection[field], argument(field))
            if not filters[field]:
                raise ValueError(f"{field} is an empty list. To take all, leave it out")
    return filters


def _label_filters(labels: list[str]) -> tuple[LabelFilter, ...]:
    values_by_key: dict[str, set[str]] = {}
    for label in labels:
        key, equals_sign, value = label.partition("=")
        if not equals_sign:
            raise ValueError(f"a label is written KEY=VALUE, not {label!r}")
        values_by_key.setdefault(key, set()).add(value)
    return tuple(LabelFilter(key, frozenset(values)) for key, values in values_by_key.items())


def _checked_days(selection: Mapping[str, object]) -> _Days:
    """The days that the keywords name. Raises `ValueError` unless they do so in one valid way."""
    first = _optional_day(selection.get("from_day"))
    last = _optional_day(selection.get("to_day"))
    lookback, month = selection.get("last"), selection.get("month")
    ways = [way for way in (first or last, lookback, month) if way is not None]
    if len(ways) > 1:
        raise ValueError(
            f"give the days in one way: {argument('from_day')} and {argument('to_day')}, "
            f"or {argument('last')}, or {argument('month')}"
        )
    if month is not None:
        named = Month.named(month)
        first, last = named.first, named.last
    if lookback is not None:
        written = re.fullmatch(r"(?P<number>[1-9]\d{0,5}) ?(?P<unit>[dwmy])", str(lookback))
        if not written:
            raise ValueError(f"{lookback!r} is not a span. Write it as 30d, 4w, 6m or 1y.")
        return _Days(lookback=Lookback(int(written["number"]), written["unit"]))
    check_order(first, last)
    return _Days(first, last)


def _optional_day(day: object) -> date | None:
    return None if day is None else checked_day(day)


def _checked_groups(by: Names, sizes: bool) -> _Groups:
    """The groups that `by` names. Raises `ValueError` for an unknown one, or two that clash."""
    groups, label_keys = set(), []
    unit_depths: set[int | None] = set()
    for word in _split_at_commas(checked_names(by, argument("by"))):
        if word.startswith(_ONE_LABEL):
            label_keys.append(word.removeprefix(_ONE_LABEL))
            groups.add("label")
        elif word == "unit" or word.startswith(_UNIT_LEVEL):
            unit_depths.add(_unit_depth(word))
            groups.add("unit")
        else:
            groups.add(GROUPINGS.get(word, word))

    words = grouping_words(sizes=sizes)
    unknown = groups - {GROUPINGS.get(word, word) for word in words}
    if unknown:
        raise ValueError(f"cannot group by {min(unknown)!r}. The groups are: {', '.join(words)}.")
    # The finest period tells the coarser ones, but for a week that lies in two of them.
    periods = (period for period in PERIODS if period in groups)
    finest, coarser = next(periods, None), next(periods, None)
    if finest == "week" and coarser:
        raise ValueError(f"a week may lie in two {coarser}s, so group by one of them")
    # Likewise, a unit's path tells the units above it.
    unit_depth = None if None in unit_depths else max(filter(None, unit_depths), default=None)
    return _Groups(frozenset(groups), finest, tuple(label_keys), unit_depth)


def _unit_depth(word: str) -> int | None:
    """The level in a grouping such as `unit:2`. `None` for plain `unit`."""
    if word == "unit":
        return None
    level = word.removeprefix(_UNIT_LEVEL)
    if not re.fullmatch(r"[1-9][0-9]{0,5}", level):
        raise ValueError(
            f"cannot group by {word!r}. A level is a number, as in {_UNIT_LEVEL}1 for the top "
            f"units. To keep one unit, use {argument('unit')}."
        )
    return int(level)
