"""Running the Kubernetes collector in a test: as a command, or on a thread."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from accounting import Ledger
from accounting.model.times import maybe_datetime


def good_until(books, plural="pods"):
    """The last moment at which the collector's stored watch was good, or `None` before any."""
    query = "SELECT max(value) FROM accounting_memos WHERE topic = :topic AND name = 'good until'"
    return maybe_datetime(books.one(query, topic=f"watch of {plural}"))


def hurry(monkeypatch):
    """Shorten the rounds and pauses of a collector that runs in this process."""
    package = "accounting.collectors.kubernetes"
    monkeypatch.setattr(f"{package}.watcher.ROUND_SECONDS", 1)
    monkeypatch.setattr(f"{package}.watcher._QUIET_SECONDS", 0.7)
    monkeypatch.setattr(f"{package}.watcher._LONGEST_PAUSE_SECONDS", 0.2)
    monkeypatch.setattr(f"{package}.watcher.LOOK_FOR_KUEUE_SECONDS", 0.2)
    monkeypatch.setattr(f"{package}.collector._GATHER_SECONDS", 0.1)
    monkeypatch.setattr(f"{package}.collector._RETRY_SECONDS", 0.1)


def forget_other_clusters(monkeypatch, home):
    """Keep this process from finding any cluster, credentials or proxy of the machine's."""
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        monkeypatch.delenv(name, raising=False)


@contextmanager
def collecting(url, **options):
    """Run `collect_kubernetes` for as long as the block lasts. The future has its summary."""
    stop = threading.Event()
    with Ledger(url) as ledger, ThreadPoolExecutor(1) as executor:
        future = executor.submit(ledger.collect_kubernetes, stop=stop, **options)
        try:
            yield future
        finally:
            stop.set()
            future.result()


class CollectorProcess:
    """`accounting collect kubernetes`, which can be started again. All its runs share one log."""

    def __init__(self, log, *arguments):
        self._log = log
        self._command = [sys.executable, "-m", "accounting", "collect", "kubernetes", *arguments]
        self._process = None

    @property
    def printed(self):
        return self._log.read_text()

    def start(self):
        environment = {"HOME": str(self._log.parent)}
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, env=environment)

    def end_with(self, signal):
        """Send it a signal, and return its exit status."""
        self._process.send_signal(signal)
        return self._process.wait(120)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print(self.printed)  # pytest shows it if the test has failed.
