"""The questions of the API and of the live page's views, each as a request and as a Python call.

The call is that of `Answers`, which is what `Ledger` computes, for one person.
"""

from collections.abc import Callable
from typing import NamedTuple

from accounting.access.answers import Answers
from accounting.billing.budgets.payers import ANY, Payer
from accounting.model.months import Month
from accounting.model.times import HOUR, to_datetime
from accounting.queries.scope import EVERYTHING
from accounting.queries.selection import Selection, checked_scope
from benchmarks.workload import DAYS, day_named, midnight

_FIRST_DAY, _LAST_DAY = day_named(0), day_named(DAYS - 1)
_YEAR: Selection = {"from_day": _FIRST_DAY, "to_day": _LAST_DAY}
_IN_THE_YEAR = f"from={_FIRST_DAY}&to={_LAST_DAY}"
MONTH = f"{_LAST_DAY:%Y-%m}"  # It must be closed.
_PAST_MOMENT = midnight(340) + 12 * HOUR
_PAGE = slice(0, 25)


class Question(NamedTuple):
    """One request, and the call that has its data."""

    path: str
    call: Callable[[Answers], object]


USAGE_BY_USER = Question(
    f"/v1/usage?by=user&{_IN_THE_YEAR}",
    lambda answers: answers.usage(checked_scope(_YEAR, ["user"]), ["slots"]),
)


def views(task: str, line: int) -> dict[str, list[Question]]:
    """What each view asks for. The reader must be allowed to see this task and statement line."""
    year = checked_scope(_YEAR)
    month = Month.named(MONTH)
    moment = f"{to_datetime(_PAST_MOMENT):%Y-%m-%dT%H:%MZ}"

    def budgets(answers: Answers) -> object:
        return answers.budgets(Payer(ANY, ANY, ANY), None, only_current=False)

    def statement(answers: Answers) -> object:
        return answers.statement(month, None)

    def show(answers: Answers) -> object:
        return answers.show(task, None)

    def why(answers: Answers) -> object:
        return answers.why(task, None, None)

    return {
        "Now": [Question("/page/now", lambda answers: answers.now(EVERYTHING, [], None, _PAGE))],
        "Now, at a past moment": [
            Question(
                f"/page/now?at={moment}",
                lambda answers: answers.now(EVERYTHING, [], _PAST_MOMENT, _PAGE),
            )
        ],
        "Usage, a year by day and pool": [
            Question(
                f"/v1/usage?resource=all&{_IN_THE_YEAR}", lambda answers: answers.usage(year, None)
            ),
            Question(f"/v1/waits?{_IN_THE_YEAR}", lambda answers: answers.waits(year)),
            Question(
                f"/page/usage?by=day&by=pool&{_IN_THE_YEAR}",
                lambda answers: answers.usage(checked_scope(_YEAR, ["day", "pool"]), ["slots"]),
            ),
        ],
        "Usage, a month's pivot by user and day": [
            Question(
                f"/page/usage?by=user&by=day&month={MONTH}",
                lambda answers: answers.usage(
                    checked_scope({"month": MONTH}, ["user", "day"]), ["slots"]
                ),
            )
        ],
        "Usage, a month's charts": [
            Question(
                f"/page/charts?month={MONTH}",
                lambda answers: answers.charts(checked_scope({"month": MONTH})),
            )
        ],
        "Tasks, a search": [
            Question(
                "/page/search?q=340.", lambda answers: answers.search(EVERYTHING, "340.", _PAGE)
            )
        ],
        "Tasks, one task": [
            Question(f"/page/task?id={task}", show),
            Question(
                f"/page/timeline?id={task}",
                lambda answers: answers.timeline(EVERYTHING, None, None, None, task),
            ),
            Question(f"/page/why?id={task}", why),
        ],
        "Money": [
            Question("/page/budgets", budgets),
            Question(f"/page/statement?month={MONTH}", statement),
        ],
        "Money, the jobs of a line": [
            Question(
                f"/page/line?month={MONTH}&line={line}",
                lambda answers: answers.explain(month, line),
            )
        ],
        "`/v1/usage`, a year by user": [USAGE_BY_USER],
        "`/v1/waits`, a year by user": [
            Question(
                f"/v1/waits?by=user&{_IN_THE_YEAR}",
                lambda answers: answers.waits(checked_scope(_YEAR, ["user"])),
            )
        ],
        "`/v1/now`": [
            Question("/v1/now", lambda answers: answers.now(EVERYTHING, [], None, slice(0)))
        ],
        "`/v1/show`": [Question(f"/v1/show?id={task}", show)],
        "`/v1/why`": [Question(f"/v1/why?id={task}", why)],
        "`/v1/budgets`": [Question("/v1/budgets", budgets)],
        "`/v1/statements`": [Question(f"/v1/statements?month={MONTH}", statement)],
    }
