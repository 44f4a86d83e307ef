"""Going through every table, to put pseudonyms in and to count what still holds the names."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, Text, cast, literal_column, select, text

from accounting.model.pseudonyms import Pseudonyms
from accounting.model.reach import Finder
from accounting.store import schema
from accounting.store.engine import dialects
from accounting.store.erasing import search, twins
from accounting.store.erasing.columns import COLUMNS, Row

_ROWS_AT_ONCE = 2000

Place = int | str  # Where a row lies: SQLite's `rowid`, or PostgreSQL's `ctid`.


@dataclass
class Tally:
    """What a pass over the tables has found."""

    changed: Counter[str] = field(default_factory=Counter)  # Rows, by table.
    remaining: Counter[str] = field(default_factory=Counter)  # Rows, by `table.column`.
    reasons: set[str] = field(default_factory=set)  # Why some of those remain.
    others_allocations: int = 0  # Those of the changed records that belong to other users.
    days: set[date] = field(default_factory=set)  # Of the changed daily rows and sums.


class _Renamed(NamedTuple):
    """A stored row, and the values that change in it."""

    place: Place
    row: Row
    changes: dict[str, str]


class Rewriter:
    """Applies the erasures of some names to the stored rows."""

    def __init__(self, connection: Connection, names: list[str], pseudonyms: Pseudonyms) -> None:
        self._connection = connection
        self._names = names
        self._pseudonyms = pseudonyms
        self._own_pseudonyms = {erasure.pseudonym for erasure in pseudonyms.erasures}
        self._pieces = {piece.lower() for piece in search.pieces_of(names)}
        self._finder = Finder(names)
        self._is_postgresql = dialects.is_postgresql(connection)

    def count(self) -> Tally:
        """What `rewrite` would do."""
        tally = Tally()
        for table in COLUMNS:
            for _batch in self._batches(table, tally):
                pass
        return tally

    def rewrite(self, *, may_have_twins: bool) -> Tally:
        """Change the rows. All other writers must have been shut out.

        If a name was erased before, a row that has it again may have a twin under the pseudonym.
        """
        tally = Tally()
        for table in COLUMNS:
            for batch in self._batches(table, tally):
                if may_have_twins:
                    batch = [renamed for renamed in batch if not self._merged(table, renamed)]
                self._update(table, batch)
        return tally

    def _merged(self, table: Table, renamed: _Renamed) -> bool:
        return twins.merge(self._connection, table, renamed.row, renamed.changes, self._pseudonyms)

    def _batches(self, table: Table, tally: Tally) -> Iterator[list[_Renamed]]:
        """The rows that change. They are listed first, so that none is met twice."""
        searched = [table.c[name] for name, how in COLUMNS[table].items() if how.is_searched]
        if not searched:
            return
        place: ColumnElement[Any] = literal_column("rowid")
        if self._is_postgresql:
            place = cast(literal_column("ctid"), Text)
        may_hold = search.may_hold(self._connection, searched, self._names)
        places = self._connection.scalars(select(place).select_from(table).where(may_hold)).all()
        names = table.c.keys()
        for offset in range(0, len(places), _ROWS_AT_ONCE):
            query = select(place, table).where(self._at(places[offset : offset + _ROWS_AT_ONCE]))
            batch = []
            for its_place, *values in self._connection.execute(query).all():
                row = dict(zip(names, values, strict=True))
                if changes := self._changes_in(table, row, tally):
                    batch.append(_Renamed(its_place, row, changes))
            yield batch

    def _at(self, places: Sequence[Place]) -> Any:
        if self._is_postgresql:
            array = "{" + ",".join(f'"{place}"' for place in places) + "}"
            return text("ctid = ANY (CAST(:places AS tid[]))").bindparams(places=array)
        listed = json.dumps(places)
        return text("rowid IN (SELECT value FROM json_each(:places))").bindparams(places=listed)

    def _changes_in(self, table: Table, row: Row, tally: Tally) -> dict[str, str]:
        """The new values for one row, by column. The row is counted in `tally`."""
        changes = {}
        for column, how in COLUMNS[table].items():
            value = row[column]
            if not (value and how.is_searched):
                continue
            if how.rename:
                value = how.rename(value, row, self._pseudonyms)
                if value != row[column]:
                    changes[column] = value
            if self._may_hold(value) and any(map(self._finder.finds, _texts_in(value))):
                tally.remaining[f"{table.name}.{column}"] += 1
                tally.reasons.update(filter(None, [how.why_kept]))
        if changes:
            tally.changed[table.name] += 1
            if table is schema.records:
                owner = changes.get("username", row["username"])
                tally.others_allocations += owner not in self._own_pseudonyms
            if "date" in row and table is not schema.aggregate_revisions:
                tally.days.add(row["date"])
        return changes

    def _may_hold(self, value: str) -> bool:
        """Whether a value is worth a closer look. This is the database's test, and is quick."""
        lowered = value.lower()
        return any(piece in lowered for piece in self._pieces)

    def _update(self, table: Table, batch: list[_Renamed]) -> None:
        """Name only the columns that change: triggers guard some, and indexes hang on others."""
        columns = sorted({column for renamed in batch for column in renamed.changes})
        if not columns:
            return
        rows = [
            {"place": renamed.place}
            | {column: renamed.changes.get(column, renamed.row[column]) for column in columns}
            for renamed in batch
        ]
        name = dialects.qualified(self._connection, table)
        if self._is_postgresql:
            assignments = ", ".join(f"{column} = new.{column}" for column in columns)
            types = ", ".join(f"{column} text" for column in columns)
            statement = (
                f"UPDATE {name} AS old SET {assignments} "
                f"FROM json_to_recordset(CAST(:rows AS json)) AS new (place tid, {types}) "
                "WHERE old.ctid = new.place"
            )
            self._connection.execute(text(statement), {"rows": msgspec.json.encode(rows).decode()})
        else:
            assignments = ", ".join(f"{column} = :{column}" for column in columns)
            statement = f"UPDATE {name} SET {assignments} WHERE rowid = :place"
            self._connection.execute(text(statement), rows)


def _texts_in(value: object) -> Iterator[str]:
    """A text, or if it is JSON, each text in that, however deeply they are nested and quoted."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for part in chain(value.keys(), value.values()):
            yield from _texts_in(part)
    elif isinstance(value, list):
        for part in value:
            yield from _texts_in(part)
