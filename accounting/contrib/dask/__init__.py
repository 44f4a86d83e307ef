"""Accounting for a Dask cluster: a plugin that a client registers, or a preload for the scheduler.

Only the scheduler writes to the ledger. It knows when a task is ready to run, but not when the
task runs, so each worker tells it that:

    worker: reporter ──> scheduler: observer ──> attempts ──> writer ──> recorder, with a spool
"""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ModuleNotFoundError(
        "the Dask plugin needs distributed. Run `pip install 'task-accounting[dask]'`.",
        name="distributed",
    )

from accounting.contrib.dask.plugin import LedgerPlugin
from accounting.contrib.dask.preload import dask_setup

__all__ = ["LedgerPlugin", "dask_setup"]
