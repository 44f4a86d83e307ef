"""The kinds of message that matter in a KAI log, and how to tell them apart.

The misspellings are the scheduler's own. A pattern's groups are, in order, the arguments of the
method in `reader` or `solver` that handles its kind.

A line may be very long. So each pattern is tried only at a message's start, and its quantifiers
are possessive, which rules out backtracking.
"""

import re
from typing import NamedTuple

from accounting.why.kai import values

ACTIONS = (
    "allocate",
    "consolidation",
    "reclaim",
    "preempt",
)  # In the order in which KAI runs them.

_VALUE = r"<([^>]*+)>"
_JOB = rf"job:? {_VALUE}"
_SCENARIO = r"scenario: Pending tasks:(.*+)"
_POD_COUNTS = r"(\d{1,9}+) tasks (?:out of (\d{1,9}+) tasks )?to allocate for "
_PATTERNS = {
    "cycle": ("Start scheduling",),
    "end of cycle": ("End scheduling",),
    "first action": ("Enter Allocate",),
    "action": ("Enter (?:Consolidation|Reclaim|Preempt)",),
    "end of action": ("Leaving (?:Allocate|Consolidation|Reclaim)",),
    "end of last action": ("Leaving Preempt",),
    "fair share": (rf"Resource division result for queue {_VALUE}: (.*+)",),
    "allocate": (rf"Attempting to allocate {_JOB} of queue {_VALUE}, resources: {_VALUE}",),
    "consolidation": (  # It names no queue, so an empty group stands in that place.
        rf"Attempting to consolidate running jobs in order to make room for {_JOB}(),"
        rf" resources: {_VALUE}",
    ),
    "reclaim": (rf"Attempting to reclaim for {_JOB} of queue {_VALUE}, resources: {_VALUE}",),
    "preempt": (
        rf"Attempting to preempt for {_JOB}, priority: {_VALUE}, queue: {_VALUE},"
        rf" resources: {_VALUE}",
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
        rf"Skipping ({action})\w*+ for {_JOB}(?:[^<]*+{_VALUE})?"
        for action in ("reclaim", "preempt", "consolidat")
    ),
    "over capacity": (rf"Job: {_VALUE} is over capacity(?:\. Reason: (.*+))?",),
    "over quota": (rf"Job {_VALUE} would have placed",),
    "scenario": (rf"Trying to solve {_SCENARIO}",),
    "filtered scenario": (rf"Filtered by (\S++) for {_SCENARIO}",),
    "node visit": (r"Trying to solve scenario with pot[ae]ntial victims from node: (\S++)",),
    "earlier victims": (r"Trying to solve scenario with pr[ie]viously",),
    "eviction": (rf"Statement evicted task: <[^>]*+> from node: {_VALUE}",),
    "undoing": ("Unevicting task", "Discarding operations"),
    "pod": (rf"Looking for best node for task - Task: {_VALUE}(?:, init requested: {_VALUE})?",),
    "predicates": (rf"Predicates failed for task {_VALUE} on node {_VALUE}: (.*+)",),
    "no node": (
        rf"Failed statement allocate for task: {_VALUE}",
        r"pre-predicates failed on task (\S++) Error: (.*+)",
    ),
    "solved": (rf"Scenario solved for {_POD_COUNTS}", rf"Scenario probed for {_POD_COUNTS}"),
    "no solution": (rf"No solution found for {_POD_COUNTS}",),
    "pod summary": (r"setting message for task: ([^,]*+), (.*+)",),
    "job summary": (r"Full job fit error:(.*+)",),
    "condition": (r"Updating pod group scheduling condition for (\S++) to",),
}

# A message's first characters tell which patterns to try. Each pattern begins with this many
# literal characters.
PREFIX_LENGTH = 5

_SOLVED_FOR = re.compile(r"tasks to allocate for (?P<job>[a-z0-9](?:[-.]*+[a-z0-9])*+)(?:\. |\.?$)")
_ACTION_STEMS = {"consolidat": "consolidation", "reclaim": "reclaim", "preempt": "preempt"}


class MessageForm(NamedTuple):
    """One way in which a kind of message is worded."""

    kind: str
    pattern: re.Pattern[str]


def _forms_by_prefix() -> dict[str, list[MessageForm]]:
    forms: dict[str, list[MessageForm]] = {}
    for kind, patterns in _PATTERNS.items():
        for pattern in patterns:
            form = MessageForm(kind, re.compile(pattern, re.DOTALL))
            forms.setdefault(pattern[:PREFIX_LENGTH], []).append(form)
    return forms


FORMS_BY_PREFIX = _forms_by_prefix()


def is_known(message: str) -> bool:
    """Whether the message is of any of the kinds."""
    forms = FORMS_BY_PREFIX.get(message[:PREFIX_LENGTH], ())
    return any(form.pattern.match(message) for form in forms)


def action_of(message: str) -> str:
    """The action whose attempt this message opens or closes."""
    words = message.partition("<")[0].lower()  # A job's or a queue's name might hold a stem too.
    for stem, action in _ACTION_STEMS.items():
        if stem in words:
            return action
    return "allocate"


def is_about_another(job: str, message: str) -> bool:
    """Whether a message of the solver shows that it is not about this job."""
    namespace, _, name = job.partition("/")
    if solved := _SOLVED_FOR.search(message[:1000]):
        return solved["job"] != name
    _, _, listed = message.partition("Pending tasks:")
    pending = values.scenario(listed).pending
    return any("/" in pod and not pod.startswith(f"{namespace}/") for pod in pending)


def is_about_topology(summary: str) -> bool:
    """Whether the scheduler's summary of a failure blames the job's topology constraint."""
    return (
        "couldn't be satisfied for job" in summary
        or ("node-group " in summary and " can allocate only " in summary)
        or ("Requested topology " in summary and " does not exist" in summary)
    )
