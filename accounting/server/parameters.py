"""The query parameters that several routes share. Each is named as its command's option is."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from accounting.access.answers import Answers
from accounting.fileio.typed_time import typed_time
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.queries.scope import Scope
from accounting.queries.selection import Owners, Selection, checked_scope, grouping_words

_MOST_NAMES = 100
_LARGEST_COUNT = 1_000_000_000

Text = Annotated[str, AfterValidator(lambda text: checked_text(text, "it", 1000))]
Names = Annotated[list[Text], Field(max_length=_MOST_NAMES)]
Count = Annotated[int, Field(ge=1, le=_LARGEST_COUNT)]
Format = Literal["json", "csv"]


class Parameters(BaseModel):
    """The parameters of one route. An unknown one is refused, since it may be a misspelt filter."""

    model_config = ConfigDict(extra="forbid")


class Filters(Parameters):
    """Whose allocations a question is about. Each filter may be repeated."""

    user: Names = []
    pool: Names = []
    project: Names = []
    unit: Names = Field([], description="With all that is under it.")
    source: Names = []
    label: Names = Field([], description="As `KEY=VALUE`.")

    def owners(self) -> Owners:
        return {
            "username": self.user or None,
            "resource_pool": self.pool or None,
            "project": self.project or None,
            "unit": self.unit or None,
            "source": self.source or None,
            "label": self.label or None,
        }

    def scope(self) -> Scope:
        return checked_scope(self.owners())


class DaysAndFilters(Filters):
    """The days of a question about sums, and whose it adds up."""

    from_day: Text | None = Field(None, alias="from", description="The first day, as YYYY-MM-DD.")
    to_day: Text | None = Field(None, alias="to", description="The last day.")
    last: Text | None = Field(None, description="Up to and with today, such as `30d` or `6m`.")
    month: Text | None = Field(None, description="As YYYY-MM.")
    everyone: bool = Field(
        False, description="The totals of whole pools, in place of what the caller may see."
    )

    def selection(self) -> Selection:
        days: Selection = {
            "from_day": self.from_day,
            "to_day": self.to_day,
            "last": self.last,
            "month": self.month,
        }
        return {**days, **self.owners()}

    def scope(self) -> Scope:
        return checked_scope(self.selection())


class Grouped(DaysAndFilters):
    """A question whose answer has a row for each group."""

    by: Names = Field([], description=f"Any of: {', '.join(grouping_words(sizes=False))}.")
    top: Count | None = Field(None, description="Only so many of the largest, in each period.")

    def grouped_scope(self, *, sizes: bool = False) -> Scope:
        return checked_scope(self.selection(), self.by, sizes)


def moment(text: str | None, parameter: str, answers: Answers) -> int | None:
    """The instant that a parameter gives. A time with no offset is in the ledger's zone."""
    if text is None:
        return None
    found = instant(typed_time(text, f"`{parameter}`", answers.timezone), f"`{parameter}`")
    if found is None:
        raise ValueError(f"`{parameter}` must lie in the years 1971 to 2099")
    return found


def page_of(number: int, size: int) -> slice:
    """The part of a list that is on a page. The first page has the number 1."""
    return slice((number - 1) * size, number * size)
