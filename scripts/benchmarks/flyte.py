"""`accounting collect flyte` on 1.2 million actions, beside listing them alone.

The server is the tests' stand-in, in this process. It answers at once, so the times are those of
the client's own work, with none of a network's.
"""

import importlib.util
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import table
from benchmarks.harness import Bench, agree, run_command, timed

# Lists every action in the collector's own pages, and prints their number. It fetches no details.
_LIST_ALONE = """
import asyncio, sys
from accounting.collectors.flyte.checkpoints import Run
from accounting.collectors.flyte.options import checked_settings
from accounting.collectors.flyte.server import Server
from accounting.model.times import system_clock

async def rows(list_page, subject):
    token = ""
    while True:
        page = await list_page(subject, 0, token)
        for row in page.rows:
            yield row
        if not (token := page.next_token):
            return

async def count_actions(server, run):
    return sum([1 async for action in rows(server.actions, run)])

async def main():
    server = await Server.connect(checked_settings({"endpoint": sys.argv[1]}, 0), system_clock)
    runs = [
        Run(domain, root.id.run.name)
        for domain in await server.domains()
        async for root in rows(server.runs, domain)
    ]
    print(sum(await asyncio.gather(*(count_actions(server, run) for run in runs))))

asyncio.run(main())
"""
_MEMORY_LIMIT_MEGABYTES = 300


class _Times(NamedTuple):
    """What a child process took, in seconds."""

    wall: float
    cpu: float


def run(bench: Bench) -> None:
    if importlib.util.find_spec("flyte") is None:
        table.row("Flyte sweep", "skipped", baseline="the extra `flyte` is not installed")
        return
    from benchmarks.flyte_history import GeneratedHistory
    from flyte_server import FlyteServer

    history = GeneratedHistory(actions=bench.scaled(1_200_000), fan_out=bench.scaled(200_000))
    server = FlyteServer(history)
    server.largest_page = 1000  # As hosted Flyte allows, which makes listing as quick as can be.
    with server.serving():
        listing = _times_of(partial(_list_alone, server.url, history.action_count))
        for kind in bench.kinds:
            url = bench.database(kind)
            work = f"Flyte sweep of {history.action_count:,} actions, {kind}"
            _report_sweep(work, server.url, url, listing)
            expected = [history.action_count, history.core_seconds()]
            agree("the Flyte sweep", [bench.stored_totals(url)], [expected])

            server.calls.clear()
            again = run_command("collect", "flyte", "--endpoint", server.url, "--db", url)
            table.row(
                f"The next sweep, with nothing changed, {kind}",
                table.duration(again.seconds),
                result=f"{server.calls.total():,} calls",
            )


def _report_sweep(work: str, endpoint: str, url: str, listing: _Times) -> None:
    cpu_before = _cpu_of_children()
    cost = run_command("collect", "flyte", "--endpoint", endpoint, "--db", url)
    cpu = _cpu_of_children() - cpu_before
    table.time_ratio(f"{work}, whole process", cost.seconds, "listing them alone", listing.wall)
    table.time_ratio(f"{work}, its CPU time", cpu, "listing them alone", listing.cpu)
    table.row(
        f"Peak memory, {work}",
        f"{cost.peak_megabytes:.0f} MB",
        baseline=f"{_MEMORY_LIMIT_MEGABYTES} MB, the target",
        result=f"{cost.peak_megabytes / _MEMORY_LIMIT_MEGABYTES:.2f} times",
    )


def _list_alone(endpoint: str, expected: int) -> None:
    printed = subprocess.check_output([sys.executable, "-c", _LIST_ALONE, endpoint], text=True)
    agree("the listing of Flyte's actions", [[int(printed)]], [[expected]])


def _times_of(run_child: Callable[[], object]) -> _Times:
    cpu_before = _cpu_of_children()
    wall = timed(run_child)
    return _Times(wall, _cpu_of_children() - cpu_before)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
