"""The options and the entry point of `dask scheduler --preload accounting.contrib.dask`."""

import click
from distributed import Scheduler

from accounting import Ledger
from accounting.contrib.dask.plugin import LedgerPlugin


@click.command()
@click.option("--ledger-db", envvar="ACCOUNTING_DB", required=True, show_envvar=True)
@click.option("--ledger-schema", envvar="ACCOUNTING_SCHEMA")
@click.option("--ledger-source", default="dask")
@click.option("--ledger-resource-pool", default="default")
@click.option("--ledger-spool")
@click.option("--ledger-heartbeat-every", type=click.FloatRange(0, min_open=True), default=1)
async def dask_setup(
    scheduler: Scheduler,
    ledger_db: str,
    ledger_schema: str | None,
    ledger_source: str,
    ledger_resource_pool: str,
    ledger_spool: str | None,
    ledger_heartbeat_every: float,
) -> None:
    """Register a `LedgerPlugin` as the scheduler starts. Dask logs a failure, and carries on."""
    if not isinstance(scheduler, Scheduler):
        raise TypeError("accounting.contrib.dask is a preload for the scheduler alone.")
    plugin = LedgerPlugin(
        Ledger(ledger_db, schema=ledger_schema),
        source=ledger_source,
        resource_pool=ledger_resource_pool,
        spool=ledger_spool,
        heartbeat_every=ledger_heartbeat_every,
    )
    await scheduler.register_scheduler_plugin(plugin, idempotent=True)
