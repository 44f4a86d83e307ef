"""Reading a Determined master's database, in one transaction that cannot write."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, inspect, text

from accounting.errors import InputError
from accounting.store.engine import dialects
from accounting.store.engine.database import Database

_NEEDED_TABLES = ("allocations", "tasks", "task_stats", "jobs", "cluster_id", "agent_stats")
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
_IF_REAL = "CASE WHEN {0} > '1971-01-01' AND {0} < '2100-01-01' THEN {0} END"
# `MasterDatabase.allocations` fills in the parts that depend on the release of Determined.
_ALLOCATIONS = f"""
    SELECT a.allocation_id, a.task_id, CAST(t.task_type AS text) AS task_type,
           CAST(a.state AS text) AS state, a.slots, a.resource_pool, u.username,
           e.config -> 'labels' AS labels,
           {{parent}} AS parent_id, {{workspace}} AS workspace,
           {_IF_REAL.format("s.wait_start")} AS wait_start,
           {_IF_REAL.format("s.wait_end")} AS wait_end,
           coalesce(s.queued_rows, 0) AS queued_rows, s.pull_starts, s.pull_ends,
           {_IF_REAL.format("a.start_time")} AT TIME ZONE 'UTC' AS hold_start,
           {_IF_REAL.format("a.end_time")} AT TIME ZONE 'UTC' AS hold_end
    FROM allocations a
    JOIN tasks t USING (task_id)
    LEFT JOIN (
        SELECT allocation_id, count(*) FILTER (WHERE queued) AS queued_rows,
               min(end_time) FILTER (WHERE queued) AS wait_end,
               (array_agg(start_time ORDER BY end_time, start_time DESC)
                    FILTER (WHERE queued))[1] AS wait_start,
               array_agg({_IF_REAL.format("start_time")}) FILTER (WHERE NOT queued) AS pull_starts,
               array_agg({_IF_REAL.format("end_time")}) FILTER (WHERE NOT queued) AS pull_ends
        FROM (SELECT *, event_type = 'QUEUED' AS queued FROM task_stats) AS marked
        WHERE queued OR event_type = 'IMAGEPULL'
        GROUP BY allocation_id
    ) s USING (allocation_id)
    {{join_workspaces}}
    LEFT JOIN jobs j ON j.job_id = t.job_id
    LEFT JOIN users u ON u.id = j.owner_id
    LEFT JOIN experiments e ON e.job_id = t.job_id
    LEFT JOIN projects p ON p.id = e.project_id
    LEFT JOIN workspaces w ON w.id = p.workspace_id
"""
_CLUSTER = f"""
    SELECT cluster_id, {_IF_REAL.format("cluster_heartbeat")} AT TIME ZONE 'UTC' AS heartbeat
    FROM cluster_id
"""
_SLOT_CHANGES = """
    SELECT resource_pool, at, sum(change) AS slots
    FROM agent_stats, LATERAL (VALUES (start_time, slots), (end_time, -slots)) AS step (at, change)
    WHERE at > '1971-01-01' AND at < '2100-01-01' GROUP BY 1, 2 ORDER BY 1, 2
"""
_MAY_READ_MIGRATIONS = "SELECT has_table_privilege(to_regclass('gopg_migrations'), 'SELECT')"
_TASK_STATS_ADDED = "SELECT min(created_at) FROM gopg_migrations WHERE version >= 20220418222555"


class MasterCluster(NamedTuple):
    """The master's id for its cluster, and when it was last alive."""

    id: str | None
    heartbeat: datetime | None


class SlotChange(NamedTuple):
    """Agents joined or left a pool."""

    resource_pool: str | None
    at: datetime
    slots: int  # How many it gained. A loss is negative.


class MasterAllocation(NamedTuple):
    """An allocation as the master has stored it. Times outside 1971 to 2099 are `None`."""

    allocation_id: str
    task_id: str
    task_type: str
    state: str | None
    slots: int | None
    resource_pool: str | None
    username: str | None
    labels: object  # Whatever JSON its experiment's configuration has there.
    parent_id: str | None
    workspace: str | None
    # The `QUEUED` row that ended first, and how many there are. Restarts add false ones.
    wait_start: datetime | None
    wait_end: datetime | None
    queued_rows: int
    # The `IMAGEPULL` rows, in the same order in both lists.
    pull_starts: list[datetime | None] | None
    pull_ends: list[datetime | None] | None
    hold_start: datetime | None
    hold_end: datetime | None


class MasterDatabase:
    """An open reading of a master's database. Its `name` has no password, and may be shown."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection

    def cluster(self) -> MasterCluster:
        row = self._connection.execute(text(_CLUSTER)).first()
        if row is None:
            return MasterCluster(id=None, heartbeat=None)
        return MasterCluster(id=row.cluster_id, heartbeat=row.heartbeat)

    def task_stats_added(self) -> datetime | None:
        """When the master was upgraded to a release that has `task_stats`, if that can be read."""
        if not self._connection.scalar(text(_MAY_READ_MIGRATIONS)):
            return None
        added: datetime | None = self._connection.scalar(text(_TASK_STATS_ADDED))
        return added

    def slot_changes(self) -> Iterator[SlotChange]:
        """Every change of a pool's slots, by pool and then by time."""
        rows = dialects.stream(self._connection, text(_SLOT_CHANGES))
        return (SlotChange(**row._asdict()) for row in rows)

    def allocations(self) -> Iterator[MasterAllocation]:
        """Every allocation, streamed. Older releases know no parents, and fewer workspaces."""
        catalog = inspect(self._connection)
        has_parents = any(column["name"] == "parent_id" for column in catalog.get_columns("tasks"))
        workspace = "w.name"
        join_workspaces = ""
        if catalog.has_table("allocation_workspace_info"):
            workspace = "coalesce(i.workspace_name, w.name)"
            join_workspaces = "LEFT JOIN allocation_workspace_info i USING (allocation_id)"
        query = _ALLOCATIONS.format(
            parent="t.parent_id" if has_parents else "NULL",
            workspace=workspace,
            join_workspaces=join_workspaces,
        )
        rows = dialects.stream(self._connection, text(query))
        return (MasterAllocation(**row._asdict()) for row in rows)


@contextmanager
def open_master(url: str) -> Iterator[MasterDatabase]:
    """Begin to read a master's database, as it is at one moment."""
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
            catalog = inspect(connection)
            if missing := [name for name in _NEEDED_TABLES if not catalog.has_table(name)]:
                raise InputError(
                    f"{database.name} is not a Determined master's database: it has no "
                    f"{', '.join(missing)}."
                )
            yield MasterDatabase(connection, database.name)
    finally:
        database.close()
