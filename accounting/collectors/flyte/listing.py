"""Finds the runs of a domain that a sweep must visit."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from flyteidl2.workflow.run_definition_pb2 import Action

from accounting.collectors.flyte.checkpoints import Coverage, Domain
from accounting.collectors.flyte.rows import has_ended
from accounting.collectors.flyte.server import CallError, Page, Server
from accounting.model.times import CLOCK_SKEW, END_OF_TIME, SECOND

# A change is stamped before it is committed, and an action's attempts are stored after its status.
# So each sweep goes back this far before the point that the last one reached.
OVERLAP = CLOCK_SKEW


class Listed(NamedTuple):
    """Some of a domain's runs. The last of these has either the new coverage or a failure."""

    domain: Domain
    changed_since: dict[str, int]  # By the run's name, as in its `Remainder`.
    coverage: Coverage | None = None
    failure: str | None = None


async def list_runs(
    server: Server, domain: Domain, covered: Coverage | None, since: int | None
) -> AsyncIterator[Listed]:
    """The runs that `covered` leaves out, less those that ended before `since`.

    `since` only ever extends the history that is covered, so giving it each night costs nothing.
    """
    if covered is None:
        ended_since = since or 0
    elif since is None:
        ended_since = covered.ended_since
    else:
        ended_since = min(since, covered.ended_since)

    try:
        changes_since = covered.changed_until if covered else 0
        began = END_OF_TIME
        async for page in _pages(server, domain, changes_since):
            began = min(began, page.listed_at)
            roots = [root for root in page.rows if _end_of(root) >= ended_since]
            yield Listed(
                domain, {_name(root): _stored_until(root, changes_since) for root in roots}
            )

        if covered and ended_since < covered.ended_since:
            async for page in _pages(server, domain, changed_since=0):
                older = [
                    root for root in page.rows if ended_since <= _end_of(root) < covered.ended_since
                ]
                yield Listed(domain, dict.fromkeys(map(_name, older), 0))
    except CallError as error:
        yield Listed(domain, {}, failure=f"cannot list the runs of {domain}: {error}")
    else:
        yield Listed(domain, {}, Coverage(ended_since, changed_until=began - OVERLAP))


async def _pages(server: Server, domain: Domain, changed_since: int) -> AsyncIterator[Page[Action]]:
    # A filter on the phase would lose runs: each one that ends moves the rest to earlier pages.
    page = await server.runs(domain, changed_since, token="")
    yield page
    while page.next_token:
        page = await server.runs(domain, changed_since, page.next_token)
        yield page


def _name(root: Action) -> str:
    return str(root.id.run.name)


def _end_of(root: Action) -> int:
    """When a run ended, to the second. One with no known end may go on for ever."""
    if has_ended(root) and root.status.HasField("end_time"):
        return int(root.status.end_time.seconds) * SECOND
    return END_OF_TIME


def _stored_until(root: Action, covered_until: int) -> int:
    """The time up to which a listed run is stored. That is 0 if it began after the last listing."""
    is_new = root.status.start_time.seconds * SECOND >= covered_until
    return 0 if is_new else covered_until
