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

WAIT_SECONDS = 2.0


class _FileId(NamedTuple):
    device: int
    inode: int


class _Bytes(NamedTuple):
    start: int
    length: int


# The read locks of an idle connection in WAL mode. They are part of the file format.
_DATABASE_IS_OPEN = _Bytes(start=0x4000_0002, length=510)
_INDEX_IS_OPEN = _Bytes(start=128, length=1)

_refused: set[_FileId | None] = set()


def refuse(path: Path) -> None:
    """Keep every ledger in this process, and in its children, from using the file."""
    if file := _id_of(path):
        _refused.add(file)


def check_usable(path: Path | None) -> None:
    if _refused and path and _id_of(path) in _refused:
        raise LedgerError(
            f"cannot use the database {path} in this process: it was forked in the middle of a "
            "transaction on that file, and SQLite could lose its commits. Fork when no long call "
            "is under way, or start the process afresh, as multiprocessing's 'spawn' does."
        )


class Handover:
    """The passing of one file's locks to a child. It is made just before the fork."""

    def __init__(self, path: Path) -> None:
        self._database = _id_of(path)
        self._index = _id_of(f"{os.path.realpath(path)}-shm")
        self._pipe: tuple[int, int] | None = None
        if self._index:
            with suppress(OSError):
                self._pipe = os.pipe()

    def in_parent(self) -> None:
        """Wait for the child to have its locks, since a parent may close the file at once."""
        if self._pipe is None:
            return
        reading, writing = self._pipe
        os.close(writing)
        try:
            child = select.poll()
            child.register(reading)
            child.poll(WAIT_SECONDS * 1000)
        finally:
            os.close(reading)

    def in_child(self) -> bool:
        """Take the locks of any connection that was inherited. Return whether that went well."""
        try:
            return self._take_locks()
        except OSError:
            return False
        finally:
            for end in self._pipe or ():
                os.close(end)

    def _take_locks(self) -> bool:
        import fcntl

        if self._database is None or self._index is None:
            return True
        # SQLite's own descriptors are used, as closing one of ours would drop all of its locks.
        descriptors = _open_files()
        if self._index not in descriptors:
            return True
        if self._database not in descriptors:
            return False
        for file, place in ((self._database, _DATABASE_IS_OPEN), (self._index, _INDEX_IS_OPEN)):
            fcntl.lockf(descriptors[file], fcntl.LOCK_SH | fcntl.LOCK_NB, place.length, place.start)
        return os.fstat(descriptors[self._index]).st_nlink > 0


def _open_files() -> dict[_FileId | None, int]:
    """A descriptor for each file that this process has open."""
    try:
        descriptors = [int(name) for name in os.listdir("/dev/fd")]
    except OSError:
        descriptors = list(range(1024))
    return {_id_of(descriptor): descriptor for descriptor in descriptors}


def _id_of(file: Path | str | int) -> _FileId | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return _FileId(status.st_dev, status.st_ino)
