"""The data of the charts in the view Usage."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from accounting.server.asking import Asking
from accounting.server.parameters import DaysAndFilters
from accounting.server.replies import json_reply

router = APIRouter(prefix="/page")


@router.get("/charts")
def charts(answers: Asking, asked: Annotated[DaysAndFilters, Query()]) -> Response:
    """Use and pending demand over time, the lengths of waits and holds, and the load on nodes."""
    return json_reply(answers.charts(asked.scope(), everyone=asked.everyone))
