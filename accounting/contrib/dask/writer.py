"""Writing attempts and capacity through a recorder, so that nothing it refuses stops the count."""

import itertools
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from dask.typing import Key

from accounting import Recorder
from accounting.contrib.dask.description import Capacity, describe


@dataclass(slots=True, eq=False)
class Attempt:
    """One try at running a task, which is one allocation. Times are Unix seconds."""

    key: Key
    annotations: Mapping[str, Any]
    resources: Mapping[str, float]
    request: float | None  # When it became ready to run, if the plugin saw that.
    id: str | None = None  # It gets one when it is first written.


class Writer:
    """Turns what has become of an attempt into the fewest calls of a recorder."""

    def __init__(self, recorder: Recorder, resource_pool: str, warn: Callable[[str], None]) -> None:
        self._recorder = recorder
        self._resource_pool = resource_pool
        self._warn = warn
        # A key is no id. It comes again with each retry, and after each restart.
        prefix = secrets.token_hex(6)
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))

    def waiting(self, attempt: Attempt, now: float) -> None:
        """The attempt has not started yet."""
        self._introduce(attempt, now)

    def abandoned(self, attempt: Attempt, at: float, outcome: str) -> None:
        """The attempt will never start."""
        self._recorder.released(self._introduce(attempt, at), at=at, outcome=outcome)

    def started(self, attempt: Attempt, start: float, node: str) -> None:
        """The attempt is running."""
        self._move_request_up_to(attempt, start)
        self._recorder.allocated(self._introduce(attempt, start), at=start, nodes=[node])

    def ended(self, attempt: Attempt, start: float, end: float, outcome: str) -> None:
        """The attempt has run, whether or not its start was written."""
        self._move_request_up_to(attempt, start)
        id = self._introduce(attempt, start)
        self._recorder.released(id, at=max(start, end), outcome=outcome, start_time=start)

    def capacity(self, capacity: Capacity, at: float) -> None:
        """The workers offer this from `at` on."""
        pool, slots = self._resource_pool, capacity.slots
        try:
            self._recorder.capacity(pool, slots=slots, resources=capacity.resources, at=at)
        except (TypeError, ValueError) as error:
            self._warn(f"the workers' resources are left out of the capacity: {error}")
            self._recorder.capacity(pool, slots=slots, at=at)

    def _move_request_up_to(self, attempt: Attempt, start: float) -> None:
        """Keep a wait from being negative, as a worker knows the scheduler's clock only roughly."""
        if attempt.request is not None and start < attempt.request:
            attempt.request = start
            if attempt.id is not None:
                self._request(attempt.id, attempt, start, {})  # The earlier time wins.

    def _introduce(self, attempt: Attempt, seen: float) -> str:
        """Write the request and the description, unless that is done, and return the id."""
        if attempt.id is not None:
            return attempt.id
        id = next(self._ids)
        description = describe(attempt.key, attempt.annotations, attempt.resources)
        try:
            self._request(id, attempt, seen, description)
        except (TypeError, ValueError):
            # Descriptions merge field by field, so only the fields at fault need be lost.
            for field, value in description.items():
                try:
                    self._request(id, attempt, seen, {field: value})
                except (TypeError, ValueError) as error:
                    name = description["name"]
                    self._warn(f"tasks named {name!r} are counted without their {field}: {error}")
        attempt.id = id
        return id

    def _request(self, id: str, attempt: Attempt, seen: float, description: dict[str, Any]) -> None:
        pool = self._resource_pool
        if attempt.request is None:
            self._recorder.restored(
                id, request_time=None, at=seen, resource_pool=pool, slots=1, **description
            )
        else:
            self._recorder.queued(id, at=attempt.request, resource_pool=pool, **description)
