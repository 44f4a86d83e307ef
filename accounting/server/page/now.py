"""The data of the view Now. All of one reply comes from one snapshot."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from accounting.model.counting import SLOTS
from accounting.queries.now import Listed
from accounting.queries.scope import EVERYTHING
from accounting.server.asking import Asking
from accounting.server.page.pools import Pools
from accounting.server.parameters import Count, Parameters, Text, moment, page_of
from accounting.server.replies import json_reply

_JOBS_TO_A_PAGE = 25

router = APIRouter(prefix="/page")


class NowAddress(Parameters):
    """The parameters of the view's address. The last three narrow only the list of jobs."""

    at: Text | None = None
    source: Text | None = None
    pool: Text | None = None
    resource: Text = SLOTS
    user: Text | None = None
    state: Literal["running", "pending", "blocked", "silent"] | None = None
    page: Count = 1


@router.get("/now")
def now(address: Annotated[NowAddress, Query()], answers: Asking) -> Response:
    """How the chosen pools stand, one page of their jobs, and what else there is to choose."""
    resource = address.resource.lower()
    listed = Listed(
        source=address.source,
        resource_pool=address.pool,
        username=address.user,
        # A job that takes no slots is still in the queue, and may have the oldest wait.
        resource=None if resource == SLOTS else resource,
        state=address.state,
    )
    at = moment(address.at, "at", answers)
    snapshot = answers.now(EVERYTHING, [], at, page_of(address.page, _JOBS_TO_A_PAGE), listed)
    pools = Pools(snapshot)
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
            "counts": {
                "running": snapshot.running,
                "pending": snapshot.pending,
                "blocked": snapshot.blocked,
                "silent": snapshot.silent,
            },
            "jobs": snapshot.allocations,
            "page_size": _JOBS_TO_A_PAGE,
        }
    )
