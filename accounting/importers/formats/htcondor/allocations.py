"""Turns an ad into allocations: one for each run, and one for a wait that was given up.

A first run has its job's `GlobalJobId` as its id, and a later one adds its start to that. So the
history and the epoch history give one run the same id.
"""

from contextlib import suppress
from typing import NamedTuple

from accounting.importers.formats.htcondor import runs, use
from accounting.importers.formats.htcondor.classad import ClassAd
from accounting.importers.formats.htcondor.earlier_runs import SingleRun, SumOfRuns, sum_id
from accounting.importers.formats.htcondor.runs import Run
from accounting.importers.formats.htcondor.slots import Slots, machines_in, slots_of
from accounting.importers.items import Context, Item, Skipped, Stated, checked_description
from accounting.model.description import MAX_NAME, Description
from accounting.model.measurements import Measurements
from accounting.model.statements import Extra, Statement
from accounting.model.text import MAX_TEXT, checked_text
from accounting.model.times import END_OF_TIME, SECOND

# The `detail` of a statement. An earlier run is given the last one's size, which its own epoch
# corrects. The last run's epoch does not know how its job ended.
_OF_AN_EARLIER_RUN = 0
_OF_AN_EPOCH = 1
_OF_THE_LAST_AD = 2

_ACCESS_POINT_UNIVERSES = (7, 12)  # Scheduler and local.
_DEFAULT_DEFERRAL_PREPARATION = 300 * SECOND
_LONGEST_JOB_ID = MAX_TEXT - 20  # A run's id is longer than its job's.
_CPUS_ASSUMED = Extra(slots_assumed=True)


class JobItems(NamedTuple):
    """What one ad gives. `EarlierRuns` must be given the last two."""

    items: list[Item]
    single_run: SingleRun | None = None
    sum_of_runs: SumOfRuns | None = None


class _Eligibility(NamedTuple):
    eligible: int | None = None
    blocked_by: str | None = None


def of_ad(ad: ClassAd, context: Context) -> JobItems:
    """The allocations of an ad, after any notes about them. Raises `ValueError` to reject it."""
    is_epoch = ad.has("EpochWriteDate") or ad.has("EpochAdType")
    if skipped := _why_skipped(ad, is_epoch=is_epoch):
        return JobItems([skipped])
    if not ad.text("GlobalJobId"):
        raise ValueError("it has no GlobalJobId. Export all attributes, with -long or -json")
    job = _Job(ad, checked_text(ad.text("GlobalJobId"), "GlobalJobId", _LONGEST_JOB_ID), context)
    return job.items_of_epoch() if is_epoch else job.items_of_last_ad()


def _why_skipped(ad: ClassAd, *, is_epoch: bool) -> Skipped | None:
    if is_epoch:
        kind = ad.text("EpochAdType").upper()
        # `condor_history` may print these without their type, but they are no whole ads of jobs.
        if kind not in ("", "EPOCH") or not (kind or ad.has("JobStatus")):
            return Skipped("ads of the epoch history that are not about the end of a run")
    elif not ad.has("JobStatus"):
        raise ValueError("it has no JobStatus. Export all attributes, with -long or -json")
    elif ad.number("JobStatus") not in (runs.COMPLETED, runs.REMOVED):
        return Skipped("jobs that have not left the queue")
    if ad.number("JobUniverse") in _ACCESS_POINT_UNIVERSES:
        return Skipped("jobs of the scheduler and local universes, which hold no slot")
    if ad.text("RoutedToJobId"):
        return Skipped("jobs that the job router ran as other jobs", is_counted_elsewhere=True)
    return None


class _Job:
    """One ad, while its items are being gathered."""

    def __init__(self, ad: ClassAd, job_id: str, context: Context) -> None:
        self._ad = ad
        self._id = job_id
        self._context = context
        self._items: list[Item] = []

    def items_of_epoch(self) -> JobItems:
        ad, items = self._ad, self._items
        run = runs.run_of_epoch(ad)
        slots = slots_of(ad, items, were_held=True)
        # Here the attributes that are called `Last` are those of the run before.
        description = self._description(slots, ad.text("RemotePool"), ad.text("RemoteHost"))
        used = use.of_last_run(ad, slots, items, is_epoch=True)
        stated = self._stated(self._id_of(run), run, slots, description, used, _OF_AN_EPOCH)
        return JobItems([*items, stated], single_run=SingleRun(self._id, stated.statement))

    def items_of_last_ad(self) -> JobItems:
        ad, items = self._ad, self._items
        life = runs.life_of(ad, items)
        if life.abandoned:
            items.append(self._abandoned_wait(life.abandoned))
        if life.last is None or life.last.start is None:
            return JobItems(items)

        slots = slots_of(ad, items, were_held=True)
        pool = ad.text("LastRemotePool")
        description = self._description(slots, pool, ad.text("LastRemoteHost"))
        used = use.of_last_run(ad, slots, items, is_epoch=False)
        last_id = self._id_of(life.last)
        items.append(self._stated(last_id, life.last, slots, description, used, _OF_THE_LAST_AD))
        if life.earlier is None:
            return JobItems(items)

        is_one_run = life.earlier_count == 1
        earlier = self._stated(
            self._id if is_one_run else sum_id(self._id),
            life.earlier,
            slots,
            self._description(slots, pool, slot_name=None),
            use.of_earlier_runs(ad, slots, items),
            _OF_AN_EARLIER_RUN,
        )
        if is_one_run:
            return JobItems([*items, earlier])
        sum_of_runs = SumOfRuns(self._id, earlier, life.earlier_count, until=life.last.start)
        return JobItems(items, sum_of_runs=sum_of_runs)

    def _abandoned_wait(self, wait: Run) -> Stated:
        slots = slots_of(self._ad, self._items, were_held=False)
        allocation_id = self._id if wait.is_first else f"{self._id}/removed"
        description = self._description(slots, remote_pool="", slot_name=None)
        return self._stated(allocation_id, wait, slots, description, None, _OF_THE_LAST_AD)

    def _id_of(self, run: Run) -> str:
        if run.is_first or run.start is None:
            return self._id
        return f"{self._id}/{run.start // SECOND}"

    def _stated(
        self,
        allocation_id: str,
        run: Run,
        slots: Slots,
        description: Description,
        used: Measurements | None,
        detail: int,
    ) -> Stated:
        # The loader checks this too, but would keep the rest of the ad.
        last_time = max(run.request or 0, run.start or 0, run.end or 0)
        if last_time >= END_OF_TIME or not self._context.is_plausible(last_time):
            raise ValueError("its times reach into the future")
        eligibility = _eligibility(self._ad, run)
        statement = Statement(
            allocation_id=allocation_id,
            description=description,
            request=run.request,
            grant=run.start,
            start=run.start,
            end=run.end,
            granted=run.start is not None,
            ended=True,
            outcome=run.outcome,
            detail=detail,
            suspended=run.suspended,
            slots_are_cpus=True,
            extra=_CPUS_ASSUMED if slots.cpus_assumed else None,
            used=used,
            eligible=eligibility.eligible,
            blocked_by=eligibility.blocked_by,
        )
        return Stated(self._ad.line, statement)

    def _description(self, slots: Slots, remote_pool: str, slot_name: str | None) -> Description:
        """`slot_name` is that of the run's first slot, or `None` if the ad is about another run."""
        ad = self._ad
        machines = []
        if slot_name is not None:
            # A parallel job's first slot alone would pass for all of them.
            machines = machines_in(slot_name if slots.number == 1 else ad.text("AllRemoteHosts"))
        resources = dict(slots.resources)
        if machines or slots.number == 1:
            resources["node"] = len(machines) or 1
        is_grid_job = ad.number("JobUniverse") == use.GRID_UNIVERSE
        user = ad.text("Owner") or ad.text("User").partition("@")[0]
        return checked_description(
            resources,
            username=user,
            resource_pool=remote_pool or ("grid" if is_grid_job else "default"),
            project=_project(ad, user),
            task_id=_task_id(ad),
            parent_id=_parent_id(ad),
            name=_name(ad),
            nodes=machines or None,
        )


def _task_id(ad: ClassAd) -> str | None:
    cluster, process = ad.amount("ClusterId"), ad.amount("ProcId")
    return None if cluster is None or process is None else f"{cluster}.{process}"


def _parent_id(ad: ClassAd) -> str | None:
    """The job of the DAGMan that submitted it, or else its cluster, unless it is alone in that."""
    if dagman := ad.amount("DAGManJobId"):
        return f"{dagman}.0"
    cluster = ad.amount("ClusterId")
    if cluster is None or (ad.amount("TotalSubmitProcs") == 1 and not ad.amount("ProcId")):
        return None
    return str(cluster)


def _name(ad: ClassAd) -> str:
    executable = ad.text("Cmd").replace("\\", "/").rpartition("/")[2]
    return (ad.text("DAGNodeName") or ad.text("JobBatchName") or executable)[:MAX_NAME]


def _project(ad: ClassAd, user: str) -> str:
    return ad.text("AcctGroup") or _group_in_submitter(ad, user) or ad.text("ProjectName")


def _group_in_submitter(ad: ClassAd, owner: str) -> str:
    """The group in `AccountingGroup`, which is a group, a dot and a user, or only one of them."""
    submitter = ad.text("AccountingGroup")
    user = ad.text("AcctGroupUser") or owner
    if submitter == user:
        return ""
    if submitter.endswith(f".{user}"):  # The user's own name may have a dot.
        return submitter.removesuffix(f".{user}")
    return submitter.rpartition(".")[0] or submitter


def _eligibility(ad: ClassAd, run: Run) -> _Eligibility:
    """What blocked a wait. A hold that was lifted leaves no time in the ad, and is left out."""
    if run.request is None:
        return _Eligibility()
    with suppress(ValueError):  # Such as a deferral to `time() + 60`, which cannot be told now.
        if run.start is None and ad.number("LastJobStatus") == runs.HELD:
            return _Eligibility(blocked_by="hold")
        if deferred_to := ad.time("DeferralTime"):
            # It is matched this long before, and then waits in its slot.
            preparation = ad.duration("DeferralPrepTime")
            if preparation is None:
                preparation = _DEFAULT_DEFERRAL_PREPARATION
            eligible = min(deferred_to - preparation, run.start or END_OF_TIME)
            if eligible > run.request:
                return _Eligibility(eligible, "delay")
    return _Eligibility()
