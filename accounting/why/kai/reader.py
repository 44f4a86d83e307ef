"""Following a KAI log's cycles and attempts, and giving each message to its job."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile

from accounting.why.kai import messages
from accounting.why.kai.evidence import ACTIONS, Attempt, Cycle, Details, Job
from accounting.why.kai.log_records import Record
from accounting.why.kai.strays import Stray, Strays

_MAX_NAMES = 100_000
_MAX_ATTEMPTS = 100  # Of one job in one cycle.
_OFFLINE = "snapshot-runner"  # It prints no start or end of a cycle.
_IN_NO_CYCLE = ("status-updater", "", *ACTIONS)  # An action stands first if the session is cut out.

_Handlers = dict[str, Callable[..., object]]


@dataclass(slots=True)
class _Open:
    """The attempt that is under way."""

    job: Job
    cycle: Cycle
    attempt: Attempt


class Reader:
    """It follows every job. With `wanted` it keeps only those of that name, and in detail."""

    def __init__(self, wanted: str | None) -> None:
        self.jobs: dict[str, Job] = {}
        self.others: dict[str, None] = {}
        self.kinds: Counter[str] = Counter()
        self.unrecognised = self.jobs_seen = self.whole_cycles = 0
        self._wanted, self._session, self._time = wanted, "", ""
        self._cycle: dict[str, Cycle] = {}
        self._shares: dict[str, str] = {}
        self._in_a_cycle = self._actions_over = False
        self._open: _Open | None = None
        self._details: Details | None = None  # Of the open attempt's job.
        self._visit: str | None = None
        self._victims = 0
        self._pod_summaries: dict[str, str] = {}
        self._unclaimed: dict[str, str] = {}
        self._job_summary = ""
        self._action = self._message = ""  # Of the latest message that was recognised.
        self._strays = Strays()
        self._trimmed_attempts = 0
        self._anywhere, self._in_an_attempt = self._handlers()

    @property
    def attempts(self) -> int:
        return sum(self.kinds[action] for action in ACTIONS) + self._trimmed_attempts

    def read(self, records: Iterable[list[Record]]) -> None:
        anywhere, in_an_attempt = self._anywhere, self._in_an_attempt
        patterns, kinds, before = dict(messages.BY_START), self.kinds, ""
        for some in records:
            for time, session, action, message in some:
                if session != self._session and session not in _IN_NO_CYCLE:
                    self._end_cycle()
                    self._session = session
                for kind, pattern in patterns.get(message[: messages.KEY], ()):  # noqa: B007
                    if found := pattern.match(message):
                        break
                else:
                    self.unrecognised += 1
                    before = before if session == _IN_NO_CYCLE[0] else ""
                    continue
                kinds[kind] += 1
                if action != self._action:
                    self._enter(action)
                self._time, self._message, details = time, message, self._details
                if before != "job summary":
                    self._job_summary = ""
                if handle := anywhere.get(kind):
                    handle(*found.groups())
                elif handle := in_an_attempt.get(kind):
                    if self._open:
                        handle(self._open.cycle, self._open.attempt, *found.groups())
                    else:
                        self._strays.add(Stray(kind, time, message, found.groups()))
                if details := self._details or details:
                    details.lines += 1
                before = kind
        self._end_cycle(is_whole=self._session == _OFFLINE and self._actions_over)

    def _handlers(self) -> tuple[_Handlers, _Handlers]:
        anywhere: _Handlers = {
            "cycle": self._end_cycle,
            "end of cycle": self._last_line,
            "first action": self._first_action,
            "action": self._close,
            "end of action": self._close,
            "end of last action": self._last_action,
            "fair share": self._fair_share,
            **{action: partial(self._attempt, action) for action in ACTIONS[:3]},
            "preempt": self._attempt_to_preempt,
            "shortened attempt": self._shortened_attempt,
            **{word: partial(self._outcome, word) for word in ("scheduled", "pipelined", "failed")},
            "too few GPUs": self._too_few_gpus,
            "skipped": self._skipped,
            "over capacity": self._over_capacity,
            "over quota": self._over_quota,
            "pod summary": self._pod_summary,
            "job summary": self._keep_job_summary,
            "condition": self._condition,
        }
        return anywhere, {
            "scenario": self._scenario,
            "filtered scenario": self._filtered,
            "node visit": self._node_visit,
            "eviction": self._eviction,
            "pod": self._pod,
            "predicates": self._predicates,
            "no node": self._no_node,
            "solved": self._solved,
            "no solution": self._no_solution,
            "over capacity": self._refused,
        }

    # Cycles and attempts.

    def _end_cycle(self, is_whole: bool = True) -> None:
        self._close()
        unclaimed = self._unclaimed | self._pod_summaries
        self.whole_cycles += self._in_a_cycle and is_whole
        for name, cycle in self._cycle.items():
            job = self.jobs[name]
            for pod in sorted(cycle.pods) if unclaimed and not cycle.summary else ():
                _summarise(cycle, unclaimed.get(pod.partition("/")[2], ""))
            if job.details and (queue := job.queue):
                shares = self._shares
                cycle.shares = shares.get(queue) or shares.get(messages.queue_key(queue), "")
            # Once the actions are over, only a summary about topology can change the verdict.
            is_settled = self._actions_over and (bool(cycle.summary) or job.verdict != "topology")
            job.end_cycle(cycle, is_whole or is_settled)
            job.last_cycle = self.whole_cycles
            if not job.details:
                self._let_go(job)
        self._cycle, self._unclaimed, self._pod_summaries = {}, {}, {}
        self._in_a_cycle = self._actions_over = False

    def _let_go(self, job: Job) -> None:
        if self._wanted is not None:
            del self.jobs[job.name]
            if len(self.others) < _MAX_NAMES:
                self.others[job.name[:1000]] = None
        elif len(self.jobs) > _MAX_NAMES and not job.is_pending:
            del self.jobs[job.name]

    def _last_line(self) -> None:
        self._in_a_cycle = True
        self._end_cycle()

    def _fair_share(self, queue: str, text: str) -> None:
        if self._wanted is not None:
            self._shares[messages.queue_key(queue)] = self._shares[queue] = text[:2000]

    def _first_action(self) -> None:
        if self._session == _OFFLINE:
            self._end_cycle()
        self._in_a_cycle = True

    def _enter(self, action: str) -> None:
        """A line of another action ends the attempt, even if the lines that say so are missing."""
        self._action = action
        if action in ACTIONS and not (self._open and self._open.attempt.action == action):
            self._close()

    def _last_action(self) -> None:
        self._close()
        self._actions_over = True

    def _attempt(
        self, action: str, name: str, queue: str, demand: str, priority: str = ""
    ) -> tuple[Cycle, Attempt]:
        self._close()
        if name not in self.jobs:
            is_wanted = self._wanted in (name, name.partition("/")[2])
            self.jobs[name] = Job(name, Details() if is_wanted else None)
            self.jobs_seen += 1
        job, attempt = self.jobs[name], Attempt(action, demand, self._time, self._time)
        job.queue, job.priority = queue or job.queue, priority or job.priority
        job.demand = demand or job.demand
        cycle = self._cycle.get(name) or self._cycle.setdefault(name, Cycle())
        cycle.attempts[_MAX_ATTEMPTS:] = []
        cycle.attempts.append(attempt)
        self._open = _Open(job, cycle, attempt)
        self._details, self._in_a_cycle = job.details, True
        return cycle, attempt

    def _attempt_to_preempt(self, name: str, priority: str, queue: str, demand: str) -> None:
        self._attempt("preempt", name, queue, demand, priority)

    def _shortened_attempt(self, name: str | None, rest: str) -> None:
        if name is None:  # Its closing line may yet tell whose it is.
            self._close()
            return
        self._trimmed_attempts += 1
        said = messages.named_values(rest)
        self._attempt(
            messages.action_of(self._message),
            name,
            queue=said.get("queue", ""),
            demand=said.get("resources", ""),
            priority=said.get("priority", ""),
        )

    def _attempt_of(self, name: str, action: str) -> tuple[Cycle, Attempt]:
        """The job's open attempt, which is opened here if the log lacks its first line."""
        if self._open and self._open.job.name == name and self._open.attempt.action == action:
            return self._open.cycle, self._open.attempt
        strays = self._strays.of(name)
        cycle, attempt = self._attempt(action, name, "", "")
        attempt.start = strays[0].time if strays else attempt.start
        self._trimmed_attempts += 1
        if self._details:
            self._details.unopened += 1
            self._details.lines += len(strays)
        for stray in strays:
            if stray.kind != "over capacity" or stray.message.startswith(f"Job: <{name}>"):
                self._in_an_attempt[stray.kind](cycle, attempt, *stray.values)
        return cycle, attempt

    def _close(self) -> None:
        if self._open:
            self._end_visit()
            self._open.attempt.end = self._time
            self._open = self._details = None
        else:
            self._strays.clear()

    def _outcome(self, word: str, name: str, rest: str = "") -> None:
        cycle, attempt = self._attempt_of(name, messages.action_of(self._message))
        attempt.outcome = word
        cycle.victims += messages.victims(rest)
        self._close()

    def _too_few_gpus(self, name: str) -> None:
        cycle, _ = self._attempt_of(name, "consolidation")
        cycle.causes.setdefault("no-fit", "not enough allocatable GPUs in the cluster")
        self._outcome("failed", name)

    def _skipped(self, stem: str, name: str, because_of: str | None) -> None:
        cycle, attempt = self._attempt(messages.action_of(stem), name, "", "")
        attempt.outcome = "skipped"
        if because_of is not None:
            cycle.causes["skipped"] = because_of
        self._close()

    def _over_capacity(self, name: str, reason: str | None) -> None:
        """Only allocate is sure to say this of its own job. The others also place victims again."""
        if self._open and self._open.job.name == name:
            self._refused(self._open.cycle, self._open.attempt, reason)
        elif self._action == "allocate" or not (self._action or self._open):
            self._refused(*self._attempt_of(name, "allocate"), reason)
        elif not self._open:
            self._strays.add(Stray("over capacity", self._time, self._message, (reason or "",)))

    def _over_quota(self, name: str) -> None:
        self._refused(*self._attempt_of(name, "preempt"), None)

    # The solver's messages, which belong to the open attempt.

    def _refused(self, cycle: Cycle, attempt: Attempt, reason: str | None) -> None:
        if reason:
            is_a_limit = "allowable limit" in reason or "quota has reached" in reason
            cycle.causes["over-limit" if is_a_limit else "over-quota"] = reason
        elif "over-limit" not in cycle.causes:
            cycle.causes.setdefault("over-quota", "")

    def _scenario(self, cycle: Cycle, attempt: Attempt, text: str) -> None:
        pending, victims = messages.scenario(text)
        cycle.pods.update(pending)
        if self._details:
            self._end_visit()
            attempt.scenarios += 1
            attempt.first, attempt.last = attempt.first or text, text
            self._details.tried.update(pending)
            self._details.scenario(attempt.action, len(victims))

    def _filtered(self, cycle: Cycle, attempt: Attempt, by: str, text: str) -> None:
        cycle.pods.update(messages.scenario(text)[0])
        if self._details:
            self._end_visit()
            self._details.of_action(attempt.action)["filtered"][by[:100]] += 1

    def _node_visit(self, cycle: Cycle, attempt: Attempt, node: str) -> None:
        self._end_visit()
        self._visit, self._victims = node.partition(".")[0], 0

    def _end_visit(self, solved: bool = False) -> None:
        if self._details and self._visit is not None:
            self._details.visit(self._visit, self._victims, solved)
        self._visit = None

    def _eviction(self, cycle: Cycle, attempt: Attempt, node: str) -> None:
        self._victims += 1
        if self._details:
            self._details.evictions[node.partition(".")[0]] += 1

    def _pod(self, cycle: Cycle, attempt: Attempt, pod: str, demand: str | None) -> None:
        if attempt.action == "allocate":
            cycle.pods.add(pod)
        if self._details and pod in cycle.pods:
            self._details.tried.add(pod)
            self._details.pod_demand = demand or self._details.pod_demand

    def _predicates(self, cycle: Cycle, attempt: Attempt, pod: str, node: str, error: str) -> None:
        if self._details and pod in cycle.pods:
            self._details.refusal(node.partition(".")[0], error)

    def _no_node(self, cycle: Cycle, attempt: Attempt, pod: str, error: str = "") -> None:
        pod = pod.removesuffix(".") if error else pod
        if pod in cycle.pods or attempt.action == "allocate":
            cycle.pods.add(pod)
            cycle.causes.setdefault(
                "no-fit", f"{pod} was refused: {error}" if error else f"{pod} found no node"
            )

    def _solved(self, cycle: Cycle, attempt: Attempt, placed: str, gang: str | None) -> None:
        self._end_visit(solved=True)
        attempt.placed = max(attempt.placed, int(placed))
        cycle.placed, cycle.gang = max(cycle.placed, attempt.placed), int(gang or placed)
        if self._details:
            self._details.of_action(attempt.action)["solved"] = True

    def _no_solution(self, cycle: Cycle, attempt: Attempt, tried: str, gang: str | None) -> None:
        self._end_visit()
        cycle.gang = int(gang or tried)
        cycle.causes.setdefault(
            "no-fit", f"no solution was found for {tried} of its {cycle.gang} pods"
        )

    # The scheduler's own summaries, at the end of a cycle.

    def _pod_summary(self, pod: str, text: str) -> None:
        if len(self._pod_summaries) < _MAX_NAMES:
            self._pod_summaries[pod] = text[:5000]
        self._if_it_names_its_job(text)

    def _keep_job_summary(self, text: str) -> None:
        self._job_summary = text
        self._if_it_names_its_job(text)

    def _if_it_names_its_job(self, text: str) -> None:
        name = text.partition("couldn't be satisfied for job <")[2].partition(">")[0]
        if name in self._cycle:
            _summarise(self._cycle[name], text)

    def _condition(self, name: str) -> None:
        """The summaries of pods carry no namespace, so they wait for their job's condition.

        A job whose condition is unchanged logs none. Its pods claim theirs as the cycle ends.
        """
        waiting, self._pod_summaries = self._pod_summaries, {}
        cycle, namespace = self._cycle.get(name) or Cycle(), name.partition("/")[0]
        own = [pod for pod in waiting if f"{namespace}/{pod}" in cycle.pods]
        if not cycle.pods:
            own = list(waiting)[-1:]
        texts = dict.fromkeys(waiting[pod] for pod in own)
        for text in (*texts, self._job_summary):
            _summarise(cycle, text)
        # Those of its pods that were never tried say the same as those that were.
        others = dropwhile(lambda pod: waiting[pod] in texts, reversed(waiting))
        if len(self._unclaimed) < _MAX_NAMES:
            self._unclaimed |= {pod: waiting[pod] for pod in others}


def _summarise(cycle: Cycle, text: str) -> None:
    """The fullest summary stands, unless another is about topology."""
    text = text.strip()[:5000]
    if messages.is_about_topology(text):
        cycle.summary = cycle.causes["topology"] = text
    elif len(text) > len(cycle.summary) and "topology" not in cycle.causes:
        cycle.summary = text
