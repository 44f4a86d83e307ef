"""`Ledger`, the one object through which a program records, rolls up, imports and asks.

It checks arguments and hands them on. Each part is imported on first use, so that a master that
only records does not load the rest.
"""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack
from weakref import WeakSet

from accounting.model.days import checked_day, zone_named
from accounting.model.months import Month
from accounting.model.text import checked_text
from accounting.model.times import Clock, instant, read_clock, system_clock
from accounting.recording.destinations import Destination, check_usable, database_of, only_records
from accounting.results import (
    ArchiveSummary,
    Attempt,
    BudgetStatus,
    Diagnosis,
    EfficiencyRows,
    EraseSummary,
    Explanation,
    ExportSummary,
    ForgetSummary,
    ImportSummary,
    PublishSummary,
    Rejection,
    RollupSummary,
    Rows,
    Snapshot,
    Token,
    Usage,
    Verification,
    Waits,
)
from accounting.rollup.run import WantedDays, roll_up
from accounting.store import daily
from accounting.store.archive import require_extra as require_archive_extra
from accounting.store.engine.database import Database
from accounting.store.engine.target import CONNECT_SECONDS, Target, is_server_url
from accounting.store.migrate import is_ours, migrate
from accounting.wording import argument, option

if TYPE_CHECKING:
    from accounting.billing.budgets.guard import BudgetGuard
    from accounting.billing.budgets.recounter import Recounter
    from accounting.billing.facade import Billing
    from accounting.collectors.flyte.options import FlyteOptions
    from accounting.collectors.kubernetes.options import KubernetesOptions
    from accounting.queries.selection import Names, Owners, Selection
    from accounting.recording.recorder import Recorder
    from accounting.reports.page import Report
    from accounting.reports.timeline import Timeline
    from accounting.results import RecordSummary

T = TypeVar("T")
OnProgress = Callable[[int, int], object]

_log = logging.getLogger("accounting")


class Ledger:
    """A ledger in PostgreSQL or SQLite. Nothing connects until the first call that needs to.

    `db` is a URL, the path of a SQLite file, or the host's SQLAlchemy engine. `schema` names a
    PostgreSQL schema for the ledger. `clock` gives the present time, as an aware datetime.

    With the http:// or https:// URL of `accounting serve`, it can only record. It then needs a
    `token`, which defaults to `$ACCOUNTING_TOKEN`.
    """

    def __init__(
        self,
        db: Target,
        *,
        schema: str | None = None,
        clock: Clock = system_clock,
        token: str | None = None,
    ) -> None:
        self._destination = _destination_at(db, schema, token)
        self._clock = clock
        self._recorders: WeakSet[Recorder] = WeakSet()
        self._recounters: WeakSet[Recounter] = WeakSet()

    @property
    def _database(self) -> Database:
        """The database, which all but recording needs. With a server, this raises `LedgerError`."""
        return database_of(self._destination)

    @property
    def timezone(self) -> str:
        """The name of the zone in which the ledger counts days."""
        return self._database.read(daily.settings).timezone

    @property
    def billing(self) -> "Billing":
        """The calls that load rates, close months, and give statements."""
        from accounting.billing.facade import Billing

        return Billing(self._database, self._clock)

    def migrate(self, *, timezone: str | None = None, change_timezone: bool = False) -> None:
        """Create or upgrade the ledger. A new one counts days in `timezone`, by default UTC.

        Another zone for an existing ledger is refused unless `change_timezone` is set. That drops
        the rolled-up days, and the next `aggregate_day()` recounts them.

        A server's ledger is left to its operator. This then only checks the URL and the token,
        unless the server is out of reach.
        """
        if change_timezone and timezone is None:
            raise ValueError(f"to change the time zone, name the new one with {option('timezone')}")
        zone = None if timezone is None else zone_named(timezone).key
        if isinstance(self._destination, Database) or change_timezone:
            migrate(self._database, zone, read_clock(self._clock), change_timezone=change_timezone)
        else:
            check_usable(self._destination, CONNECT_SECONDS)

    def roles(self, *, prefix: str = "ledger", dry_run: bool = False) -> tuple[str, ...]:
        """Create the PostgreSQL roles that may read, record, roll up and bill, or update them.

        Their names begin with `prefix`. It returns the SQL, which a dry run does not run.
        """
        from accounting.store.roles import set_up

        return set_up(self._database, prefix, dry_run)

    def include_name(self, name: str | None, type_: str, parent_names: Mapping[Any, Any]) -> bool:
        """Pass this as `include_name` to your own Alembic, and it leaves the ledger alone."""
        schema = parent_names.get("schema_name")
        return not (type_ == "table" and is_ours(self._database, name, schema))

    def recorder(
        self,
        source: str = "default",
        *,
        member: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        timeout: float = 10,
        heartbeat_every: float | None = None,
    ) -> "Recorder":
        """A new recorder. A master makes one each time it starts.

        Where many processes record into one source, each gives its own name as `member`. With
        `spool`, calls append to that local file and a thread delivers them. It may also be a folder
        that processes share. Without, a call tries for `timeout` seconds. With `heartbeat_every`, a
        thread sends heartbeats that many seconds apart.
        """
        from accounting.recording.recorder import Recorder

        recorder = Recorder(
            self._destination, self._clock, source, spool, timeout, heartbeat_every, member
        )
        if spool is not None or heartbeat_every is not None:
            self._recorders.add(recorder)
        return recorder

    def record(
        self,
        lines: Iterable[str | bytes],
        *,
        spool: str | os.PathLike[str] | None = None,
        timeout: float = 10,
        on_reject: Callable[[Rejection], object] | None = None,
    ) -> "RecordSummary":
        """Record events that a master in any language has written, one JSON object on each line.

        Each is stored as it comes. A bad line goes to `on_reject`, by default to the log, and
        stops nothing. `spool` and `timeout` are as for `recorder`.
        """
        from accounting.recording.wire import record

        return record(
            self._destination, self._clock, lines, spool, timeout, on_reject or _log_rejection
        )

    def aggregate_day(
        self,
        day: date | str | None = None,
        *,
        from_day: date | str | None = None,
        to_day: date | str | None = None,
        rebuild: bool = False,
        on_progress: OnProgress | None = None,
    ) -> RollupSummary:
        """Roll up every finished day that is missing or stale.

        A `day`, or an inclusive range, is counted afresh whatever its state. So is every day with
        `rebuild`. A range with an open side runs from the first record, or to yesterday.
        `on_progress` is told now and then how many days are done, and of how many.
        """
        from accounting.archive.late import try_late_calls

        if day is not None and (from_day is not None or to_day is not None):
            raise ValueError("give either one day or a range, not both")
        if day is not None:
            from_day = to_day = day
        is_named = from_day is not None or to_day is not None
        wanted = WantedDays(_day(from_day), _day(to_day), afresh=rebuild or is_named)
        notes = try_late_calls(self._database)
        summary = roll_up(self._database, self._clock, wanted, on_progress)
        return replace(summary, notes=(*notes, *summary.notes))

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        source: str | None = None,
        timezone: str | None = None,
        as_of: datetime | None = None,
        slots: str | None = None,
        columns: Iterable[str] | None = None,
        mapping: Mapping[str, str] | None = None,
        date_order: Literal["dmy", "mdy"] | None = None,
        decimal_mark: Literal[".", ","] | None = None,
        encoding: str | None = None,
        origin: datetime | None = None,
        replace: bool = False,
        dry_run: bool = False,
        on_reject: Callable[[Rejection], object] | None = None,
        on_progress: OnProgress | None = None,
    ) -> ImportSummary:
        """Load history from a file or a Determined database, creating the ledger if there is none.

        The arguments are those of `accounting import`. Each bad row goes to `on_reject`, by
        default to the log, and the others load. A file that cannot be read to its end raises
        `InputError`, after loading what came before. `on_progress` is told now and then how many
        bytes have been read, and of how many.
        """
        from accounting.importers.options import checked_options
        from accounting.importers.run import ImportRequest, run
        from accounting.queries.show import attempt_of

        now = read_clock(self._clock)
        request = ImportRequest(
            path=os.fspath(path),
            format=format,
            source=_checked_name(source, "source"),
            options=checked_options(
                timezone=timezone,
                as_of=as_of,
                columns=columns,
                mapping=mapping,
                date_order=date_order,
                decimal_mark=decimal_mark,
                slots=slots,
                origin=origin,
                now=now,
            ),
            has_zone=timezone is not None,
            replace=replace,
            dry_run=dry_run,
            now=now,
            on_reject=on_reject or _log_rejection,
            on_progress=on_progress,
            encoding=encoding,
        )
        return run(self._database, request, partial(attempt_of, now=now))

    def collect_kubernetes(self, **options: "Unpack[KubernetesOptions]") -> ImportSummary:
        """List and watch a cluster's pods, nodes and Kueue objects, and store them as they change.

        The options are those of `accounting collect kubernetes`.
        """
        from accounting.collectors.kubernetes import collect

        return collect(self._database, self._clock, **options)

    def collect_flyte(self, **options: "Unpack[FlyteOptions]") -> ImportSummary:
        """Fetch and store the runs of a Flyte server that have changed since the last sweep.

        The options are those of `accounting collect flyte`.
        """
        from accounting.collectors.flyte import collect

        return collect(self._database, self._clock, **options)

    def usage(
        self,
        *,
        by: "Names" = None,
        resource: "Names" = None,
        top: int | None = None,
        rates: str | os.PathLike[str] | None = None,
        **selection: "Unpack[Selection]",
    ) -> Rows[Usage]:
        """Resource-hours over a range of days, in the groups that `by` names.

        Running holds count, and so do days that are not rolled up yet. `resource` defaults to
        `slots`, or to `all` if a file of `rates` is given. `top` keeps only the largest groups.

        The selection gives the days, as `from_day` and `to_day`, `last="30d"` or `month="2026-03"`.
        It may also filter by `username`, `resource_pool`, `project`, `unit`, `source` and `label`,
        each with one name or several. A unit takes in all that is under it, and a name its aliases.
        """
        from accounting.billing.bill import bill
        from accounting.billing.rates import Rates
        from accounting.queries.selection import asked_resources, checked_scope, checked_top
        from accounting.queries.usage import usage

        resources = asked_resources(resource, with_cost=rates is not None)
        scope = checked_scope(selection, by)
        if rates is None:
            return self._ask(usage, scope, resources, checked_top(top))
        return self._ask(bill, scope, resources, checked_top(top), Rates(os.fspath(rates)))

    def efficiency(
        self,
        *,
        by: "Names" = None,
        resource: "Names" = None,
        top: int | None = None,
        jobs: int = 5,
        rates: str | os.PathLike[str] | None = None,
        **selection: "Unpack[Selection]",
    ) -> EfficiencyRows:
        """How much of what was held was used, where that was measured, and what the rest cost.

        The arguments are as for `usage`. `resource` defaults to `cpu`, `memory` and `gpu`, and
        `top` keeps the groups that wasted most. Waste is priced by the loaded rates, unless a file
        of `rates` is given. The answer's lists `worst` and `recurring` have up to so many `jobs`.
        """
        from accounting.billing.rates import Rates
        from accounting.billing.waste import priced_efficiency
        from accounting.queries.selection import (
            EfficiencyQuestion,
            checked_jobs,
            checked_scope,
            checked_top,
            resource_names,
        )

        scope = checked_scope(selection, by)
        question = EfficiencyQuestion(
            scope, resource_names(resource), checked_top(top), checked_jobs(jobs)
        )
        prices = None if rates is None else Rates(os.fspath(rates))
        return self._ask(priced_efficiency, question, prices)

    def waits(
        self,
        *,
        by: "Names" = None,
        top: int | None = None,
        from_eligible: bool = False,
        **selection: "Unpack[Selection]",
    ) -> Rows[Waits]:
        """How many waits ended in a range of days, and how long they were.

        The arguments are as for `usage`, and `by` also takes `size`. With `from_eligible`, a wait
        leaves out the time in which it was blocked, as by a dependency.
        """
        from accounting.queries.selection import checked_scope, checked_top
        from accounting.queries.waits import waits

        scope = checked_scope(selection, by, sizes=True)
        return self._ask(partial(waits, from_eligible=from_eligible), scope, checked_top(top))

    def now(
        self,
        *,
        at: datetime | None = None,
        resource: "Names" = None,
        limit: int | None = 50,
        offset: int = 0,
        **owners: "Unpack[Owners]",
    ) -> Snapshot:
        """What is running and pending, or was `at` a time. `limit` and `offset` page the list."""
        from accounting.queries.now import snapshot
        from accounting.queries.selection import checked_owners, resource_names

        if offset < 0 or (limit or 0) < 0:
            raise ValueError(f"{argument('limit')} and {argument('offset')} must not be negative")
        page = slice(offset, None if limit is None else offset + limit)
        return self._ask(
            snapshot, checked_owners(owners), resource_names(resource), self._past(at), page
        )

    def export(
        self,
        table: str,
        out: str | os.PathLike[str],
        *,
        format: str | None = None,
        **selection: "Unpack[Selection]",
    ) -> ExportSummary:
        """Write `allocations`, `capacity` or a daily table to the file `out`.

        `format` is `csv`, `jsonl` or `parquet`, and by default follows the file's suffix.
        """
        from accounting.queries.export import export
        from accounting.queries.selection import checked_scope

        return self._ask(export, table, os.fspath(out), format, checked_scope(selection))

    def budgets(
        self,
        *,
        unit: str | None = None,
        project: str | None = None,
        username: str | None = None,
        to_day: date | str | None = None,
        current: bool = False,
    ) -> tuple[BudgetStatus, ...]:
        """How much of each budget is used, counted afresh up to now or to the end of `to_day`.

        `project` and `username` keep only the budgets that name them, and `unit` those of a unit
        and of all under it. `current` leaves out those that have ended or not begun.
        """
        from accounting.billing.budgets.listing import listed
        from accounting.billing.budgets.payers import ANY, Payer

        wanted = Payer(
            unit=_checked_name(unit, "unit") or ANY,
            project=_checked_name(project, "project") or ANY,
            username=_checked_name(username, "username") or ANY,
        )
        return self._ask(listed, wanted, _day(to_day), current)

    def budget_guard(self, *, max_age: float = 300, timeout: float = 60) -> "BudgetGuard":
        """A guard whose `check` is cheap enough to ask before each admission. Keep it.

        It answers from a count that is at most `max_age` seconds old, and recounts in a thread. A
        count on PostgreSQL is given up after `timeout` seconds.
        """
        from accounting.billing.budgets.guard import BudgetGuard
        from accounting.billing.budgets.recounter import Recounter

        recounter = Recounter(self._database, self._clock, max_age, timeout)
        self._recounters.add(recounter)
        return BudgetGuard(recounter)

    def metrics(self) -> str:
        """The present state and the current budgets, in the text format of Prometheus."""
        from accounting.billing.budgets.gauges import AllGauges
        from accounting.queries.metrics import as_text

        return as_text(self._ask(AllGauges().read))

    def collector(self) -> Any:
        """A collector of `metrics`, to register with a `prometheus_client` registry.

        It counts the budgets at most every five minutes, and all else at each scrape.
        """
        from accounting.billing.budgets.gauges import AllGauges, budget_gauges
        from accounting.queries.metrics import Collector

        database_of(self._destination)  # With a server, fail now and not at each scrape.
        return Collector(partial(self._ask, AllGauges().read), others=budget_gauges())

    def report(
        self, *, rates: str | os.PathLike[str] | None = None, **selection: "Unpack[Selection]"
    ) -> "Report":
        """An HTML report that works offline, by default on the last 12 months with data.

        The selection is as for `usage`. The report displays in a notebook, and has `html` and
        `save(path)`.
        """
        from accounting.billing.rates import Rates
        from accounting.queries.selection import checked_scope
        from accounting.reports.data.overview import overview
        from accounting.reports.page import Report, chart_library

        scope = checked_scope(selection)
        prices = None if rates is None else Rates(os.fspath(rates))
        chart_library()  # If it is not installed, say so before the counting.
        return Report(self._ask(overview, scope, prices))

    def timeline(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        last: int | None = None,
        task: str | None = None,
        lanes: Literal["node", "user", "pool"] | None = None,
        **owners: "Unpack[Owners]",
    ) -> "Timeline":
        """A timeline of the `last` allocations to begin between `since` and `until`.

        With `task`, it has only that task and its descendants. It displays and saves as a report
        does, and `save("x.json")` and `trace()` give Chrome trace events.
        """
        from accounting.queries.selection import checked_owners
        from accounting.queries.timeline import timeline_data
        from accounting.reports.timeline import Timeline

        start, end = instant(since, argument("since")), instant(until, argument("until"))
        task = _checked_name(task, "task")
        data = self._ask(timeline_data, checked_owners(owners), start, end, last, task)
        return Timeline(data, lanes)

    def why(self, id: str, *, at: datetime | None = None, source: str | None = None) -> Diagnosis:
        """Why a task is pending, or why it waited. It is found as by `show`."""
        from accounting.why.wait import why

        source = _checked_name(source, "source")
        return self._ask(why, checked_text(id, "the id"), source, self._past(at))

    def verify(
        self,
        *,
        from_day: date | str | None = None,
        to_day: date | str | None = None,
        limit: int = 20,
        changed: bool = False,
    ) -> Verification:
        """Recount the days by a second route, compare, and look for records that seem wrong.

        The charges of closed months are worked out again too. All findings are counted, and the
        first `limit` of each kind are listed. With `changed`, it checks what has changed since the
        last such call that found no error, and stores a mark for the next.
        """
        from accounting.audit.changed import verify_changes
        from accounting.audit.verify import verify
        from accounting.billing.recheck import charges_are_right

        if limit < 1:
            raise ValueError(f"{argument('limit')} must be 1 or more, not {limit}")
        first, last = _day(from_day), _day(to_day)
        if changed:
            return verify_changes(
                self._database, self._clock, first, last, limit, charges_are_right
            )
        return self._ask(verify, first, last, limit, charges_are_right)

    def explain(self, day: date | str, aggregation_type: str, aggregation_key: str) -> Explanation:
        """The allocations behind one row of `resource_aggregates`."""
        from accounting.audit.explain import explain

        return self._ask(explain, checked_day(day), aggregation_type, aggregation_key)

    def show(self, id: str, *, source: str | None = None) -> tuple[Attempt, ...]:
        """Every attempt of the tasks with this id, name or id prefix, or behind a Ray object."""
        from accounting.queries.show import show

        return self._ask(show, checked_text(id, "the id"), _checked_name(source, "source"))

    def forget(
        self,
        *,
        source: str | None = None,
        ids: Iterable[str] | None = None,
        from_day: date | str | None = None,
        to_day: date | str | None = None,
        dry_run: bool = False,
    ) -> ForgetSummary:
        """Remove the allocations that meet all that is given, and make their days stale.

        Each of `ids` is an allocation's id, or else names one task as it does for `show`. One that
        fits several tasks is refused. The range is of the day on which each allocation began. A
        source alone goes with its capacity too.
        """
        from accounting.audit.forget import forget

        summary = forget(self._database, source, ids, _day(from_day), _day(to_day), dry_run)
        if dry_run or not summary.allocations:
            return summary
        return replace(summary, notes=(*summary.notes, *self._refresh_archive()))

    def erase(self, username: str, *, dry_run: bool = False) -> EraseSummary:
        """Replace a user's name by a pseudonym, in every table and in all that arrives later.

        No total and no charge changes. It cannot be undone.
        """
        from accounting.audit.erase import erase
        from accounting.billing.history import checked_actor

        username = checked_text(username, argument("username"))
        now = read_clock(self._clock)
        summary = erase(self._database, username, dry_run, now, checked_actor(None))
        if dry_run:
            return summary
        return replace(summary, notes=(*summary.notes, *self._refresh_archive()))

    def archive(
        self,
        *,
        before: str,
        to: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        on_progress: OnProgress | None = None,
    ) -> ArchiveSummary:
        """Move the allocations that ended before a month, `YYYY-MM`, into Parquet files.

        No figure changes, and questions that need those allocations read the files. `to` is a
        folder, or a URL such as `s3://bucket/prefix`. The ledger remembers it. `on_progress` is
        told now and then how many allocations have moved, and of how many.
        """
        require_archive_extra()
        from accounting.archive.moving import archive
        from accounting.store.archive.folder import checked_location

        location = None if to is None else checked_location(to)
        now = read_clock(self._clock)
        return archive(self._database, Month.named(before), location, dry_run, now, on_progress)

    def archived(self) -> ArchiveSummary:
        """Where the archive is, and how many allocations it has for each month and source."""
        from accounting.archive.listing import archived

        return self._database.read(archived)

    def unarchive(
        self, month: str, *, source: str | None = None, dry_run: bool = False
    ) -> ArchiveSummary:
        """Bring the allocations that ended in a month back from the archive into the database."""
        require_archive_extra()
        from accounting.archive.restoring import unarchive

        source = _checked_name(source, "source")
        now = read_clock(self._clock)
        return unarchive(self._database, Month.named(month), source, dry_run, now)

    def publish(self, to: str | os.PathLike[str] | None = None) -> PublishSummary:
        """Write the daily tables beside the archive, where `Fleet` reads them with no database.

        Only the months that have changed are written. `to` is as for `archive`.
        """
        require_archive_extra()
        from accounting.archive.publishing import publish
        from accounting.store.archive.folder import checked_location
        from accounting.store.archive.run import ArchiveRun

        run = ArchiveRun.begin(self._database, None if to is None else checked_location(to))
        return publish(run, read_clock(self._clock))

    def expire(self, *, before: str, dry_run: bool = False) -> ArchiveSummary:
        """Drop for good the allocations that ended before a month, `YYYY-MM`, archived or not.

        The daily tables, percentiles and charges stay, and can never change again. It raises
        `LedgerError` unless those days are rolled up, and any bills for them are complete.
        """
        from accounting.archive.expiring import expire

        return expire(self._database, Month.named(before), dry_run, read_clock(self._clock))

    def retire(self, source: str) -> None:
        """Stop the alerts about a source that has been shut down. Its history stays.

        `metrics` leaves it out, and `verify` does not list its silence. It is in use again as soon
        as it has a heartbeat, an event or an imported record with a later time.
        """
        from accounting.audit.retire import retire

        now = read_clock(self._clock)
        self._database.write(partial(retire, checked_text(source, "source"), now))

    def asgi_app(
        self,
        *,
        open_queue: bool = False,
        rates: str | os.PathLike[str] | None = None,
        user_header: str | None = None,
        trusted_proxy: "Names" = None,
        admin: "Names" = None,
        admin_token: str | None = None,
    ) -> Any:
        """The ASGI application of `accounting serve`, whose options these are.

        `admin_token` is a secret that signs an administrator in to this application alone.
        """
        from accounting.billing.rates import Rates
        from accounting.server import require_extra

        require_extra()
        from accounting.server.app import checked_sign_on, new_app
        from accounting.server.site import Site

        site = Site(
            database=self._database,
            clock=self._clock,
            open_queue=open_queue,
            rates=None if rates is None else Rates(os.fspath(rates)),
            single_sign_on=checked_sign_on(user_header, trusted_proxy, admin),
            admin_token=_checked_name(admin_token, "admin_token"),
        )
        return new_app(site)

    def add_token(
        self,
        name: str,
        *,
        record: str | None = None,
        username: str | None = None,
        admin: bool = False,
        expires: datetime | timedelta | None = None,
    ) -> str:
        """A new token for the server. It cannot be shown again, since only its hash is stored.

        It may `record` into one source, or read what `username` may see, or as `admin` do both for
        all. `expires` is a time, or how long from now.
        """
        from accounting.access import tokens

        if [record is not None, username is not None, bool(admin)].count(True) != 1:
            scopes = ", ".join((argument("record"), argument("username"), argument("admin")))
            raise ValueError(f"a token has one scope. Give exactly one of: {scopes}")
        now = read_clock(self._clock)
        request = tokens.TokenRequest(
            name=checked_text(name, "the name"),
            source=_checked_name(record, "record"),
            username=_checked_name(username, "username"),
            expires=tokens.checked_expiry(expires, now),
        )
        secret = tokens.new_secret()
        self._database.write(partial(tokens.add, request, secret, now))
        return secret

    def tokens(self) -> tuple[Token, ...]:
        """The server's tokens, the oldest first, with those that have expired or are revoked."""
        from accounting.access import tokens

        return self._ask(tokens.listed)

    def revoke_token(self, name: str) -> None:
        """End the token of this name. Every server refuses it from its next request on."""
        from accounting.access import tokens

        now = read_clock(self._clock)
        self._database.write(partial(tokens.revoke, checked_text(name, "the name"), now))

    def close(self) -> None:
        """Close the guards and the recorders that have threads, then the ledger's connections."""
        with ExitStack() as closing:
            closing.callback(self._destination.close)
            for recorder in list(self._recorders):
                closing.push(recorder)
            for recounter in list(self._recounters):
                closing.callback(recounter.close)

    def _ask(self, query: Callable[..., T], *arguments: object) -> T:
        """Run a query on one snapshot. The time and the transaction follow its `arguments`."""
        return self._database.read(lambda tx: query(*arguments, read_clock(self._clock), tx))

    def _refresh_archive(self) -> list[str]:
        from accounting.archive.upkeep import refresh_files

        return refresh_files(self._database, read_clock(self._clock))

    def _past(self, at: datetime | None) -> int | None:
        """Check a moment that a question is about. `None` stays `None`."""
        moment = instant(at, argument("at"))
        if at is not None and not (moment and moment <= read_clock(self._clock)):
            raise ValueError(f"{at} is in the future, or before 1971")
        return moment

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[Target], Self], tuple[Target]]:
        """Pickle the way to the ledger, with any password or token, and none of its state."""
        if not isinstance(self._destination, Database):
            server = self._destination
            return partial(type(self), token=server.token, clock=self._clock), (server.name,)
        target = self._database.portable_target()
        return partial(type(self), schema=self._database.schema, clock=self._clock), (target,)

    def __copy__(self) -> Self:
        """A copy that shares this ledger's connections, and so needs no way to reach it anew."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __repr__(self) -> str:
        return f"<Ledger {self._destination.name}>"


def _destination_at(db: Target, schema: str | None, token: str | None) -> Destination:
    """The database or the server that `db` names."""
    if not is_server_url(db):
        if token is not None:
            raise ValueError("a token is for a server, whose URL begins with https:// or http://")
        return Database(db, schema)
    from accounting.recording.remote.server import Server

    server = Server(db, token)
    if schema is not None:
        raise only_records(server)
    return server


def _log_rejection(row: Rejection) -> None:
    _log.warning("%s, line %d: %s", row.file, row.line, row.reason)


def _day(day: date | str | None) -> date | None:
    return None if day is None else checked_day(day)


def _checked_name(name: str | None, keyword: str) -> str | None:
    return None if name is None else checked_text(name, argument(keyword))
