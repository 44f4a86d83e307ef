"""A listing of the controller's jobs as a whole: when it was made, and whether it has them all."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from accounting.fileio.json_node import Node
from accounting.importers.formats.squeue.values import instant
from accounting.importers.items import Context

# The arguments of squeue and scontrol that leave out no pending or running job.
_WORDS_OF_A_FULL_LISTING = frozenset(
    (
        *("-a", "--all", "-t", "--states", "all", "-tall", "--states=all", "--local"),
        *("--federation", "-r", "--array", "show", "job", "jobs", "-d", "--details"),
    )
)
_MAX_ERRORS = 5


class Listing:
    """One reply of the controller, or a run of jobs that were taken out of their replies.

    `members` are those beside the list of jobs. Some follow the jobs in the file, so they are all
    there only after the first pass.
    """

    def __init__(self, members: dict[str, Any], context: Context) -> None:
        self._members = Node(members)
        self._context = context
        self._last_event = 0
        self._users: set[str] = set()  # Two at the most.
        self.has_open_jobs = False
        self.clusters: set[str | None] = set()
        self.lacks_jobs = False  # A job was rejected, or has only some of its tasks.

    def include(self, user: str, last_event: int, *, is_open: bool) -> None:
        """Take note of one of its jobs."""
        if self._context.is_plausible(last_event):
            self._last_event = max(self._last_event, last_event)
        if len(self._users) < 2:
            self._users.add(user)
        self.has_open_jobs |= is_open

    @cached_property
    def stated_time(self) -> int | None:
        """When the controller made it. Slurm says so from release 23.11."""
        with suppress(ValueError):
            made = instant(self._members["last_update"])
            if made and self._context.is_plausible(made):
                return made
        return None

    @property
    def as_of(self) -> int | None:
        """When it was made, or failing that, the last thing that it shows to have happened."""
        return max(self.stated_time or 0, self._last_event) or None

    @property
    def errors(self) -> list[str]:
        """The first few errors that Slurm put in it."""
        errors = self._members["errors"].value or []
        if not isinstance(errors, list):
            errors = [errors]
        return [_message(error)[:200] for error in errors[:_MAX_ERRORS]]

    @property
    def is_complete(self) -> bool:
        """Whether it can be taken to have every job that is pending or running.

        No reply says so. Slurm even drops the last argument from the command that it quotes. But a
        reply about one job or one user, as `PrivateData` also gives, has only one user's jobs.
        """
        if len(self._users) < 2 or self.lacks_jobs or self.errors or not self._members["meta"]:
            return False
        try:
            arguments = [word.text().lower() for word in self._members["meta"]["command"]][1:]
        except ValueError:
            return False
        return all(
            word in _WORDS_OF_A_FULL_LISTING or word.startswith("--json") for word in arguments
        )


class Listings:
    """A file's listings, and which of them is being read."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._with_jobs: list[Listing] = []
        self._without_jobs: list[Listing] = []
        self._index = -1
        self._is_among_bare_jobs = False

    @property
    def all(self) -> list[Listing]:
        return self._with_jobs + self._without_jobs

    @property
    def current(self) -> Listing:
        return self._with_jobs[self._index]

    def begin(self, members: dict[str, Any] | None) -> None:
        """Move on to a list of jobs, or to an object in no list. A run of those is one listing."""
        if members is None and self._is_among_bare_jobs:
            return
        self._is_among_bare_jobs = members is None
        self._index += 1
        if self._index == len(self._with_jobs):
            self._with_jobs.append(Listing({} if members is None else members, self._context))

    def add_without_jobs(self, members: dict[str, Any]) -> None:
        """Add a reply that has no list of jobs, as one with only errors may be."""
        self._without_jobs.append(Listing(members, self._context))

    def rewind(self) -> None:
        """Go back to before the first, for the second pass."""
        self._index = -1
        self._is_among_bare_jobs = False


def _message(error: object) -> str:
    if isinstance(error, dict):
        error = error.get("description") or error.get("error") or error
    return str(error)
