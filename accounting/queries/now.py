"""What is running and what is pending, now or at any instant in the past."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache, partial
from typing import NamedTuple

from msgspec import structs

from accounting.model import eligibility
from accounting.model.aliases import Aliases
from accounting.model.amounts import UNIT, canonical_text, decode_resources
from accounting.model.days import day_of, zone_named
from accounting.model.text import counted
from accounting.model.times import maybe_datetime, to_datetime
from accounting.queries import aliased
from accounting.queries.active import STATES, Active, OpenState, active_at
from accounting.queries.attribution import Attribution
from accounting.queries.caveats import notes_on_aliases
from accounting.queries.demand import Offered, amounts_asked, demand, offered_at
from accounting.queries.names import check_names
from accounting.queries.scope import Scope
from accounting.queries.visible_records import VisibleRecords
from accounting.results import OpenAllocation, Snapshot
from accounting.store import daily
from accounting.store.billing import policy
from accounting.store.engine.database import Transaction


class Listed(NamedTuple):
    """What narrows a snapshot's list and its counts, but not its demand. `None` admits any."""

    source: str | None = None
    resource_pool: str | None = None
    username: str | None = None
    resource: str | None = None
    state: OpenState | None = None  # The counts still have all the states.

    def is_counted(self, active: Active, offered: Offered) -> bool:
        description = active.allocation.description
        return (
            self.source in (None, active.source)
            and self.resource_pool in (None, description.resource_pool)
            and self.username in (None, description.username)
            and (self.resource is None or _asks_for(active, [self.resource], offered))
        )


ALL_LISTED = Listed()


def snapshot(
    scope: Scope,
    resources: list[str],
    at: int | None,
    page: slice,
    now: int,
    tx: Transaction,
    listed: Listed = ALL_LISTED,
) -> Snapshot:
    """The demand at one instant, by default now, and one page of the allocations behind it.

    If `resources` names any, the rest are left out, as are allocations that ask for none of them.
    Aliases and units are those of the instant's day. A viewer gets the totals of whole pools,
    unless the filters choose among their owners.
    """
    at = at or now
    in_force = policy.read(tx)
    attribution = Attribution(scope, in_force)
    aliases = attribution.aliases
    resources = aliased.resolved_resources(resources, aliases) or []
    day = day_of(at, zone_named(daily.settings(tx).timezone))
    everyones = list(active_at(tx, at, now))
    allocations = list(_attributed(everyones, attribution, day))
    if scope.viewer is not None:
        visible = VisibleRecords(tx, scope.viewer, now)
        allocations = [active for active in allocations if _was_theirs(active, visible)]
    offered = offered_at(tx, at, aliases)
    rows = demand(allocations, offered, attribution.scope, at)
    if scope.viewer is not None and not scope._replace(viewer=None).selects_owners:
        of_places = Attribution(scope.only_places(), in_force)
        totals = demand(_attributed(everyones, of_places, day), offered, of_places.scope, at)
        rows = [row for row in rows if row.username is not None]
        rows += [row for row in totals if row.username is None]

    resources_found = {row.resource for row in rows}
    not_found = [name for name in resources if name not in resources_found]
    check_names(tx, scope, not_found, not allocations)
    if resources:
        rows = [row for row in rows if row.resource in resources]
        allocations = [active for active in allocations if _asks_for(active, resources, offered)]

    allocations = [active for active in allocations if listed.is_counted(active, offered)]
    count_by_state = Counter(active.state for active in allocations)
    notes = [*notes_on_aliases(scope, aliases), *_notes_on_unknown_blocks(allocations, at)]
    allocations = [active for active in allocations if listed.state in (None, active.state)]
    allocations.sort(key=_listing_order)
    return Snapshot(
        at=to_datetime(at),
        pools=tuple(row for row in rows if row.username is None),
        users=tuple(row for row in rows if row.username is not None),
        running=count_by_state["running"],
        pending=count_by_state["pending"],
        blocked=count_by_state["blocked"],
        silent=count_by_state["silent"],
        allocations=tuple(_as_open_allocation(active, at) for active in allocations[page]),
        notes=tuple(notes),
    )


def _attributed(
    allocations: Iterable[Active], attribution: Attribution, day: date
) -> Iterator[Active]:
    """Those of the allocations that pass the filters, described under the aliases."""
    owner_of = cache(partial(attribution.owner_on, day))
    renamed = cache(partial(_renamed_resources, attribution.aliases))
    for active in allocations:
        description = active.allocation.description
        owner = owner_of(description.owner(active.source))
        if owner is None or not attribution.scope.admits_labels(description.labels):
            continue
        if not attribution.aliases.rows:
            yield active
            continue
        shown = structs.replace(
            description,
            username=owner.username,
            resource_pool=owner.resource_pool,
            project=owner.project,
            resources=description.resources and renamed(description.resources),
        )
        yield active._replace(allocation=structs.replace(active.allocation, description=shown))


def _was_theirs(active: Active, visible: VisibleRecords) -> bool:
    """Whether a viewer may see an allocation. A silent one is judged as of its last event."""
    seen = active.allocation.seen
    if active.state != "silent" or seen is None:
        return True
    return visible.has(active.allocation.description.owner(active.source), seen)


def _renamed_resources(aliases: Aliases, resources: str) -> str:
    """A description's resources under their aliases, as text of the same form."""
    return canonical_text(aliased.renamed_amounts(decode_resources(resources), aliases))


def _asks_for(active: Active, resources: list[str], offered: Offered) -> bool:
    """Whether it holds or asks for more than zero of any of these resources."""
    amounts = amounts_asked(active, offered)
    return any(amounts.get(name) for name in resources)


def _notes_on_unknown_blocks(allocations: list[Active], at: int) -> Iterator[str]:
    """A sentence on those that count as pending at a past instant, and may have been blocked."""
    in_doubt = sum(
        active.state == "pending"
        and eligibility.block_has_no_known_end(active.allocation)
        and at < (active.allocation.grant or 0)
        for active in allocations
    )
    if in_doubt:
        yield (
            f"{counted(in_doubt, 'pending allocation')} may still have been blocked then: "
            "the ledger knows of a block, and not when it ended."
        )


def _listing_order(active: Active) -> tuple[int, int, str, str]:
    return STATES.index(active.state), active.since or 0, active.source, active.id


def _as_open_allocation(active: Active, at: int) -> OpenAllocation:
    is_blocked = active.state == "blocked"
    description = active.allocation.description
    resources = decode_resources(description.resources or "{}")
    return OpenAllocation(
        source=active.source,
        allocation_id=active.id,
        name=description.name,
        username=description.username,
        resource_pool=description.resource_pool,
        project=description.project,
        state=active.state,
        since=maybe_datetime(active.since),
        slots=(description.slots or 0) / UNIT,
        resources={name: amount / UNIT for name, amount in resources},
        blocked_by=eligibility.blocker_at(active.allocation, at) if is_blocked else None,
    )
