"""The data of the part on efficiency in the view Usage."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from accounting.server.asking import Asking
from accounting.server.parameters import DaysAndFilters
from accounting.server.replies import json_reply
from accounting.server.site import ThisSite

router = APIRouter(prefix="/page")


@router.get("/efficiency")
def efficiency(
    answers: Asking, site: ThisSite, asked: Annotated[DaysAndFilters, Query()]
) -> Response:
    """Held against used, with the jobs behind the waste. It is null if nothing was measured."""
    tables = answers.efficiency_tables(asked.scope(), rates=site.rates, everyone=asked.everyone)
    return json_reply(tables)
