"""Following a KAI log's cycles and attempts, and giving each message to its job.

Any line may be missing, since logs are cut, trimmed and quoted. So a cycle or an attempt ends at
the first sign of the next one, and a line that closes an attempt can also open it.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from accounting.why.kai import messages, solver, values
from accounting.why.kai.evidence import JobCycle, JobDetails, LoggedAttempt, LoggedJob
from accounting.why.kai.log_records import LogRecord
from accounting.why.kai.messages import ACTIONS, FORMS_BY_PREFIX, PREFIX_LENGTH
from accounting.why.kai.solver import OpenAttempt
from accounting.why.kai.strays import Stray, Strays
from accounting.why.kai.summaries import Summaries

_MAX_JOBS = 100_000
_MAX_ATTEMPTS = 100  # Of one job in one cycle.

_OFFLINE_SESSION = "snapshot-runner"  # KAI's offline tool, which logs no start or end of a cycle.
_STATUS_UPDATER = "status-updater"  # It runs beside the cycles, so its lines may come anywhere.
# Sessions that say nothing of the cycle. If the session is cut out, an action is read as one.
_SESSIONS_OF_NO_CYCLE = (_STATUS_UPDATER, "", *ACTIONS)


class _Cycle:
    """The scheduling cycle that is being read."""

    def __init__(self) -> None:
        self.jobs: dict[str, JobCycle] = {}
        self.summaries = Summaries(self.jobs)
        self.has_begun = False  # Whether the log has shown that there is such a cycle.
        self.actions_are_over = False


class Reader:
    """Gathers the evidence about jobs from a log's records.

    With `wanted`, a full or a bare name, `jobs` ends up with only the jobs of that name, in detail.
    Without, it has an overview of every job. Each `_on_` method takes in one kind of message, and
    its arguments are the groups of that kind's pattern.
    """

    def __init__(self, wanted: str | None) -> None:
        self.jobs: dict[str, LoggedJob] = {}
        self.other_names: dict[str, None] = {}  # Of the jobs that are not wanted, in order.
        self.jobs_seen = 0
        self.whole_cycles = 0
        self.kinds: Counter[str] = Counter()  # The number of recognised messages of each kind.
        self.unrecognised = 0

        self._wanted = wanted
        self._session = ""
        self._latest = LogRecord(time="", session="", action="", message="")  # Of those recognised.
        self._cycle = _Cycle()
        self._open: OpenAttempt | None = None
        self._strays = Strays()
        self._shares: dict[str, str] = {}  # The latest that were logged, by queue.
        self._trimmed_attempts = 0  # Those whose opening line is shortened or missing.
        self._handlers: dict[str, Callable[..., object]] = {
            "cycle": self._end_cycle,
            "end of cycle": self._on_end_of_cycle,
            "first action": self._on_first_action,
            "action": self._close_attempt,
            "end of action": self._close_attempt,
            "end of last action": self._on_end_of_last_action,
            "fair share": self._on_fair_share,
            "allocate": partial(self._open_attempt, "allocate"),
            "consolidation": partial(self._open_attempt, "consolidation"),
            "reclaim": partial(self._open_attempt, "reclaim"),
            "preempt": self._on_attempt_to_preempt,
            "shortened attempt": self._on_shortened_attempt,
            "scheduled": partial(self._on_outcome, "scheduled"),
            "pipelined": partial(self._on_outcome, "pipelined"),
            "failed": partial(self._on_outcome, "failed"),
            "too few GPUs": self._on_too_few_gpus,
            "skipped": self._on_skipped,
            "over capacity": self._on_over_capacity,
            "over quota": self._on_over_quota,
            "pod summary": lambda pod, text: self._cycle.summaries.add_pod_summary(pod, text),
            "job summary": lambda text: self._cycle.summaries.add_job_summary(text),
            "condition": lambda job: self._cycle.summaries.add_condition(job),
        }

    @property
    def attempts(self) -> int:
        """How many attempts the log has shown, for all jobs."""
        return sum(self.kinds[action] for action in ACTIONS) + self._trimmed_attempts

    def read(self, batches: Iterable[list[LogRecord]]) -> None:
        """Read a whole log."""
        previous_kind = None
        for batch in batches:
            for record in batch:
                if record.session != self._session and record.session not in _SESSIONS_OF_NO_CYCLE:
                    self._end_cycle()
                    self._session = record.session
                message = record.message
                for form in FORMS_BY_PREFIX.get(message[:PREFIX_LENGTH], ()):
                    if match := form.pattern.match(message):
                        if previous_kind != "job summary":
                            self._cycle.summaries.job_summary = ""
                        self._take(record, form.kind, match.groups())
                        previous_kind = form.kind
                        break
                else:
                    self.unrecognised += 1
                    if record.session != _STATUS_UPDATER:
                        previous_kind = None
        is_offline = self._session == _OFFLINE_SESSION
        self._end_cycle(is_whole=is_offline and self._cycle.actions_are_over)

    def _take(self, record: LogRecord, kind: str, groups: tuple[str | None, ...]) -> None:
        """Count a recognised message, and pass it to its handler."""
        self.kinds[kind] += 1
        if record.action != self._latest.action:
            self._enter_action(record.action)
        self._latest = record
        open_before = self._open
        if attempt_handler := solver.HANDLERS.get(kind):
            if open_before:
                attempt_handler(open_before, *groups)
            else:
                self._strays.add(Stray(record.time, record.message, attempt_handler, groups))
        elif handler := self._handlers.get(kind):
            handler(*groups)

        # The lines that open and close an attempt count as its own.
        if self._open and self._open.details:
            self._open.details.lines += 1
        elif open_before and open_before.details:
            open_before.details.lines += 1

    # Cycles and actions.

    def _end_cycle(self, is_whole: bool = True) -> None:
        """Judge each job of the cycle. It is not whole if the log stops inside it."""
        self._close_attempt()
        ended, self._cycle = self._cycle, _Cycle()
        if ended.has_begun and is_whole:
            self.whole_cycles += 1
        ended.summaries.give_out_the_rest()
        for name, cycle in ended.jobs.items():
            job = self.jobs[name]
            if job.details and job.queue:
                cycle.shares = self._shares_of(job.queue)
            # Once the actions are over, only a summary about topology can change the verdict.
            awaits_summary = job.verdict == "topology" and not cycle.summary
            job.end_cycle(cycle, is_whole or (ended.actions_are_over and not awaits_summary))
            job.whole_cycles_then = self.whole_cycles
            if not job.details:
                self._drop_if_unneeded(job)

    def _drop_if_unneeded(self, job: LoggedJob) -> None:
        """Keep memory bounded, by dropping a job that is not wanted or is no longer pending."""
        if self._wanted is not None:
            del self.jobs[job.name]
            if len(self.other_names) < _MAX_JOBS:
                self.other_names[job.name[:1000]] = None
        elif len(self.jobs) > _MAX_JOBS and not job.is_pending:
            del self.jobs[job.name]

    def _on_end_of_cycle(self) -> None:
        self._cycle.has_begun = True
        self._end_cycle()

    def _on_fair_share(self, queue: str, text: str) -> None:
        if self._wanted is not None:
            self._shares[values.queue_key(queue)] = self._shares[queue] = text[:2000]

    def _shares_of(self, queue: str) -> str:
        return self._shares.get(queue) or self._shares.get(values.queue_key(queue), "")

    def _on_first_action(self) -> None:
        if self._session == _OFFLINE_SESSION:
            self._end_cycle()
        self._cycle.has_begun = True

    def _enter_action(self, action: str) -> None:
        """End another action's attempt, even if the lines that say so are missing."""
        if action in ACTIONS and not (self._open and self._open.attempt.action == action):
            self._close_attempt()

    def _on_end_of_last_action(self) -> None:
        self._close_attempt()
        self._cycle.actions_are_over = True

    # Opening and closing attempts.

    def _open_attempt(
        self, action: str, name: str, queue: str = "", demand: str = "", priority: str = ""
    ) -> OpenAttempt:
        """Begin an attempt for a job. What is left empty stays as the log gave it before."""
        self._close_attempt()
        if name not in self.jobs:
            is_wanted = self._wanted in (name, values.bare_name(name))
            self.jobs[name] = LoggedJob(name, JobDetails() if is_wanted else None)
            self.jobs_seen += 1
        job = self.jobs[name]
        job.queue = queue or job.queue
        job.priority = priority or job.priority
        job.demand = demand or job.demand

        self._cycle.has_begun = True
        if name not in self._cycle.jobs:
            self._cycle.jobs[name] = JobCycle()
        cycle = self._cycle.jobs[name]
        attempt = LoggedAttempt(action, demand, start=self._latest.time, end=self._latest.time)
        del cycle.attempts[_MAX_ATTEMPTS:]  # Past the limit, only the latest is kept.
        cycle.attempts.append(attempt)
        self._open = OpenAttempt(job, cycle, attempt)
        return self._open

    def _attempt_of(self, name: str, action: str) -> OpenAttempt:
        """The job's open attempt. If the log lacks its first line, it is made from the strays."""
        if self._open and self._open.job.name == name and self._open.attempt.action == action:
            return self._open
        strays = self._strays.of(name)
        opened = self._open_attempt(action, name)
        self._trimmed_attempts += 1
        if strays:
            opened.attempt.start = strays[0].time
        if opened.details:
            opened.details.attempts_without_opening += 1
            opened.details.lines += len(strays)
        for stray in strays:
            if stray.job is None or stray.job == name:
                stray.handler(opened, *stray.arguments)
        return opened

    def _close_attempt(self) -> None:
        """End the open attempt. If there is none, the strays so far were of one that is over."""
        if self._open:
            self._open.close(self._latest.time)
            self._open = None
        else:
            self._strays.clear()

    def _on_attempt_to_preempt(self, name: str, priority: str, queue: str, demand: str) -> None:
        self._open_attempt("preempt", name, queue, demand, priority)

    def _on_shortened_attempt(self, name: str | None, rest: str) -> None:
        if name is None:  # Its closing line may yet tell whose it is.
            self._close_attempt()
            return
        self._trimmed_attempts += 1
        named = values.named_values(rest)
        self._open_attempt(
            messages.action_of(self._latest.message),
            name,
            queue=named.get("queue", ""),
            demand=named.get("resources", ""),
            priority=named.get("priority", ""),
        )

    def _on_outcome(self, outcome: str, name: str, rest: str = "") -> None:
        current = self._attempt_of(name, messages.action_of(self._latest.message))
        current.attempt.outcome = outcome
        current.cycle.victims += values.victims(rest)
        self._close_attempt()

    def _on_too_few_gpus(self, name: str) -> None:
        current = self._attempt_of(name, "consolidation")
        current.cycle.causes.setdefault("no-fit", "not enough allocatable GPUs in the cluster")
        self._on_outcome("failed", name)

    def _on_skipped(self, action_stem: str, name: str, failed_job: str | None) -> None:
        """An action leaves this job out, perhaps because it has failed for a like one."""
        current = self._open_attempt(messages.action_of(action_stem), name)
        current.attempt.outcome = "skipped"
        if failed_job is not None:
            current.cycle.causes["skipped"] = failed_job
        self._close_attempt()

    def _on_over_capacity(self, name: str, reason: str | None) -> None:
        """A job's queue has no room for it.

        Only allocate is sure to say this of the job that it is trying. The other actions say it of
        victims too, when they place those again.
        """
        latest = self._latest
        if self._open and self._open.job.name == name:
            self._open.on_queue_refusal(reason)
        elif latest.action == "allocate" or not (latest.action or self._open):
            self._attempt_of(name, "allocate").on_queue_refusal(reason)
        elif not self._open:
            handler = OpenAttempt.on_queue_refusal
            self._strays.add(Stray(latest.time, latest.message, handler, (reason,), job=name))

    def _on_over_quota(self, name: str) -> None:
        self._attempt_of(name, "preempt").on_queue_refusal(None)
