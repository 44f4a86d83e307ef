"""Which encoding a file has: the one that its user names, or charset-normalizer's verdict."""

import io
import math
import zlib
from contextlib import suppress
from functools import partial
from typing import IO

from accounting.model.text import checked_text

WINDOWS_1252 = "cp1252"

_NARROW = ["utf_8", WINDOWS_1252]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 8192
_CHARACTER_BYTES = 4  # In no candidate is a character longer.


def checked_encoding(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), checked_text(name, "encoding")).encoding
    except LookupError:
        raise ValueError(
            f"unknown encoding {name!r}. Give a name such as utf-8, cp1252 or shift_jis."
        ) from None


def encoding_of(sample: bytes) -> str:
    """The encoding of the file that this sample is from."""
    from charset_normalizer import from_bytes

    # The library judges prose, and a table or a log may look less odd to it when garbled. So
    # nothing is too messy, well-formed UTF-8 goes first, and wide text must have zero bytes.
    candidates = _NARROW + _WIDE if b"\0" in sample else _NARROW
    fitting = from_bytes(
        sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    best = max(
        fitting,
        key=lambda match: match.encoding == "utf_8" and b"\0" not in sample,
        default=None,
    )
    return best.encoding if best else "utf_8"


def sample_of(stream: IO[bytes]) -> bytes:
    """The first block that is not plain ASCII, or else the first. It may lie far into the file."""
    first = b""
    with suppress(EOFError, OSError, zlib.error):  # The reading proper says where the damage is.
        for block in iter(partial(stream.read, _SAMPLE_BYTES), b""):
            if not block.isascii():
                return _with_whole_characters(block, stream)
            first = first or block
    return first


def _with_whole_characters(block: bytes, stream: IO[bytes]) -> bytes:
    """The block, read on until it ends in an ASCII byte and so not inside a UTF-8 character."""
    while not block[-1:].isascii() and len(block) < 2 * _SAMPLE_BYTES:
        if not (rest := stream.read(_CHARACTER_BYTES)):
            break
        block += rest
    return block
