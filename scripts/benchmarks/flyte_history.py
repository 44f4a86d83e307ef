"""A Flyte history that is too large to keep, so each action is made when it is asked for."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import cycle
from typing import NamedTuple, overload

from flyteidl2.common import phase_pb2
from flyteidl2.project.project_service_pb2 import PROJECT_STATE_ACTIVE
from flyteidl2.workflow.run_definition_pb2 import ActionDetails
from google.protobuf.json_format import ParseDict

from flyte_server import DOMAINS, History, Row, RunKey

_BEGINNING = datetime(2024, 3, 1, tzinfo=UTC)
_PROJECTS = ("vision", "speech", "search", "ads")
_RUN_SIZES = (1, 4, 15, 80, 900)  # Those of the runs beside the one with the large fan-out.
_CORES = 2
_WAIT_SECONDS, _PULL_SECONDS = 10, 5


class _Run(NamedTuple):
    key: RunKey
    size: int
    created: int  # In Unix seconds.


class GeneratedHistory(History):
    """Finished runs with this many actions in all, of which one run has this fan-out."""

    def __init__(self, actions: int, fan_out: int) -> None:
        super().__init__()
        self.project_states = dict.fromkeys(_PROJECTS, PROJECT_STATE_ACTIVE)
        self.action_count = actions
        self._by_key: dict[RunKey, _Run] = {}
        self._add_run(1 + fan_out)
        left = actions - 1 - fan_out
        sizes = cycle(_RUN_SIZES)
        while left:
            size = min(next(sizes), left)
            self._add_run(size)
            left -= size

    def core_seconds(self) -> float:
        """What the whole history is to be billed."""
        runs = self._by_key.values()
        return _CORES * sum(_held_seconds(number) for run in runs for number in range(run.size))

    def roots(self, project: str, domain: str) -> Sequence[Row]:
        return [
            _row(run, 0)
            for run in self._by_key.values()
            if (run.key.project, run.key.domain) == (project, domain)
        ]

    def actions(self, run: RunKey) -> Sequence[Row]:
        return _RowsOfRun(self._by_key[run])

    def details(self, run: RunKey, name: str) -> ActionDetails:
        return _details(self._by_key[run], int(name.removeprefix("a")))

    def _add_run(self, size: int) -> None:
        number = len(self._by_key)
        domain = DOMAINS[number // len(_PROJECTS) % len(DOMAINS)]
        key = RunKey(_PROJECTS[number % len(_PROJECTS)], domain, f"run{number:07}")
        self._by_key[key] = _Run(key, size, created=int(_BEGINNING.timestamp()) + 300 * number)


class _RowsOfRun(Sequence[Row]):
    def __init__(self, run: _Run) -> None:
        self._run = run

    def __len__(self) -> int:
        return self._run.size

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        numbers = range(self._run.size)
        if isinstance(index, slice):
            return [_row(self._run, number) for number in numbers[index]]
        return _row(self._run, numbers[index])


def _held_seconds(number: int) -> int:
    return 60 + number % 600


def _row(run: _Run, number: int) -> Row:
    """An action with no more than a listing shows."""
    details = ActionDetails()
    _fill_in_short_form(details, run, number)
    return Row(details, updated_at=_BEGINNING)


def _fill_in_short_form(details: ActionDetails, run: _Run, number: int) -> None:
    run_id, status = details.id.run, details.status
    run_id.project, run_id.domain, run_id.name = run.key
    details.id.name = f"a{number}"
    if number:
        details.metadata.parent = "a0"
    status.phase = phase_pb2.ACTION_PHASE_SUCCEEDED
    status.attempts = 1
    status.start_time.seconds = run.created + number
    status.end_time.seconds = run.created + number + _WAIT_SECONDS + _held_seconds(number)


def _details(run: _Run, number: int) -> ActionDetails:
    details = ActionDetails()
    details.CopyFrom(_TEMPLATE)
    _fill_in_short_form(details, run, number)
    if not number:
        details.metadata.executed_by.user.spec.email = f"user{run.created % 47}@example.com"
    queued, ended = details.status.start_time.seconds, details.status.end_time.seconds
    granted = queued + _WAIT_SECONDS
    [attempt] = details.attempts
    attempt.start_time.seconds, attempt.end_time.seconds = queued, ended
    starts = (queued, granted, granted + _PULL_SECONDS, ended)
    ends = (*starts[1:], ended)
    for transition, start, end in zip(attempt.phase_transitions, starts, ends, strict=True):
        transition.start_time.seconds, transition.end_time.seconds = start, end
    return details


_TEMPLATE = ParseDict(
    {
        "metadata": {"actionType": "ACTION_TYPE_TASK", "task": {"id": {"name": "etl.shard"}}},
        "task": {
            "taskTemplate": {
                "type": "python",
                "container": {
                    "image": "example/app:1",
                    "args": ["a0", "--inputs", "{{.input}}", "--outputs-path", "{{.outputPrefix}}"],
                    "resources": {
                        "requests": [
                            {"name": "CPU", "value": str(_CORES)},
                            {"name": "MEMORY", "value": "4Gi"},
                        ]
                    },
                },
            }
        },
        "attempts": [
            {
                "attempt": 1,
                "phase": "ACTION_PHASE_SUCCEEDED",
                "cluster": "east",
                "phaseTransitions": [
                    {"phase": f"ACTION_PHASE_{phase}"}
                    for phase in ("QUEUED", "INITIALIZING", "RUNNING", "SUCCEEDED")
                ],
            }
        ],
    },
    ActionDetails(),
)
