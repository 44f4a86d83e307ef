"""Serves the live page of a simulated cluster, which keeps running until Ctrl-C.

Its history begins with the past month, which is billed. From now on its master records over HTTP,
and its jobs take minutes in place of hours, so that there is something to watch.
"""

import argparse
import signal
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import demo_cluster
from accounting import Ledger, LedgerError
from accounting.model.months import Month
from accounting.server.listening import Listener
from demo_master import Job, Master

PAST_TICK = timedelta(minutes=5)
LIVE_TICK_SECONDS = 2
LIVE_PACE = 150


def present() -> datetime:
    return datetime.now(UTC)


class Arrivals:
    """Hands a master each job when its time has come."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs
        self._next = next(jobs)
        self.submitted = 0

    def submit_to(self, master: Master) -> None:
        while self._next.submitted <= master.clock():
            master.submit(self._next)
            self._next = next(self._jobs)
            self.submitted += 1


def simulate_the_past(path: Path, month: Month) -> tuple[list[Job], int]:
    """Run the cluster from the start of a month. Return its open jobs, and how many it has had."""
    now = datetime(month.year, month.number, 1, tzinfo=UTC)
    arrivals = Arrivals(demo_cluster.arrivals(now))
    with Ledger(path, clock=lambda: now) as ledger:
        ledger.migrate()
        master = Master(ledger, demo_cluster.POOLS, [], lambda: now, path.with_suffix(".spool"))
        while now + PAST_TICK < present():
            now += PAST_TICK
            arrivals.submit_to(master)
            master.tick()
        if not master.recorder.flush(timeout=300):
            raise LedgerError(f"the history was not stored: {master.recorder.backlog().error}")
    return master.jobs, arrivals.submitted


def bill(ledger: Ledger, folder: Path, month: Month) -> None:
    """Load the policy, and close the month."""
    (folder / "rates.csv").write_text(demo_cluster.RATES)
    (folder / "org.csv").write_text(demo_cluster.ORGANISATION)
    (folder / "budgets.csv").write_text(demo_cluster.budgets(month))
    ledger.billing.load(
        rates=folder / "rates.csv", org=folder / "org.csv", budgets=folder / "budgets.csv"
    )
    ledger.aggregate_day()
    ledger.billing.close(str(month))


def speed_up(jobs: list[Job]) -> None:
    """Shorten what is left of each job to the live pace."""
    for job in jobs:
        run_so_far = present() - job.started if job.started else timedelta(0)
        job.duration = run_so_far + (job.duration - run_so_far) / LIVE_PACE


def announce(ledger: Ledger, url: str) -> str:
    """Print a sign-in link for each kind of person, and return the administrator's."""
    user, manager = demo_cluster.USER, demo_cluster.MANAGER
    as_admin = f"{url}/?token={ledger.add_token('administrator', admin=True)}"
    print(f"\nAs an administrator:\n  {as_admin}")
    print(
        f"As the manager of a unit:\n  {url}/?token={ledger.add_token(manager, username=manager)}"
    )
    print(f"As a user:\n  {url}/?token={ledger.add_token(user, username=user)}")
    print("\nThe cluster keeps running. Ctrl-C stops it, and removes its ledger.", flush=True)
    return as_admin


def run_live(ledger: Ledger, master: Master, arrivals: Arrivals) -> None:
    """Schedule for ever, and roll each day up when it is over."""
    rolled_up_on = present().date()
    while True:
        arrivals.submit_to(master)
        master.tick()
        if present().date() != rolled_up_on:
            rolled_up_on = present().date()
            ledger.aggregate_day()
        time.sleep(LIVE_TICK_SECONDS)


def serve(folder: Path, port: int, opens_browser: bool) -> None:
    month = Month.of(present().date().replace(day=1) - timedelta(days=1))
    print(f"Simulating a cluster since {month.first}, and billing {month}.", flush=True)
    jobs, submitted = simulate_the_past(folder / "ledger.db", month)
    speed_up(jobs)
    with Ledger(folder / "ledger.db") as ledger:
        bill(ledger, folder, month)
        listener = Listener(ledger.asgi_app(rates=folder / "rates.csv"), "127.0.0.1", port)
        server = threading.Thread(target=listener.serve, daemon=True)
        server.start()
        try:
            with Ledger(listener.url, token=ledger.add_token("master", record="demo")) as remote:
                master = Master(remote, demo_cluster.POOLS, jobs, present)
                link = announce(ledger, listener.url)
                if opens_browser:
                    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
                new_jobs = demo_cluster.arrivals(present(), submitted + 1, LIVE_PACE)
                run_live(ledger, master, Arrivals(new_jobs))
        finally:
            listener.stop()
            server.join()


def main() -> str | None:
    parser = argparse.ArgumentParser(prog="scripts/demo --serve", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the links")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        try:
            serve(Path(folder), args.port, opens_browser=not args.no_browser)
        except LedgerError as error:
            return f"scripts/demo: {error}"
    return None


if __name__ == "__main__":
    sys.exit(main())
