"""Accounting for Celery: one call on the app, in its workers and in the processes that send tasks.

A submitter stamps each message with its time, and records the request. A worker's main process
records all the rest, and the request again, so nothing depends on the submitter's events. The
children of the prefork pool record nothing, and only time their tasks.

    submitter ──> broker ──> worker ──> attempts ──> recorder, with a spool
                               └── timing, in the pool
"""

from importlib.util import find_spec

if find_spec("celery") is None:
    raise ModuleNotFoundError(
        "the Celery plugin needs celery. Run `pip install 'task-accounting[celery]'`.",
        name="celery",
    )

from accounting.contrib.celery.installation import install

__all__ = ["install"]
