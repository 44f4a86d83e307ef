"""`show`, `why`, `timeline --task` and `now --at`, after a long and after a short history."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple

from accounting import Ledger, NotFoundError
from accounting.access.answers import Answers
from accounting.model.times import HOUR, SECOND, to_datetime
from accounting.queries.scope import EVERYTHING
from accounting.store.engine.database import Database
from benchmarks import table, workload
from benchmarks.harness import Bench, agree, timed
from benchmarks.workload import DAYS, Job, midnight

_ROUNDS = 7
_CHILDREN = 10
_VIEWER = "user1"
# An old task still has the 30 days before it with which `why` compares its wait.
_DAYS_BEFORE_THE_OLD = 31
_NOW = to_datetime(midnight(DAYS))

_Ids = list[str]


class _Asker(NamedTuple):
    """One ledger, as its administrator and as one user see it."""

    admin: Answers
    viewer: Answers
    old_moment: int


class _Question(NamedTuple):
    """A question, and the ids that must be in its answer."""

    name: str
    ask: Callable[[_Asker], _Ids]
    expected: _Ids


def run(
    bench: Bench, kind: str, year_url: str, year: Ledger, tenth_url: str, tenth: Ledger
) -> None:
    """Time the questions on a year's ledger and on its tenth. Both are left as they were."""
    with (
        _with_tasks(year_url, year, DAYS) as long,
        _with_tasks(tenth_url, tenth, DAYS // 10) as short,
    ):
        for question in _questions():
            for asker in (long, short):
                agree(question.name, [[sorted(question.ask(asker))]], [[sorted(question.expected)]])
            ours, baseline = _side_by_side(
                partial(question.ask, long), partial(question.ask, short)
            )
            work = f"{question.name}, 365 days of history, {kind}"
            table.time_ratio(work, ours, "36 days of history", baseline)

        ours, baseline = _side_by_side(partial(_active, long), partial(_active, short))
        work = f"`now --at` an old moment, for each allocation then, 365 days of history, {kind}"
        table.time_ratio(
            work, ours / _active(long), "36 days of history", baseline / _active(short)
        )
    _chains(bench, kind)


def _questions() -> Iterator[_Question]:
    for age in ("old", "recent"):
        attempts = [f"{age}-attempt-{number}" for number in range(2)]
        family = [*attempts, *(f"{age}-child-{number}" for number in range(_CHILDREN))]
        texts = {
            "id": f"{age}-attempt-1",
            "task id": f"{age}-task",
            "name": f"{age} training",
            "prefix": f"{age}-att",
        }
        for way, text in texts.items():
            yield _Question(f"`show` by {way}, {age}", partial(_show, text), attempts)
        task = f"{age}-task"
        yield _Question(f"`show` for a viewer, {age}", partial(_show_to_viewer, task), attempts)
        yield _Question(f"`why`, {age}", partial(_why, task), [f"{age}-attempt-1"])
        yield _Question(f"`timeline --task`, {age}", partial(_timeline, task), family)
    yield _Question("`show` of an unknown id", partial(_show, "unknown"), [])


def _show(text: str, asker: _Asker) -> _Ids:
    try:
        return [attempt.allocation_id for attempt in asker.admin.show(text, None)]
    except NotFoundError:
        return []


def _show_to_viewer(text: str, asker: _Asker) -> _Ids:
    """The attempts, if their parent is hidden as it must be."""
    attempts = asker.viewer.show(text, None)
    return [attempt.allocation_id for attempt in attempts if attempt.parent_id is None]


def _why(text: str, asker: _Asker) -> _Ids:
    return [asker.admin.why(text, None, None).facts["allocation_id"]]


def _timeline(text: str, asker: _Asker) -> _Ids:
    found = asker.admin.timeline(EVERYTHING, since=None, until=None, last=None, task=text)
    return [attempt.allocation_id for attempt in found.attempts]


def _active(asker: _Asker) -> int:
    snapshot = asker.admin.now(EVERYTHING, [], asker.old_moment, slice(20))
    return snapshot.running + snapshot.pending + snapshot.blocked + snapshot.silent


@contextmanager
def _with_tasks(url: str, ledger: Ledger, days: int) -> Iterator[_Asker]:
    """Add an old and a recent family of tasks to a ledger with so many days, for a while."""
    old_moment = midnight(DAYS - days + _DAYS_BEFORE_THE_OLD) + 12 * HOUR
    details = dict([*_family("old", old_moment), *_family("recent", midnight(DAYS) - 12 * HOUR)])
    workload.load(url, details, details.__getitem__)
    with closing(Database(url, None)) as database:
        admin, viewer = (
            Answers(database, lambda: _NOW, username, open_queue=False)
            for username in (None, _VIEWER)
        )
        yield _Asker(admin, viewer, old_moment)
    ledger.forget(ids=[job.id for job in details])
    ledger.aggregate_day()


def _family(age: str, request: int) -> Iterator[tuple[Job, dict[str, object]]]:
    """A task of the viewer's with two attempts and some children, below another user's task."""
    yield _job(f"{age}-parent", request)._replace(username="user2"), {}
    task: dict[str, object] = {
        "task_id": f"{age}-task",
        "parent_id": f"{age}-parent",
        "name": f"{age} training",
    }
    for number in range(2):
        yield _job(f"{age}-attempt-{number}", request + number * HOUR), task
    for number in range(_CHILDREN):
        yield _job(f"{age}-child-{number}", request + HOUR), {"parent_id": f"{age}-task"}


def _job(id: str, request: int) -> Job:
    return Job(
        id=id,
        username=_VIEWER,
        resource_pool="pool0",
        project="project1",
        slots=1,
        cpu=4,
        memory=8,
        gpu=1,
        request=request,
        start=request + 600 * SECOND,
        end=request + HOUR,
    )


def _chains(bench: Bench, kind: str) -> None:
    """Report the timeline of a chain of tasks, each the child of the one before, at two lengths."""
    length = bench.scaled(190_000)  # Near the most that a timeline takes.
    with _chain(bench, kind, length) as long, _chain(bench, kind, length // 10) as short:
        ours, baseline = _side_by_side(long, short, rounds=1)
    work = f"`timeline --task` of a chain of {length:,} tasks, for each task, {kind}"
    table.time_ratio(work, ours / length, "a tenth of the chain", baseline / (length // 10))


@contextmanager
def _chain(bench: Bench, kind: str, length: int) -> Iterator[Callable[[], object]]:
    """The question about a chain in a ledger of its own, straight after the import."""
    url = bench.database(kind)
    with Ledger(url) as ledger:
        ledger.migrate()
        links = (_job(str(number), midnight(0) + number * SECOND) for number in range(length))
        workload.load(url, links, lambda job: {"parent_id": str(int(job.id) - 1)})

        def trace() -> list[dict[str, object]]:
            return list(ledger.timeline(task="0", last=length).trace()["traceEvents"])

        holds = sum(event.get("cat") == "hold" for event in trace())
        agree("the tasks of a chain", [[holds]], [[length]])
        yield trace


def _side_by_side(
    one: Callable[[], object], other: Callable[[], object], rounds: int = _ROUNDS
) -> tuple[float, float]:
    """The median time of each. They take turns, so that a busy moment slows both."""
    times = [(timed(one), timed(other)) for _ in range(rounds)]
    of_one, of_other = zip(*times, strict=True)
    return median(of_one), median(of_other)
