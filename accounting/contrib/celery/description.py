"""A message's description, from its task's attribute `accounting` and the header of that name."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

from celery import Task

from accounting.contrib.celery.alerts import Alerts
from accounting.contrib.text import storable

HEADER = "accounting"
_FIELDS = ("username", "project", "labels", "slots", "resources")
_INHERITED = ("username", "project", "labels")


class Description:
    """Who pays for an attempt, and for how much. A field that the ledger refuses is left out."""

    def __init__(
        self, headers: Mapping[str, Any], task: Task | None, queue: str | None, alerts: Alerts
    ) -> None:
        self._alerts = alerts
        self._name = storable(headers.get("shadow") or headers["task"])
        self._known: dict[str, Any] = {"task_id": storable(headers["id"]), "name": self._name}
        if queue:
            self._known["resource_pool"] = storable(queue)
        if headers.get("parent_id"):
            self._known["parent_id"] = storable(headers["parent_id"])
        self._given = {
            **self._fields(getattr(task, HEADER, None), "attribute"),
            **self._fields(headers.get(HEADER), "header"),
        }

    def record(self, call: Callable[..., None], allocation_id: str, **arguments: Any) -> None:
        """Make a recorder's call with this description, or with as much of it as is accepted.

        Only the recorder knows its rules, and a call that it refuses writes nothing.
        """
        refusals: list[Exception] = []
        for size in range(len(self._given), -1, -1):
            for fields in combinations(self._given, size):
                kept = {field: self._given[field] for field in fields}
                try:
                    call(allocation_id, **{**arguments, **self._known, **kept})
                except (ValueError, TypeError) as refusal:
                    refusals.append(refusal)
                    continue
                if refusals:
                    left_out = " and ".join(sorted(self._given.keys() - kept.keys()))
                    self._warn(f"is counted without its {left_out}: {refusals[0]}")
                    self._given = kept
                return
        raise refusals[-1]

    def _fields(self, given: object, place: str) -> dict[str, Any]:
        """The fields that an attribute or a header gives."""
        if given is None:
            return {}
        where = f"its {place} {HEADER!r}"
        if not isinstance(given, Mapping):
            self._warn(f"is counted without {where}, which is a {type(given).__name__}, not a dict")
            return {}
        for key in given.keys() - _FIELDS:
            self._warn(f"has {key!r:.40} in {where}, which takes only {', '.join(_FIELDS)}")
        return {field: given[field] for field in _FIELDS if given.get(field) is not None}

    def _warn(self, problem: str) -> None:
        self._alerts.mistake(f"the Celery task {self._name} {problem}")


def with_inherited(header: object, sender: Task | None) -> object:
    """A new message's header, with the payer from the header of the task that sends it."""
    if sender is None or not (header is None or isinstance(header, Mapping)):
        return header
    senders_header = (sender.request.headers or {}).get(HEADER)
    if not isinstance(senders_header, Mapping):
        return header
    inherited = {field: senders_header[field] for field in _INHERITED if field in senders_header}
    return {**inherited, **(header or {})} or header
