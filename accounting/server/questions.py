"""`GET /v1/...`: the answers of the commands, with their options as query parameters."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, status
from pydantic import Field
from starlette.responses import Response

from accounting import forms
from accounting.billing.budgets.payers import ANY, Payer
from accounting.billing.statements import as_csv, as_json
from accounting.model.days import checked_day
from accounting.model.months import Month
from accounting.queries.selection import (
    MOST_JOBS_LISTED,
    EfficiencyQuestion,
    asked_resources,
    resource_names,
)
from accounting.results import Attempt, Rows, Snapshot
from accounting.server import problems
from accounting.server.asking import Asking
from accounting.server.parameters import (
    Count,
    Filters,
    Format,
    Grouped,
    Names,
    Parameters,
    Text,
    moment,
    page_of,
)
from accounting.server.replies import csv_reply, json_reply, notes_header
from accounting.server.site import ThisSite

_MOST_LISTED = 10_000

router = APIRouter(
    prefix="/v1",
    tags=["questions"],
    responses=problems.described(
        {
            status.HTTP_403_FORBIDDEN: "The caller may not ask this.",
            status.HTTP_404_NOT_FOUND: "Nothing that the caller may see has that name.",
        }
    ),
)


def _gives(result: object, also: str = "text/csv") -> dict[int | str, dict[str, Any]]:
    """What a route replies with, for its OpenAPI description."""
    return {status.HTTP_200_OK: {"model": result, "content": {also: {}}}}


class UsageQuestion(Grouped):
    resource: Names = Field([], description="Such as `gpu:a100`, or `all`. By default `slots`.")
    rates: bool = Field(False, description="Add the cost, by the file of `serve --rates`.")
    format: Format = "json"


@router.get("/usage", responses=_gives(list[dict[str, Any]]))
def usage(question: Annotated[UsageQuestion, Query()], answers: Asking, site: ThisSite) -> Response:
    """Resource-hours over a range of days, as from `accounting usage`."""
    scope = question.grouped_scope()
    rows = answers.usage(
        scope,
        asked_resources(question.resource, with_cost=question.rates),
        question.top,
        rates=site.required_rates() if question.rates else None,
        everyone=question.everyone,
    )
    table = forms.usage_table(forms.group_fields(scope), rows, with_cost=question.rates)
    return _rows_reply(table, rows, "usage", question.format)


class EfficiencyParameters(Grouped):
    resource: Names = Field([], description="By default `cpu`, `memory` and `gpu`.")
    rates: bool = Field(False, description="Price waste by the file of `serve --rates`.")
    jobs: int = Field(5, ge=0, le=MOST_JOBS_LISTED, description="How many to list of each kind.")
    table: forms.EfficiencyTable = Field("groups", description="Or one of the lists of jobs.")
    format: Format = "json"


@router.get("/efficiency", responses=_gives(list[dict[str, Any]]))
def efficiency(
    asked: Annotated[EfficiencyParameters, Query()], answers: Asking, site: ThisSite
) -> Response:
    """How much of what was held was used, as from `accounting efficiency`."""
    if asked.everyone and asked.table != "groups":
        raise ValueError("everyone's totals list no jobs. Leave out `everyone` or `table`.")
    scope = asked.grouped_scope()
    jobs = 0 if asked.table == "groups" else asked.jobs
    rows = answers.efficiency(
        EfficiencyQuestion(scope, resource_names(asked.resource), asked.top, jobs),
        rates=site.required_rates() if asked.rates else None,
        everyone=asked.everyone,
    )
    table = forms.efficiency_table(asked.table, forms.group_fields(scope), rows)
    return _rows_reply(table, rows, "efficiency", asked.format)


class WaitsQuestion(Grouped):
    from_eligible: bool = Field(
        False, alias="from-eligible", description="Leave out the time in which a wait was blocked."
    )
    format: Format = "json"


@router.get("/waits", responses=_gives(list[dict[str, Any]]))
def waits(question: Annotated[WaitsQuestion, Query()], answers: Asking) -> Response:
    """How long requests waited, as from `accounting waits`. `by` also takes `size`."""
    scope = question.grouped_scope(sizes=True)
    rows = answers.waits(
        scope, question.top, from_eligible=question.from_eligible, everyone=question.everyone
    )
    table = forms.waits_table(forms.group_fields(scope), rows)
    return _rows_reply(table, rows, "waits", question.format)


def _rows_reply(table: forms.Table, rows: Rows[Any], name: str, format: Format) -> Response:
    if format == "csv":
        return csv_reply(table, name, notes_header(rows.notes))
    return json_reply(table.as_objects(), headers=notes_header(rows.notes))


class NowQuestion(Filters):
    at: Text | None = Field(
        None, description="A past moment. With no offset, in the ledger's zone."
    )
    resource: Names = Field([], description="By default, all.")
    as_list: bool = Field(False, alias="list", description="Also list the open allocations.")
    limit: int = Field(50, ge=1, le=_MOST_LISTED, description="Allocations to a page.")
    page: Count = 1
    format: Format = "json"


@router.get("/now", responses=_gives(Snapshot))
def now(question: Annotated[NowQuestion, Query()], answers: Asking) -> Response:
    """What is running and pending, as from `accounting now`."""
    snapshot = answers.now(
        question.scope(),
        resource_names(question.resource),
        moment(question.at, "at", answers),
        page_of(question.page, question.limit) if question.as_list else slice(0),
    )
    if question.format == "csv":
        return csv_reply(forms.snapshot_table(snapshot, as_list=question.as_list), "now")
    return json_reply(snapshot)


class AboutATask(Parameters):
    id: Text = Field(description="A task's or an allocation's id, its beginning, or a name.")
    source: Text | None = Field(None, description="Look only in this source.")


class ShowQuestion(AboutATask):
    format: Format = "json"


@router.get("/show", responses=_gives(list[Attempt]))
def show(question: Annotated[ShowQuestion, Query()], answers: Asking) -> Response:
    """Each attempt of a task, as from `accounting show`."""
    attempts = answers.show(question.id, question.source)
    if question.format == "csv":
        return csv_reply(forms.attempts_table(attempts), "attempts")
    return json_reply(attempts)


class WhyQuestion(AboutATask):
    at: Text | None = Field(None, description="Look at this moment of its wait.")
    format: Literal["json", "markdown"] = "json"


@router.get("/why", responses=_gives(dict[str, Any], also="text/markdown"))
def why(question: Annotated[WhyQuestion, Query()], answers: Asking) -> Response:
    """Why a task is pending, or why it waited, as from `accounting why`."""
    diagnosis = answers.why(question.id, question.source, moment(question.at, "at", answers))
    if question.format == "markdown":
        return Response(diagnosis.markdown, media_type="text/markdown")
    return json_reply(forms.diagnosis_object(diagnosis))


class BudgetsQuestion(Parameters):
    unit: Text | None = Field(None, description="Only those of this unit, and of all under it.")
    project: Text | None = Field(None, description="Only those that name this project.")
    user: Text | None = Field(None, description="Only those that name this user.")
    current: bool = Field(False, description="Leave out those that have ended or not begun.")
    to: Text | None = Field(None, description="The last day to count. By default, today.")
    format: Format = "json"


@router.get("/budgets", responses=_gives(list[dict[str, Any]]))
def budgets(question: Annotated[BudgetsQuestion, Query()], answers: Asking) -> Response:
    """How much of each budget is used, as from `accounting budgets`."""
    wanted = Payer(question.unit or ANY, question.project or ANY, question.user or ANY)
    through = None if question.to is None else checked_day(question.to)
    statuses = answers.budgets(wanted, through, only_current=question.current)
    if question.format == "csv":
        return csv_reply(forms.budgets_table(statuses), "budgets")
    return json_reply(statuses)


class StatementQuestion(Parameters):
    month: Text = Field(description="As YYYY-MM. An open month's statement is a draft.")
    unit: Text | None = Field(None, description="Only this unit, with those under it.")
    format: Format = "json"


@router.get("/statements", responses=_gives(dict[str, Any]))
def statements(question: Annotated[StatementQuestion, Query()], answers: Asking) -> Response:
    """A month's bill along the tree of units, as from `accounting billing statement`."""
    statement = answers.statement(Month.named(question.month), question.unit)
    if question.format == "csv":
        table = forms.Table(as_csv.Row._fields, as_csv.rows(statement))
        return csv_reply(table, f"statement-{statement.period}")
    return json_reply(as_json.document(statement))
