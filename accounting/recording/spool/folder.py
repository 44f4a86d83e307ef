"""A folder of spools, one for each process, in which the living deliver what the dead have left.

A process keeps its spool locked for as long as it lives. So a spool that can be locked has been
left behind, and whoever locks it first adopts it.
"""

import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from accounting.errors import LedgerError
from accounting.recording.spool.file import Spool, SpoolInUseError

_NAME = re.compile(r"[0-9a-f]{16}\.spool")  # No other file in the folder is touched.

_log = logging.getLogger("accounting")


class SpoolFolder:
    """The spools that the processes of one ledger keep side by side. It need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unusable: set[Path] = set()  # Each is logged once.

    def new_spool(self) -> Spool:
        """Create a spool for this process, or raise `LedgerError`."""
        try:
            self.path.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise LedgerError(f"cannot use the spool {self.path}: {error.strerror}.") from None
        return Spool(self.path / f"{secrets.token_hex(8)}.spool")

    def left_behind(self) -> Iterator[Spool]:
        """Open and lock, one by one, the spools that no process is using."""
        for path in self._spool_files():
            try:
                spool = Spool(path, create=False)
            except SpoolInUseError:
                continue
            except LedgerError as error:
                if path.exists() and path not in self._unusable:
                    self._unusable.add(path)
                    _log.warning("events that a process left behind are not delivered: %s", error)
                continue
            yield spool

    def _spool_files(self) -> list[Path]:
        """The spools in the folder. An empty file is left out: its maker is about to lock it."""
        paths = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # Another process has just delivered it.
                    if _NAME.fullmatch(entry.name) and entry.stat().st_size:
                        paths.append(Path(entry.path))
        return paths
