"""Writing a file so that it is either whole or not there."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from accounting.errors import LedgerError, SnapshotLostError


@contextmanager
def open_output(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """`-` is standard output. A file that is there already stays until the new one is complete."""
    if path == "-":
        sys.stdout.flush()
        with _never_repeated():
            yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    refuse_if_database(path)
    in_place = target.exists() and not target.is_file()  # Such as a pipe.
    target = target if in_place else target.resolve()
    draft = target if in_place else target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file, _never_repeated() if in_place else nullcontext():
            if not in_place and target.exists():
                shutil.copymode(target, draft)
            yield file
        if not in_place:
            os.replace(draft, target)
    except OSError as error:
        raise LedgerError(f"cannot write {os.fspath(path)}: {error.strerror or error}.") from None
    finally:
        if not in_place and draft.exists():
            draft.unlink()


@contextmanager
def _never_repeated() -> Iterator[None]:
    """What has gone into a stream cannot be taken back, so the read behind it may not run again."""
    try:
        yield
    except SnapshotLostError as error:
        raise LedgerError(f"{error} The output is incomplete. Run it again.") from None


def refuse_if_input(option: str, path: str | None, inputs: Iterable[str | None]) -> None:
    """Refuse to write over a file that the same command reads, under whatever name."""
    for it in inputs:
        with suppress(OSError):
            if path and it and os.path.samefile(it, path):
                raise ValueError(f"{option} would overwrite the input {it}. Name another file.")


def refuse_if_database(path: str | os.PathLike[str]) -> None:
    """Refuse to write over SQLite's files. One in use is not opened, which would drop its locks."""
    with suppress(OSError):
        name = os.path.realpath(path).removesuffix("-wal").removesuffix("-shm")
        if os.path.exists(f"{name}-wal") or _has_header(name):
            raise LedgerError(f"{os.fspath(path)} belongs to a database. Name another file.")


def _has_header(name: str) -> bool:
    if not os.path.isfile(name):
        return False
    with open(name, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"
