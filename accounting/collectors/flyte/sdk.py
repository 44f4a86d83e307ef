"""Keeps Flyte's SDK from changing the process that hosts the ledger, and from printing in it.

The collector never calls `flyte.init`, which would replace the host's own client, wrap the
formatters of its log handlers and extend `sys.path`. Nor does it call any of the SDK's functions
that report to Sentry, which are those that deploy, run and upload.
"""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from accounting.errors import LedgerError


@contextmanager
def importing_sdk() -> Iterator[None]:
    """Put back the two hooks that `flyte` replaces, if the block is the first to import it."""
    exception_hook = sys.excepthook
    record_factory = logging.getLogRecordFactory()
    try:
        yield
    except ImportError:
        raise LedgerError(
            "collecting from Flyte needs version 2.12 or later of its SDK. "
            "Run `pip install 'task-accounting[flyte]'`."
        ) from None
    finally:
        sys.excepthook = exception_hook
        logging.setLogRecordFactory(record_factory)


@contextmanager
def sdk_log_dropped(thread: threading.Thread) -> Iterator[None]:
    """Drop what the SDK logs on one thread during the block.

    Its logger writes to standard error, and repeats whatever a server that refuses a secret says.
    """

    def is_from_another_thread(_record: logging.LogRecord) -> bool:
        return threading.current_thread() is not thread

    logger = logging.getLogger("flyte")
    logger.addFilter(is_from_another_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_from_another_thread)
