"""A throw-away PostgreSQL server on loopback. Run alone, this says whether one can be started."""

import os
import pwd
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import Any

MISSING = "PostgreSQL's server programs (initdb, pg_ctl) were not found"
_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)


def find_programs() -> Path | None:
    """The folder of the server's programs: on PATH, or else where packages usually put them."""
    folders = os.get_exec_path()
    for pattern in _USUAL_FOLDERS:
        folders += sorted(glob(pattern), reverse=True)
    for folder in map(Path, folders):
        if all((folder / name).is_file() for name in ("initdb", "pg_ctl", "postgres")):
            return folder
    return None


class Server:
    """A running server. `url` names its `postgres` database, and `log` is its log file."""

    def __init__(
        self, programs: Path, home: Path, authentication: str, settings: dict[str, str]
    ) -> None:
        self._programs = programs
        self._home = home
        self.log = home / "log"
        password = secrets.token_hex(8)
        port = free_port()
        self.url = f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"

        password_file = home / "password"
        password_file.write_text(password)
        self._identity = unprivileged(home, password_file)
        login = ("--username=postgres", f"--auth={authentication}", f"--pwfile={password_file}")
        self._run("initdb", *login, "--encoding=UTF8", "--locale=C", "--no-sync")

        address = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        with (home / "data/postgresql.conf").open("a") as file:
            for name, value in (address | settings).items():
                file.write(f"{name} = '{value}'\n")
        self.start()

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "--log", self.log)
        self._running = True

    def stop(self, mode: str = "immediate") -> None:
        """Stop the server. The mode `immediate` is a crash, from which the next start recovers."""
        if self._running:
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")
            self._running = False

    def _run(self, program: str, *arguments: object) -> None:
        command = [self._programs / program, "-D", self._home / "data", *arguments]
        done = subprocess.run(
            list(map(str, command)),
            cwd=self._home,
            capture_output=True,
            text=True,
            **self._identity,
        )
        if done.returncode:
            log = self.log.read_text() if self.log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{done.stderr}{log}")


@contextmanager
def server(
    programs: Path, authentication: str = "scram-sha-256", **settings: str
) -> Iterator[Server]:
    """Start a new server with these lines in its configuration, and remove it afterwards."""
    with tempfile.TemporaryDirectory(prefix="accounting-postgres-") as home:
        running = Server(programs, Path(home), authentication, settings)
        try:
            yield running
        finally:
            running.stop()


def unprivileged(*paths: Path) -> dict[str, Any]:
    """Arguments for `subprocess` that give up root, as servers demand.

    The paths are handed to the user who will run the process.
    """
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in paths:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        _host, port = probe.getsockname()
        return int(port)


if __name__ == "__main__":
    sys.exit(None if find_programs() else MISSING)
