"""The data of the pivot in the view Usage. Its cards and its filters' choices come from `/v1`."""

from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.responses import Response

from accounting import forms
from accounting.results import Rows, Usage, Waits
from accounting.server.asking import Asking
from accounting.server.parameters import Grouped, Text
from accounting.server.replies import json_reply
from accounting.server.site import ThisSite

# The measures that are not a resource's hours. No resource has a capital letter.
_COST = "Cost"
_GRANTS = "Grants"

router = APIRouter(prefix="/page")


class PivotQuestion(Grouped):
    measure: Text = "slots"


@router.get("/usage")
def usage(question: Annotated[PivotQuestion, Query()], answers: Asking, site: ThisSite) -> Response:
    """One measure of each group, in columns. With cost, a group has a row for each resource."""
    scope, top, everyone = question.grouped_scope(), question.top, question.everyone
    rows: Rows[Usage] | Rows[Waits]
    amounts: list[float]
    if question.measure == _GRANTS:
        rows = answers.waits(scope, top, everyone=everyone)
        amounts = [row.waits for row in rows]
    elif question.measure == _COST:
        rows = answers.usage(scope, None, top, rates=site.required_rates(), everyone=everyone)
        amounts = [float(row.cost or 0) for row in rows]
    else:
        rows = answers.usage(scope, [question.measure.lower()], top, everyone=everyone)
        amounts = [row.hours for row in rows]
    return json_reply(
        {
            "first": rows.first_day,
            "last": rows.last_day,
            "notes": rows.notes,
            "names": {field: _column(rows, field) for field in forms.group_fields(scope)},
            "amounts": amounts,
        }
    )


def _column(rows: Rows[Usage] | Rows[Waits], field: str) -> list[Any]:
    return list(map(attrgetter(field), rows))
