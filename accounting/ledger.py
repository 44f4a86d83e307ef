"""The facade. It checks arguments and wires the parts together."""

import logging
import os
from datetime import date, datetime
from typing import Self

from accounting.importers import loader
from accounting.importers.formats import format_of
from accounting.importers.loader import ImportSummary, OnReject
from accounting.importers.textfile import open_text
from accounting.model.days import checked_day, zone_named
from accounting.model.text import checked_text
from accounting.model.times import Clock, instant, read_clock, system_clock
from accounting.recording.recorder import Recorder
from accounting.rollup.run import RollupSummary, Wanted, roll_up
from accounting.store import days
from accounting.store.database import Database
from accounting.store.migrate import migrate
from accounting.store.target import Target

_log = logging.getLogger("accounting")


class Ledger:
    """A ledger in PostgreSQL or SQLite. Nothing connects until the first call that needs to.

    `db` is a URL, the path of a SQLite file, or the host's SQLAlchemy engine. `schema` names a
    PostgreSQL schema for the ledger. `clock` gives the present time, as an aware datetime.
    """

    def __init__(
        self, db: Target, *, schema: str | None = None, clock: Clock = system_clock
    ) -> None:
        self._database = Database(db, schema)
        self._clock = clock

    @property
    def timezone(self) -> str:
        """The name of the zone in which the ledger counts days."""
        return self._database.read(days.settings).timezone

    def migrate(self, *, timezone: str | None = None, change_timezone: bool = False) -> None:
        """Create or upgrade the ledger. A new one counts days in `timezone`, by default UTC.

        Another zone for an existing ledger is refused unless `change_timezone` is set. That drops
        the rolled-up days, and the next `aggregate_day()` recounts them.
        """
        if change_timezone and timezone is None:
            raise ValueError("to change the time zone, name the new one")
        zone = None if timezone is None else zone_named(timezone).key
        migrate(self._database, zone, change_timezone=change_timezone)

    def recorder(self, source: str = "default") -> Recorder:
        """A new recorder. A master makes one each time it starts."""
        return Recorder(self._database, source, self._clock)

    def aggregate_day(
        self,
        day: date | str | None = None,
        *,
        from_day: date | str | None = None,
        to_day: date | str | None = None,
        rebuild: bool = False,
    ) -> RollupSummary:
        """Roll up every finished day that is missing or stale.

        A `day`, or an inclusive range, is counted afresh whatever its state. So is every day with
        `rebuild`. A range with an open side runs from the first record, or to yesterday.
        """
        if day is not None and (from_day is not None or to_day is not None):
            raise ValueError("give either one day or a range, not both")
        ends = (from_day, to_day) if day is None else (day, day)
        first, last = (None if end is None else checked_day(end) for end in ends)
        wanted = Wanted(first, last, every=rebuild or first is not None or last is not None)
        return roll_up(self._database, self._clock, wanted)

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        source: str | None = None,
        timezone: str | None = None,
        as_of: datetime | None = None,
        on_reject: OnReject | None = None,
    ) -> ImportSummary:
        """Load history from a file, plain or gzipped, creating the ledger if there is none.

        `timezone` is that of times which carry none, by default the ledger's. Each bad line's
        number and reason go to `on_reject`, by default to the log, and the other lines load. A
        file that cannot be read to its end raises `LedgerError`, after loading what came before.
        """
        now = read_clock(self._clock)
        stated_at = instant(as_of, "as_of", now)
        if as_of is not None and stated_at is None:
            raise ValueError(f"the as-of time {as_of} is not in the years 1971 to 2099")
        zone = None if timezone is None else zone_named(timezone)
        source = None if source is None else checked_text(source, "source")
        with open_text(os.fspath(path)) as file:
            reader = format_of(file, format)
            own_zone = zone_named(migrate(self._database, None, change_timezone=False))
            report = on_reject or (lambda *why: _log.warning("%s, line %d: %s", file.name, *why))
            options = loader.Options(source, stated_at, zone or own_zone, now, report)
            return loader.load(self._database, file, reader, options)

    def close(self) -> None:
        """Close the ledger's own connections. A host's engine is left alone."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Ledger {self._database.name}>"
