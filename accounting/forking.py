"""Keeps connections, locks and threads from being shared with a forked child."""

import os
import threading
from weakref import WeakSet


class ForkAware:
    """Subclasses call `watch_forks` once they are whole, and override the hooks that they need."""

    def watch_forks(self) -> None:
        with _guard:
            _watched.add(self)

    def pause_for_fork(self) -> None:
        """Stop new work. Every object does so before any waits, so that the waits overlap."""

    def before_fork(self) -> None:
        pass

    def in_parent(self) -> None:
        pass

    def in_child(self) -> None:
        """Only the thread that forked exists here, and any lock may be held for ever."""


_guard = threading.RLock()
_watched: WeakSet[ForkAware] = WeakSet()


def _before() -> None:
    _guard.acquire()
    for each in list(_watched):
        each.pause_for_fork()
    for each in list(_watched):
        each.before_fork()


def _after(*, child: bool) -> None:
    try:
        for each in list(_watched):
            (each.in_child if child else each.in_parent)()
    finally:
        _guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(child=False),
        after_in_child=lambda: _after(child=True),
    )
