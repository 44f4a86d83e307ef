"""Reading a Determined master's database, in one transaction that cannot write."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, inspect, text

from accounting.errors import InputError
from accounting.store.engine import dialects
from accounting.store.engine.database import Database

_NEEDED = ("allocations", "tasks", "task_stats", "jobs", "cluster_id", "agent_stats")
# The server's, the database's or the role's own settings must not sway the reading.
_SETTINGS = (
    "SET LOCAL TIME ZONE 'UTC'",
    "SET LOCAL DateStyle = 'ISO, YMD'",
    "SET LOCAL statement_timeout = 0",
    "SET LOCAL idle_in_transaction_session_timeout = 0",  # It is idle while a batch is stored.
    "SELECT set_config('search_path', concat_ws(',', "
    "nullif(current_setting('search_path'), ''), 'public'), true)",
)
# psycopg cannot load infinity, nor in every zone Go's zero time, which is in year 1.
_REAL = "CASE WHEN {0} > '1971-01-01' AND {0} < '2100-01-01' THEN {0} END"
_ALLOCATIONS = f"""
    SELECT a.allocation_id, a.task_id, CAST(t.task_type AS text), CAST(a.state AS text), a.slots,
           a.resource_pool, u.username, e.config -> 'labels' AS labels,
           {{parent}} AS parent_id, {{workspace}} AS workspace,
           {_REAL.format("s.wait_start")} AS wait_start, {_REAL.format("s.wait_end")} AS wait_end,
           coalesce(s.queued_rows, 0) AS queued_rows, s.pull_starts, s.pull_ends,
           {_REAL.format("a.start_time")} AT TIME ZONE 'UTC' AS hold_start,
           {_REAL.format("a.end_time")} AT TIME ZONE 'UTC' AS hold_end
    FROM allocations a
    JOIN tasks t USING (task_id)
    LEFT JOIN (
        SELECT allocation_id, count(*) FILTER (WHERE queued) AS queued_rows,
               min(end_time) FILTER (WHERE queued) AS wait_end,
               (array_agg(start_time ORDER BY end_time, start_time DESC)
                    FILTER (WHERE queued))[1] AS wait_start,
               array_agg({_REAL.format("start_time")}) FILTER (WHERE NOT queued) AS pull_starts,
               array_agg({_REAL.format("end_time")}) FILTER (WHERE NOT queued) AS pull_ends
        FROM (SELECT *, event_type = 'QUEUED' AS queued FROM task_stats) AS marked
        WHERE queued OR event_type = 'IMAGEPULL'
        GROUP BY allocation_id
    ) s USING (allocation_id)
    {{workspaces}}
    LEFT JOIN jobs j ON j.job_id = t.job_id
    LEFT JOIN users u ON u.id = j.owner_id
    LEFT JOIN experiments e ON e.job_id = t.job_id
    LEFT JOIN projects p ON p.id = e.project_id
    LEFT JOIN workspaces w ON w.id = p.workspace_id
"""
_SLOT_CHANGES = """
    SELECT resource_pool, at, sum(change)
    FROM agent_stats, LATERAL (VALUES (start_time, slots), (end_time, -slots)) AS step (at, change)
    WHERE at > '1971-01-01' AND at < '2100-01-01' GROUP BY 1, 2 ORDER BY 1, 2
"""
_MAY_READ_MIGRATIONS = "SELECT has_table_privilege(to_regclass('gopg_migrations'), 'SELECT')"
_TASK_STATS_ADDED = "SELECT min(created_at) FROM gopg_migrations WHERE version >= 20220418222555"


class Master:
    def __init__(self, connection: Connection, name: str) -> None:
        self.name, self._connection = name, connection

    def cluster(self) -> tuple[str | None, datetime | None]:
        """Its id and its last heartbeat."""
        query = f"SELECT cluster_id, {_REAL.format('cluster_heartbeat')} AT TIME ZONE 'UTC'"
        row = self._connection.execute(text(f"{query} FROM cluster_id")).first()
        return (row[0], row[1]) if row else (None, None)

    def task_stats_added(self) -> datetime | None:
        """When the master was upgraded to a release that has `task_stats`, if that can be read."""
        if not self._connection.scalar(text(_MAY_READ_MIGRATIONS)):
            return None
        added: datetime | None = self._connection.scalar(text(_TASK_STATS_ADDED))
        return added

    def slot_changes(self) -> Iterator[Any]:
        """Rows of a pool, a time, and by how much its slots changed then."""
        return dialects.stream(self._connection, text(_SLOT_CHANGES))

    def allocations(self) -> Iterator[Any]:
        catalog = inspect(self._connection)
        has_parents = "parent_id" in (column["name"] for column in catalog.get_columns("tasks"))
        kept = catalog.has_table("allocation_workspace_info")
        query = _ALLOCATIONS.format(
            parent="t.parent_id" if has_parents else "NULL",
            workspace="coalesce(i.workspace_name, w.name)" if kept else "w.name",
            workspaces="LEFT JOIN allocation_workspace_info i USING (allocation_id)" * kept,
        )
        return dialects.stream(self._connection, text(query))


@contextmanager
def open_master(url: str) -> Iterator[Master]:
    database = Database(url, None)
    try:
        if database.is_sqlite:
            raise InputError("Determined is imported from its database's postgresql:// URL.")
        with database.clear_errors(), database.engine.connect() as connection:
            connection.execution_options(
                isolation_level="REPEATABLE READ", postgresql_readonly=True
            )
            for setting in _SETTINGS:
                connection.execute(text(setting))
            if missing := [name for name in _NEEDED if not inspect(connection).has_table(name)]:
                raise InputError(
                    f"{database.name} is not a Determined master's database: it has no "
                    f"{', '.join(missing)}."
                )
            yield Master(connection, database.name)
    finally:
        database.close()
