"""A throw-away Dask cluster on loopback, whose scheduler and workers are processes of their own."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from distributed import Client

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_START_SECONDS = 120


class Cluster:
    """A scheduler with these arguments and more `environment`, and a `client` of it.

    All of its files go into `folder`, and all of its output into the file `log` there.
    """

    def __init__(
        self, folder: Path, *arguments: str, environment: Mapping[str, str] | None = None
    ) -> None:
        folder.mkdir(exist_ok=True)
        self.log = folder / "log"
        self._environment = {
            **os.environ,
            "DASK_TEMPORARY_DIRECTORY": str(folder),
            "XDG_STATE_HOME": str(folder),  # The plugin's spool is there by default.
        }
        self._environment.update(environment or {})
        self._processes: list[subprocess.Popen[bytes]] = []
        address_file = folder / "scheduler.json"
        address_file.unlink(missing_ok=True)
        self.scheduler = self._start(
            "scheduler", "--port", "0", "--scheduler-file", str(address_file), *arguments
        )
        try:
            self._address = self._read_address(address_file)
            self.client: Any = Client(  # type: ignore[no-untyped-call]
                self._address, set_as_default=False, timeout=_START_SECONDS
            )
        except BaseException:
            self._end_processes()
            raise

    def start_worker(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Start a worker, which has no nanny unless the arguments ask for one."""
        return self._start("worker", self._address, "--name", name, "--no-nanny", *arguments)

    def wait_for_workers(self, count: int) -> None:
        self.client.wait_for_workers(count, timeout=_START_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.client.close()
        finally:
            self._end_processes()

    def _start(self, *arguments: str) -> subprocess.Popen[bytes]:
        command, *options = arguments
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", command, *_LOOPBACK, *options],
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def _read_address(self, file: Path) -> str:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self.scheduler.poll() is None:
            with suppress(FileNotFoundError, ValueError):
                return str(json.loads(file.read_text())["address"])
            time.sleep(0.05)
        raise RuntimeError(f"the scheduler did not start:\n{self.log.read_text()}")

    def _end_processes(self) -> None:
        """Kill each process that still runs with its group, in which a nanny has its worker."""
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
