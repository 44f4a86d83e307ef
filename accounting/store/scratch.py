"""Keys and values on disk, for work that must remember more than fits in memory.

Each class keeps a temporary SQLite database of its own, which has nothing to do with the ledger.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import NamedTuple

import msgspec

from accounting.errors import LedgerError

_KEYS_AT_ONCE = 200


class _Scratch:
    """A database with these tables, which vanishes when it is closed."""

    def __init__(self, *tables: str) -> None:
        self._database = sqlite3.connect("")
        self._database.row_factory = sqlite3.Row
        for table in tables:
            self._database.execute(f"CREATE TABLE {table}")

    def close(self) -> None:
        self._database.close()


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise LedgerError(f"cannot write a temporary file: {error}.") from None


class SeenKeys(_Scratch):
    """A set of keys for each of several groups."""

    def __init__(self) -> None:
        super().__init__("seen (group_name, key, PRIMARY KEY (group_name, key)) WITHOUT ROWID")

    def add(self, group: str, keys: Iterable[str]) -> set[str]:
        """Add keys to a group, and return those that are new in it."""
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
        with _explaining_errors():
            return {key for key in keys if self._database.execute(insert, (group, key)).rowcount}


class KeyCounts(_Scratch):
    """How often each key has come."""

    def __init__(self) -> None:
        super().__init__("counts (key PRIMARY KEY, number) WITHOUT ROWID")

    def add(self, key: str) -> int:
        """Count the key once more, and return its count."""
        execute = self._database.execute
        with _explaining_errors():
            if execute("INSERT OR IGNORE INTO counts VALUES (?, 1)", (key,)).rowcount:
                return 1
            execute("UPDATE counts SET number = number + 1 WHERE key = ?", (key,))
            row = execute("SELECT number FROM counts WHERE key = ?", (key,)).fetchone()
            return int(row["number"])


class FlaggedValue(msgspec.Struct, frozen=True, gc=False):
    """A value to put in `FirstValues`, and whether to flag its key."""

    key: str
    value: bytes
    is_flagged: bool


class GroupValues(NamedTuple):
    """The first values of some keys of one group."""

    group: str
    values: dict[str, bytes]


class FirstValues(_Scratch):
    """The first value that each key of a group was given, and whether it was ever flagged."""

    _UPSERT = (
        "INSERT INTO firsts (group_name, key, value, flagged) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (group_name, key) DO UPDATE SET flagged = 1 WHERE excluded.flagged"
    )

    def __init__(self) -> None:
        super().__init__(
            "firsts (group_name, key, value, flagged, PRIMARY KEY (group_name, key)) WITHOUT ROWID",
            "blanks (group_name, keys)",
        )

    def put_blank(self, group: str, keys: list[str]) -> None:
        """Give these keys `None` as their value.

        They are kept as one row until a `put` follows, which in most imports none does.
        """
        with _explaining_errors():
            self._database.execute(
                "INSERT INTO blanks VALUES (?, ?)", (group, msgspec.json.encode(keys))
            )

    def put(self, group: str, entries: Sequence[FlaggedValue]) -> None:
        """Give keys their values. One that has a value already keeps it, but may be flagged."""
        if not entries:
            return
        rows = ((group, entry.key, entry.value, entry.is_flagged) for entry in entries)
        with _explaining_errors():
            self._unpack_blanks()
            self._database.executemany(self._UPSERT, rows)

    def values(self, group: str, keys: Iterable[str]) -> dict[str, bytes | None]:
        """The first values of these keys. Keys that were never put are left out."""
        query = "SELECT value FROM firsts WHERE group_name = ? AND key = ?"
        found = {}
        with _explaining_errors():
            for key in keys:
                if row := self._database.execute(query, (group, key)).fetchone():
                    found[key] = row["value"]
        return found

    def flagged(self) -> Iterator[GroupValues]:
        """The flagged keys that have a value, a few of one group at a time."""
        query = (
            "SELECT group_name, key, value FROM firsts WHERE flagged AND value IS NOT NULL "
            "ORDER BY group_name, key"
        )
        with _explaining_errors():
            for group, rows in groupby(
                self._database.execute(query), lambda row: row["group_name"]
            ):
                while values := {row["key"]: row["value"] for row in islice(rows, _KEYS_AT_ONCE)}:
                    yield GroupValues(group, values)

    def _unpack_blanks(self) -> None:
        for blanks in self._database.execute("SELECT group_name, keys FROM blanks"):
            group = blanks["group_name"]
            keys = msgspec.json.decode(blanks["keys"], type=list[str])
            self._database.executemany(self._UPSERT, ((group, key, None, False) for key in keys))
        self._database.execute("DELETE FROM blanks")
