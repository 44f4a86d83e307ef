"""What a question is about: its days, its filters and its groups."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, TypedDict

from accounting.model.days import FIRST_DAY, check_order, checked_day, month_of
from accounting.model.text import checked_text
from accounting.store.sums import OWNER

Names = str | Iterable[str] | None
# A period, the owner's four fields and a label. Each is `None` unless it is grouped by.
Key = tuple[Any, ...]

PERIODS = ("day", "week", "month")
_ALIASES = {"user": "username", "pool": "resource_pool"}


class Owners(TypedDict, total=False):
    source: Names
    username: Names
    resource_pool: Names
    project: Names
    label: Names


class Selection(Owners, total=False):
    from_day: date | str | None
    to_day: date | str | None
    last: str | None
    month: str | None


class Scope(NamedTuple):
    first: date | None
    last: date | None
    recent: tuple[int, str] | None  # So many days, weeks or months, up to today.
    filters: dict[str, list[str]]
    labels: tuple[tuple[str, frozenset[str]], ...]  # Each key needs one of its values.
    by: frozenset[str] = frozenset()
    period: str | None = None
    label_keys: tuple[str, ...] = ()  # To group by. With none, all of an allocation's labels.

    @property
    def needs_labels(self) -> bool:
        return bool(self.labels) or "label" in self.by

    def period_of(self, day: date | None) -> date | None:
        if day is None or self.period in (None, "day"):
            return day if self.period else None
        return day - timedelta(day.weekday()) if self.period == "week" else day.replace(day=1)

    def admits(self, owner: tuple[Any, ...], labels: str | None) -> bool:
        for name, wanted in self.filters.items():
            if owner[OWNER.index(name)] not in wanted:
                return False
        return all(_decoded(labels).get(key) in values for key, values in self.labels)

    def label_of(self, labels: str | None) -> str | None:
        if "label" not in self.by:
            return None
        pairs = (it for it in _decoded(labels).items() if it[0] in (self.label_keys or it))
        return ",".join(map("=".join, pairs)) or None

    def grouped(self, key: Key) -> Key:
        """Without the parts of its owner that are not grouped by."""
        return _picker(self.by, len(key))((*key, None))


def names(given: Names, what: str) -> list[str]:
    each = [given] if isinstance(given, str) else given or ()
    return list(dict.fromkeys(checked_text(it, what, 1000) for it in each))


def resource_names(given: Names) -> list[str]:
    return [it.strip() for name in names(given, "a resource") for it in name.lower().split(",")]


def checked_scope(selection: Selection | Owners, by: Names = None, sizes: bool = False) -> Scope:
    given: dict[str, Any] = dict(selection)
    _check_keywords(given, Selection.__optional_keys__)
    for name in Owners.__optional_keys__:
        if given.get(name) is not None:
            given[name] = names(given[name], name)
            if not given[name]:
                raise ValueError(f"{name} is an empty list. To take all, leave it out")
    labels: dict[str, set[str]] = {}
    for label in given.get("label") or ():
        key, sign, value = label.partition("=")
        if not sign:
            raise ValueError(f"a label is written KEY=VALUE, not {label!r}")
        labels.setdefault(key, set()).add(value)
    filters = {name: given[name] for name in OWNER if given.get(name)}
    wanted = tuple((key, frozenset(values)) for key, values in labels.items())
    return Scope(*_days(given), filters, wanted, *_groups(by, sizes))


def checked_owners(owners: Owners) -> Scope:
    _check_keywords(owners, Owners.__optional_keys__)
    return checked_scope(owners)


def _check_keywords(given: Iterable[str], known: frozenset[str]) -> None:
    if unknown := set(given) - known:
        raise TypeError(f"unexpected argument {min(unknown)!r}. Try: {', '.join(sorted(known))}.")


def checked_top(top: int | None) -> int | None:
    if top is not None and top < 1:
        raise ValueError(f"top must be 1 or more, not {top}")
    return top


def recent_start(today: date, number: int, unit: str) -> date:
    """Today counts as one of the days."""
    if unit in "dw":
        return max(
            today - timedelta(min(number * (7 if unit == "w" else 1), 50_000) - 1), FIRST_DAY
        )
    import pendulum

    months = min(number * (12 if unit == "y" else 1), 2000)
    before = pendulum.Date(today.year, today.month, today.day).subtract(months=months)
    return max(date.fromordinal(before.toordinal() + 1), FIRST_DAY)


def _days(given: dict[str, Any]) -> tuple[date | None, date | None, tuple[int, str] | None]:
    first, last = (
        None if given.get(it) is None else checked_day(given[it]) for it in ("from_day", "to_day")
    )
    recent, month = given.get("last"), given.get("month")
    if bool(first or last) + (recent is not None) + (month is not None) > 1:
        raise ValueError("give the days in one way: from and to, or last, or month")
    if month is not None:
        if not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", str(month)):
            raise ValueError(f"{month!r} is not a month. Write it as YYYY-MM.")
        return *month_of(checked_day(f"{month}-01")), None
    if recent is not None:
        if not (span := re.fullmatch(r"([1-9]\d{0,5}) ?([dwmy])", str(recent))):
            raise ValueError(f"{recent!r} is not a span. Write it as 30d, 4w, 6m or 1y.")
        return None, None, (int(span[1]), span[2])
    check_order(first, last)
    return first, last, None


def _groups(by: Names, sizes: bool) -> tuple[frozenset[str], str | None, tuple[str, ...]]:
    words = [it.strip() for name in names(by, "by") for it in name.split(",")]
    keys = tuple(word.removeprefix("label:") for word in words if word.startswith("label:"))
    groups = {"label" if it.startswith("label:") else _ALIASES.get(it, it) for it in words}
    if unknown := groups - {*OWNER, "label", *PERIODS, *["size"] * sizes}:
        known = f"user, pool, project, source, label, label:KEY, {'size, ' * sizes}day, week, month"
        raise ValueError(f"cannot group by {min(unknown)!r}. The groups are: {known}.")
    # The finest period tells the coarser ones, but for a week that lies in two months.
    if {"week", "month"} <= groups and "day" not in groups:
        raise ValueError("a week may lie in two months, so group by one of them")
    return frozenset(groups), next((it for it in PERIODS if it in groups), None), keys


@lru_cache
def _picker(by: frozenset[str], length: int) -> Callable[[Key], Key]:
    """It takes the last of its values in place of each that is left out."""
    left_out = {place for place, name in enumerate(OWNER, 1) if name not in by}
    return itemgetter(*(-1 if place in left_out else place for place in range(length)))


@lru_cache(maxsize=4096)
def _decoded(labels: str | None) -> dict[str, str]:
    found: dict[str, str] = json.loads(labels or "{}")
    return found
