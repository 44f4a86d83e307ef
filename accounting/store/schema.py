"""The ledger's tables, as SQLAlchemy objects for the store's queries.

The revisions in `migrations/` create the tables, and are the only place that has their indexes,
constraints and views. A change here needs a new revision. Keep the columns in the order in which
the revisions create them, because bulk inserts send values in that order.

A column that ends in `_us` holds microseconds: since 1970 in UTC for a time, or else a length. The
tables whose names do not begin with `accounting_` are public, and users query them with SQL.
"""

from datetime import date

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.types import UserDefinedType

REVISION = "0002"  # The format that this release reads and writes: the latest in `migrations/`.
VERSION_TABLE = "accounting_version"  # Alembic's table, named apart from that of a host's Alembic.
VIEWS = ("allocations", "task_stats", "open_allocations", "charges")

metadata = MetaData()


class Untyped(UserDefinedType[object]):
    """A value that goes to the driver and comes back as it is, with no conversion or cast."""

    cache_ok = True


class Day(TypeDecorator[date]):
    """A date that is sent as YYYY-MM-DD, which both databases read, in bulk too."""

    impl = Untyped
    cache_ok = True

    def process_bind_param(self, value: date | str | None, dialect: object) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: date | str | None, dialect: object) -> date | None:
        return date.fromisoformat(value) if isinstance(value, str) else value


# The ledger's settings, in a single row.
ledger = Table(
    "accounting_ledger",
    metadata,
    Column("id", SmallInteger, primary_key=True, autoincrement=False),  # Always 1.
    Column("timezone", Text),  # The zone in which days are counted.
    Column("first_us", BigInteger),  # The earliest time on any record that a roll-up has seen.
    Column("generation", BigInteger),  # Each roll-up raises it, and so supersedes those before.
)

# One row for each allocation. `store/codec` turns a `Record` into a row, and back.
records = Table(
    "accounting_records",
    metadata,
    Column("allocation_id", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    # Whose it is, and what it asked for.
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("slots_nano", BigInteger),  # The billed amount in billionths. Null until described.
    Column("resources", Text),  # Further amounts by name, as a JSON object.
    Column("labels", Text),  # A JSON object.
    Column("task_id", Text),  # The task of which this is an attempt. Null means `allocation_id`.
    Column("parent_id", Text),  # The parent task.
    Column("name", Text),
    Column("nodes", Text),  # A JSON array.
    # What happened to it, after all events and imports have been merged.
    Column("request_us", BigInteger),
    Column("grant_us", BigInteger),  # Null on a granted allocation whose wait is unknown.
    Column("start_us", BigInteger),
    Column("end_us", BigInteger),
    Column("seen_us", BigInteger),  # Its own last sign of life, leaving aside heartbeats.
    Column("granted", Boolean),
    Column("ending", SmallInteger),  # OPEN, LOST, UNTIMED or REPORTED of `model/allocation.py`.
    Column("outcome", Text),  # As the scheduler reported it.
    Column("suspended_us", BigInteger),  # How long it was suspended in all.
    Column("slots_are_cpus", Boolean),  # If so, suspension comes off its slots too.
    # About the imported statement of it. Both are null if no file has spoken of it.
    Column("detail", SmallInteger),  # How detailed the statement is, which ranks it among others.
    Column("as_of_us", BigInteger),  # When the statement was true.
    # Derived from the other columns, so that SQL can find and clip waits and holds.
    Column("wait_end_us", BigInteger),
    Column("held_until_us", BigInteger),  # Its end, or else `seen_us`. Null if nothing is billed.
    Column("hold_class", SmallInteger),  # The class of the hold's length, for the day query.
    Column("watchers", Text),  # Ids of the recorders whose heartbeats extend it, space-separated.
    # The inputs of the merge, as JSON, so that a later event or import can be merged in.
    Column("stated", Text),  # The imported statement, unless the columns above hold all of it.
    Column("facts", Text),  # What recorders have reported. Once it has ended, less the above.
    # What it was measured to use, and when it became eligible. Null is unknown.
    Column("cpu_used_us", BigInteger),
    Column("peak_memory_nano", BigInteger),  # In billionths of a GiB.
    Column("gpu_utilisation_nano", BigInteger),  # In billionths of 1.
    Column("energy_milli", BigInteger),  # In millijoules.
    Column("time_limit_us", BigInteger),
    Column("eligible_us", BigInteger),
    Column("blocked_by", Text),  # With no `eligible_us`, it is blocked until further notice.
    Column("observed", Text),  # What recorders have said of those, as JSON.
)

# Named stages in an allocation's life, such as pulling an image. They are shown, and not billed.
phases = Table(
    "accounting_phases",
    metadata,
    Column("allocation_id", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("event_type", Text, primary_key=True),  # The name of the phase.
    Column("start_us", BigInteger, primary_key=True),  # 0 if it is unknown.
    Column("end_us", BigInteger),
)

# What a pool offers from a time on, until its next row.
capacity = Table(
    "accounting_capacity",
    metadata,
    Column("source", Text, primary_key=True),
    Column("resource_pool", Text, primary_key=True),  # Empty for the source as a whole.
    Column("since_us", BigInteger, primary_key=True),  # 0 for "from the beginning".
    Column("slots_nano", BigInteger),
    Column("resources", Text),  # Further amounts by name, as a JSON object.
)

# Numbers that an import leaves for later imports and queries, such as when a Ray actor ended.
import_state = Table(
    "accounting_memos",
    metadata,
    Column("source", Text, primary_key=True),
    Column("topic", Text, primary_key=True),  # What the value is about. A topic is read whole.
    Column("name", Text, primary_key=True),  # Tells apart the values of one topic.
    Column("value", BigInteger),  # The greatest that was ever put, unless an import replaced it.
)

# One row for each `Recorder` object, which is to say for each start of a master.
recorders = Table(
    "accounting_recorders",
    metadata,
    Column("id", Text, primary_key=True),
    Column("source", Text),
    Column("made_us", BigInteger),  # When the recorder was made.
    Column("heartbeat_us", BigInteger),  # Its last heartbeat.
    Column("recovered_us", BigInteger),  # When it last called `recover()`.
    Column("leaps", Text),  # Its last gaps of over a day between heartbeats: "start end start ...".
)

# What writers have touched since the last roll-up began. Writers append, and a roll-up takes.
changes = Table(
    "accounting_changes",
    metadata,
    Column("source", Text),
    Column("recorder_id", Text),  # The recorder that wrote, or null if it was no recorder.
    Column("made_us", BigInteger),  # When that recorder was made.
    Column("event_us", BigInteger),  # When one of the events that it wrote happened.
    Column("first_us", BigInteger),  # The earliest time on the changed records. 0 after a removal.
    # The time between `a` and `b`, in either order, must be counted again.
    Column("a_us", BigInteger),
    Column("b_us", BigInteger),
    # Where `a` or `b` is the end of an open hold: the recorders whose heartbeats move it on.
    Column("a_watchers", Text),
    Column("b_watchers", Text),
    Column("hold", BigInteger),  # With watchers, a digest that all changes of one hold share.
)

# Each recorder as the last roll-up saw it. The stored days count open holds up to these heartbeats.
counted = Table(
    "accounting_counted",
    metadata,
    Column("id", Text, primary_key=True),
    Column("source", Text),
    Column("made_us", BigInteger),
    Column("heartbeat_us", BigInteger),
    Column("event_us", BigInteger),  # Its last event, kept from the changes that a roll-up took.
)

# One row for each day that has been rolled up.
days = Table(
    "accounting_days",
    metadata,
    Column("date", Day, primary_key=True),
    Column("provisional", Boolean),  # It was rolled up before it was over.
    Column("stale", Boolean),  # Its records have changed since, so it must be rolled up again.
    Column("rolled_up_us", BigInteger),
    Column("generation", BigInteger),  # Of the roll-up that stored it. 0 if that was before 0002.
)

# Each day's totals over all sources.
resource_aggregates = Table(
    "resource_aggregates",
    metadata,
    Column("date", Day, primary_key=True),
    # One of username, resource_pool, project, label, total and queued.
    Column("aggregation_type", Text, primary_key=True),
    Column("aggregation_key", Text, primary_key=True),  # A user, pool, project, key=value or total.
    Column("seconds", Double),  # Slot-seconds. Under `queued`, the mean wait in seconds.
)

# Each day's usage, by owner and resource.
usage_daily = Table(
    "usage_daily",
    metadata,
    Column("date", Day),
    Column("source", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("resource", Text),  # `slots`, or the name of a resource.
    Column("seconds", Double),  # The amount, times the seconds held inside the day.
)

# The waits that ended on each day, by owner.
queue_daily = Table(
    "queue_daily",
    metadata,
    Column("date", Day),
    Column("source", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("waits", BigInteger),  # How many were granted.
    Column("wait_seconds", Double),  # Their whole lengths, added up.
    Column("max_wait_seconds", Double),
    Column("abandoned", BigInteger),  # How many ended without a grant.
    Column("abandoned_seconds", Double),
)

# The users whose month or year sums are out of date, because one of their days was stored again.
unsummed = Table(
    "accounting_unsummed",
    metadata,
    Column("level", SmallInteger),  # 1 for a month, 2 for a year.
    Column("date", Day),  # Its first day.
    Column("username", Text),  # Empty for all users.
)

# `usage_daily` summed by month and by year, so that a query over a long range reads few rows.
usage_sums = Table(
    "accounting_usage_sums",
    metadata,
    Column("level", SmallInteger),  # 1 for a month, 2 for a year.
    Column("date", Day),  # Its first day.
    Column("source", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("resource", Text),
    Column("seconds", Double),
)

# `queue_daily` by day, month and year, with the lengths that percentiles need.
wait_sums = Table(
    "accounting_wait_sums",
    metadata,
    # 0 for a day, 1 for a month, 2 for a year. -1 and -2 are the months and years of whole pools.
    Column("level", SmallInteger),
    Column("date", Day),  # Its first day.
    Column("source", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("waits", BigInteger),
    Column("wait_seconds", Double),
    Column("max_wait_seconds", Double),
    Column("abandoned", BigInteger),
    Column("abandoned_seconds", Double),
    Column("lengths", LargeBinary),  # Of the granted waits, as `model/percentiles.py` packs them.
)

# The old and new figures of each finished day that a roll-up changed.
aggregate_revisions = Table(
    "aggregate_revisions",
    metadata,
    Column("date", Day),
    Column("revised_time", Untyped),  # When the roll-up ran. It is text on SQLite.
    Column("aggregation_type", Text),
    Column("aggregation_key", Text),
    Column("old_seconds", Double),  # Null if there was no such row.
    Column("new_seconds", Double),  # Null if there is no such row any more.
)

# The tables from here to `billed_holds` are the books. Rows are only added to them, and triggers
# refuse any other change, but for an erasure, and for billed holds that are archived or expire.
# Months are written `YYYY-MM`.

# Who loaded, closed, refunded or adjusted what, and when. An `entry` below is a number in it.
journal = Table(
    "accounting_journal",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("action", Text),  # load, close, refund, adjust, erase or expire.
    Column("subject", Text),
    Column("made_us", BigInteger),
    Column("actor", Text),
    Column("reason", Text),
)

# Each version of each part of the policy.
policy = Table(
    "accounting_policy",
    metadata,
    Column("kind", Text, primary_key=True),  # rates, org, aliases or budgets.
    Column("entry", BigInteger, primary_key=True),
    Column("content", Text),  # The values of `model/policy.py`, as JSON.
)

# What is refunded: one allocation, or all with an outcome.
refunds = Table(
    "accounting_refunds",
    metadata,
    Column("allocation_id", Text, primary_key=True),  # Empty if it is by outcome.
    Column("source", Text, primary_key=True),  # By outcome, it is empty for every source.
    Column("entry", BigInteger, primary_key=True),
    Column("outcome", Text),
    # By outcome, the window in which the allocations ended. Else that in which the one was held.
    Column("since_us", BigInteger),
    Column("until_us", BigInteger),
)

# Amounts that are added to a bill by hand.
adjustments = Table(
    "accounting_adjustments",
    metadata,
    Column("entry", BigInteger, primary_key=True, autoincrement=False),
    Column("usage_month", Text),  # Null for the month whose bill has it.
    Column("unit", Text),
    Column("project", Text),
    Column("username", Text),
    Column("amount_minor", BigInteger),
)

# One row for each closed month. It is written last, and then no charge can be added to the month.
closes = Table(
    "accounting_closes",
    metadata,
    Column("period", Text, primary_key=True),
    Column("entry", BigInteger),
    Column("timezone", Text),  # The ledger's, at the time.
    Column("books_begin", Text),  # No usage before this month is ever billed. Null for no limit.
    Column("overridden", Text),  # What it was forced past, as a JSON array.
    Column("marks", Text),  # JSON by which the next close tells which months may have changed.
)

# The lines of closed months. Users read them through the view `charges`.
charges = Table(
    "accounting_charges",
    metadata,
    Column("period", Text, primary_key=True),
    Column("line", BigInteger, primary_key=True),
    Column("usage_month", Text),
    Column("kind", Text),
    Column("unit", Text),
    Column("unit_path", Text),
    Column("source", Text),
    Column("project", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("resource", Text),
    Column("hours", Text),  # This and the price are exact decimals, which SQLite has no type for.
    Column("unit_price", Text),
    Column("amount_minor", BigInteger),
    Column("currency", Text),
    Column("reason", Text),
)

# Each hold as it was billed, cut to one month. If it changes, a later close adds its old row again
# with the sign -1, and a new one. So the rows up to any close add up to what that close saw.
billed_holds = Table(
    "accounting_billed_holds",
    metadata,
    Column("period", Text),  # The close that wrote the row.
    Column("usage_month", Text),
    Column("sign", SmallInteger),
    Column("source", Text),
    Column("allocation_id", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("slots_nano", BigInteger),
    Column("resources", Text),
    Column("labels", Text),
    Column("outcome", Text),
    Column("refund", BigInteger),  # The first entry that refunds it, or null.
    Column("start_us", BigInteger),
    Column("end_us", BigInteger),
    Column("suspended_us", BigInteger),
    Column("length_us", BigInteger),  # Of the whole hold, if it was suspended. Otherwise 0.
    Column("slots_are_cpus", Boolean),
)

# The names that have been erased, each known only by a digest.
erasures = Table(
    "accounting_erasures",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("pseudonym", Text),
    Column("salt", Text),
    Column("digest", Text),
    Column("reach", Text),  # A `Reach` of `model/pseudonyms.py`, as JSON.
    Column("under_way", Boolean),  # Only inside the erasing transaction. It unlocks the books.
)

# The tokens of the server. One with neither a source nor a user is an administrator's.
tokens = Table(
    "accounting_tokens",
    metadata,
    Column("digest", Text, primary_key=True),  # SHA-256. The token itself is stored nowhere.
    Column("name", Text),
    Column("source", Text),  # It may record into this source.
    Column("username", Text),  # It may read what this user may see.
    Column("made_us", BigInteger),
    Column("expires_us", BigInteger),
    Column("revoked_us", BigInteger),
)

# Where the ledger's archive is, and how far it reaches. It has one row, or none until it is used.
archive = Table(
    "accounting_archive",
    metadata,
    Column("id", SmallInteger, primary_key=True, autoincrement=False),  # Always 1.
    Column("ledger_id", Text),  # Random. It tells this ledger's files from those of others.
    Column("location", Text),  # A folder's path, or a URL with no secret. Null if there is none.
    Column("run", BigInteger),  # Each run that changes the archive raises it, and stops others.
    Column("archived_until_us", BigInteger),  # The start of the latest month given as `before`.
    # The allocations that ended in this time have been dropped for good.
    Column("expired_since_us", BigInteger),
    Column("expired_until_us", BigInteger),
    # Only inside a transaction that moves or drops billed holds. It unlocks their table.
    Column("moving_copies", Boolean),
)

# One row for each file of the archive. The ledger reads no file that is not listed here.
archive_files = Table(
    "accounting_archive_files",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("content", Text),  # What its rows are, such as `allocations`.
    Column("source", Text),
    Column("month", Text),
    Column("path", Text),  # From the archive's location.
    Column("incoming", Text),  # Where it was written, until it is known to be at `path`.
    Column("discarded", Boolean),  # It counts for nothing, and is still to be deleted.
    Column("digest", Text),  # SHA-256.
    Column("bytes", BigInteger),
    Column("row_count", BigInteger),
    Column("lost_count", BigInteger),  # Of the recorded allocations that `recover()` closed.
    Column("first_us", BigInteger),  # The earliest time on any of its rows.
    Column("last_us", BigInteger),  # The latest.
)

# The ids and names in each file. By these, writers know an archived allocation from a new one.
archived_names = Table(
    "accounting_archived_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kind", SmallInteger, primary_key=True),  # A `NameKind` of `archive/names.py`.
    Column("file", Integer, primary_key=True),
)

# The archived or expired months that `condensed_holds` has. See `billing/condensed.py`.
condensed_months = Table(
    "accounting_condensed_months",
    metadata,
    Column("month", Text, primary_key=True),
    Column("state", Text),  # A digest of all that its rows were made from.
    Column("expired_at", BigInteger),  # The journal's last entry when it expired, or else null.
    Column("settled_under", Text),  # A digest of a policy and a close by which nothing was due.
)

# The time held on each day of those months, added up over the holds that are priced alike.
condensed_holds = Table(
    "accounting_condensed_holds",
    metadata,
    Column("day_us", BigInteger),  # When the day begins.
    Column("source", Text),
    Column("username", Text),
    Column("resource_pool", Text),
    Column("project", Text),
    Column("slots_nano", BigInteger),
    Column("resources", Text),
    Column("labels", Text),  # Only those that a rate names.
    Column("suspended_us", BigInteger),
    Column("length_us", BigInteger),
    Column("slots_are_cpus", Boolean),
    Column("outcome", Text),  # Null unless a rate names it.
    Column("refund", BigInteger),
    Column("held_us", BigInteger),
)

# Recorders' calls that concern archived allocations. They wait here for the next roll-up.
late_calls = Table(
    "accounting_late_calls",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),  # Random.
    Column("source", Text),
    Column("recorder_id", Text),
    Column("made_us", BigInteger),  # When the recorder was made.
    Column("kind", Text),  # event, observation, heartbeat or recover.
    Column("at_us", BigInteger),  # Of a heartbeat or a recovery.
    Column("allocation_id", Text),  # Of an event or an observation.
    Column("facts", Text),  # What that says.
)

# What `verify --changed` has checked. It has one row, or none until a run has found no error.
verified = Table(
    "accounting_verified",
    metadata,
    Column("id", SmallInteger, primary_key=True, autoincrement=False),  # Always 1.
    Column("mark", Text),  # A `Mark` of `store/verified.py`, as JSON.
)

# The names of all tables and views that a ledger takes up in its database, but the version table.
RELATIONS = frozenset((*metadata.tables, *VIEWS))
