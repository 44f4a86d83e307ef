"""What counting a day produces: the rows of the daily tables, without their date."""

from collections.abc import Sequence
from datetime import date
from math import fsum
from typing import Final, NamedTuple

from msgspec import Struct

from accounting.model.owner import Owner

TOTAL: Final = "total"
QUEUED: Final = "queued"


class AggregateKey(NamedTuple):
    """What a row of `resource_aggregates` is about, such as `("username", "ada")`."""

    aggregation_type: str
    aggregation_key: str


TOTAL_USAGE: Final = AggregateKey(TOTAL, TOTAL)
MEAN_WAIT: Final = AggregateKey(QUEUED, TOTAL)


class AggregateRow(Struct, frozen=True, gc=False):
    """A row of `resource_aggregates`: slot-seconds, or for the type `queued`, a mean wait."""

    key: AggregateKey
    seconds: float


class UsageRow(Struct, frozen=True, gc=False):
    """A row of `usage_daily`: how much one owner used of one resource."""

    owner: Owner
    resource: str
    seconds: float


class WaitFigures(Struct, frozen=True, gc=False):
    """The number and the lengths of some waits. The first three are of the granted ones."""

    waits: int
    wait_seconds: float
    max_wait_seconds: float
    abandoned: int
    abandoned_seconds: float


class QueueRow(Struct, frozen=True, gc=False):
    """A row of `queue_daily`: one owner's waits."""

    owner: Owner
    figures: WaitFigures


class WaitSum(Struct, frozen=True, gc=False):
    """One owner's waits in a day, a month or a year, with what their percentiles need."""

    first_day: date
    owner: Owner
    figures: WaitFigures
    lengths: bytes  # Of the granted waits, as `model.percentiles` encodes them.


class DayRows(NamedTuple):
    """One day's rows in each of the daily tables."""

    resource_aggregates: Sequence[AggregateRow] = ()
    usage_daily: Sequence[UsageRow] = ()
    queue_daily: Sequence[QueueRow] = ()

    @property
    def is_quiet(self) -> bool:
        """Whether nothing was held, and no wait ended."""
        return not (self.usage_daily or self.queue_daily)

    def aggregates(self) -> dict[AggregateKey, float]:
        """The seconds of each row of `resource_aggregates`."""
        return {row.key: row.seconds for row in self.resource_aggregates}


def added_waits(parts: Sequence[WaitFigures]) -> WaitFigures:
    """The figures of one or more sets of waits, taken together."""
    return WaitFigures(
        waits=sum([part.waits for part in parts]),
        wait_seconds=fsum([part.wait_seconds for part in parts]),
        max_wait_seconds=max([part.max_wait_seconds for part in parts]),
        abandoned=sum([part.abandoned for part in parts]),
        abandoned_seconds=fsum([part.abandoned_seconds for part in parts]),
    )
