"""Format 0002: the books, the archive, tokens, gaps between heartbeats, members, and measured use.

It adds the tables of the books with their view `charges`, those of the archive and of the server's
tokens, the view `open_allocations`, and the columns `accounting_recorders.leaps` and
`accounting_days.generation`. The records and the view `allocations` gain columns for measured use
and eligibility. On PostgreSQL it also tells the function `accounting_swap` of members, and gives
each table that has no primary key a replica identity, for logical replication.

A master of format 0001 that is still running works on. Its one-trip write no longer fits the
records, so it falls back on a whole transaction. It cannot read the abridged facts that this
release stores, so the downgrade writes those out.
"""

import sqlalchemy as sa
from alembic import context, op

from accounting.store.codec.format_0001 import json_for_0001

revision = "0002"
down_revision = "0001"

HOUR_US = 3_600_000_000
DAY_US = 24 * HOUR_US

# PostgreSQL refuses to delete from a published table unless it can tell subscribers which row went.
KEYLESS_TABLES = (
    "accounting_billed_holds",
    "accounting_changes",
    "accounting_condensed_holds",
    "accounting_unsummed",
    "accounting_usage_sums",
    "accounting_wait_sums",
    "aggregate_revisions",
    "queue_daily",
    "usage_daily",
)

# Of `accounting_records` in format 0001, apart from its key. Events bear on no others.
RECORD_COLUMNS = (
    "username",
    "resource_pool",
    "project",
    "slots_nano",
    "resources",
    "labels",
    "task_id",
    "parent_id",
    "name",
    "nodes",
    "request_us",
    "grant_us",
    "start_us",
    "end_us",
    "seen_us",
    "granted",
    "ending",
    "outcome",
    "suspended_us",
    "slots_are_cpus",
    "detail",
    "as_of_us",
    "wait_end_us",
    "held_until_us",
    "hold_class",
    "watchers",
    "stated",
    "facts",
)

OBSERVATION_COLUMNS: dict[str, type[sa.BigInteger | sa.Text]] = {
    "cpu_used_us": sa.BigInteger,
    "peak_memory_nano": sa.BigInteger,
    "gpu_utilisation_nano": sa.BigInteger,
    "energy_milli": sa.BigInteger,
    "time_limit_us": sa.BigInteger,
    "eligible_us": sa.BigInteger,
    "blocked_by": sa.Text,
    "observed": sa.Text,
}

NEW_ALLOCATIONS_COMMENTS = {
    "cpu_seconds_used": "The CPU time that it was measured to use. Null if unknown.",
    "peak_memory": "The most memory that it used, in GiB. Null if unknown.",
    "gpu_utilisation": "The mean utilisation of its GPUs, from 0 to 1. Null if unknown.",
    "energy_joules": "The energy that it used. Null if unknown.",
    "time_limit_seconds": "The longest that it asked to run. Null if unknown or unlimited.",
    "eligible_time": "Since when only the cluster kept it waiting. Null if unknown or not yet.",
    "blocked_by": "dependency, hold, delay, gate, limit or other, if its wait began blocked.",
}

OPEN_ALLOCATIONS_COMMENTS = {
    "source": "The cluster or master that the records come from.",
    "allocation_id": "Names an allocation within its source.",
    "username": "The owner, or 'unknown'.",
    "resource_pool": "The pool, or 'unknown'.",
    "project": "The project, or null.",
    "slots": "The billed amount. Null until the allocation is described.",
    "resources": "Further amounts by name, as a JSON object, or null.",
    "state": "running, pending, blocked, or silent if it has shown no life for too long.",
    "blocked_by": "If it is blocked: dependency, hold, delay, gate, limit or other. Else null.",
}

CHARGES_COMMENTS = {
    "period": "The month whose bill has this line, as YYYY-MM.",
    "usage_month": "The month in which the usage took place, as YYYY-MM.",
    "kind": "usage, correction, refund or adjustment.",
    "source": "The cluster or master. Null on an adjustment.",
    "project": "The project, or null.",
    "username": "The owner. It may be null on an adjustment.",
    "resource_pool": "The pool. Null on an adjustment.",
    "resource": "The resource or service unit. Null on an adjustment.",
    "hours": "Resource-hours. Negative where they are given back. Null on an adjustment.",
    "unit_price": "The price of one resource-hour, with its factors. Null on an adjustment.",
    "amount_minor": "The amount in the currency's minor unit, such as cents.",
    "currency": "The currency's code.",
    "line": "The line's number in its period, from 1.",
    "unit": "The unit that the project was in at the time of the usage, or null.",
    "unit_path": "That unit and those above it, from the top down, with / between them.",
    "reason": "Why a refund or an adjustment was made, or null.",
}

# Keys sort by code point on both databases, as in format 0001.
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

# The tables of the books, each with the columns that not even an erasure may change.
BOOKS = {
    "accounting_journal": ("number", "action", "made_us"),
    "accounting_policy": ("kind", "entry"),
    "accounting_refunds": ("entry", "since_us", "until_us"),
    "accounting_adjustments": ("entry", "usage_month", "amount_minor"),
    "accounting_closes": ("period", "entry", "timezone", "books_begin", "marks"),
    "accounting_charges": (
        *("period", "line", "usage_month", "kind", "resource"),
        *("hours", "unit_price", "amount_minor", "currency"),
    ),
    "accounting_billed_holds": (
        *("period", "usage_month", "sign", "slots_nano", "resources", "refund"),
        *("start_us", "end_us", "suspended_us", "length_us", "slots_are_cpus"),
    ),
}
# Those of them that take no new row for a period once it is closed.
BOOKS_BY_PERIOD = ("accounting_charges", "accounting_billed_holds")
ARCHIVE_TABLES = (
    "accounting_archive",
    "accounting_archive_files",
    "accounting_archived_names",
    "accounting_late_calls",
    "accounting_condensed_months",
    "accounting_condensed_holds",
)
# The one table of the books whose rows may move into the archive and back, and may expire.
MOVABLE = "accounting_billed_holds"
REFUSAL = "what is booked never changes: correct it in the next month that is closed"


def upgrade() -> None:
    _add_leaps()
    _add_observations()
    op.add_column(
        "accounting_days",
        sa.Column("generation", sa.BigInteger, nullable=False, server_default="0"),
        schema=_schema(),
    )
    _create_lookup_indexes()
    _create_tokens()
    _create_archive()
    _create_condensed_months()
    _prepare_for_verifying_changes()
    _create_books()
    _create_charges_view()
    if _is_postgresql():
        _guard_books_in_postgresql()
    else:
        _guard_books_in_sqlite()
    _replace_swap(as_in_0001=False)
    _set_replica_identity("FULL")
    _create_open_allocations()
    _pass_on_privileges()
    _comment_on_revisions(
        on_type=(
            "As in resource_aggregates, or resource or OWNER_resource for a sum of usage_daily."
        ),
        on_key="As in resource_aggregates, or a resource, or a JSON array of owner and resource.",
    )


def downgrade() -> None:
    _refuse_to_lose_the_archive()
    _rewrite_json_for_0001()
    _comment_on_revisions(
        on_type="As in resource_aggregates, or 'resource' for a sum of usage_daily.",
        on_key="As in resource_aggregates, or the name of a resource.",
    )
    op.execute(f"DROP VIEW {_name('open_allocations')}")
    _set_replica_identity("DEFAULT")
    _replace_swap(as_in_0001=True)
    _drop_books()
    for table in ("accounting_tokens", *ARCHIVE_TABLES):
        op.drop_table(table, schema=_schema())
    for index in _lookup_indexes():
        op.execute(f"DROP INDEX {_name(index)}")
    op.drop_table("accounting_verified", schema=_schema())
    op.execute(f"DROP INDEX {_name('accounting_faulty')}")
    _drop_columns("accounting_days", "generation")
    _drop_columns("accounting_recorders", "leaps")
    _drop_observations()


def _lookup_indexes() -> dict[str, str]:
    """The indexes that find single tasks and moments, by name. Each leaves most records out.

    A query must spell their expressions alike: see `store/records/tasks.py` and `store/present.py`.
    """
    by_code_point = ' COLLATE "C"' if _is_postgresql() else ""
    greatest = "greatest" if _is_postgresql() else "max"
    reach = f"{greatest}(wait_end_us - request_us, coalesce(start_us - wait_end_us, 0))"
    return {
        "accounting_attempts": f"(task_id{by_code_point}) WHERE task_id <> allocation_id",
        "accounting_children": f"(parent_id{by_code_point}) WHERE parent_id IS NOT NULL",
        # A whole name may be too long for an entry of PostgreSQL's.
        "accounting_named": f"(substr(name, 1, 255){by_code_point}) WHERE name IS NOT NULL",
        "accounting_long_waits": (
            f"(length(CAST({reach} / {HOUR_US} AS text)), wait_end_us) WHERE {reach} >= {HOUR_US}"
        ),
    }


def _create_lookup_indexes() -> None:
    for index, definition in _lookup_indexes().items():
        op.execute(f"CREATE INDEX {index} ON {_name('accounting_records')} {definition}")


def _add_leaps() -> None:
    """Add the column that holds a recorder's gaps of over a day between heartbeats."""
    op.add_column(
        "accounting_recorders",
        sa.Column("leaps", sa.Text, nullable=True),
        schema=_schema(),
    )
    # Format 0001 kept only the last heartbeat, so all of the time before it may have been a gap.
    op.execute(f"""
        UPDATE {_name("accounting_recorders")}
        SET leaps = CAST(made_us AS text) || ' ' || CAST(heartbeat_us AS text)
        WHERE heartbeat_us - made_us > {DAY_US}
    """)


def _add_observations() -> None:
    """Add the columns for measured use and eligibility, to the records and to `allocations`."""
    for column, kind in OBSERVATION_COLUMNS.items():
        op.add_column("accounting_records", sa.Column(column, kind), schema=_schema())
    view = _name("allocations")
    query = _allocations_query(
        "CAST(cpu_used_us AS double precision) / 1000000 AS cpu_seconds_used",
        "CAST(peak_memory_nano AS double precision) / 1000000000 AS peak_memory",
        "CAST(gpu_utilisation_nano AS double precision) / 1000000000 AS gpu_utilisation",
        "CAST(energy_milli AS double precision) / 1000 AS energy_joules",
        "CAST(time_limit_us AS double precision) / 1000000 AS time_limit_seconds",
        f"{_time('eligible_us')} AS eligible_time",
        "blocked_by",
    )
    if not _is_postgresql():
        op.execute(f"DROP VIEW {view}")
        op.execute(f"CREATE VIEW {view} AS {query}")
        return
    # This keeps the view's grants and comments, and users' own views of it.
    op.execute(f"CREATE OR REPLACE VIEW {view} AS {query}")
    for column, comment in NEW_ALLOCATIONS_COMMENTS.items():
        _comment(f"COLUMN {view}.{column}", comment)


def _drop_observations() -> None:
    """Drop those columns, and the records that have nothing else."""
    op.execute(f"DELETE FROM {_name('accounting_records')} WHERE facts IS NULL AND detail IS NULL")
    view = _name("allocations")
    comments = _comments_of(view) if _is_postgresql() else {}
    op.execute(f"DROP VIEW {view}")
    _drop_columns("accounting_records", *OBSERVATION_COLUMNS)
    op.execute(f"CREATE VIEW {view} AS {_allocations_query()}")
    for column, comment in comments.items():
        if column not in NEW_ALLOCATIONS_COMMENTS:
            _comment(f"COLUMN {view}.{column}" if column else f"VIEW {view}", comment)


def _allocations_query(*new_columns: str) -> str:
    """The query of the view `allocations`, with these after the columns of format 0001."""
    json = "CAST({0} AS jsonb) AS {0}" if _is_postgresql() else "{0}"
    last_columns = [*map(json.format, ("resources", "labels", "nodes")), *new_columns]
    return f"""
        SELECT source, allocation_id, coalesce(task_id, allocation_id) AS task_id, parent_id, name,
               username, resource_pool, project,
               CAST(slots_nano AS double precision) / 1000000000 AS slots,
               {_time("request_us")} AS request_time,
               {_time("start_us")} AS start_time,
               CASE WHEN start_us IS NOT NULL THEN {_time("end_us")} END AS end_time,
               outcome, ending IN (1, 2) AS end_inferred,
               {", ".join(last_columns)}
        FROM {_name("accounting_records")}
    """


def _comments_of(view: str) -> dict[str | None, str]:
    """PostgreSQL's comments on a view's columns. That on the view itself is under `None`."""
    query = sa.text("""
        SELECT attname, description FROM pg_description
        LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
        WHERE classoid = 'pg_class'::regclass AND objoid = to_regclass(:view)
    """)
    return {row.attname: row.description for row in op.get_bind().execute(query, {"view": view})}


def _time(column: str) -> str:
    """Microseconds as a time, spelled as in format 0001."""
    if _is_postgresql():
        return f"timezone('UTC', timestamp 'epoch' + {column} * interval '1 microsecond')"
    return (
        f"datetime({column} / 1000000, 'unixepoch') || '.' "
        f"|| substr(1000000 + {column} - {column} / 1000000 * 1000000, 2)"
    )


def _drop_columns(table: str, *columns: str) -> None:
    if _is_postgresql():
        for column in columns:
            op.drop_column(table, column, schema=_schema())
        return
    # SQLite has DROP COLUMN only from 3.35, so the table is rebuilt. Its views would stop that,
    # and Alembic would lose its indexes on expressions.
    query = sa.text("""
        SELECT type, name, sql FROM sqlite_master
        WHERE type IN ('index', 'view') AND instr(sql, :table)
    """)
    dependents = op.get_bind().execute(query, {"table": table}).all()
    for dependent in dependents:
        op.execute(f'DROP {dependent.type} "{dependent.name}"')
    with op.batch_alter_table(table, recreate="always") as rebuilt:
        for column in columns:
            rebuilt.drop_column(column)
    for dependent in dependents:
        op.get_bind().exec_driver_sql(dependent.sql)


def _create_tokens() -> None:
    op.create_table(
        "accounting_tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("source", sa.Text),
        sa.Column("username", sa.Text),
        sa.Column("made_us", sa.BigInteger, nullable=False),
        sa.Column("expires_us", sa.BigInteger),
        sa.Column("revoked_us", sa.BigInteger),
        sa.CheckConstraint("source IS NULL OR username IS NULL", name="accounting_tokens_scope"),
        schema=_schema(),
    )


def _create_archive() -> None:
    """Create the tables that keep track of the archive. `store/schema.py` explains them."""
    op.create_table(
        "accounting_archive",
        sa.Column("id", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("ledger_id", sa.Text, nullable=False),
        sa.Column("location", sa.Text),
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("archived_until_us", sa.BigInteger),
        sa.Column("expired_since_us", sa.BigInteger),
        sa.Column("expired_until_us", sa.BigInteger),
        sa.Column("moving_copies", sa.Boolean, nullable=False, server_default=sa.false()),
        schema=_schema(),
    )
    op.create_table(
        "accounting_archive_files",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("month", KEY, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("incoming", sa.Text),
        sa.Column("discarded", sa.Boolean, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("lost_count", sa.BigInteger, nullable=False),
        sa.Column("first_us", sa.BigInteger, nullable=False),
        sa.Column("last_us", sa.BigInteger, nullable=False),
        schema=_schema(),
    )
    op.create_index(
        "accounting_archive_files_last", "accounting_archive_files", ["last_us"], schema=_schema()
    )
    op.create_table(
        "accounting_archived_names",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("kind", sa.SmallInteger, primary_key=True),
        sa.Column("file", sa.Integer, primary_key=True),
        schema=_schema(),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "accounting_archived_names_file",
        "accounting_archived_names",
        ["kind", "file"],
        schema=_schema(),
    )
    op.create_table(
        "accounting_late_calls",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("recorder_id", KEY, nullable=False),
        sa.Column("made_us", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("at_us", sa.BigInteger),
        sa.Column("allocation_id", KEY),
        sa.Column("facts", sa.Text),
        schema=_schema(),
    )


def _prepare_for_verifying_changes() -> None:
    """Create the mark of `verify --changed`, and its index of the records that are errors."""
    op.create_table(
        "accounting_verified",
        sa.Column("id", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("mark", sa.Text, nullable=False),
        schema=_schema(),
    )
    op.execute(f"""
        CREATE INDEX accounting_faulty ON {_name("accounting_records")} (source)
        WHERE slots_nano IS NULL OR granted AND start_us IS NULL
            OR end_us < start_us OR wait_end_us < request_us
    """)


def _create_condensed_months() -> None:
    """Create the tables that bills and budgets read for months that have left the database."""
    op.create_table(
        "accounting_condensed_months",
        sa.Column("month", KEY, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("expired_at", sa.BigInteger),
        sa.Column("settled_under", sa.Text),
        schema=_schema(),
    )
    op.create_table(
        "accounting_condensed_holds",
        sa.Column("day_us", sa.BigInteger, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("username", sa.Text, nullable=False),
        sa.Column("resource_pool", sa.Text, nullable=False),
        sa.Column("project", sa.Text),
        sa.Column("slots_nano", sa.BigInteger, nullable=False),
        sa.Column("resources", sa.Text),
        sa.Column("labels", sa.Text),
        sa.Column("suspended_us", sa.BigInteger, nullable=False),
        sa.Column("length_us", sa.BigInteger, nullable=False),
        sa.Column("slots_are_cpus", sa.Boolean, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("refund", sa.BigInteger),
        sa.Column("held_us", sa.BigInteger, nullable=False),
        schema=_schema(),
    )
    op.create_index(
        "accounting_condensed_holds_day", "accounting_condensed_holds", ["day_us"], schema=_schema()
    )


def _refuse_to_lose_the_archive() -> None:
    """Format 0001 would count as zero whatever has left the database."""
    has_left = sa.text(f"""
        SELECT 1 FROM {_name("accounting_archive_files")}
        UNION ALL SELECT 1 FROM {_name("accounting_archive")} WHERE expired_until_us IS NOT NULL
    """)
    if op.get_bind().execute(has_left).first():
        raise RuntimeError("format 0001 cannot hold a ledger with archived or expired months")


def _rewrite_json_for_0001() -> None:
    """Write out abridged facts and drop stated observations, since format 0001 reads neither."""
    records = _name("accounting_records")
    next_rows = sa.text(f"""
        SELECT allocation_id, source, {", ".join(RECORD_COLUMNS)} FROM {records}
        WHERE (allocation_id, source) > (:id, :source)
          AND (facts LIKE '{{"described":%' OR stated IS NOT NULL)
        ORDER BY allocation_id, source LIMIT 10000
    """)
    update = sa.text(f"""
        UPDATE {records} SET facts = :facts, stated = :stated
        WHERE allocation_id = :id AND source = :source
    """)
    connection = op.get_bind()
    last = {"id": "", "source": ""}
    while rows := connection.execute(next_rows, last).all():
        rewritten = []
        for row in rows:
            last = {"id": row.allocation_id, "source": row.source}
            json = json_for_0001(row)
            rewritten.append(last | {"facts": json.facts, "stated": json.stated})
        connection.execute(update, rewritten)


def _create_books() -> None:
    """Create the tables of the books and of erasures. `store/schema.py` explains their columns."""
    op.create_table(
        "accounting_journal",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("made_us", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        schema=_schema(),
    )
    op.create_table(
        "accounting_policy",
        sa.Column("kind", KEY, primary_key=True),
        sa.Column("entry", sa.BigInteger, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
        schema=_schema(),
    )
    op.create_table(
        "accounting_refunds",
        sa.Column("allocation_id", KEY, primary_key=True),
        sa.Column("source", KEY, primary_key=True),
        sa.Column("entry", sa.BigInteger, primary_key=True),
        sa.Column("outcome", sa.Text),
        sa.Column("since_us", sa.BigInteger, nullable=False),
        sa.Column("until_us", sa.BigInteger, nullable=False),
        schema=_schema(),
    )
    op.create_table(
        "accounting_adjustments",
        sa.Column("entry", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("usage_month", KEY),
        sa.Column("unit", sa.Text),
        sa.Column("project", sa.Text),
        sa.Column("username", sa.Text),
        sa.Column("amount_minor", sa.BigInteger, nullable=False),
        schema=_schema(),
    )
    op.create_table(
        "accounting_closes",
        sa.Column("period", KEY, primary_key=True),
        sa.Column("entry", sa.BigInteger, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("books_begin", sa.Text),
        sa.Column("overridden", sa.Text, nullable=False),
        sa.Column("marks", sa.Text, nullable=False),
        schema=_schema(),
    )
    op.create_table(
        "accounting_charges",
        sa.Column("period", KEY, primary_key=True),
        sa.Column("line", sa.BigInteger, primary_key=True),
        sa.Column("usage_month", KEY, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("unit", sa.Text),
        sa.Column("unit_path", sa.Text),
        sa.Column("source", KEY),
        sa.Column("project", sa.Text),
        sa.Column("username", sa.Text),
        sa.Column("resource_pool", sa.Text),
        sa.Column("resource", sa.Text),
        sa.Column("hours", sa.Text),
        sa.Column("unit_price", sa.Text),
        sa.Column("amount_minor", sa.BigInteger, nullable=False),
        sa.Column("currency", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        schema=_schema(),
    )
    op.create_table(
        "accounting_billed_holds",
        sa.Column("period", KEY, nullable=False),
        sa.Column("usage_month", KEY, nullable=False),
        sa.Column("sign", sa.SmallInteger, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("allocation_id", KEY, nullable=False),
        sa.Column("username", sa.Text, nullable=False),
        sa.Column("resource_pool", sa.Text, nullable=False),
        sa.Column("project", sa.Text),
        sa.Column("slots_nano", sa.BigInteger, nullable=False),
        sa.Column("resources", sa.Text),
        sa.Column("labels", sa.Text),
        sa.Column("outcome", sa.Text),
        sa.Column("refund", sa.BigInteger),
        sa.Column("start_us", sa.BigInteger, nullable=False),
        sa.Column("end_us", sa.BigInteger, nullable=False),
        sa.Column("suspended_us", sa.BigInteger, nullable=False),
        sa.Column("length_us", sa.BigInteger, nullable=False),
        sa.Column("slots_are_cpus", sa.Boolean, nullable=False),
        schema=_schema(),
    )
    op.create_table(
        "accounting_erasures",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("pseudonym", sa.Text, nullable=False),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("reach", sa.Text, nullable=False),
        sa.Column("under_way", sa.Boolean, nullable=False),
        schema=_schema(),
    )
    for table in BOOKS_BY_PERIOD:
        op.create_index(f"{table}_month", table, ["usage_month"], schema=_schema())


def _drop_books() -> None:
    op.execute(f"DROP VIEW {_name('charges')}")
    for table in (*BOOKS, "accounting_erasures"):
        op.drop_table(table, schema=_schema())
    if _is_postgresql():
        op.execute(f"DROP FUNCTION {_name('accounting_refuse')}")
        op.execute(f"DROP FUNCTION {_name('accounting_refuse_unless_erasing')}")
        op.execute(f"DROP FUNCTION {_name('accounting_refuse_unless_moving')}")
        op.execute(f"DROP FUNCTION {_name('accounting_refuse_if_closed')}")


def _create_charges_view() -> None:
    view = _name("charges")
    op.execute(f"""
        CREATE VIEW {view} AS
        SELECT period, usage_month, kind, source, project, username, resource_pool, resource,
               CAST(hours AS double precision) AS hours,
               CAST(unit_price AS double precision) AS unit_price,
               amount_minor, currency, line, unit, unit_path, reason
        FROM {_name("accounting_charges")}
    """)
    if _is_postgresql():
        _comment(f"VIEW {view}", "The lines of every closed month. They never change.")
        for column, comment in CHARGES_COMMENTS.items():
            _comment(f"COLUMN {view}.{column}", comment)


def _guard_books_in_postgresql() -> None:
    """Refuse every change to the books, but for new rows, an erasure, and a move of the copies."""
    refuse = f"RAISE EXCEPTION '{REFUSAL}'"
    is_moving = f"""(
        TG_TABLE_NAME = '{MOVABLE}'
        AND EXISTS (SELECT FROM {_name("accounting_archive")} WHERE moving_copies)
    )"""
    bodies = {
        "accounting_refuse": f"{refuse};",
        "accounting_refuse_unless_erasing": f"""
            IF NOT EXISTS (SELECT FROM {_name("accounting_erasures")} WHERE under_way) THEN
                {refuse};
            END IF;
        """,
        "accounting_refuse_unless_moving": f"IF NOT {is_moving} THEN {refuse}; END IF;",
        "accounting_refuse_if_closed": f"""
            IF NOT {is_moving} AND (SELECT min(period) FROM added)
                <= (SELECT max(period) FROM {_name("accounting_closes")})
            THEN
                {refuse};
            END IF;
        """,
    }
    for function, body in bodies.items():
        op.execute(f"""
            CREATE FUNCTION {_name(function)}() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                {body}
                RETURN NULL;
            END $$
        """)
    for table, fixed_columns in BOOKS.items():
        op.execute(f"""
            CREATE TRIGGER refuse_changes
            BEFORE TRUNCATE OR UPDATE OF {", ".join(fixed_columns)} ON {_name(table)}
            EXECUTE FUNCTION {_name("accounting_refuse")}()
        """)
        op.execute(f"""
            CREATE TRIGGER refuse_removals BEFORE DELETE ON {_name(table)}
            EXECUTE FUNCTION {_name("accounting_refuse_unless_moving")}()
        """)
        op.execute(f"""
            CREATE TRIGGER refuse_renaming BEFORE UPDATE ON {_name(table)}
            EXECUTE FUNCTION {_name("accounting_refuse_unless_erasing")}()
        """)
    for table in BOOKS_BY_PERIOD:
        op.execute(f"""
            CREATE TRIGGER refuse_additions AFTER INSERT ON {_name(table)}
            REFERENCING NEW TABLE AS added
            EXECUTE FUNCTION {_name("accounting_refuse_if_closed")}()
        """)


def _guard_books_in_sqlite() -> None:
    """As `_guard_books_in_postgresql`."""
    refuse = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    stays = dict.fromkeys(BOOKS, "1")
    stays[MOVABLE] = "NOT EXISTS (SELECT 1 FROM accounting_archive WHERE moving_copies)"
    for table, fixed_columns in BOOKS.items():
        op.execute(f"""
            CREATE TRIGGER {table}_stay BEFORE DELETE ON {table} WHEN {stays[table]} {refuse}
        """)
        op.execute(f"""
            CREATE TRIGGER {table}_fixed BEFORE UPDATE OF {", ".join(fixed_columns)} ON {table}
            {refuse}
        """)
        op.execute(f"""
            CREATE TRIGGER {table}_names BEFORE UPDATE ON {table}
            WHEN NOT EXISTS (SELECT 1 FROM accounting_erasures WHERE under_way)
            {refuse}
        """)
    for table in BOOKS_BY_PERIOD:
        op.execute(f"""
            CREATE TRIGGER {table}_closed BEFORE INSERT ON {table}
            WHEN NEW.period <= (SELECT max(period) FROM accounting_closes) AND {stays[table]}
            {refuse}
        """)


def _replace_swap(*, as_in_0001: bool) -> None:
    """Replace the compare-and-swap of one record, which only PostgreSQL has.

    The function gives '' if it is done, the facts that it found instead, or null to decline. It
    declines after a later recorder's recovery. Since 0002, that of another member does not count,
    and it declines to add an allocation that has been archived or may have expired. A recorder's
    id gives its member from the 17th character on.
    """
    if not _is_postgresql():
        return
    records, changes = _name("accounting_records"), _name("accounting_changes")
    this_record = "allocation_id = it.allocation_id AND source = it.source"
    concerns_the_writer, undo_if_archived = "TRUE", ""
    if not as_in_0001:
        concerns_the_writer = "substr(id, 17) IN ('', substr(note.recorder_id, 17))"
        has_expired = """
            expired_until_us
                > greatest(it.request_us, it.grant_us, it.start_us, it.end_us, it.seen_us)
        """
        archive, names = _name("accounting_archive"), _name("accounting_archived_names")
        has_its_id = "name = it.allocation_id AND kind = 0"
        # This must follow the INSERT, which may have waited for the very move into the archive.
        # The first test, which ignores the source, spares most calls the setting up of the join.
        undo_if_archived = f"""
            IF FOUND AND EXISTS (
                SELECT FROM {archive}
                WHERE {has_expired} OR EXISTS (SELECT FROM {names} WHERE {has_its_id})
            ) THEN
                IF EXISTS (SELECT FROM {archive} WHERE {has_expired}) OR EXISTS (
                    SELECT FROM {names} JOIN {_name("accounting_archive_files")} ON number = file
                    WHERE {has_its_id} AND source = it.source
                ) THEN
                    RAISE EXCEPTION 'the allocation is archived or has expired';
                END IF;
            END IF;
        """
    # PostgreSQL keeps the names of a replaced function's parameters, so the new row is still `it`.
    assignments = ", ".join(f"{column} = it.{column}" for column in RECORD_COLUMNS)
    op.execute(f"""
        CREATE OR REPLACE FUNCTION {_name("accounting_swap")}(
            source_lock bigint, wait_ms text, made bigint, expected text,
            it {records}, VARIADIC notes {changes}[]
        ) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE
            note {changes} := notes[1];
            ignored text := set_config('lock_timeout', wait_ms, true);
        BEGIN
            ignored := pg_advisory_xact_lock_shared(source_lock);
            IF current_setting('transaction_isolation') <> 'read committed' THEN
                RETURN NULL;
            END IF;
            PERFORM FROM {_name("accounting_recorders")}
            WHERE source = it.source AND made_us > made AND recovered_us IS NOT NULL
              AND {concerns_the_writer}
            LIMIT 1;
            IF FOUND THEN
                RETURN NULL;
            ELSIF expected IS NULL THEN
                INSERT INTO {records} VALUES (it.*) ON CONFLICT DO NOTHING;
                {undo_if_archived}
            ELSE
                UPDATE {records} SET {assignments}
                WHERE {this_record} AND facts = expected AND detail IS NULL;
            END IF;
            IF NOT FOUND THEN
                RETURN (SELECT facts FROM {records} WHERE {this_record} AND detail IS NULL);
            END IF;
            FOREACH note IN ARRAY notes LOOP
                INSERT INTO {changes} VALUES (note.*);
            END LOOP;
            RETURN '';
        END $$
    """)


def _create_open_allocations() -> None:
    """Create the view of what `accounting now` lists.

    It has the rules of `model.silence` for `silent`, and of `model.eligibility` for `blocked`.
    """
    view = _name("open_allocations")
    recorders = _name("accounting_recorders")
    if _is_postgresql():
        now = "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)"
        watches = "recorder.id = ANY (string_to_array(record.watchers, ' '))"
        resources = "CAST(resources AS jsonb)"
    else:
        now = "CAST((julianday('now') - 2440587.5) * 86400000 + 1.5 AS integer) * 1000"
        watches = "instr(' ' || record.watchers || ' ', ' ' || recorder.id || ' ') > 0"
        resources = "resources"
    is_holding = "granted AND coalesce(start_us, request_us, 0) <= now_us"
    # `ending <= 1` adds no condition, but lets SQLite use the partial index `accounting_unended`.
    with_state = f"""
        SELECT source, allocation_id, username, resource_pool, project,
               CAST(slots_nano AS double precision) / 1000000000 AS slots,
               {resources} AS resources,
               CASE
                   WHEN watchers IS NULL AND coalesce(seen_us, 0) < now_us - {48 * HOUR_US}
                       THEN 'silent'
                   WHEN watchers IS NOT NULL AND coalesce(seen_us, 0) < now_us - {HOUR_US}
                       AND source IN (SELECT source FROM {recorders} WHERE heartbeat_us > 0)
                       AND NOT EXISTS (
                           SELECT 1 FROM {recorders} AS recorder
                           WHERE recorder.source = record.source AND {watches}
                             AND heartbeat_us BETWEEN now_us - {HOUR_US} AND now_us + {DAY_US}
                       )
                       THEN 'silent'
                   WHEN {is_holding} THEN 'running'
                   WHEN granted AND coalesce(grant_us, start_us) <= now_us THEN 'pending'
                   WHEN eligible_us > now_us THEN 'blocked'
                   WHEN eligible_us IS NULL AND blocked_by IS NOT NULL AND NOT granted
                       THEN 'blocked'
                   ELSE 'pending'
               END AS state,
               blocked_by
        FROM {_name("accounting_records")} AS record, (SELECT {now} AS now_us) AS clock
        WHERE ending <= 1 AND ending = 0
          AND coalesce(CASE WHEN {is_holding} THEN start_us ELSE request_us END, 0) <= now_us
    """
    op.execute(f"""
        CREATE VIEW {view} AS
        SELECT source, allocation_id, username, resource_pool, project, slots, resources, state,
               CASE WHEN state = 'blocked' THEN coalesce(blocked_by, 'other') END AS blocked_by
        FROM ({with_state}) AS with_state
    """)
    if _is_postgresql():
        _comment(f"VIEW {view}", "The allocations that have begun and not ended.")
        for column, comment in OPEN_ALLOCATIONS_COMMENTS.items():
            _comment(f"COLUMN {view}.{column}", comment)


def _pass_on_privileges() -> None:
    """Let the roles that work with the records read what that work now needs, so that it goes on.

    Those that may read records get the books, the archive's tables, the tokens' digests and the new
    views. Those that may add them get the erasures, and may change archived records.
    """
    if not _is_postgresql():
        return
    to_read = (*BOOKS, *ARCHIVE_TABLES, "accounting_tokens", "charges", "open_allocations")
    needs = {
        "SELECT": [f"SELECT ON {', '.join(map(_name, (*to_read, 'accounting_verified')))}"],
        "INSERT": [
            f"SELECT ON {', '.join(map(_name, ('accounting_erasures', *ARCHIVE_TABLES)))}",
            f"INSERT, DELETE ON {_name('accounting_late_calls')}",
            f"UPDATE (kind) ON {_name('accounting_archived_names')}",
        ],
    }
    # The grantee 0 stands for PUBLIC, and `regrole` gives any other's name with its quotes.
    holders = sa.text("""
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl)
        WHERE pg_class.oid = to_regclass(:records)
          AND privilege_type = :privilege AND grantee <> relowner
    """)
    connection = op.get_bind()
    for privilege, grants in needs.items():
        values = {"records": _name("accounting_records"), "privilege": privilege}
        for role in connection.scalars(holders, values).all():
            for grant in grants:
                statement = f"GRANT {grant} TO {role}"
                connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _comment_on_revisions(*, on_type: str, on_key: str) -> None:
    """Describe the type and the key of a row of `aggregate_revisions`, for users of SQL."""
    if _is_postgresql():
        revisions = _name("aggregate_revisions")
        _comment(f"COLUMN {revisions}.aggregation_type", on_type)
        _comment(f"COLUMN {revisions}.aggregation_key", on_key)


def _set_replica_identity(identity: str) -> None:
    if _is_postgresql():
        for table in KEYLESS_TABLES:
            op.execute(f"ALTER TABLE {_name(table)} REPLICA IDENTITY {identity}")


def _comment(subject: str, comment: str) -> None:
    """Set the PostgreSQL comment on a subject such as `VIEW name` or `COLUMN table.name`."""
    escaped = comment.replace("'", "''")
    op.execute(f"COMMENT ON {subject} IS '{escaped}'")


def _schema() -> str | None:
    schema: str | None = context.config.attributes["schema"]
    return schema


def _name(relation: str) -> str:
    """A table's or a view's name, qualified with the ledger's schema if it has one."""
    return f'"{_schema()}".{relation}' if _schema() else relation


def _is_postgresql() -> bool:
    return op.get_bind().dialect.name == "postgresql"
