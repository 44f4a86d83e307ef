"""Keys and values on disk, for work that must remember more than fits in memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice

import msgspec

from accounting.errors import LedgerError

_KEYS_AT_ONCE = 200


class _Scratch:
    def __init__(self, *tables: str) -> None:
        self._file = sqlite3.connect("")  # A temporary database, which vanishes when closed.
        for table in tables:
            self._file.execute(f"CREATE TABLE {table}")

    def close(self) -> None:
        self._file.close()


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise LedgerError(f"cannot write a temporary file: {error}.") from None


class SeenKeys(_Scratch):
    """A set of keys, in groups."""

    def __init__(self) -> None:
        super().__init__("seen (a, b, PRIMARY KEY (a, b)) WITHOUT ROWID")

    def add(self, group: str, keys: Iterable[str]) -> set[str]:
        """Return those that are new."""
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
        with _explaining_errors():
            return {key for key in keys if self._file.execute(insert, (group, key)).rowcount}


class KeyCounts(_Scratch):
    """How often each key has come."""

    def __init__(self) -> None:
        super().__init__("counts (key PRIMARY KEY, number) WITHOUT ROWID")

    def add(self, key: str) -> int:
        """Return its count, with this time."""
        run = self._file.execute
        with _explaining_errors():
            if run("INSERT OR IGNORE INTO counts VALUES (?, 1)", (key,)).rowcount:
                return 1
            run("UPDATE counts SET number = number + 1 WHERE key = ?", (key,))
            (number,) = run("SELECT number FROM counts WHERE key = ?", (key,)).fetchone()
            return int(number)


class FirstValues(_Scratch):
    """The first value that each key of a group was given, and whether it was ever flagged."""

    def __init__(self) -> None:
        super().__init__(
            "firsts (a, b, value, flagged, PRIMARY KEY (a, b)) WITHOUT ROWID", "blanks (a, keys)"
        )

    def put_blank(self, group: str, keys: list[str]) -> None:
        """Give these keys no value. That costs one write, unless a `put` follows."""
        with _explaining_errors():
            self._file.execute(
                "INSERT INTO blanks VALUES (?, ?)", (group, msgspec.json.encode(keys))
            )

    def put(self, group: str, entries: Sequence[tuple[str, bytes, bool]]) -> None:
        """Each entry is a key, a value and a flag."""
        if not entries:
            return
        upsert = (
            "INSERT INTO firsts VALUES (?, ?, ?, ?) "
            "ON CONFLICT (a, b) DO UPDATE SET flagged = 1 WHERE excluded.flagged"
        )
        with _explaining_errors():
            for own, keys in self._file.execute("SELECT a, keys FROM blanks"):
                blanks = ((own, key, None, False) for key in msgspec.json.decode(keys))
                self._file.executemany(upsert, blanks)
            self._file.execute("DELETE FROM blanks")
            self._file.executemany(upsert, ((group, *entry) for entry in entries))

    def values(self, group: str, keys: Iterable[str]) -> dict[str, bytes | None]:
        """The first values of those keys that were put. That of a blank is `None`."""
        query = "SELECT b, value FROM firsts WHERE a = ? AND b = ?"
        with _explaining_errors():
            return dict(row for key in keys for row in self._file.execute(query, (group, key)))

    def flagged(self) -> Iterator[tuple[str, dict[str, bytes]]]:
        """The flagged keys that have a value, a few of one group at a time."""
        query = "SELECT a, b, value FROM firsts WHERE flagged AND value IS NOT NULL ORDER BY a, b"
        with _explaining_errors():
            for group, rows in groupby(self._file.execute(query), key=lambda row: row[0]):
                while values := {key: value for _, key, value in islice(rows, _KEYS_AT_ONCE)}:
                    yield group, values
