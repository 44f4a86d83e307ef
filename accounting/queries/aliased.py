"""What aliases make of the names in a question, and of the resources in its answer.

A name that is an alias in every source and on every day stands for the name that it leads to. One
that is an alias only in part is also a name of its own, as when a login has passed to someone else.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Final

from accounting.model.aliases import Alias, Aliases, AliasKind
from accounting.model.amounts import parent_resource
from accounting.store.sums import Filters

# The fields of an owner that may have aliases, and what a message calls each.
OWNER_KINDS: Final[Mapping[AliasKind, str]] = {
    "username": "user",
    "resource_pool": "pool",
    "project": "project",
}


def resolved_filters(filters: Filters, aliases: Aliases) -> dict[str, list[str]]:
    """The filters, with the name that each stands for in place of an alias."""
    resolved = dict(filters)
    for kind in OWNER_KINDS:
        if kind in filters:
            resolved[kind] = list(dict.fromkeys(_meanings(kind, filters[kind], aliases).values()))
    return resolved


def resolved_name(kind: AliasKind, name: str, aliases: Aliases) -> str:
    """The name for which one stands in a filter. That may be itself."""
    return _meanings(kind, [name], aliases)[name]


def resolved_resources(asked: list[str] | None, aliases: Aliases) -> list[str] | None:
    """The resources that were asked for, under the names that answers give them."""
    if asked is None:
        return None
    return list(dict.fromkeys(map(aliases.resource, asked)))


def resource_spellings(names: Iterable[str], aliases: Aliases) -> list[str]:
    """These resources, and every name under which the records may know one of them."""
    found = set(names)
    while True:
        spellings = set(aliases.spellings("resource", found))
        for name in found:
            parent = parent_resource(name)
            model = name.removeprefix(parent)
            spellings.update(other + model for other in aliases.spellings("resource", [parent]))
        if spellings == found:
            return sorted(found)
        found = spellings


def renamed_amounts(amounts: Iterable[tuple[str, int]], aliases: Aliases) -> dict[str, int]:
    """Amounts of resources under the names that answers give them. Namesakes are added up."""
    renamed: Counter[str] = Counter()
    for name, amount in amounts:
        renamed[aliases.resource(name)] += amount
    return dict(renamed)


def notes_on_replaced(filters: Filters, aliases: Aliases) -> Iterator[str]:
    """A sentence on each name in the filters that stands for another."""
    for kind, noun in OWNER_KINDS.items():
        for given, meant in _meanings(kind, filters.get(kind, []), aliases).items():
            if given != meant:
                yield f"The {noun} {given!r} is an alias, so this is about {meant!r}."


def notes_on_left_out(filters: Filters, aliases: Aliases) -> Iterator[str]:
    """A sentence on each alias that takes some of a wanted name's records out of the answer."""
    for kind, noun in OWNER_KINDS.items():
        if kind not in filters:
            continue
        meanings = _meanings(kind, filters[kind], aliases)
        wanted = {*meanings, *meanings.values()}
        for row in aliases.rows:
            takes_away = row.kind == kind and row.alias in wanted and row.name not in wanted
            if takes_away and (limits := _limits(row)):
                yield f"The {noun} {row.alias!r} counts as {row.name!r} {limits}. That is left out."


def notes_on_other_spellings(filters: Filters, aliases: Aliases) -> Iterator[str]:
    """For a list of records, whose filters go by recorded names: the aliases that it lacks."""
    for kind, noun in OWNER_KINDS.items():
        for name in filters.get(kind, ()):
            others = [
                other for other in aliases.spellings(kind, [name]) if other not in filters[kind]
            ]
            if others:
                yield (
                    f"Records keep the names that they came with. For all of the {noun} {name!r}, "
                    f"also name {', '.join(map(repr, others))}."
                )


def _meanings(kind: AliasKind, names: list[str], aliases: Aliases) -> dict[str, str]:
    """For each name, the one that it stands for in a filter. That may be itself."""
    if not names:
        return {}
    always = Aliases(row for row in aliases.rows if row.kind == kind and not _limits(row))
    return {name: always.name(kind, name, "", date.max) for name in names}


def _limits(alias: Alias) -> str:
    """Where and when an alias applies, in words. It is empty if that is everywhere and always."""
    limits = []
    if alias.source:
        limits.append(f"in the source {alias.source!r}")
    if alias.first > date.min:
        limits.append(f"from {alias.first}")
    if alias.last < date.max:
        limits.append(f"through {alias.last}")
    return " ".join(limits)
