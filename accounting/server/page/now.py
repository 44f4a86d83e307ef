"""The data of the view Now. All of one reply comes from one snapshot."""

from collections import Counter
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query
from starlette.responses import Response

from accounting.model.counting import SLOTS
from accounting.queries.scope import EVERYTHING
from accounting.server.asking import Asking
from accounting.server.page.pools import Pools
from accounting.server.parameters import Count, Parameters, Text, moment, page_of
from accounting.server.replies import json_reply

_JOBS_TO_A_PAGE = 25
_State = Literal["running", "pending", "silent"]

router = APIRouter(prefix="/page")


class NowAddress(Parameters):
    """The parameters of the view's address. The last three narrow only the list of jobs."""

    at: Text | None = None
    source: Text | None = None
    pool: Text | None = None
    resource: Text = SLOTS
    user: Text | None = None
    state: _State | None = None
    page: Count = 1


@router.get("/now")
def now(address: Annotated[NowAddress, Query()], answers: Asking) -> Response:
    """How the chosen pools stand, one page of their jobs, and what else there is to choose."""
    resource = address.resource.lower()
    # The pickers need all pools, and the list only some, so the list is narrowed here.
    snapshot = answers.now(EVERYTHING, [], moment(address.at, "at", answers), slice(None))
    pools = Pools(snapshot)
    jobs = [
        job
        for job in snapshot.allocations
        if address.source in (None, job.source)
        and address.pool in (None, job.resource_pool)
        and address.user in (None, job.username)
        # A job that takes no slots is still in the queue, and may have the oldest wait.
        and (resource == SLOTS or pools.is_asked_for(resource, job))
    ]
    count_by_state = Counter(job.state for job in jobs)
    jobs = [job for job in jobs if address.state in (None, job.state)]
    chosen = [
        place
        for place in pools.places
        if address.source in (None, place.source) and address.pool in (None, place.resource_pool)
    ]
    standings = (pools.standing(place, resource) for place in chosen)
    return json_reply(
        {
            "at": snapshot.at,
            "resource": resource,
            "places": [place._asdict() for place in pools.places],
            "resources": pools.resources_of(chosen),
            "pools": [standing for standing in standings if standing],
            "counts": {state: count_by_state[state] for state in get_args(_State)},
            "jobs": jobs[page_of(address.page, _JOBS_TO_A_PAGE)],
            "page_size": _JOBS_TO_A_PAGE,
        }
    )
