"""The tables, as the queries see them. `migrations/` creates them, with indexes and views."""

from datetime import date
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.types import UserDefinedType

REVISION = "0002"
VERSION_TABLE = "accounting_version"
VIEWS = ("allocations", "task_stats", "open_allocations")

metadata = MetaData()


class _Untyped(UserDefinedType[Any]):
    cache_ok = True


class Day(TypeDecorator[date]):
    """A date that is sent as YYYY-MM-DD, which both databases read, in bulk too."""

    impl = _Untyped
    cache_ok = True

    def process_bind_param(self, value: date | str | None, dialect: object) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: Any, dialect: object) -> date | None:
        return date.fromisoformat(value) if isinstance(value, str) else value


def _columns(kind: Any, names: str, *, key: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=key, autoincrement=False) for name in names.split()]


ledger = Table(
    "accounting_ledger",
    metadata,
    *_columns(SmallInteger, "id", key=True),
    *_columns(Text, "timezone"),
    *_columns(BigInteger, "first_us generation"),
)

records = Table(
    "accounting_records",
    metadata,
    *_columns(Text, "allocation_id source", key=True),
    *_columns(Text, "username resource_pool project"),
    *_columns(BigInteger, "slots_nano"),
    *_columns(Text, "resources labels task_id parent_id name nodes"),
    *_columns(BigInteger, "request_us grant_us start_us end_us seen_us"),
    *_columns(Boolean, "granted"),
    *_columns(SmallInteger, "ending"),
    *_columns(Text, "outcome"),
    *_columns(BigInteger, "suspended_us"),
    *_columns(Boolean, "slots_are_cpus"),
    *_columns(SmallInteger, "detail"),
    *_columns(BigInteger, "as_of_us wait_end_us held_until_us"),
    *_columns(SmallInteger, "hold_class"),
    *_columns(Text, "watchers stated facts"),
)

phases = Table(
    "accounting_phases",
    metadata,
    *_columns(Text, "allocation_id source event_type", key=True),
    *_columns(BigInteger, "start_us", key=True),
    *_columns(BigInteger, "end_us"),
)

capacity = Table(
    "accounting_capacity",
    metadata,
    *_columns(Text, "source resource_pool", key=True),
    *_columns(BigInteger, "since_us", key=True),
    *_columns(BigInteger, "slots_nano"),
    *_columns(Text, "resources"),
)

import_state = Table(
    "accounting_memos",
    metadata,
    *_columns(Text, "source topic name", key=True),
    *_columns(BigInteger, "value"),
)

recorders = Table(
    "accounting_recorders",
    metadata,
    *_columns(Text, "id", key=True),
    *_columns(Text, "source"),
    *_columns(BigInteger, "made_us heartbeat_us recovered_us"),
    Column("leaps", Text),
)

changes = Table(
    "accounting_changes",
    metadata,
    *_columns(Text, "source recorder_id"),
    *_columns(BigInteger, "made_us event_us first_us a_us b_us"),
    *_columns(Text, "a_watchers b_watchers"),
    *_columns(BigInteger, "hold"),
)

counted = Table(
    "accounting_counted",
    metadata,
    *_columns(Text, "id", key=True),
    *_columns(Text, "source"),
    *_columns(BigInteger, "made_us heartbeat_us event_us"),
)

days = Table(
    "accounting_days",
    metadata,
    *_columns(Day, "date", key=True),
    *_columns(Boolean, "provisional stale"),
    *_columns(BigInteger, "rolled_up_us"),
)

resource_aggregates = Table(
    "resource_aggregates",
    metadata,
    *_columns(Day, "date", key=True),
    *_columns(Text, "aggregation_type aggregation_key", key=True),
    *_columns(Double, "seconds"),
)

usage_daily = Table(
    "usage_daily",
    metadata,
    *_columns(Day, "date"),
    *_columns(Text, "source username resource_pool project resource"),
    *_columns(Double, "seconds"),
)

queue_daily = Table(
    "queue_daily",
    metadata,
    *_columns(Day, "date"),
    *_columns(Text, "source username resource_pool project"),
    *_columns(BigInteger, "waits"),
    *_columns(Double, "wait_seconds max_wait_seconds"),
    *_columns(BigInteger, "abandoned"),
    *_columns(Double, "abandoned_seconds"),
)

unsummed = Table(
    "accounting_unsummed",
    metadata,
    *_columns(SmallInteger, "level"),
    *_columns(Day, "date"),
    *_columns(Text, "username"),
)

usage_sums = Table(
    "accounting_usage_sums",
    metadata,
    *_columns(SmallInteger, "level"),
    *(Column(it.name, it.type) for it in usage_daily.c),
)

wait_sums = Table(
    "accounting_wait_sums",
    metadata,
    *_columns(SmallInteger, "level"),
    *(Column(it.name, it.type) for it in queue_daily.c),
    *_columns(LargeBinary, "lengths"),
)

aggregate_revisions = Table(
    "aggregate_revisions",
    metadata,
    *_columns(Day, "date"),
    *_columns(_Untyped, "revised_time"),
    *_columns(Text, "aggregation_type aggregation_key"),
    *_columns(Double, "old_seconds new_seconds"),
)

RELATIONS = frozenset((*metadata.tables, *VIEWS))
