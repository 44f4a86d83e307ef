"""The spool's file: any thread appends lines to it, and one reads and acknowledges them.

The file is a header, the lines that have been delivered, and the lines that are waiting. The header
says where the waiting ones begin. `store.codec` has the format of the header and of a line.
"""

import errno
import logging
import os
import stat
import threading
from contextlib import suppress
from pathlib import Path

from accounting.errors import LedgerError
from accounting.store.codec import (
    SPOOL_HEADER_SIZE,
    SPOOL_MAGIC,
    decode_spool_header,
    encode_spool_header,
)

_BLOCK = 1 << 20  # How many bytes are read at a time.
_EMPTY_AT = 1 << 16  # So many delivered bytes are dropped if no line is waiting,
_REWRITE_AT = 1 << 24  # and so many if at most a block is.
_STALL_SECONDS = 0.1  # An append that takes longer has been interrupted.
_NOTHING_DELIVERED = encode_spool_header(0)

_log = logging.getLogger("accounting")


class SpoolInUseError(LedgerError):
    """Another recorder has the spool open."""


class Spool:
    """An open spool, which is locked against every other recorder.

    The constructor raises `LedgerError`, and the other methods raise `OSError`.
    """

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self.rejects = self.path.with_name(f"{self.path.name}.rejected")
        self._appending = threading.RLock()  # A signal handler may append in mid-append.
        # The line that is being appended, with the offsets at which it starts and ends.
        self._unfinished: tuple[bytes, int, int] | None = None
        self._syncing = threading.Lock()  # Whoever needs both takes this one first.
        self._file = -1
        self._disk_was_full = False
        try:
            self._file = _open_and_lock(self.path, create=create)
            # The offsets between which the waiting lines lie.
            self._start = self._find_start()
            self._end = os.fstat(self._file).st_size
            # Counts of lines, from those that were waiting when the file was opened.
            self.appended = self._count_whole_lines()
        except (OSError, LedgerError) as error:
            self.abandon()
            reason = error.strerror if isinstance(error, OSError) else error
            kind = SpoolInUseError if isinstance(error, BlockingIOError) else LedgerError
            raise kind(f"cannot use the spool {self.path}: {reason}.") from None
        self.delivered = 0
        self._synced = -1  # What `appended` was at the last sync.

    @property
    def backlog(self) -> int:
        """How many lines are waiting."""
        return self.appended - self.delivered

    def append(self, line: bytes) -> None:
        """Add a line. It survives a crash of the process at once, and a power cut after `sync`."""
        size = len(line)
        with self._appending:
            if self._unfinished:  # This call has interrupted another.
                self._finish_append()
            # A plain tuple, because Python may run a signal handler after any call, even that of a
            # record's constructor. The handler's line would take this place, and be overwritten.
            self._unfinished = (line, self._end, self._end + size)
            self._finish_append()

    def sync(self) -> None:
        """Force what has been appended to disk."""
        with self._syncing:
            appended = self.appended
            if appended != self._synced:
                os.fsync(self._file)
                self._synced = appended

    def waiting(self, size: int = _BLOCK) -> list[bytes]:
        """The first lines that are not delivered: about `size` bytes, and at least one line.

        This and `acknowledge` are for the one reader. They never wait for an append, which may be
        held up by the very signal handler that waits for the delivery.
        """
        while True:
            data = os.pread(self._file, min(size, self._end - self._start), self._start)
            if b"\n" in data or len(data) < size:
                *whole_lines, _cut_off = data.split(b"\n")
                return [line + b"\n" for line in whole_lines]
            size *= 4

    def peek(self) -> list[bytes]:
        """The first few lines that are not delivered, for any thread."""
        with self._appending:
            return self.waiting(1024)

    def acknowledge(self, lines: list[bytes]) -> None:
        """Mark these lines, from `waiting`, as delivered. After a crash they may wait again."""
        self._start += sum(map(len, lines))
        self.delivered += len(lines)
        self._write_header(self._start - SPOOL_HEADER_SIZE)

    def shrink(self, *, eagerly: bool = False) -> None:
        """Give back the space of delivered lines, when that is worth its cost."""
        delivered_bytes = self._start - SPOOL_HEADER_SIZE
        waiting_bytes = self._end - self._start
        is_worth_emptying = delivered_bytes >= _EMPTY_AT or eagerly or self._disk_was_full
        if delivered_bytes and not waiting_bytes and is_worth_emptying:
            give_back = self._empty
        elif delivered_bytes >= _REWRITE_AT and waiting_bytes <= _BLOCK:
            give_back = self._rewrite
        else:
            return
        if not self.is_held_up():
            give_back()

    def is_held_up(self) -> bool:
        """Whether an append has stalled, as it does while a signal handler interrupts it."""
        if not self._appending.acquire(timeout=_STALL_SECONDS):
            return True
        self._appending.release()
        return False

    def set_aside(self, line: bytes) -> None:
        """Keep a line in a second spool, from which it can be delivered by hand."""
        with open(self.rejects, "ab", opener=_open_privately) as file:
            if file.tell() == 0:
                file.write(_NOTHING_DELIVERED + line)
            else:
                file.write(b"\n" + line)  # The newline ends whatever a failed write left behind.
            file.flush()
            os.fsync(file.fileno())
        _sync_folder(self.path)

    def close(self, *, remove_if_empty: bool = False) -> None:
        """Close and unlock the file, once any append or sync in progress is done."""
        with self._syncing, self._appending:
            if remove_if_empty and not self.backlog:
                with suppress(OSError):  # Then it is only found empty again later.
                    self.path.unlink()
            self.abandon()

    def abandon(self) -> None:
        """Close the file without taking a lock, as a forked child must."""
        if self._file >= 0:
            file, self._file = self._file, -1
            os.close(file)

    def _finish_append(self) -> None:
        """Write the unfinished line. Doing so twice, or in the middle of itself, is harmless."""
        unfinished = self._unfinished
        if unfinished is None:
            return
        line, start, end = unfinished
        try:
            _write(self._file, line, start)
        except OSError:
            self._disk_was_full = True
            self._unfinished = None
            with suppress(OSError):
                os.ftruncate(self._file, self._end)
            raise
        if self._unfinished is unfinished:  # Or else a signal handler has finished it.
            self._end = end
            self._unfinished = None
            self.appended += 1

    def _write_header(self, delivered_bytes: int) -> None:
        _write(self._file, encode_spool_header(delivered_bytes), 0)

    def _find_start(self) -> int:
        """Where the waiting lines begin. A new file gets its header, and a wrong one is mended."""
        header = os.pread(self._file, SPOOL_HEADER_SIZE, 0)
        if len(header) < SPOOL_HEADER_SIZE and _NOTHING_DELIVERED.startswith(header):
            self._write_header(0)
            os.fsync(self._file)
            _sync_folder(self.path)
            return SPOOL_HEADER_SIZE
        delivered = decode_spool_header(header)
        if delivered is None and header.startswith(SPOOL_MAGIC):
            raise LedgerError("its first line is damaged, or is from a newer release")
        if delivered is None:
            raise LedgerError("the file holds something else. Name a new file")
        start = SPOOL_HEADER_SIZE + delivered
        if os.pread(self._file, 1, start - 1) != b"\n":
            # A power cut kept the header and lost lines, which it says were delivered.
            start = SPOOL_HEADER_SIZE
            self._write_header(0)
            os.fsync(self._file)
        return start

    def _count_whole_lines(self) -> int:
        """Count the waiting lines, and cut off a last one that a crash left unfinished."""
        lines = 0
        last_line_end = self._start
        for offset in range(self._start, self._end, _BLOCK):
            data = os.pread(self._file, _BLOCK, offset)
            if b"\n" in data:
                lines += data.count(b"\n")
                last_line_end = offset + data.rindex(b"\n") + 1
        if last_line_end < self._end:
            _log.warning("%s: dropped a last record that was only half written", self.path)
            os.ftruncate(self._file, last_line_end)
            self._end = last_line_end
        return lines

    def _empty(self) -> None:
        """Cut the file back to its header, unless a line has been appended meanwhile."""
        # The header must be on disk first, or after a power cut it would skip new lines.
        self._write_header(0)
        os.fsync(self._file)
        with self._appending:
            self._finish_append()
            if self._start == self._end:
                os.ftruncate(self._file, SPOOL_HEADER_SIZE)
                self._start = self._end = SPOOL_HEADER_SIZE
                self._disk_was_full = False
        self._write_header(self._start - SPOOL_HEADER_SIZE)

    def _rewrite(self) -> None:
        """Move the waiting lines to a new file, which takes this one's place.

        Appends never wait for a sync: those that come during it are copied afterwards.
        """
        draft = self.path.with_name(f"{self.path.name}.new")
        other_file = _open_and_lock(draft)
        try:
            with self._syncing:
                with self._appending:
                    copied_until = self._end
                os.ftruncate(other_file, 0)
                os.fchmod(other_file, stat.S_IMODE(os.fstat(self._file).st_mode))
                waiting = os.pread(self._file, copied_until - self._start, self._start)
                kept = _NOTHING_DELIVERED + waiting
                _write(other_file, kept, 0)
                os.fsync(other_file)
                with self._appending:
                    self._finish_append()
                    appended_since = os.pread(self._file, self._end - copied_until, copied_until)
                    _write(other_file, appended_since, len(kept))
                    os.replace(draft, self.path)
                    self._file, other_file = other_file, self._file
                    self._start, self._end = SPOOL_HEADER_SIZE, len(kept) + len(appended_since)
                _sync_folder(self.path)
        finally:
            os.close(other_file)  # The old file, or the draft if this failed.
            draft.unlink(missing_ok=True)


def _open_and_lock(path: Path, *, create: bool = True) -> int:
    """Open or create a file, with a lock that lasts until its descriptor is closed."""
    import fcntl  # Only a spool needs it, and Windows has none.

    while True:
        file = _open_privately(path, os.O_RDWR | os.O_CREAT if create else os.O_RDWR)
        try:
            if not stat.S_ISREG(os.fstat(file).st_mode):
                raise OSError(errno.EINVAL, "it is not a regular file")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                reason = "another recorder has it open. Close that one, or give each its own file"
                raise BlockingIOError(errno.EAGAIN, reason) from None
            # Its owner may have put a new file in its place since it was opened.
            if os.path.samestat(os.fstat(file), path.stat()):
                return file
        except OSError:
            os.close(file)
            raise
        os.close(file)


def _open_privately(path: str | Path, flags: int) -> int:
    """`os.open`, where a new file is for its owner alone."""
    return os.open(path, flags, 0o600)


def _write(file: int, data: bytes, offset: int) -> None:
    """Write all of `data` at `offset`."""
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written


def _sync_folder(path: Path) -> None:
    """Make the name of this file survive a power cut."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
