"""A thread that lists one kind of object, and then watches it for as long as the collector runs.

It works in rounds of a few seconds. A round asks for the server's present version, and watches
until the server ends the watch. If the watch reached that version, or had long gone quiet, every
change before the round's start has been read. That is how a watch is *known good*, also on a quiet
cluster and where the server sends no bookmarks.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from http import HTTPStatus
from typing import NamedTuple

from accounting.collectors.kubernetes.api import ApiError, Event, Resource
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
_LONGEST_PAUSE_SECONDS = 8  # It must be well below the 75 s of history that a busy server keeps.
_LIVE = 3 * ROUND_SECONDS * SECOND  # A watch that has not been known good for longer is behind.


class Shared(NamedTuple):
    """What all the watchers of one collector have in common."""

    backlog: Backlog
    journal: Journal
    clock: Clock
    stopping: threading.Event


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
        self._listed_at = 0  # The moment that the last list showed.
        self._unreported_list = False  # That list awaits the events that came while it was read.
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
                stopping.wait(min(2**failures / 4, _LONGEST_PAUSE_SECONDS))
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
            self._shared.journal.warn(f"Trying again, as it {message}", about=self._kind.plural)

    def _round(self) -> None:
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
        if self._position is None:
            self._position = present = self._list()
            self._report_list()
            self._report_position()
        elif self._is_current and time.monotonic() >= self._list_is_due:
            present = self._list()  # The watch goes on from where it was, and so misses nothing.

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
                f"The {self._kind.plural} that came and went after "
                f"{written(self._position.good_until)} are not counted, and those that went end "
                f"then: {reason}.",
                about=f"gap in {self._kind.plural} {self._position.good_until}",
            )
        self._position = None
        self._is_current = self._unreported_list = False

    # Listing

    def _list(self) -> Position:
        """Read all the objects, and return the position that the list shows."""
        at, version = self._this_second(), 0
        self._reader.begin_list()
        for page in self._resource.pages():
            version = page.version
            sighting = Sighting(as_of=at, read_at=self._now(), since=at, is_watched=True)
            for api_object in page.objects:
                self._read(self._reader.listed, api_object, sighting, MAX_LISTED)
            if self._shared.stopping.is_set():
                raise ApiError("the collector is stopping")
        for parsed in self._reader.end_list(at):
            self._shared.backlog.put(parsed)
        self._listed_at, self._unreported_list = at, True
        self._list_is_due = time.monotonic() + LIST_SECONDS
        self.is_under_way = True
        return Position(version, good_until=at)

    def _report_list(self) -> None:
        if self._unreported_list and self._has_allocations:
            self._shared.backlog.put(Listed(self._kind, self._listed_at))
        self._unreported_list = False

    def _report_position(self) -> None:
        if self._position is not None and self._has_allocations:
            self._shared.backlog.put(Reached(self._kind, self._position))

    # Watching

    def _watch(self, start: Position, present: Position) -> None:
        """Read one watch to its end, and move the position along."""
        seconds = ROUND_SECONDS if self._has_allocations else LOOKUP_ROUND_SECONDS
        position, quiet_since = start, time.monotonic()
        events = self._resource.events(start.version, seconds)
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
        limit: int | None = None,
    ) -> None:
        """Hand on what `read` makes of an object, or else its rejection."""
        try:
            results = list(read(api_object, sighting))
        except ValueError as error:
            metadata = api_object["metadata"]
            name = "/".join(filter(None, (metadata["namespace"].text(), metadata["name"].text())))
            results = [Rejected(0, f"{error}, in the {self._kind.name} {name}")]
        for parsed in results:
            self._shared.backlog.put(parsed, limit)

    def _now(self) -> int:
        return read_clock(self._shared.clock)

    def _this_second(self) -> int:
        """The present, cut to a whole second as Kubernetes' own times are."""
        now = self._now()
        return now - now % SECOND
