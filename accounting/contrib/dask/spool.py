"""Where the scheduler keeps its spool."""

import hashlib
import os
import tempfile
from pathlib import Path

import dask.config

from accounting import Ledger, LedgerError

_PRIVATE = 0o700


def spool_folder(ledger: Ledger, chosen: str | None) -> Path:
    """The folder that the user has chosen, or else one for this ledger. It is made if need be.

    The default is the same at each start, so that a scheduler delivers what a killed one left.
    """
    try:
        if chosen is None:
            digest = hashlib.sha256(repr(ledger).encode()).hexdigest()[:16]
            folder = _users_own_folder() / digest
        else:
            folder = Path(chosen).expanduser()
        folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
    except OSError as error:
        raise LedgerError(
            f"cannot make the spool's folder {error.filename}: {error.strerror}. "
            "Give the plugin another."
        ) from None
    return folder


def _users_own_folder() -> Path:
    """A folder in Dask's temporary directory in which nobody else can leave events."""
    temporary = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    folder = Path(temporary, f"accounting-spools-{os.getuid()}")
    folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise LedgerError(
            f"others can write to the spool's folder {folder}. Remove it, or give the plugin "
            "another."
        )
    return folder
