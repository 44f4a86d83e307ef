"""The header in which a submitter tells the worker when a message was sent, and as what."""

import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from accounting.contrib.text import MAX_TEXT, storable

HEADER = "accounting_stamp"
_TOKEN_BYTES = 6
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC).timestamp()  # Before it, a clock was never set.


class Stamp(NamedTuple):
    """What a submitter adds to a message."""

    sent: float
    allocation_id: str | None  # Given only if the submitter records the request.

    def as_header(self, headers: Mapping[str, Any]) -> dict[str, Any]:
        """The header's value, for the message that has these headers."""
        return {"sent": self.sent, "allocation": self.allocation_id, "of": _message_name(headers)}

    @classmethod
    def read(cls, headers: Mapping[str, Any]) -> Self | None:
        """A message's stamp, if it has a sound one of its own.

        A retry copies all headers, so one sent without the plugin has its predecessor's stamp.
        """
        match headers.get(HEADER):
            case {"sent": float(sent), "allocation": str() | None as allocation_id, "of": name}:
                is_storable = allocation_id is None or allocation_id == storable(allocation_id)
                if name == _message_name(headers) and is_storable and sent > _EARLIEST:
                    return cls(min(sent, time.time()), allocation_id)  # Its clock may be ahead.
        return None


def new_allocation_id(headers: Mapping[str, Any]) -> str:
    """An id for one attempt. A task's id alone will not do: retries and redeliveries keep it."""
    token = secrets.token_hex(_TOKEN_BYTES)
    return f"{storable(headers['id'], MAX_TEXT - len(token) - 1)}.{token}"


def due_time(headers: Mapping[str, Any]) -> float:
    """A message's `eta` in Unix seconds, or 0 if it has none. A countdown is sent as one."""
    eta = headers.get("eta")
    if not eta:
        return 0
    due = datetime.fromisoformat(eta)
    return due.replace(tzinfo=due.tzinfo or UTC).timestamp()


def _message_name(headers: Mapping[str, Any]) -> str:
    return f"{headers.get('task')} {headers.get('id')} {headers.get('retries')}"
