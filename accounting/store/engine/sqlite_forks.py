"""Making a SQLite file safe to use in a forked child, or else refusing it there.

SQLite remembers which locks its process has on each file. A child inherits that memory, but not the
locks, and even its new connections go by it. Another process could then delete the write-ahead log
while the child commits to it. So the ledger closes its own connections before a fork, and for those
that stay open, such as the host's, the child takes the locks that SQLite believes it has.
"""

import os
import select
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accounting.errors import LedgerError

WAIT_SECONDS = 2.0  # How long a fork waits for transactions to end, and then for the child's locks.


class _FileId(NamedTuple):
    """Identifies a file, under whatever name or descriptor it is reached."""

    device: int
    inode: int


class _ByteRange(NamedTuple):
    """A range of bytes in a file, as a lock covers it."""

    start: int
    length: int


class _Pipe(NamedTuple):
    """The two file descriptors of a pipe."""

    read_end: int
    write_end: int


# The bytes on which an idle connection in WAL mode holds a read lock, in the database and in the
# log's index (the -shm file). They are part of SQLite's file format.
_DATABASE_IS_OPEN = _ByteRange(start=0x4000_0002, length=510)
_INDEX_IS_OPEN = _ByteRange(start=128, length=1)

_refused_files: set[_FileId] = set()


def refuse(path: Path) -> None:
    """Keep every ledger in this process, and in its children, from using the file."""
    if file := _id_of(path):
        _refused_files.add(file)


def check_usable(path: Path | None) -> None:
    """Raise if this process has been refused the file. `None` is a database in memory."""
    if _refused_files and path and _id_of(path) in _refused_files:
        raise LedgerError(
            f"cannot use the database {path} in this process: it was forked in the middle of a "
            "transaction on that file, and SQLite could lose its commits. Fork when no long call "
            "is under way, or start the process afresh, as multiprocessing's 'spawn' does."
        )


class Handover:
    """Gives a forked child the locks on one SQLite file. It is made just before the fork.

    The child closes its end of a pipe when it is done, which is what the parent waits for.
    """

    def __init__(self, path: Path) -> None:
        self._database = _id_of(path)
        self._index = _id_of(f"{os.path.realpath(path)}-shm")
        self._pipe: _Pipe | None = None
        if self._index:
            with suppress(OSError):
                self._pipe = _Pipe(*os.pipe())

    def in_parent(self) -> None:
        """Wait for the child to have its locks, since a parent may close the file at once."""
        if self._pipe is None:
            return
        os.close(self._pipe.write_end)
        try:
            poller = select.poll()
            poller.register(self._pipe.read_end)
            poller.poll(WAIT_SECONDS * 1000)
        finally:
            os.close(self._pipe.read_end)

    def in_child(self) -> bool:
        """Take the locks of any connection that was inherited. Return whether that went well."""
        try:
            return self._take_locks()
        except OSError:
            return False
        finally:
            if self._pipe is not None:
                os.close(self._pipe.read_end)
                os.close(self._pipe.write_end)

    def _take_locks(self) -> bool:
        if self._database is None or self._index is None:
            return True  # With no index, no connection had the file open in WAL mode.
        # SQLite's own descriptors are used, as closing one of ours would drop all of its locks.
        descriptors = _open_files()
        if self._index not in descriptors:
            return True  # Only other processes have it open.
        if self._database not in descriptors:
            return False
        _take_read_lock(descriptors[self._database], _DATABASE_IS_OPEN)
        _take_read_lock(descriptors[self._index], _INDEX_IS_OPEN)
        # Another process may have deleted the index before the locks were taken.
        return os.fstat(descriptors[self._index]).st_nlink > 0


def _take_read_lock(descriptor: int, locked: _ByteRange) -> None:
    """Take a shared lock without waiting, or raise `OSError`."""
    import fcntl  # Windows has none, and never forks.

    fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, locked.length, locked.start)


def _open_files() -> dict[_FileId, int]:
    """A descriptor for each file that this process has open."""
    try:
        descriptors = [int(name) for name in os.listdir("/dev/fd")]
    except OSError:  # The system does not list them, so the usual numbers are tried.
        descriptors = list(range(1024))
    return {file: descriptor for descriptor in descriptors if (file := _id_of(descriptor))}


def _id_of(file: Path | str | int) -> _FileId | None:
    """The identity of the file behind a path or a descriptor. `None` if there is none."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return _FileId(device=status.st_dev, inode=status.st_ino)
