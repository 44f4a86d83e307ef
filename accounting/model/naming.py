"""Which allocations a person means by an id that they give to `forget`.

The text may be an allocation's id, a task's id, a name, or just the beginning of an id. A wrong
guess would remove records, so it is read in the strictest way that fits anything.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from enum import IntEnum
from typing import NamedTuple

MAX_TASKS_NAMED = 5  # How many tasks are listed when an id is refused for fitting several.

# A Ray object's id is the id of the task that made it, and then an index.
_RAY_OBJECT = re.compile(r"[0-9a-fA-F]{56}")
_RAY_TASK_LENGTH = 48
# A word that ends in a serial number, such as the "17" of "job-17", or "shard3".
_NUMBERED_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]*(?P<number>[0-9]+)(?![A-Za-z0-9])")


class Way(IntEnum):
    """How a text can name an allocation, the strictest first. These numbers are stored."""

    ALLOCATION = 0  # Its own id.
    TASK = 1  # Its task's id.
    JOB = 2  # The JOB of an id that an importer made as JOB@TIME.
    NAME = 3
    PREFIX = 4  # The beginning of its id, or of its task's.
    RAY_OBJECT = 5  # The id of an object that its task made.


class Entry(NamedTuple):
    """The names and times of one stored allocation."""

    allocation_id: str
    source: str
    task: str  # Its task's id, which by default is its own.
    name: str | None
    began: int | None  # Its request, or else its next known time. A range of days selects by this.
    first: int | None  # The earliest and the latest of its times.
    last: int | None


class SourceTask(NamedTuple):
    """One task. Its id is unique only within its source."""

    source: str
    id: str


class Meaning(NamedTuple):
    """What a text stood for when it removed something.

    It is stored, so that giving the text again cannot go on to remove a looser match.
    """

    way: Way
    source: str
    task_digest: str


class Match(NamedTuple):
    """The strictest way in which a text fits, and the allocations that it fits in that way."""

    way: Way
    by_task: Mapping[SourceTask, list[Entry]]  # At most one task more than `MAX_TASKS_NAMED`.


def digest(text: str) -> str:
    """A hash that stands in for a text that must be known again, but need not be kept."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def meaning_of(way: Way, entry: Entry) -> Meaning:
    """What a text stands for, if it fits `entry` in this way."""
    return Meaning(way, entry.source, digest(entry.task))


def ray_task_of(text: str) -> str | None:
    """The id of the task that made a Ray object. `None` if the text is no such object's id."""
    return text[:_RAY_TASK_LENGTH].lower() if _RAY_OBJECT.fullmatch(text) else None


class Search:
    """Finds what each of many texts stands for, in one pass over the stored allocations.

    The texts are those that are no allocation's own id. Give `see` every entry that `beginnings`
    selects, and then ask `match` about each text.

    A text in `earlier` keeps the meanings that it had, and gains no others. A text in
    `whole_ids` is known to be a whole id, and so is not the beginning of another.
    """

    def __init__(
        self, texts: Collection[str], earlier: Mapping[str, Set[Meaning]], whole_ids: Set[str]
    ) -> None:
        self._texts = set(texts)
        self._earlier = earlier
        self._prefixes = self._texts - whole_ids
        self._prefix_lengths = {len(text) for text in self._prefixes}
        self._ray_objects_by_task: defaultdict[str, list[str]] = defaultdict(list)
        for text in texts:
            task = ray_task_of(text)
            if task is not None:
                self._ray_objects_by_task[task].append(text)

        self._found: dict[tuple[str, Way], dict[SourceTask, list[Entry]]] = {}
        # The texts that begin at least one id without stopping inside a number.
        self._valid_prefixes: set[str] = set()

    @property
    def beginnings(self) -> list[str]:
        """An entry can match only if its id, its task's id or its name begins with one of these."""
        return [*self._texts, *self._ray_objects_by_task]

    def see(self, entry: Entry) -> None:
        """Note each text that fits this entry."""
        for text, way in set(self._fits(entry)):
            if text in self._earlier and meaning_of(way, entry) not in self._earlier[text]:
                continue
            if way == Way.PREFIX and not _cuts_a_number(text, entry):
                self._valid_prefixes.add(text)
            by_task = self._found.setdefault((text, way), {})
            task = SourceTask(entry.source, entry.task)
            # A text that fits several tasks is refused, so a few of them are enough.
            if task in by_task or len(by_task) <= MAX_TASKS_NAMED:
                by_task.setdefault(task, []).append(entry)

    def match(self, text: str) -> Match | None:
        """What the text stands for among the entries that were seen, if anything."""
        for way in Way:
            if way == Way.PREFIX and text not in self._valid_prefixes:
                continue
            if (text, way) in self._found:
                return Match(way, self._found[text, way])
        return None

    def _fits(self, entry: Entry) -> Iterator[tuple[str, Way]]:
        """Each text that fits the entry, and in which way."""
        if entry.task in self._texts:
            yield entry.task, Way.TASK
        job, _, _time = entry.allocation_id.rpartition("@")
        if job in self._texts:
            yield job, Way.JOB
        if entry.name is not None and entry.name in self._texts:
            yield entry.name, Way.NAME
        for length in self._prefix_lengths:
            for prefix in (entry.allocation_id[:length], entry.task[:length]):
                if prefix in self._prefixes:
                    yield prefix, Way.PREFIX
        for text in self._ray_objects_by_task.get(entry.task, ()):
            yield text, Way.RAY_OBJECT


def _cuts_a_number(prefix: str, entry: Entry) -> bool:
    """Whether a prefix stops inside a serial number. `job-1` is not short for `job-17`."""
    whole_id = entry.task if entry.task.startswith(prefix) else entry.allocation_id
    words = _NUMBERED_WORD.finditer(whole_id)
    return any(word.start("number") < len(prefix) < word.end() for word in words)
