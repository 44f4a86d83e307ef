"""Writing a file so that it is either whole or not there."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from accounting.errors import LedgerError


@contextmanager
def written(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """`-` is standard output. A file that is there already stays until the new one is complete."""
    if path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    in_place = target.exists() and not target.is_file()  # Such as a pipe.
    target = target if in_place else target.resolve()
    draft = target if in_place else target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            yield file
        if not in_place:
            os.replace(draft, target)
    except OSError as error:
        raise LedgerError(f"cannot write {os.fspath(path)}: {error.strerror or error}.") from None
    finally:
        if not in_place and draft.exists():
            draft.unlink()
