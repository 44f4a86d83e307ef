"""The spool file: any thread appends to it, and one reads it and says what has been delivered."""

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

_BLOCK = 1 << 20
# Delivered bytes are dropped when there are this many, if nothing or little follows them.
_EMPTY_AT = 1 << 16
_REWRITE_AT = 1 << 24
_STALL_SECONDS = 0.1

_log = logging.getLogger("accounting")


class Spool:
    """Methods raise `OSError`, but for the constructor."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self.rejects = self.path.with_name(f"{self.path.name}.rejected")
        self._appending = threading.RLock()  # A signal handler may append in mid-append.
        self._unfinished: tuple[bytes, int, int] | None = None  # A line, its start and its end.
        self._syncing = threading.Lock()  # Whoever needs both takes this one first.
        self._file = -1
        self._full = False
        try:
            self._file = _open_alone(self.path)
            self._start, self._end = self._bounds()
            # Counts of lines, from those that were waiting when the file was opened.
            self.appended = self._count_and_mend()
        except (OSError, LedgerError) as error:
            self.abandon()
            reason = error.strerror if isinstance(error, OSError) else error
            raise LedgerError(f"cannot use the spool {self.path}: {reason}.") from None
        self.delivered = 0
        self._synced = -1

    def append(self, line: bytes) -> None:
        size = len(line)
        with self._appending:
            if self._unfinished:  # This call has interrupted another.
                self._finish_append()
            self._unfinished = line, self._end, self._end + size
            self._finish_append()

    def sync(self) -> None:
        with self._syncing:
            if (appended := self.appended) != self._synced:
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
                return [line + b"\n" for line in data.split(b"\n")[:-1]]
            size *= 4

    def peek(self) -> list[bytes]:
        """The first few lines that are not delivered, for any thread."""
        with self._appending:
            return self.waiting(1024)

    def acknowledge(self, lines: list[bytes]) -> None:
        """These lines, from `waiting`, are done with. A crash may deliver them again."""
        self._start += sum(map(len, lines))
        self.delivered += len(lines)
        _write(self._file, encode_spool_header(self._start - SPOOL_HEADER_SIZE), 0)

    def shrink(self, *, eagerly: bool = False) -> None:
        """Give back the space of delivered lines, when that is worth its cost."""
        done, rest = self._start - SPOOL_HEADER_SIZE, self._end - self._start
        if done and not rest and (done >= _EMPTY_AT or eagerly or self._full):
            give_back = self._empty
        elif done >= _REWRITE_AT and rest <= _BLOCK:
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
        with open(self.rejects, "ab", opener=_private) as file:
            # A blank line ends whatever a failed write left behind.
            file.write((b"\n" if file.tell() else encode_spool_header(0)) + line)
            file.flush()
            os.fsync(file.fileno())
        _sync_folder(self.path)

    def close(self) -> None:
        with self._syncing, self._appending:
            self.abandon()

    def abandon(self) -> None:
        """Close the file without taking a lock, as a forked child must."""
        if self._file >= 0:
            file, self._file = self._file, -1
            os.close(file)

    def _finish_append(self) -> None:
        """Write the unfinished line. Doing so twice, or in the middle of itself, is harmless."""
        if (unfinished := self._unfinished) is None:
            return
        line, start, end = unfinished
        try:
            _write(self._file, line, start)
        except OSError:
            self._full, self._unfinished = True, None
            with suppress(OSError):
                os.ftruncate(self._file, self._end)
            raise
        if self._unfinished is unfinished:
            self._end, self._unfinished = end, None
            self.appended += 1

    def _bounds(self) -> tuple[int, int]:
        first = os.pread(self._file, SPOOL_HEADER_SIZE, 0)
        size = os.fstat(self._file).st_size
        if size < SPOOL_HEADER_SIZE and encode_spool_header(0).startswith(first):
            _write(self._file, encode_spool_header(0), 0)
            os.fsync(self._file)
            _sync_folder(self.path)
            return SPOOL_HEADER_SIZE, SPOOL_HEADER_SIZE
        delivered = decode_spool_header(first)
        if delivered is None and first.startswith(SPOOL_MAGIC):
            raise LedgerError("its first line is damaged, or is from a newer release")
        if delivered is None:
            raise LedgerError("the file holds something else. Name a new file")
        start = SPOOL_HEADER_SIZE + delivered
        if os.pread(self._file, 1, start - 1) != b"\n":
            # A power cut kept the header and lost lines, which it says were delivered.
            start = SPOOL_HEADER_SIZE
            _write(self._file, encode_spool_header(0), 0)
            os.fsync(self._file)
        return start, size

    def _count_and_mend(self) -> int:
        lines, whole = 0, self._start
        for offset in range(self._start, self._end, _BLOCK):
            data = os.pread(self._file, _BLOCK, offset)
            if b"\n" in data:
                lines, whole = lines + data.count(b"\n"), offset + data.rindex(b"\n") + 1
        if whole < self._end:
            _log.warning("%s: dropped a last record that was only half written", self.path)
            os.ftruncate(self._file, whole)
            self._end = whole
        return lines

    def _empty(self) -> None:
        # The header must be on disk first, or after a power cut it would skip new lines.
        _write(self._file, encode_spool_header(0), 0)
        os.fsync(self._file)
        with self._appending:
            self._finish_append()
            if self._start == self._end:
                os.ftruncate(self._file, SPOOL_HEADER_SIZE)
                self._start = self._end = SPOOL_HEADER_SIZE
                self._full = False
        _write(self._file, encode_spool_header(self._start - SPOOL_HEADER_SIZE), 0)

    def _rewrite(self) -> None:
        """Move what is waiting to a new file. Appends never wait for a sync."""
        draft = self.path.with_name(f"{self.path.name}.new")
        spare = _open_alone(draft)
        try:
            with self._syncing:
                with self._appending:
                    copied = self._end
                os.ftruncate(spare, 0)
                os.fchmod(spare, stat.S_IMODE(os.fstat(self._file).st_mode))
                kept = encode_spool_header(0) + os.pread(
                    self._file, copied - self._start, self._start
                )
                _write(spare, kept, 0)
                os.fsync(spare)
                with self._appending:
                    self._finish_append()
                    since = os.pread(self._file, self._end - copied, copied)
                    _write(spare, since, len(kept))
                    os.replace(draft, self.path)
                    self._file, spare = spare, self._file
                    self._start, self._end = SPOOL_HEADER_SIZE, len(kept) + len(since)
                _sync_folder(self.path)
        finally:
            os.close(spare)
            draft.unlink(missing_ok=True)


def _open_alone(path: Path) -> int:
    import fcntl  # Only a spool needs it, and Windows has none.

    while True:
        file = _private(path, os.O_RDWR | os.O_CREAT)
        try:
            if not stat.S_ISREG(os.fstat(file).st_mode):
                raise OSError(errno.EINVAL, "it is not a regular file")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                reason = "another recorder has it open. Close that one, or give each its own file"
                raise OSError(errno.EBUSY, reason) from None
            # Its owner may have put a new file in its place since it was opened.
            if os.path.samestat(os.fstat(file), path.stat()):
                return file
        except OSError:
            os.close(file)
            raise
        os.close(file)


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _write(file: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written


def _sync_folder(path: Path) -> None:
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
