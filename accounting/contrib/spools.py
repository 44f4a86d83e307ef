"""The folder in which a plugin's events wait for the database."""

import hashlib
import os
import tempfile
from pathlib import Path

from accounting import Ledger, LedgerError

_PRIVATE = 0o700
_WRITABLE_BY_OTHERS = 0o022


def spool_folder(ledger: Ledger, source: str, chosen: str | None) -> Path:
    """The folder that the user has chosen, or else one for this ledger. It is made if need be.

    The default is the same at each start, so that a process delivers what a killed one left.
    """
    try:
        if chosen is None:
            folder = _users_own_folder() / _default_name(ledger, source)
        else:
            folder = Path(chosen).expanduser()
        folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
    except OSError as error:
        raise LedgerError(
            f"cannot make the spool's folder {error.filename}: {error.strerror}. "
            "Give the plugin another."
        ) from None
    return folder


def _default_name(ledger: Ledger, source: str) -> str:
    """One name for each ledger. A server's token is for one source, so there each has its own."""
    shared_by = repr(ledger)
    if shared_by.startswith(("<Ledger http://", "<Ledger https://")):
        shared_by += source
    return hashlib.sha256(shared_by.encode()).hexdigest()[:16]


def _users_own_folder() -> Path:
    """A folder in which nobody else can leave events. One that outlasts a reboot is preferred."""
    try:
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
        return _private_folder(Path(state, "accounting-spools"))
    except (OSError, RuntimeError):  # Services often have no home that they can write to.
        return _private_folder(Path(tempfile.gettempdir(), f"accounting-spools-{os.getuid()}"))


def _private_folder(folder: Path) -> Path:
    folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & _WRITABLE_BY_OTHERS:
        raise PermissionError(0, "others can write to it", str(folder))
    return folder
