"""The one call that adds accounting to a Celery app."""

import os
from functools import partial
from typing import Any

from celery import Celery, current_app, signals

from accounting import Ledger
from accounting.contrib.arguments import checked_heartbeat_every, checked_name
from accounting.contrib.celery.settings import Settings
from accounting.contrib.celery.submitter import Submitter
from accounting.contrib.celery.worker import worker_step


def install(
    app: Celery,
    db: str | os.PathLike[str] | Ledger,
    *,
    source: str = "celery",
    spool: str | os.PathLike[str] | None = None,
    heartbeat_every: float = 5,
) -> None:
    """Record the tasks that this app sends and runs. Nothing is opened until the first of them.

    `db` is a URL, a path or a `Ledger`, and `source` names the cluster. `spool` is a local folder
    in which events wait for the database. `heartbeat_every` is the seconds between a worker's
    signs of life, which is the most that its crash leaves unbilled.

    A second call on the same app does nothing, and must have the same arguments.
    """
    if not isinstance(app, Celery):
        raise TypeError(f"the first argument must be a Celery app, not {type(app).__name__}")
    source = checked_name(source, "source")
    heartbeat_every = checked_heartbeat_every(heartbeat_every)
    ledger = db if isinstance(db, Ledger) else Ledger(db)
    folder = None if spool is None else os.path.abspath(os.path.expanduser(spool))
    settings = Settings(ledger, source, folder, heartbeat_every)

    earlier: Settings | None = getattr(app, "_accounting_settings", None)
    if earlier is not None:
        if not earlier.is_like(settings):
            raise ValueError(
                f"this app already records source {earlier.source!r} in {earlier.ledger!r}, and "
                "cannot be given other arguments. Call install() once."
            )
        return

    app._accounting_settings = settings
    submitter = Submitter(settings)
    submitter.attach(app)
    app.steps["worker"].add(worker_step(settings, on_start=submitter.leave_children_out))
    if os.environ.get("FORKED_BY_MULTIPROCESSING"):  # Celery's mark of a child that it spawned.
        receiver = partial(_join_spawned_child, app, submitter)
        signals.worker_process_init.connect(receiver, weak=False)


def _join_spawned_child(app: Celery, submitter: Submitter, **_signal: Any) -> None:
    """A child that was spawned, and not forked, runs its tasks on a copy of the app."""
    submitter.record_nothing()
    copy = current_app._get_current_object()
    if copy is not app and copy.main == app.main:
        submitter.attach(copy)
