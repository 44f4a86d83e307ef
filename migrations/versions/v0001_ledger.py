"""Records, the roll-up's state and the SQL surface."""

from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0001"
down_revision = None

# Keys sort by code point on both databases, and compare faster that way.
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TEXT, BIG, SMALL, FLAG, DOUBLE = sa.Text, sa.BigInteger, sa.SmallInteger, sa.Boolean, sa.Double

COMMON = {
    "date": "The civil day, in the ledger's time zone.",
    "source": "The cluster or master that the records come from.",
    "allocation_id": "Names an allocation within its source.",
    "username": "The owner, or 'unknown'.",
    "resource_pool": "The pool, or 'unknown'.",
    "project": "The project, or null.",
}
SURFACE = {
    "allocations": {
        "": "One row for each request for resources.",
        "task_id": "The task of which this is an attempt. Defaults to allocation_id.",
        "parent_id": "The parent task, or null.",
        "name": "A name for people, or null.",
        "slots": "The billed amount. Null until the allocation is described.",
        "request_time": "When the wait began. Null if unknown.",
        "start_time": "When the hold began. Null if nothing was held.",
        "end_time": "When the hold ended. Null while it is open, or if nothing was held.",
        "outcome": "As the scheduler reported it, or 'lost' if recover() closed it.",
        "end_inferred": "True if the end is the last sign of life, and was not reported.",
        "resources": "Further amounts by name, as a JSON object, or null.",
        "labels": "Labels, as a JSON object, or null.",
        "nodes": "The names of the nodes, as a JSON array, or null.",
    },
    "task_stats": {
        "": "One row for each wait, hold and phase.",
        "event_type": "QUEUED for the wait, ALLOCATED for the hold, or the name of a phase.",
        "start_time": "When it began.",
        "end_time": "When it ended. Null while it is open.",
        "outcome": "Of an ended wait: 'granted' or 'abandoned'. Of a hold: the allocation's.",
    },
    "resource_aggregates": {
        "": "Each day's totals over all sources.",
        "aggregation_type": "username, resource_pool, project, label, total or queued.",
        "aggregation_key": "The user, pool, project, key=value, or 'total'.",
        "seconds": "Slot-seconds. Under 'queued', the mean wait in seconds.",
    },
    "usage_daily": {
        "": "Each day's usage by owner and resource.",
        "resource": "'slots', or the name of a resource. A parent includes its models.",
        "seconds": "Amount times seconds held inside the day.",
    },
    "queue_daily": {
        "": "The waits that ended on each day, by owner.",
        "waits": "How many waits were granted.",
        "wait_seconds": "Their whole lengths, added up.",
        "max_wait_seconds": "The longest of them, or 0.",
        "abandoned": "How many waits ended without a grant.",
        "abandoned_seconds": "Their whole lengths, added up.",
    },
    "aggregate_revisions": {
        "": "The old and new figures of each finished day that a roll-up changed.",
        "revised_time": "When the roll-up ran.",
        "aggregation_type": "As in resource_aggregates, or 'resource' for a sum of usage_daily.",
        "aggregation_key": "As in resource_aggregates, or the name of a resource.",
        "old_seconds": "The figure before. Null if there was no such row.",
        "new_seconds": "The figure after. Null if there is no such row.",
    },
}
VIEWS = ("allocations", "task_stats")
OWNER = (
    ("date", sa.Date),
    ("source", KEY),
    ("username", TEXT),
    ("resource_pool", TEXT),
    ("project?", TEXT),
)

# Each table's primary key and columns. A name that ends in "?" may be null.
TABLES: dict[str, tuple[str, list[tuple[str, Any]]]] = {
    "accounting_ledger": (
        "id",
        [("id", SMALL), ("timezone", TEXT), ("first_us?", BIG), ("generation", BIG)],
    ),
    "accounting_records": (
        "allocation_id source",
        [
            ("allocation_id source", KEY),
            ("username resource_pool project?", TEXT),
            ("slots_nano?", BIG),
            ("resources? labels? task_id? parent_id? name? nodes?", TEXT),
            ("request_us? grant_us? start_us? end_us? seen_us?", BIG),
            ("granted", FLAG),
            ("ending", SMALL),
            ("outcome?", TEXT),
            ("suspended_us", BIG),
            ("slots_are_cpus", FLAG),
            ("detail?", SMALL),
            ("as_of_us? wait_end_us? held_until_us?", BIG),
            ("hold_class?", SMALL),
            ("watchers? stated? facts?", TEXT),
        ],
    ),
    "accounting_phases": (
        "allocation_id source event_type start_us",
        [("allocation_id source", KEY), ("event_type", TEXT), ("start_us end_us?", BIG)],
    ),
    "accounting_capacity": (
        "source resource_pool since_us",
        [
            ("source", KEY),
            ("resource_pool", TEXT),
            ("since_us slots_nano", BIG),
            ("resources", KEY),
        ],
    ),
    "accounting_memos": ("source topic name", [("source topic name", KEY), ("value", BIG)]),
    "accounting_recorders": (
        "id",
        [("id source", KEY), ("made_us heartbeat_us? recovered_us?", BIG)],
    ),
    "accounting_changes": (
        "",
        [
            ("source recorder_id?", KEY),
            ("made_us? event_us? first_us? a_us? b_us?", BIG),
            ("a_watchers? b_watchers?", TEXT),
            ("hold?", BIG),
        ],
    ),
    "accounting_counted": (
        "id",
        [("id source", KEY), ("made_us heartbeat_us? event_us?", BIG)],
    ),
    "accounting_days": (
        "date",
        [("date", sa.Date), ("provisional stale", FLAG), ("rolled_up_us", BIG)],
    ),
    "resource_aggregates": (
        "date aggregation_type aggregation_key",
        [("date", sa.Date), ("aggregation_type aggregation_key", TEXT), ("seconds", DOUBLE)],
    ),
    "usage_daily": ("", [*OWNER, ("resource", TEXT), ("seconds", DOUBLE)]),
    "queue_daily": (
        "",
        [
            *OWNER,
            ("waits", BIG),
            ("wait_seconds max_wait_seconds", DOUBLE),
            ("abandoned", BIG),
            ("abandoned_seconds", DOUBLE),
        ],
    ),
    "accounting_unsummed": ("", [("level", SMALL), ("date", sa.Date), ("username", TEXT)]),
    "accounting_usage_sums": (
        "",
        [("level", SMALL), *OWNER, ("resource", TEXT), ("seconds", DOUBLE)],
    ),
    "accounting_wait_sums": (
        "",
        [
            ("level", SMALL),
            *OWNER,
            ("waits", BIG),
            ("wait_seconds max_wait_seconds", DOUBLE),
            ("abandoned", BIG),
            ("abandoned_seconds", DOUBLE),
            ("lengths", sa.LargeBinary),
        ],
    ),
    "aggregate_revisions": (
        "",
        [
            ("date", sa.Date),
            ("revised_time", sa.Text().with_variant(sa.DateTime(timezone=True), "postgresql")),
            ("aggregation_type aggregation_key", TEXT),
            ("old_seconds? new_seconds?", DOUBLE),
        ],
    ),
}


def upgrade() -> None:
    for name, (key, groups) in TABLES.items():
        columns = [
            sa.Column(column.rstrip("?"), kind, nullable=column.endswith("?"), autoincrement=False)
            for names, kind in groups
            for column in names.split()
        ]
        primary = [sa.PrimaryKeyConstraint(*key.split(), name=f"{name}_pkey")] if key else []
        op.create_table(name, *columns, *primary, schema=_schema())
    op.execute(f"INSERT INTO {_name('accounting_ledger')} VALUES (1, 'UTC', NULL, 0)")
    _create_indexes()
    _create_views()
    if _is_postgresql():
        _create_swap()
        _comment()


def downgrade() -> None:
    if _is_postgresql():
        op.execute(f"DROP FUNCTION {_name('accounting_swap')}")
    for view in VIEWS:
        op.execute(f"DROP VIEW {_name(view)}")
    for table in TABLES:
        op.drop_table(table, schema=_schema())


def _create_indexes() -> None:
    records = _name("accounting_records")
    for index in (
        f"accounting_holds ON {records} (hold_class, start_us) WHERE hold_class IS NOT NULL",
        f"accounting_waits ON {records} (({_time('wait_end_us')}))",
        f"accounting_unended ON {records} (ending, source) WHERE ending <= 1",
        f"accounting_phase_ends ON {_name('accounting_phases')} (event_type, ({_time('end_us')}))",
        f"accounting_recorders_made ON {_name('accounting_recorders')} (source, made_us)",
        f"accounting_usage_date ON {_name('usage_daily')} (date)",
        f"accounting_queue_date ON {_name('queue_daily')} (date)",
        f"accounting_usage_sums_date ON {_name('accounting_usage_sums')} (level, date, resource)",
        f"accounting_wait_sums_date ON {_name('accounting_wait_sums')} (level, date)",
        f"accounting_revisions_date ON {_name('aggregate_revisions')} (date)",
    ):
        op.execute(f"CREATE INDEX {index}")


def _create_views() -> None:
    records = _name("accounting_records")
    json = "CAST({0} AS jsonb) AS {0}" if _is_postgresql() else "{0}"
    op.execute(f"""
        CREATE VIEW {_name("allocations")} AS
        SELECT source, allocation_id, coalesce(task_id, allocation_id) AS task_id, parent_id, name,
               username, resource_pool, project,
               CAST(slots_nano AS double precision) / 1000000000 AS slots,
               {_time("request_us")} AS request_time,
               {_time("start_us")} AS start_time,
               CASE WHEN start_us IS NOT NULL THEN {_time("end_us")} END AS end_time,
               outcome, ending IN (1, 2) AS end_inferred,
               {json.format("resources")}, {json.format("labels")}, {json.format("nodes")}
        FROM {records}
    """)
    op.execute(f"""
        CREATE VIEW {_name("task_stats")} AS
        SELECT source, allocation_id, CAST('QUEUED' AS text) AS event_type,
               {_time("request_us")} AS start_time, {_time("wait_end_us")} AS end_time,
               CASE WHEN granted THEN 'granted' WHEN ending > 0 THEN 'abandoned' END AS outcome
        FROM {records}
        WHERE request_us IS NOT NULL AND (grant_us IS NOT NULL OR NOT granted)
        UNION ALL
        SELECT source, allocation_id, CAST('ALLOCATED' AS text),
               {_time("start_us")}, {_time("end_us")}, outcome
        FROM {records}
        WHERE start_us IS NOT NULL
        UNION ALL
        SELECT source, allocation_id, event_type,
               CASE WHEN start_us > 0 THEN {_time("start_us")} END, {_time("end_us")},
               CAST(NULL AS text)
        FROM {_name("accounting_phases")}
    """)


def _create_swap() -> None:
    """A compare-and-swap of one record. It gives '' if done, the facts found, or null to decline.

    As a function it is planned once, even behind a pooler, and reads after it has its lock.
    """
    records, changes = _name("accounting_records"), _name("accounting_changes")
    columns = [
        c.rstrip("?") for names, _ in TABLES["accounting_records"][1][1:] for c in names.split()
    ]
    this_one = "allocation_id = it.allocation_id AND source = it.source"
    op.execute(f"""
        CREATE FUNCTION {_name("accounting_swap")}(
            source_lock bigint, wait_ms text, made bigint, expected text,
            it {records}, VARIADIC notes {changes}[]
        ) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE
            ignored text := set_config('lock_timeout', wait_ms, true);
        BEGIN
            ignored := pg_advisory_xact_lock_shared(source_lock);
            IF current_setting('transaction_isolation') <> 'read committed' THEN
                RETURN NULL;
            END IF;
            PERFORM FROM {_name("accounting_recorders")}
            WHERE source = it.source AND made_us > made AND recovered_us IS NOT NULL LIMIT 1;
            IF FOUND THEN
                RETURN NULL;
            ELSIF expected IS NULL THEN
                INSERT INTO {records} VALUES (it.*) ON CONFLICT DO NOTHING;
            ELSE
                UPDATE {records} SET {", ".join(f"{name} = it.{name}" for name in columns)}
                WHERE {this_one} AND facts = expected AND detail IS NULL;
            END IF;
            IF NOT FOUND THEN
                RETURN (SELECT facts FROM {records} WHERE {this_one} AND detail IS NULL);
            END IF;
            FOR number IN 1..cardinality(notes) LOOP
                INSERT INTO {changes} VALUES ((notes[number]).*);
            END LOOP;
            RETURN '';
        END $$
    """)


def _comment() -> None:
    for relation, own in SURFACE.items():
        kind, name = "VIEW" if relation in VIEWS else "TABLE", _name(relation)
        comments = {f"{kind} {name}": own[""]}
        for column in op.get_bind().execute(sa.text(f"SELECT * FROM {name}")).keys():  # noqa: SIM118
            comments[f"COLUMN {name}.{column}"] = (COMMON | own)[column]
        for subject, comment in comments.items():
            text = comment.replace("'", "''")
            op.execute(f"COMMENT ON {subject} IS '{text}'")


def _time(column: str) -> str:
    """Microseconds as a time. An index can be built on either form."""
    if _is_postgresql():
        return f"timezone('UTC', timestamp 'epoch' + {column} * interval '1 microsecond')"
    return (
        f"datetime({column} / 1000000, 'unixepoch') || '.' "
        f"|| substr(1000000 + {column} - {column} / 1000000 * 1000000, 2)"
    )


def _schema() -> str | None:
    schema: str | None = context.config.attributes["schema"]
    return schema


def _name(relation: str) -> str:
    return f'"{_schema()}".{relation}' if _schema() else relation


def _is_postgresql() -> bool:
    return op.get_bind().dialect.name == "postgresql"
