"""Reading the file of aliases: other names for users, projects, pools and resources."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from operator import attrgetter

from accounting.billing.files import sheet
from accounting.billing.files.sheet import Layout, Row
from accounting.fileio.table import normal_name
from accounting.model.aliases import Alias, Aliases, AliasKind
from accounting.model.amounts import parent_resource
from accounting.model.counting import SLOTS
from accounting.model.days import ONE_DAY
from accounting.model.policy import EVERY_MODEL

MAX_CHAIN = 100  # Aliases of aliases. Every answer follows them.

# The word that the file has for each kind.
KIND_WORDS: dict[AliasKind, str] = {
    "username": "user",
    "project": "project",
    "resource_pool": "pool",
    "resource": "resource",
}

_KINDS = {normal_name(word): kind for kind in KIND_WORDS for word in (kind, KIND_WORDS[kind])}
_LAYOUT = Layout(
    subject="aliases",
    columns=("kind", "alias", "name", "source", "from", "to"),
    required=(("kind",), ("alias",), ("name",)),
    max_lines=50_000,
)


def read_aliases(path: str) -> Aliases:
    """The aliases in a file. A fault in it raises `InputError`."""
    lines: dict[Alias, int] = {}

    def take(row: Row) -> None:
        lines.setdefault(_alias(row), row.line)

    sheet.read(path, _LAYOUT, take)
    _check_overlaps(path, lines)
    lengths = _chain_lengths(lines)
    for alias, line in lines.items():
        if lengths.get((alias.kind, alias.alias), 0) > MAX_CHAIN:
            raise sheet.fault(path, line, f"it begins a chain of over {MAX_CHAIN} aliases")
    _check_circles(path, lines, [row for row in lines if (row.kind, row.name) not in lengths])
    return Aliases(lines)


def _alias(row: Row) -> Alias:
    kind = _KINDS.get(normal_name(row.text("kind")))
    if kind is None:
        kinds = ", ".join(KIND_WORDS.values())
        raise ValueError(f"the kind {row.text('kind')[:40]!r} is none of these: {kinds}")
    recorded, name = row.name("alias"), row.name("name")
    if kind == "resource":
        recorded, name = recorded.lower(), name.lower()
    if not (recorded and name):
        raise ValueError("it needs both an alias, as the records have it, and the name to show")
    if recorded == name:
        raise ValueError(f"it makes {name!r} an alias of itself")

    first, last = row.day("from"), row.day("to")
    if (first or last) and kind not in ("username", "project"):
        raise ValueError("only the alias of a user or a project can have dates")
    alias = Alias(kind, recorded, name, row.name("source"), first or date.min, last or date.max)
    if alias.last < alias.first:
        raise ValueError(f"it ends on {last}, before it begins on {first}")
    if kind == "resource":
        _check_resources(alias)
    return alias


def _check_resources(alias: Alias) -> None:
    """Refuse the alias of a resource that would move hours out of their parent, or count twice."""
    if alias.source:
        raise ValueError("the alias of a resource is for every source, so leave the source out")
    for resource in (alias.alias, alias.name):
        parent, colon, model = resource.partition(":")
        if parent == SLOTS:
            raise ValueError("slots can neither have an alias nor be one")
        if EVERY_MODEL in resource or (colon and not (parent and model)):
            raise ValueError(f"the resource {resource!r} should look like 'gpu' or 'gpu:a100'")
    has_model = [":" in resource for resource in (alias.alias, alias.name)]
    same_parent = parent_resource(alias.alias) == parent_resource(alias.name)
    if any(has_model) and not (all(has_model) and same_parent):
        raise ValueError(
            f"{alias.alias!r} cannot stand for {alias.name!r}. A model can stand for another model "
            "of the same resource, and a whole resource for another whole resource"
        )


def _check_overlaps(path: str, lines: Mapping[Alias, int]) -> None:
    """Refuse two rows for one alias in one source that have a day in common."""
    same_alias = attrgetter("kind", "alias", "source")
    for earlier, later in pairwise(sorted(lines, key=lambda row: (same_alias(row), row.first))):
        if same_alias(earlier) == same_alias(later) and later.first <= earlier.last:
            other_line, line = sorted((lines[earlier], lines[later]))
            raise sheet.fault(
                path,
                line,
                f"line {other_line} also says what {later.alias!r} stands for, in the same source "
                "and on some of the same days",
            )


def _check_circles(path: str, lines: Mapping[Alias, int], suspects: list[Alias]) -> None:
    """Refuse aliases of which one of the `suspects` has no end, in any source, on any day."""
    aliases = Aliases(lines)
    sources = sorted({"", *(row.source for row in suspects)})
    # A row begins to apply on its first day, or after the last day of one that goes before it.
    days: defaultdict[str, set[date]] = defaultdict(set)
    for row in lines:
        days[row.alias].add(row.first)
        if row.last < date.max:
            days[row.alias].add(row.last + ONE_DAY)

    for row in reversed(suspects):
        for source, day in product([row.source] if row.source else sources, days[row.alias]):
            try:
                if row.first <= day <= row.last:
                    aliases.name(row.kind, row.alias, source, day)
            except ValueError as error:
                raise sheet.fault(path, lines[row], str(error)) from None


def _chain_lengths(rows: Iterable[Alias]) -> dict[tuple[AliasKind, str], int]:
    """The longest chain from each name, if all rows applied at once.

    A name is left out if it would then lead to a circle. Most files have no such name.
    """
    chains: TopologicalSorter[tuple[AliasKind, str]] = TopologicalSorter()
    for row in rows:
        chains.add((row.kind, row.alias), (row.kind, row.name))
    with suppress(CycleError):  # It still gives all that does not depend on the circle.
        chains.prepare()
    lengths: dict[tuple[AliasKind, str], int] = {}
    length = 0
    while names := chains.get_ready():
        lengths |= dict.fromkeys(names, length)
        chains.done(*names)
        length += 1
    return lengths
