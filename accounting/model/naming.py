"""Which allocations a person means by an id, where a wrong guess would remove them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from enum import IntEnum
from typing import NamedTuple

MAX_TASKS_NAMED = 5  # In the refusal of an id that fits several.

_RAY_OBJECT = re.compile(r"[0-9a-fA-F]{56}")
_NUMBERED_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]*(?P<number>[0-9]+)(?![A-Za-z0-9])")


class Way(IntEnum):
    """How a text can name an allocation, the strictest first. These numbers are stored."""

    ALLOCATION = 0
    TASK = 1
    JOB = 2  # The JOB of an id that an importer made as JOB@TIME.
    NAME = 3
    PREFIX = 4
    RAY_OBJECT = 5


class Entry(NamedTuple):
    """The names and times of one stored allocation."""

    allocation_id: str
    source: str
    task: str
    name: str | None
    began: int | None
    first: int | None
    last: int | None


class Meaning(NamedTuple):
    """What a text stood for when it removed something."""

    way: Way
    source: str
    task_digest: str


class Match(NamedTuple):
    """The strictest way in which a text fits, and the allocations that it fits so."""

    way: Way
    by_task: Mapping[tuple[str, str], list[Entry]]  # By source and task. A few, if there are many.


def digest(text: str) -> str:
    """Stands in for a text that must be known again, but need not be kept."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def meaning_of(way: Way, entry: Entry) -> Meaning:
    return Meaning(way, entry.source, digest(entry.task))


def ray_task_of(text: str) -> str | None:
    """The task that made a Ray object. An object's id is that task's id, and an index."""
    return text[:48].lower() if _RAY_OBJECT.fullmatch(text) else None


class Search:
    """Matches many texts that are no allocation's id against entries, in one pass over those.

    A text in `earlier` keeps the meanings that it had, and gains no others. A text in
    `whole_ids` is known to be a whole id, and so is not the beginning of another.
    """

    def __init__(
        self, texts: Collection[str], earlier: Mapping[str, Set[Meaning]], whole_ids: Set[str]
    ) -> None:
        self._texts, self._earlier = set(texts), earlier
        self._prefixes = self._texts - whole_ids
        self._lengths = {len(text) for text in self._prefixes}
        self._objects: defaultdict[str, list[str]] = defaultdict(list)
        for text in texts:
            if task := ray_task_of(text):
                self._objects[task].append(text)
        self._found: defaultdict[str, dict[Way, dict[tuple[str, str], list[Entry]]]]
        self._found = defaultdict(dict)
        self._sound_prefixes: set[str] = set()

    @property
    def beginnings(self) -> list[str]:
        """An entry can match only if its id, its task's id or its name begins with one of these."""
        return [*self._texts, *self._objects]

    def see(self, entry: Entry) -> None:
        for text, way in set(self._fits(entry)):
            if text in self._earlier and meaning_of(way, entry) not in self._earlier[text]:
                continue
            if way == Way.PREFIX and not _cuts_a_number(text, entry):
                self._sound_prefixes.add(text)
            by_task = self._found[text].setdefault(way, {})
            task = entry.source, entry.task
            if task in by_task or len(by_task) <= MAX_TASKS_NAMED:
                by_task.setdefault(task, []).append(entry)

    def match(self, text: str) -> Match | None:
        for way, by_task in sorted(self._found[text].items()):
            if way != Way.PREFIX or text in self._sound_prefixes:
                return Match(way, by_task)
        return None

    def _fits(self, entry: Entry) -> Iterator[tuple[str, Way]]:
        if entry.task in self._texts:
            yield entry.task, Way.TASK
        job = entry.allocation_id.rpartition("@")[0]
        if job in self._texts:
            yield job, Way.JOB
        if entry.name is not None and entry.name in self._texts:
            yield entry.name, Way.NAME
        for length in self._lengths:
            for prefix in (entry.allocation_id[:length], entry.task[:length]):
                if prefix in self._prefixes:
                    yield prefix, Way.PREFIX
        for text in self._objects.get(entry.task, ()):
            yield text, Way.RAY_OBJECT


def _cuts_a_number(prefix: str, entry: Entry) -> bool:
    """Whether it stops inside a serial number. `job-1` is another job, not short for `job-17`."""
    id = entry.task if entry.task.startswith(prefix) else entry.allocation_id
    words = _NUMBERED_WORD.finditer(id)
    return any(word.start("number") < len(prefix) < word.end() for word in words)
