"""A thread that lists one kind of object, and then watches it for as long as the collector runs.

It works in rounds of a few seconds. A round asks for the server's present version, and watches
until the server ends the watch. If the watch reached that version, or had long gone quiet, every
change before the round's start has been read. That is how a watch is *known good*, also on a quiet
cluster and where the server sends no bookmarks.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from accounting.collectors.kubernetes.api import ApiError, Event, Page, Resource
from accounting.collectors.kubernetes.backlog import MAX_LISTED, Backlog, Listed, Reached
from accounting.collectors.kubernetes.journal import Journal
from accounting.collectors.kubernetes.kinds import PODS, WORKLOADS, Kind
from accounting.collectors.kubernetes.positions import Position
from accounting.collectors.kubernetes.readers import Reader
from accounting.errors import LedgerError
from accounting.fileio.json_node import Node
from accounting.fileio.problems import Rejected
from accounting.importers.formats.kubernetes.batches import Parsed
from accounting.importers.formats.kubernetes.sightings import Sighting
from accounting.model.times import SECOND, Clock, read_clock, written

ROUND_SECONDS = 5
LOOKUP_ROUND_SECONDS = 60  # Nothing depends on how long a watch of nodes or queues was good.
LIST_SECONDS = 1800  # A list now and then sets right what a wrong snapshot in the source has done.
LOOK_FOR_KUEUE_SECONDS = 10

_QUIET_SECONDS = 2
_PAGING_SECONDS = 10
# A server that has restarted may keep no history from before, so this is how much can be missed.
_LONGEST_PAUSE_SECONDS = 2
_LIVE = 3 * ROUND_SECONDS * SECOND  # A watch that has not been known good for longer is behind.


class Shared(NamedTuple):
    """What all the watchers of one collector have in common."""

    backlog: Backlog
    journal: Journal
    clock: Clock
    stopping: threading.Event


@dataclass
class _List:
    """A list of all objects that is being read, or that awaits the events up to its version."""

    pages: Iterator[Page]
    at: int  # The moment that it shows.
    version: int = 0
    is_read: bool = False


class Watcher:
    """Follows one kind from a `position`, or from a list if there is none.

    It lists only after those in `after` have, since its objects look things up in theirs.
    """

    def __init__(
        self,
        kind: Kind,
        resource: Resource,
        reader: Reader,
        shared: Shared,
        position: Position | None = None,
        after: Sequence["Watcher"] = (),
    ) -> None:
        self.failure: BaseException | None = None  # Why the thread has given up, if it has.
        self.is_under_way = position is not None  # It has listed, or goes on from a position.
        self.absent_at = -1.0  # By `time.monotonic`, when the cluster last lacked the kind.
        self._kind = kind
        self._resource = resource
        self._reader = reader
        self._shared = shared
        self._position = position
        self._after = after
        self._has_allocations = kind in (PODS, WORKLOADS)

        self._has_worked = False  # Until then, a failure is taken for a mistake in the set-up.
        self._is_current = False  # The last round ended with nothing left to read.
        self._has_gap = position is None  # Changes were missed, and no list has made up for that.
        self._list: _List | None = None  # The one that is under way.
        self._listed_at = 0  # The moment that the last list shows.
        self._list_is_due = 0.0  # By `time.monotonic`.
        self._thread = threading.Thread(
            target=copy_context().run,
            args=[self._run],
            name=f"accounting-watch-{kind.plural}",
            daemon=True,
        )

    def start(self) -> None:
        self._thread.start()

    def interrupt(self) -> None:
        """Cut the present watch short. The thread ends if `stopping` is set."""
        self._resource.interrupt()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _run(self) -> None:
        try:
            self._follow()
        except BaseException as error:
            if not self._shared.stopping.is_set():  # Interrupting a read can raise anything.
                self.failure = error
        finally:
            self._resource.close()

    def _follow(self) -> None:
        """Run rounds until the collector stops, with growing pauses while they fail."""
        stopping, failures = self._shared.stopping, 0
        while not stopping.is_set():
            began = time.monotonic()
            try:
                self._round()
            except ApiError as error:
                self._is_current = False
                if stopping.is_set():
                    return
                failures += 1
                self._report(error, failures)
                stopping.wait(min(failures / 2, _LONGEST_PAUSE_SECONDS))
                continue
            if failures > 1:
                self._shared.journal.tell(f"The watch of {self._kind.plural} works again.")
            failures = 0
            stopping.wait(began + 1 - time.monotonic())  # A proxy may end each watch at once.

    def _report(self, error: ApiError, failures: int) -> None:
        """Give up on a first failure. Later, a single one is no news, since watches do drop."""
        message = f"cannot watch {self._kind.plural} at {self._resource.server}: {error}."
        if error.status == HTTPStatus.FORBIDDEN:
            message += " The account needs a ClusterRole that allows `list` and `watch`."
        if not (self._has_worked or error.is_passing):
            raise LedgerError(message) from None
        if failures > 1:
            self._shared.journal.warn(f"{message} Trying again.", about=self._kind.plural)

    def _round(self) -> None:
        """Read some of a list if one is due, and then one watch."""
        looked_at = time.monotonic()
        if not self._resource.is_served():
            self._has_worked, self.absent_at = True, looked_at
            self._shared.stopping.wait(LOOK_FOR_KUEUE_SECONDS)
            return
        self._wait_for_lookups(looked_at if self.absent_at >= 0 else 0)

        now = self._this_second()
        present = Position(self._resource.present_version(), good_until=now)
        if self._position is not None and self._position.version > present.version:
            self._start_over("the cluster is not the one that was watched, or was restored")
        if self._list is None and self._is_list_due():
            self._list = _List(self._resource.pages(), at=now)
            self._listed_at = now
            self._reader.begin_list()
        if self._list is not None:
            self._read_pages(self._list)
        if self._list is not None:
            present = present._replace(version=max(present.version, self._list.version))

        assert self._position is not None  # If there was none, the first page has given one.
        try:
            self._watch(self._position, present)
        except ApiError as error:
            if error.status != HTTPStatus.GONE:
                raise
            self._report_position()
            self._start_over("the API server no longer has the changes since then")
        finally:
            self._report_position()

    def _wait_for_lookups(self, since: float) -> None:
        """Wait until each earlier watcher is under way, or has found its kind absent `since`."""
        for earlier in self._after:
            while not (earlier.is_under_way or earlier.absent_at >= since):
                if self._shared.stopping.wait(0.05):
                    raise ApiError("the collector is stopping")
        self._after = ()

    def _start_over(self, reason: str) -> None:
        """Drop the position, so that a list follows. Warn unless the watch was good until now."""
        if self._position is not None and self._has_allocations and not self._is_live():
            self._shared.journal.warn(
                f"Any {self._kind.plural} that came and went after "
                f"{written(self._position.good_until)} are not counted, and any that went end "
                f"then: {reason}.",
                about=f"gap in {self._kind.plural} {self._position.good_until}",
            )
        self._position = self._list = None
        self._has_gap, self._is_current = True, False

    def _report_position(self) -> None:
        """Say how far the watch has come, as far as that vouches for what the ledger has open.

        It vouches for nothing past a gap, nor past a list's moment, until the list has shown
        which of those allocations are gone.
        """
        position = self._position
        if position is None or self._has_gap or not self._has_allocations:
            return
        if self._list is not None:
            position = position._replace(good_until=min(position.good_until, self._list.at - 1))
        self._shared.backlog.put(Reached(self._kind, position))

    # Listing

    def _is_list_due(self) -> bool:
        return self._has_gap or (self._is_current and time.monotonic() >= self._list_is_due)

    def _read_pages(self, listing: _List) -> None:
        """Read on in a list, until it ends or it is time for the watch."""
        until = time.monotonic() + _PAGING_SECONDS
        while not listing.is_read and not self._must_pause_list(until):
            try:
                page = next(listing.pages, None)
            except ApiError:
                self._list = None  # It begins again.
                raise
            if page is None:
                for parsed in self._reader.end_list(listing.at):
                    self._shared.backlog.put(parsed)
                listing.is_read = self.is_under_way = True
                break
            listing.version, at = page.version, listing.at
            sighting = Sighting(as_of=at, read_at=at, since=at, is_watched=True)
            for api_object in page.objects:
                self._read(self._reader.listed, api_object, sighting)
            if self._position is None or not self._has_allocations:
                self._position = Position(page.version, good_until=at)
        if self._position is not None and self._position.version >= listing.version:
            self._report_list()
            self._report_position()

    def _must_pause_list(self, until: float) -> bool:
        """Whether to watch for a while, so that the position does not expire during a long list.

        Only allocations can take turns like this. Their sightings may be stored in any order.
        """
        if self._shared.stopping.is_set():
            raise ApiError("the collector is stopping")
        if self._position is None or not self._has_allocations:
            return False
        return time.monotonic() >= until or len(self._shared.backlog) >= MAX_LISTED

    def _report_list(self) -> None:
        """Say that a list is complete, if it is. Call it after the events up to its version."""
        if self._list is None or not self._list.is_read:
            return
        if self._has_allocations:
            self._shared.backlog.put(Listed(self._kind, self._list.at))
        self._list, self._has_gap = None, False
        self._list_is_due = time.monotonic() + LIST_SECONDS

    # Watching

    def _watch(self, start: Position, present: Position) -> None:
        """Read one watch to its end, and move the position along."""
        events = self._resource.events(start.version, self._seconds_to_watch())
        position, quiet_since = start, time.monotonic()
        self._has_worked = True
        for event in events:
            if event.type != "BOOKMARK":
                self._read(self._reader.changed, event.api_object, self._sighting(event, start))
            self._position = position = position._replace(version=event.version)
            quiet_since = time.monotonic()
            if self._shared.stopping.is_set():
                return
        went_quiet = time.monotonic() - quiet_since >= _QUIET_SECONDS
        self._is_current = position.version >= present.version or went_quiet
        if self._is_current:
            self._report_list()
            self._position = position._replace(good_until=present.good_until)

    def _seconds_to_watch(self) -> int:
        if not self._has_allocations:
            return LOOKUP_ROUND_SECONDS
        if self._list is not None and not self._list.is_read:
            return 1
        return ROUND_SECONDS

    def _sighting(self, event: Event, start: Position) -> Sighting:
        """The times of an event that is read now, in a watch from `start`."""
        now, is_live = self._now(), self._is_live()
        # It is dated no earlier than the last list, or that list's lack of it would close it.
        not_before = max(start.good_until, self._listed_at)
        return Sighting(
            as_of=not_before,
            read_at=now,
            since=now - now % SECOND if is_live else not_before,
            since_is_exact=is_live,
            not_before=not_before,
            is_watched=True,
            is_gone=event.type == "DELETED",
            is_live=is_live,
        )

    def _is_live(self) -> bool:
        """Whether events are being read as they happen."""
        if self._position is None or not self._is_current:
            return False
        return self._now() - self._position.good_until <= _LIVE

    def _read(
        self,
        read: Callable[[Node, Sighting], Iterable[Parsed]],
        api_object: Node,
        sighting: Sighting,
    ) -> None:
        """Hand on what `read` makes of an object, or else its rejection."""
        try:
            results = list(read(api_object, sighting))
        except ValueError as error:
            metadata = api_object["metadata"]
            name = "/".join(filter(None, (metadata["namespace"].text(), metadata["name"].text())))
            results = [Rejected(0, f"{error}, in the {self._kind.name} {name}")]
        for parsed in results:
            self._shared.backlog.put(parsed)

    def _now(self) -> int:
        return read_clock(self._shared.clock)

    def _this_second(self) -> int:
        """The present, cut to a whole second as Kubernetes' own times are."""
        now = self._now()
        return now - now % SECOND
