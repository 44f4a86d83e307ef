"""A set of keys on disk, for work that must remember more than fits in memory."""

import sqlite3
from collections.abc import Iterable

from accounting.errors import LedgerError


class SeenKeys:
    def __init__(self) -> None:
        self._file = sqlite3.connect("")  # A temporary database, which vanishes when closed.
        self._file.execute("CREATE TABLE seen (a, b, PRIMARY KEY (a, b)) WITHOUT ROWID")

    def add(self, group: str, keys: Iterable[str]) -> set[str]:
        """Return those that are new."""
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
        try:
            return {key for key in keys if self._file.execute(insert, (group, key)).rowcount}
        except sqlite3.Error as error:
            raise LedgerError(f"cannot write a temporary file: {error}.") from None

    def close(self) -> None:
        self._file.close()
