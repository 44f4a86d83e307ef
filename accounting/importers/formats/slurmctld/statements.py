"""Stating a job of the controller's by sacct's rules, and ranking it below sacct's own row."""

from msgspec.structs import replace

from accounting.fileio.problems import UnreadCells
from accounting.importers.formats.sacct import allocations
from accounting.importers.formats.sacct.bounds import ExportBounds
from accounting.importers.formats.sacct.jobs import Job
from accounting.importers.items import Context, Item, Stated

# The `detail` of a job that has ended. The log has only its request, and a listing has what it
# held. A row of sacct's gets one for each of six optional columns, and so beats both.
LOGGED = 0
LISTED = 1

NEVER_RAN = "None assigned"  # As `Job.nodes`, it says that the job's start time is no start.

_NO_WINDOW = ExportBounds()  # Neither output cuts jobs off, as `sacct --truncate` does.
_A_YEAR = 365 * 24 * 60  # The backfill scheduler writes these minutes into a job with no limit.
_NO_LIMITS = tuple(map(str, (_A_YEAR, 2**32 - 2, 2**32 - 1)))


def items_of(job: Job, context: Context, unread: UnreadCells, **fields: object) -> list[Item]:
    """The items that sacct's reader gives for the job, with these fields of each `Statement` set.

    Raises `ValueError` to reject the job. A bad time limit is only added to `unread`.
    """
    if job.time_limit in _NO_LIMITS:
        job = replace(job, time_limit="")
    return [
        Stated(item.line, replace(item.statement, **fields)) if type(item) is Stated else item
        for item in allocations.items_of(job, _NO_WINDOW, context, unread)
    ]
