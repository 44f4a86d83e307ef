"""One sweep of a server, as an input of the loader: list the runs to visit, then visit each."""

import time
from collections.abc import Iterator

from accounting.collectors.flyte.background import BackgroundLoop
from accounting.collectors.flyte.checkpoints import Checkpoints, Domain, Remainder, Run
from accounting.collectors.flyte.listing import list_runs
from accounting.collectors.flyte.options import Settings
from accounting.collectors.flyte.server import CallError, OutageError, Server
from accounting.collectors.flyte.visit import Failure, Fetched, Left, Progress, Visit
from accounting.errors import LedgerError, NotFoundError
from accounting.importers.formats.flyte.reader import ActionReader
from accounting.importers.inputs import OnProgress
from accounting.importers.items import Context, Item, Note, Rejected, SourceInfo, UnreadableError
from accounting.model.times import HOUR
from accounting.store.engine.database import Database

_CHECKPOINT_SECONDS = 5
_NO_LINE = 0
_OUTLIVED = "Actions that are still open, and so billed, although their run has ended: {}."


async def chosen_domains(server: Server, settings: Settings) -> list[Domain]:
    """The domains to sweep. A name that the server does not have is refused."""
    try:
        domains = await server.domains()
    except (CallError, OutageError) as error:
        raise LedgerError(f"cannot list the projects of {server.url}: {error}.") from None
    if settings.projects:
        _refuse_unknown(server, "project", settings.projects, {each.project for each in domains})
        domains = [domain for domain in domains if domain.project in settings.projects]
    if settings.domains:
        _refuse_unknown(server, "domain", settings.domains, {domain.name for domain in domains})
        domains = [domain for domain in domains if domain.name in settings.domains]
    return domains


def _refuse_unknown(server: Server, kind: str, wanted: frozenset[str], known: set[str]) -> None:
    if unknown := wanted - known:
        some_known = ", ".join(sorted(known)[:20]) or "none"
        raise NotFoundError(
            f"{server.url} has no {kind} {min(unknown)!r}. Its {kind}s include: {some_known}."
        )


class Sweep:
    """An `Input` that is a Flyte server."""

    format_name = "flyte"
    options_taken: frozenset[str] = frozenset()

    def __init__(
        self,
        database: Database,
        loop: BackgroundLoop,
        server: Server,
        domains: list[Domain],
        settings: Settings,
    ) -> None:
        self.name = server.url
        self._loop = loop
        self._server = server
        self._domains = domains
        self._settings = settings
        self._checkpoints = Checkpoints(database, settings.source, f"{server.url} {server.org}")
        self._unsaved: dict[Run, Remainder | None] = {}
        self._runs_to_visit = 0
        self._runs_visited = 0

    def read(self, context: Context) -> Iterator[Item]:
        if not self._domains:
            yield Note("The server shows no project, so nothing was fetched.")
        reader = ActionReader(context.options.time_parser([]))
        try:
            yield from self._list_runs()
            yield from self._visit_runs(reader, context)
        except OutageError as error:
            raise UnreadableError(f"the server has stopped answering: {error}") from None

    def report_progress(self, on_progress: OnProgress) -> None:
        on_progress(self._runs_visited, self._runs_to_visit)

    def damage(self) -> str | None:
        return None

    def _list_runs(self) -> Iterator[Item]:
        """Fix the list of runs in the ledger. One that begins later is left to the next sweep."""
        listings = (
            list_runs(
                self._server, domain, self._checkpoints.coverage(domain), self._settings.since
            )
            for domain in self._domains
        )
        for listed in filter(None, self._loop.merged(listings, self._settings.concurrency)):
            self._checkpoints.add_runs(listed.domain, listed.changed_since)
            if listed.coverage:
                self._checkpoints.set_coverage(listed.domain, listed.coverage)
            if listed.failure:
                yield Rejected(_NO_LINE, listed.failure, "")
        self._runs_to_visit = self._checkpoints.count_runs(self._domains)

    def _visit_runs(self, reader: ActionReader, context: Context) -> Iterator[Item]:
        """Yield the actions of the listed runs, with a checkpoint every few seconds."""
        visits = (
            Visit(self._server, run, remainder).steps()
            for domain in self._domains
            for run, remainder in self._checkpoints.runs(domain)
        )
        saved_at = time.monotonic()
        for step in self._loop.merged(visits, self._settings.concurrency):
            match step:
                case Fetched():
                    yield from _items_of(step, reader, context)
                case Failure():
                    yield Rejected(_NO_LINE, step.reason, "")
                case Progress():
                    self._unsaved[step.run] = step.remainder
                case Left():
                    self._runs_visited += 1
                    if step.outlived:
                        yield Note(_OUTLIVED, step.outlived)
            if self._unsaved and time.monotonic() - saved_at >= _CHECKPOINT_SECONDS:
                yield from self._checkpoint(reader, context)
                saved_at = time.monotonic()
        yield from self._checkpoint(reader, context)
        if self._settings.on_progress:
            self.report_progress(self._settings.on_progress)

    def _checkpoint(self, reader: ActionReader, context: Context) -> Iterator[Item]:
        """Commit all that has been yielded, and only then the progress that covers it."""
        yield from reader.withdraw_cache_hits(context)
        # To give an answer that includes what was just yielded, the loader must commit that first.
        context.recall(["flyte checkpoint"])
        if self._unsaved:
            self._checkpoints.save(self._unsaved)
            self._unsaved = {}


def _items_of(fetched: Fetched, reader: ActionReader, context: Context) -> Iterator[Item]:
    """The items of some actions. One that is at fault is rejected whole, as in a file."""
    # The loader refuses events that are over a day after the sweep began. They would be lost.
    if not context.is_plausible(fetched.as_of + HOUR):
        raise UnreadableError("the sweep has taken 23 hours. Run it again, and it goes on")
    yield SourceInfo(source=None, as_of=fetched.as_of)
    for row in fetched.rows:
        try:
            yield from list(reader.read(_NO_LINE, row, fetched.user_of_run or None))
        except ValueError as error:
            action = f"{fetched.run}/{row['id']['name'].text()}"
            yield Rejected(_NO_LINE, f"{error}, in {action}", "")
