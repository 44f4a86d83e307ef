"""The leaps in recorders' heartbeats, and a replica identity for the tables that have no key.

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


def downgrade() -> None:
    _set_replica_identity("DEFAULT")
    if _is_postgresql():
        op.drop_column("accounting_recorders", "leaps", schema=_schema())
    else:
        _rebuild_recorders_without_leaps()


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
