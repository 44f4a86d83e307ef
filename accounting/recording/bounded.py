"""Waiting a limited time for work that may block on a lock which the caller itself holds.

A signal handler runs in the middle of whatever the main thread was doing, which cannot go on, and
let go of its locks, until the handler returns.
"""

import threading
from collections.abc import Callable


def wait_at_most(seconds: float, work: Callable[[], object]) -> None:
    """Do `work` on a thread of its own, and wait up to `seconds` for it.

    An error within that time is raised here. Work that takes longer goes on in the background.
    """
    errors: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)

    # Python would wait at exit for an executor's thread, and this one may never end.
    thread = threading.Thread(target=run, name="accounting-closing", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # No thread starts while the interpreter exits.
        run()
    else:
        thread.join(seconds)
    if errors:
        raise errors[0]
