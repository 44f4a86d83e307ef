"""A job as sacct reports it, whichever way it was printed."""

from typing import final

from msgspec import Struct

from accounting.importers.formats.sacct.tres import OlderColumns


@final
class UsageCells(Struct, frozen=True, gc=False, kw_only=True):
    """What a job or a step used, as the text output spells it. Absent text is empty."""

    id: str = ""  # Tells a step from the others of its job.
    total_cpu: str = ""
    user_cpu: str = ""
    system_cpu: str = ""
    totals: str = ""  # TRESUsageInTot: a TRES list of sums over the tasks, with memory in bytes.
    max_rss: str = ""
    energy: str = ""


@final
class Job(Struct, frozen=True, gc=False):
    """One row of an export. Times and durations are microseconds, and absent text is empty."""

    line: int
    submit: int | None
    start: int | None
    end: int | None
    elapsed: int | None  # How long it ran, with suspensions taken off.
    suspended: int | None
    text: str = ""  # The row itself, to show if it is rejected.
    id: str = ""  # As the JobID column gives it.
    cluster: str | None = None
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    state: str = ""
    allocated: str = ""  # This and `requested` are TRES lists, such as `cpu=2,mem=4G`.
    requested: str = ""
    nodes: str = ""
    name: str = ""
    reason: str = ""
    # The submit time for the allocation's id. In an hour that the clocks repeat it is always the
    # first reading, so that the id does not depend on which other columns an export has.
    submit_for_id: int | None = None
    older_columns: OlderColumns | None = None  # Given where a row of text has no AllocTRES.
    eligible: int | None = None
    is_ineligible: bool = False  # The export has Eligible, and gives no time there.
    time_limit: str = ""
    usage: UsageCells | None = None  # Given if the export can have any measured use.
    admin_comment: str = ""
    steps: tuple[UsageCells, ...] = ()

    @property
    def last_sign(self) -> int:
        """The job's last sign of life, or 0. For a running job, it is when the export was made."""
        if self.start and not self.end:
            return self.start + (self.elapsed or 0) + (self.suspended or 0)
        return max(self.submit or 0, self.start or 0, self.end or 0)
