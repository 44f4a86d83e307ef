"""Sweeps a Flyte 2 server for the runs that have changed, and stores their actions.

`sweep.py` has the order of the work, and `checkpoints.py` what one sweep leaves for the next.
"""

from typing import Unpack

from accounting.collectors.flyte.background import BackgroundLoop
from accounting.collectors.flyte.options import FlyteOptions, checked_settings
from accounting.collectors.flyte.sdk import importing_sdk, sdk_log_dropped
from accounting.importers.run import ImportRequest, load
from accounting.model.times import Clock, read_clock
from accounting.results import ImportSummary
from accounting.store.engine.database import Database


def collect(database: Database, clock: Clock, **options: Unpack[FlyteOptions]) -> ImportSummary:
    """Sweep a server once, creating the ledger if there is none."""
    now = read_clock(clock)
    settings = checked_settings(options, now)
    with importing_sdk():
        from accounting.collectors.flyte.server import Server
        from accounting.collectors.flyte.sweep import Sweep, chosen_domains

    with BackgroundLoop() as loop, sdk_log_dropped(loop.thread):
        server = loop.run(Server.connect(settings, clock))
        domains = loop.run(chosen_domains(server, settings))
        request = ImportRequest(
            path=server.url,
            format="flyte",
            source=settings.source,
            options=settings.import_options,
            has_zone=False,
            replace=False,
            dry_run=False,
            now=now,
            on_reject=settings.on_reject,
            on_progress=settings.on_progress,
        )
        return load(Sweep(database, loop, server, domains, settings), database, request)
