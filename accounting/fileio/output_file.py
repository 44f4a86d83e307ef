"""Writing a file so that it is either whole or not there."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from accounting.errors import LedgerError, SnapshotLostError

_SQLITE_HEADER = b"SQLite format 3\0"


@contextmanager
def open_output(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file to write, or standard output for `-`.

    A file that is there already stays until the new one is complete.
    """
    if path == "-":
        sys.stdout.flush()
        with _never_repeated():
            yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    refuse_if_database(path)
    is_stream = target.exists() and not target.is_file()  # Such as a pipe.
    try:
        if is_stream:
            with target.open("wb") as file, _never_repeated():
                yield file
        else:
            with _replacing(target.resolve()) as file:
                yield file
    except OSError as error:
        raise LedgerError(f"cannot write {os.fspath(path)}: {error.strerror or error}.") from None


def refuse_if_input(option: str, path: str | None, inputs: Iterable[str | None]) -> None:
    """Refuse to write over a file that the same command reads, under whatever name.

    `option` is how the user named the output, for the message.
    """
    for input_path in inputs:
        with suppress(OSError):
            if path and input_path and os.path.samefile(input_path, path):
                raise ValueError(
                    f"{option} would overwrite the input {input_path}. Name another file."
                )


def refuse_if_database(path: str | os.PathLike[str]) -> None:
    """Refuse to write over SQLite's files. One in use is not opened, which would drop its locks."""
    with suppress(OSError):
        database = os.path.realpath(path).removesuffix("-wal").removesuffix("-shm")
        if os.path.exists(f"{database}-wal") or _has_sqlite_header(database):
            raise LedgerError(f"{os.fspath(path)} belongs to a database. Name another file.")


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    """Open a draft beside the target, which takes its place if the block ends without an error."""
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        os.replace(draft, target)
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def _never_repeated() -> Iterator[None]:
    """Keep the database read that feeds a stream from being run again.

    What has gone into a stream cannot be taken back.
    """
    try:
        yield
    except SnapshotLostError as error:
        raise LedgerError(f"{error} The output is incomplete. Run it again.") from None


def _has_sqlite_header(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
