"""Leaps in heartbeats, the view of open allocations, and a replica identity for keyless tables.

Nothing that a master of format 0001 writes is changed, so one that is still running works on.
"""

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"

DAY_US = 86_400_000_000

# PostgreSQL refuses to delete from a published table unless it can tell subscribers which row went.
KEYLESS_TABLES = (
    "accounting_changes",
    "accounting_unsummed",
    "accounting_usage_sums",
    "accounting_wait_sums",
    "aggregate_revisions",
    "queue_daily",
    "usage_daily",
)

OPEN_ALLOCATIONS_COMMENTS = {
    "source": "The cluster or master that the records come from.",
    "allocation_id": "Names an allocation within its source.",
    "username": "The owner, or ''unknown''.",
    "resource_pool": "The pool, or ''unknown''.",
    "project": "The project, or null.",
    "slots": "The billed amount. Null until the allocation is described.",
    "resources": "Further amounts by name, as a JSON object, or null.",
    "state": "running, pending, or silent if it has shown no life for too long.",
}


def upgrade() -> None:
    op.add_column(
        "accounting_recorders",
        sa.Column("leaps", sa.Text, nullable=True),
        schema=_schema(),
    )
    # Only the last heartbeat was kept, so nothing is known of the time before it.
    op.execute(f"""
        UPDATE {_name("accounting_recorders")}
        SET leaps = CAST(made_us AS text) || ' ' || CAST(heartbeat_us AS text)
        WHERE heartbeat_us - made_us > {DAY_US}
    """)
    _set_replica_identity("FULL")
    _create_open_allocations()
    _comment_on_revisions(
        "As in resource_aggregates, or resource or OWNER_resource for a sum of usage_daily.",
        "As in resource_aggregates, or a resource, or a JSON array of owner and resource.",
    )


def downgrade() -> None:
    _comment_on_revisions(
        "As in resource_aggregates, or ''resource'' for a sum of usage_daily.",
        "As in resource_aggregates, or the name of a resource.",
    )
    op.execute(f"DROP VIEW {_name('open_allocations')}")
    _set_replica_identity("DEFAULT")
    if _is_postgresql():
        op.drop_column("accounting_recorders", "leaps", schema=_schema())
    else:
        _rebuild_recorders_without_leaps()


def _create_open_allocations() -> None:
    """What `accounting now` lists. The rule for `silent` is that of `model.silence`."""
    view, recorders = _name("open_allocations"), _name("accounting_recorders")
    if _is_postgresql():
        now = "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)"
        watches = "recorder.id = ANY (string_to_array(record.watchers, ' '))"
        resources = "CAST(resources AS jsonb)"
    else:
        now = "CAST((julianday('now') - 2440587.5) * 86400000 + 1.5 AS integer) * 1000"
        watches = "instr(' ' || record.watchers || ' ', ' ' || recorder.id || ' ') > 0"
        resources = "resources"
    hour = DAY_US // 24
    holds = "granted AND coalesce(start_us, request_us, 0) <= now_us"
    op.execute(f"""
        CREATE VIEW {view} AS
        SELECT source, allocation_id, username, resource_pool, project,
               CAST(slots_nano AS double precision) / 1000000000 AS slots,
               {resources} AS resources,
               CASE
                   WHEN watchers IS NULL AND coalesce(seen_us, 0) < now_us - {48 * hour}
                       THEN 'silent'
                   WHEN watchers IS NOT NULL AND coalesce(seen_us, 0) < now_us - {hour}
                       AND source IN (SELECT source FROM {recorders} WHERE heartbeat_us > 0)
                       AND NOT EXISTS (
                           SELECT 1 FROM {recorders} AS recorder
                           WHERE recorder.source = record.source AND {watches}
                             AND heartbeat_us BETWEEN now_us - {hour} AND now_us + {DAY_US}
                       )
                       THEN 'silent'
                   WHEN {holds} THEN 'running'
                   ELSE 'pending'
               END AS state
        FROM {_name("accounting_records")} AS record, (SELECT {now} AS now_us) AS clock
        WHERE ending <= 1 AND ending = 0
          AND coalesce(CASE WHEN {holds} THEN start_us ELSE request_us END, 0) <= now_us
    """)
    if _is_postgresql():
        op.execute(f"COMMENT ON VIEW {view} IS 'The allocations that have begun and not ended.'")
        for column, comment in OPEN_ALLOCATIONS_COMMENTS.items():
            op.execute(f"COMMENT ON COLUMN {view}.{column} IS '{comment}'")


def _comment_on_revisions(on_type: str, on_key: str) -> None:
    if _is_postgresql():
        revisions = _name("aggregate_revisions")
        op.execute(f"COMMENT ON COLUMN {revisions}.aggregation_type IS '{on_type}'")
        op.execute(f"COMMENT ON COLUMN {revisions}.aggregation_key IS '{on_key}'")


def _set_replica_identity(identity: str) -> None:
    if _is_postgresql():
        for table in KEYLESS_TABLES:
            op.execute(f"ALTER TABLE {_name(table)} REPLICA IDENTITY {identity}")


def _rebuild_recorders_without_leaps() -> None:
    """SQLite has DROP COLUMN only from 3.35."""
    with op.batch_alter_table("accounting_recorders", recreate="always") as recorders:
        recorders.drop_column("leaps")


def _schema() -> str | None:
    schema: str | None = context.config.attributes["schema"]
    return schema


def _name(relation: str) -> str:
    return f'"{_schema()}".{relation}' if _schema() else relation


def _is_postgresql() -> bool:
    return op.get_bind().dialect.name == "postgresql"
