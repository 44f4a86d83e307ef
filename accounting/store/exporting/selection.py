"""Which records an export takes."""

from typing import NamedTuple

from sqlalchemy import Connection, or_

from accounting.model.times import END_OF_TIME, Window
from accounting.store import sums
from accounting.store.archive import require_extra
from accounting.store.archive.catalogue import ArchiveFile
from accounting.store.archive.wanted import Has, Wanted
from accounting.store.engine.dialects import Condition
from accounting.store.records.lookup import BEGAN, IS_AN_ALLOCATION
from accounting.store.schema import records


class RecordSelection(NamedTuple):
    """The records whose owners pass some filters.

    With `during`, only those that began before its end and had not ended before its start.
    `in_columns.archived` applies the same to the rows of a file.

    A record that has only been observed is left out, since an import would take it for one that has
    ended. It has no time, so it is in no file either.
    """

    filters: sums.Filters
    during: Window | None

    def conditions(self, connection: Connection) -> list[Condition]:
        conditions = [IS_AN_ALLOCATION, *sums.wanted(connection, records, self.filters)]
        if self.during is not None:
            end = records.c.end_us
            conditions += [self.during.end > BEGAN, or_(end >= self.during.start, end.is_(None))]
        return conditions

    def archive_files(self, connection: Connection) -> list[ArchiveFile]:
        """The files that may have some, in the order of their months."""
        tests = [Has(column, names) for column, names in self.filters.items()]
        files = Wanted(tests, self.during or Window(0, END_OF_TIME)).files(connection)
        if files:
            require_extra()
        return sorted(files, key=lambda file: (file.month, file.source, file.first_us))
