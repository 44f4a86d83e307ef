"""A throw-away PostgreSQL server on loopback. Run alone, this says whether one can be started."""

import os
import pwd
import secrets
import shutil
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
_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)


def find_programs() -> Path | None:
    folders = os.get_exec_path() + [f for place in _PLACES for f in sorted(glob(place))[::-1]]
    for folder in map(Path, folders):
        if all((folder / name).is_file() for name in ("initdb", "pg_ctl", "postgres")):
            return folder
    return None


@contextmanager
def server(programs: Path, **settings: str) -> Iterator[str]:
    """Yield the URL of a new server's `postgres` database, and remove the server afterwards."""
    home = Path(tempfile.mkdtemp(prefix="accounting-postgres-"))
    data, log, password = home / "data", home / "log", secrets.token_hex(8)
    (home / "password").write_text(password)
    identity: dict[str, Any] = {}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (home, home / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)

    def run(program: str, *arguments: object) -> None:
        command = [str(programs / program), "-D", str(data), *map(str, arguments)]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True, **identity)
        if done.returncode:
            told = done.stderr + (log.read_text() if log.exists() else "")
            raise RuntimeError(f"{program} failed:\n{told}")

    try:
        login = ("--username=postgres", "--auth=scram-sha-256", f"--pwfile={home / 'password'}")
        run("initdb", *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        port = free_port()
        place = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        with (data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in (place | settings).items())
        run("pg_ctl", "start", "--wait", "--log", log)
        try:
            yield f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
    finally:
        shutil.rmtree(home)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


if __name__ == "__main__":
    sys.exit(None if find_programs() else MISSING)
