"""The scheduler's messages that matter, by kind. The misspellings are its own.

Each pattern is tried once, at a message's start, and never takes back what it has matched.
"""

import re
from collections import defaultdict

_IN = r"<([^>]*+)>"
_JOB = rf"job:? {_IN}"
_SCENARIO = r"scenario: Pending tasks:(.*+)"
_SOME = r"(\d{1,9}+) tasks (?:out of (\d{1,9}+) tasks )?to allocate for "
_PATTERNS = {
    "cycle": ("Start scheduling",),
    "end of cycle": ("End scheduling",),
    "first action": ("Enter Allocate",),
    "action": ("Enter (?:Consolidation|Reclaim|Preempt)",),
    "end of action": ("Leaving (?:Allocate|Consolidation|Reclaim)",),
    "end of last action": ("Leaving Preempt",),
    "fair share": (rf"Resource division result for queue {_IN}: (.*+)",),
    "allocate": (rf"Attempting to allocate {_JOB} of queue {_IN}, resources: {_IN}",),
    "consolidation": (
        rf"Attempting to consolidate running jobs in order to make room for {_JOB}(),"
        rf" resources: {_IN}",
    ),
    "reclaim": (rf"Attempting to reclaim for {_JOB} of queue {_IN}, resources: {_IN}",),
    "preempt": (
        rf"Attempting to preempt for {_JOB}, priority: {_IN}, queue: {_IN}, resources: {_IN}",
    ),
    # People shorten lines when they quote a log. This comes after the whole forms.
    "shortened attempt": (
        r"Attempting to (?:allocate|consolidate|reclaim|preempt)[^<]*+(?:<([^>/]*+/[^>]*+)>)?(.*+)",
    ),
    "scheduled": (
        rf"Succesfully allocated resources for {_JOB}",
        rf"Successfully allocated resources for {_JOB}",
    ),
    "pipelined": (
        rf"Some tasks were pipelined, setting all job to be pipelined for {_JOB}(.*+)",
        rf"Sucesfully consolidated for {_JOB}(.*+)",
        rf"Reclaimed resources for {_JOB}(.*+)",
        rf"Successfully preempted for {_JOB}(.*+)",
    ),
    "failed": (
        rf"Could not allocate resources for {_JOB}",
        rf"Didn't find a \w++ strategy for {_JOB}",
    ),
    "too few GPUs": (rf"Can't consolidate for {_JOB}",),
    "skipped": tuple(
        rf"Skipping ({action})\w*+ for {_JOB}(?:[^<]*+{_IN})?"
        for action in ("reclaim", "preempt", "consolidat")
    ),
    "over capacity": (rf"Job: {_IN} is over capacity(?:\. Reason: (.*+))?",),
    "over quota": (rf"Job {_IN} would have placed",),
    "scenario": (rf"Trying to solve {_SCENARIO}",),
    "filtered scenario": (rf"Filtered by (\S++) for {_SCENARIO}",),
    "node visit": (r"Trying to solve scenario with pot[ae]ntial victims from node: (\S++)",),
    "earlier victims": (r"Trying to solve scenario with pr[ie]viously",),
    "eviction": (rf"Statement evicted task: <[^>]*+> from node: {_IN}",),
    "undoing": ("Unevicting task", "Discarding operations"),
    "pod": (rf"Looking for best node for task - Task: {_IN}(?:, init requested: {_IN})?",),
    "predicates": (rf"Predicates failed for task {_IN} on node {_IN}: (.*+)",),
    "no node": (
        rf"Failed statement allocate for task: {_IN}",
        r"pre-predicates failed on task (\S++) Error: (.*+)",
    ),
    "solved": (rf"Scenario solved for {_SOME}", rf"Scenario probed for {_SOME}"),
    "no solution": (rf"No solution found for {_SOME}",),
    "pod summary": (r"setting message for task: ([^,]*+), (.*+)",),
    "job summary": (r"Full job fit error:(.*+)",),
    "condition": (r"Updating pod group scheduling condition for (\S++) to",),
}

KEY = 5  # A message's first characters tell which patterns to try.
BY_START: defaultdict[str, list[tuple[str, re.Pattern[str]]]] = defaultdict(list)
for _kind, _own in _PATTERNS.items():
    for _pattern in _own:
        BY_START[_pattern[:KEY]].append((_kind, re.compile(_pattern, re.DOTALL)))

_IN_A_SHORTENED_LINE = re.compile(rf"(queue|priority|resources):? {_IN}")
_SOLVED_FOR = re.compile(r"tasks to allocate for ([a-z0-9](?:[-.]*+[a-z0-9])*+)(?:\. |\.?$)")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_NUMBER = r"\d{1,30}+(?:\.\d{1,30}+)?(?:e[-+]?\d{1,2})?"
_NAMED = re.compile(rf"(CPU|memory|Gpus|GPU): ({_NUMBER})")
_SHARES = re.compile(r"(GPU|CPU \(cores\)|memory \(GB\)): ((?:\w{1,20}: <[^>]{0,40}>,? ?){1,10})")
_SHARE = re.compile(rf"(\w++): <({_NUMBER}|Unlimited)>")
_ACTION_STEMS = {"consolidat": "consolidation", "reclaim": "reclaim", "preempt": "preempt"}
_NAMES = {
    "CPU": "cpu",
    "memory": "memory_gb",
    "GPU": "gpu",
    "Gpus": "gpu",
    "deserved": "quota",
    "maxAllowed": "limit",
    "fairShare": "fair_share",
    "allocated": "allocated",
    "requested": "requested",
}


def is_known(message: str) -> bool:
    return any(pattern.match(message) for _, pattern in BY_START.get(message[:KEY], ()))


def action_of(message: str) -> str:
    """The action whose attempt this message opens or closes."""
    words = message.partition("<")[0].lower()
    for stem, action in _ACTION_STEMS.items():
        if stem in words:
            return action
    return "allocate"


def named_values(text: str) -> dict[str, str]:
    """Whichever of the queue, priority and resources a shortened line still has."""
    return dict(_IN_A_SHORTENED_LINE.findall(text[:2000]))


def is_about_another(job: str, message: str) -> bool:
    """Whether a message of the solver shows that it is not about this job."""
    namespace, _, name = job.partition("/")
    if solved := _SOLVED_FOR.search(message[:1000]):
        return solved[1] != name
    pending, _ = scenario(message.partition("Pending tasks:")[2])
    return any("/" in pod and not pod.startswith(f"{namespace}/") for pod in pending)


def demand(text: str) -> dict[str, float]:
    """Cores, GB, GPUs and pods, from the old spelling or from a vector."""
    if text.startswith("["):
        units = {"cpu": 1000, "memory_gb": 1e9, "gpu": 1, "pods": 1}
        known = _ELLIPSIS.split(text[:300])[0]  # After a gap, a number's place is unknown.
        pairs = zip(units.items(), re.findall(_NUMBER, known), strict=False)
        return {name: float(value) / unit for (name, unit), value in pairs}
    return {_NAMES[name]: float(value) for name, value in _NAMED.findall(text[:300])}


def shares(text: str) -> dict[str, dict[str, float | None]]:
    """A queue's figures for each resource. `None` is unlimited."""
    return {
        _NAMES[name.partition(" ")[0]]: {
            _NAMES[key]: None if value == "Unlimited" else float(value)
            for key, value in _SHARE.findall(own)
            if key in _NAMES
        }
        for name, own in _SHARES.findall(text[:2000])
    }


def queue_key(queue: str) -> str:
    """Shares are logged under a queue's display name, and attempts under its id."""
    return re.sub(r"[\W_]++", "-", queue[:1000].lower())


def scenario(text: str) -> tuple[list[str], list[str]]:
    """Its pending pods, and its potential victims."""
    pending, _, rest = text.partition("Recorded victim jobs:")
    return pending.split(), rest.partition("Potential victim tasks:")[2].split()


def reasons(error: str) -> list[str]:
    _, has_reasons, listed = error.partition("reasons: ")
    each = (it.strip().rstrip(".") for it in (listed.split("\n") if has_reasons else [error]))
    return [it[:1000] for it in each if it]


def victims(text: str) -> list[str]:
    return re.findall(r"<([^<>\[\]]++)>", text)


def is_about_topology(text: str) -> bool:
    marks = ("couldn't be satisfied for job", "node-group ", "Requested topology ")
    follow = ("", " can allocate only ", " does not exist")
    return any(a in text and b in text for a, b in zip(marks, follow, strict=True))


def rack_of(node: str) -> str | None:
    return next((it for it in node.split("-") if re.fullmatch(r"r[0-9]++", it)), None)
