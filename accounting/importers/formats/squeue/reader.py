"""The two passes over a file of listings. The first is needed as a listing's time comes last."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from accounting.fileio.json_node import Node, each_object
from accounting.fileio.problems import Note, Rejected, UnreadableError, UnreadCells
from accounting.importers.formats.sacct.revoked import PendingJobs
from accounting.importers.formats.slurmctld.resizes import Resize, Resizes, Run
from accounting.importers.formats.squeue import allocations
from accounting.importers.formats.squeue.listings import Listing, Listings
from accounting.importers.formats.squeue.timelines import timeline_of
from accounting.importers.formats.squeue.values import state_of
from accounting.importers.items import CompleteListing, Context, IdScheme, Item, SourceInfo, Stated
from accounting.wording import option

_UNIX_TIMES = IdScheme(zone="", has_submits=True)
_MAX_ERRORS = 5


class _ListedJob(NamedTuple):
    """The items of one job, and the source that they belong under."""

    source: SourceInfo
    items: list[Item]


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """Yield the items of the file's jobs, each under the job's cluster as its source."""
    listings = Listings(context)
    resizes = _survey(lines, listings)
    source = SourceInfo(None, None, _UNIX_TIMES)
    pending = PendingJobs(context)
    unread = UnreadCells()
    has_jobs = False
    for job in _jobs(lines, listings, context, unread):
        has_jobs = True
        if isinstance(job, Rejected):
            yield job
            continue
        if job.source != source:
            source = job.source
            yield source
            if source.source in resizes:
                yield from resizes[source.source].settle(source, context)
        yield from job.items
        for item in job.items:
            if type(item) is Stated and _may_be_revoked(item):
                pending.add(source, item.statement.allocation_id)
        if pending.is_full:
            yield from pending.drop_revoked(source)
    yield from pending.drop_revoked(source)
    yield from unread.notes()
    yield from _notes_on(listings.all, has_jobs, context)
    for listing in listings.all:
        if listing.is_complete:
            for cluster in listing.clusters:
                yield SourceInfo(cluster, listing.as_of, _UNIX_TIMES)
                yield CompleteListing(allocations.ALL_JOBS)


def _survey(lines: Iterable[str], listings: Listings) -> dict[str | None, Resizes]:
    """Make the first pass, which fills in the `listings`, and return each cluster's resizes.

    Faults are left for the second pass to report.
    """
    resizes: defaultdict[str | None, Resizes] = defaultdict(Resizes)

    def look_at(line: int, job: Node) -> list[None]:
        if _is_reply(job):
            listings.add_without_jobs(job.value)
            return []
        timeline = timeline_of(job, state_of(job))
        user = job["user_id"].text() or job["user_name"].text()
        listings.current.include(user, timeline.last_event, is_open=timeline.end is None)
        if timeline.resize and timeline.submit:
            run = Run(allocations.task_id_of(job), timeline.submit)
            resizes[_cluster_of(job)].add(Resize(run, timeline.resize, line))
        return []

    with suppress(UnreadableError):
        for _rejected in each_object(lines, look_at, listings.begin):
            pass
    listings.rewind()
    return resizes


def _jobs(
    lines: Iterable[str], listings: Listings, context: Context, unread: UnreadCells
) -> Iterator[_ListedJob | Rejected]:
    """Make the second pass. Raises `UnreadableError` for sacct's JSON."""

    def read_job(line: int, job: Node) -> list[_ListedJob]:
        listing = listings.current
        try:
            if _is_reply(job):
                return []
            if job["time"] and not job["job_state"]:
                raise UnreadableError(
                    f"line {line:,}: this is sacct's JSON. Pass {option('format', 'sacct')}"
                )
            cluster = _cluster_of(job)
            as_of = context.options.as_of or listing.as_of or 0
            items = allocations.items_of(line, job, as_of, context, unread)
        except ValueError:
            listing.lacks_jobs = True
            raise
        listing.clusters.add(cluster)
        listing.lacks_jobs |= "..." in job["array_task_string"].text()
        return [_ListedJob(SourceInfo(cluster, listing.as_of, _UNIX_TIMES), items)]

    return each_object(lines, read_job, listings.begin)


def _is_reply(found: Node) -> bool:
    """Whether an object is no job, but a reply that has no list of jobs."""
    return found["job_id"].value is None and bool(found["errors"] or found["meta"])


def _cluster_of(job: Node) -> str | None:
    return job["cluster"].text().strip() or None


def _may_be_revoked(item: Stated) -> bool:
    """Whether it may be a federated job's copy. Arrays are never sent to other clusters."""
    statement = item.statement
    return not (statement.granted or statement.ended or statement.description.parent_id)


def _notes_on(listings: list[Listing], has_jobs: bool, context: Context) -> Iterator[Note]:
    """What the summary should say of the listings. Raises `UnreadableError` if all are errors."""
    all_errors = (error for listing in listings for error in listing.errors)
    errors = list(dict.fromkeys(all_errors))[:_MAX_ERRORS]
    if errors and not has_jobs:
        raise UnreadableError(f"Slurm gave an error in place of jobs: {'; '.join(errors)}")
    for error in errors:
        yield Note(f"The listing may lack jobs, since it says: {error.replace('{}', '{ }')}")
    is_untimed = any(listing.has_open_jobs and not listing.stated_time for listing in listings)
    if is_untimed and context.options.as_of is None:
        yield Note(
            "The listing does not say when it was made, so its open jobs count only up to its last "
            f"event. Give the time with {option('as_of')}."
        )
