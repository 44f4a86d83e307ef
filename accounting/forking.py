"""Hooks around `os.fork()`, so that no connection, lock or thread is shared with the child."""

import os
import threading
from weakref import WeakSet


class ForkAware:
    """A base for objects that must act when the process forks.

    A subclass calls `watch_forks` once it is fully initialised, and overrides the hooks that it
    needs. They run in the order below, on the thread that forks.
    """

    def watch_forks(self) -> None:
        """Have this object's hooks called at every fork, for as long as it lives."""
        with _lock:
            _registered.add(self)

    def pause_for_fork(self) -> None:
        """Stop new work. Every object does so before any waits, so that the waits overlap."""

    def before_fork(self) -> None:
        """Wait for the work under way, and close what the child must not inherit."""

    def in_parent(self) -> None:
        """Take up work again in the parent, after the fork."""

    def in_child(self) -> None:
        """Replace what the child has inherited.

        Only the thread that forked exists here, so any lock may be held for ever.
        """


_lock = threading.RLock()  # Held across a fork, so that no object is added between its hooks.
_registered: WeakSet[ForkAware] = WeakSet()


def _before_fork() -> None:
    _lock.acquire()
    for participant in list(_registered):
        participant.pause_for_fork()
    for participant in list(_registered):
        participant.before_fork()


def _after_in_parent() -> None:
    try:
        for participant in list(_registered):
            participant.in_parent()
    finally:
        _lock.release()


def _after_in_child() -> None:
    try:
        for participant in list(_registered):
            participant.in_child()
    finally:
        _lock.release()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_in_parent, after_in_child=_after_in_child
    )
