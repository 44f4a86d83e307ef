"""What the watchers have read and the ledger does not have yet."""

import threading
from collections import deque
from typing import NamedTuple

from accounting.collectors.kubernetes.kinds import Kind
from accounting.collectors.kubernetes.positions import Position
from accounting.importers.formats.kubernetes.batches import Parsed

# This many changes may wait for a database that is down. Beyond it the watchers wait, and go on
# from where they were if the API server still has that history.
MAX_CHANGES = 50_000
MAX_LISTED = 4_000  # A list can be had again at any time, so it need not fill the memory.


class Listed(NamedTuple):
    """All objects of a kind, as they were at this time, have gone before."""

    kind: Kind
    at: int


class Reached(NamedTuple):
    """All changes to a kind, up to this position, have gone before."""

    kind: Kind
    position: Position


Message = Parsed | Listed | Reached


class Backlog:
    """A queue of bounded length, from the watchers' threads to the one that stores."""

    def __init__(self) -> None:
        self._messages: deque[Message] = deque()
        self._changed = threading.Condition()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._messages)

    def put(self, message: Message) -> None:
        """Add a message, once there is room. After `close`, it is dropped."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or len(self._messages) < MAX_CHANGES)
            if not self._is_closed:
                self._messages.append(message)

    def take(self, most: int) -> list[Message]:
        """Remove and return the oldest messages."""
        with self._changed:
            taken = [self._messages.popleft() for _ in range(min(most, len(self._messages)))]
            self._changed.notify_all()
        return taken

    def close(self) -> None:
        """Take no more. A position that follows a dropped message is so dropped too."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
