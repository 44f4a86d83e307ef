"""Which encoding a file has: the one that its user names, or charset-normalizer's verdict."""

import io
import math
import zlib
from contextlib import suppress
from typing import IO

from accounting.model.text import checked_text

WINDOWS_1252 = "cp1252"

_UTF_8 = "utf_8"
_NARROW = [_UTF_8, WINDOWS_1252]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 8192
_CHARACTER_BYTES = 4  # In no candidate is a character longer.


def checked_encoding(name: str) -> str:
    """The caller's name for an encoding, if Python can read text in it."""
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
    may_be_wide = b"\0" in sample
    matches = from_bytes(
        sample,
        cp_isolation=_NARROW + _WIDE if may_be_wide else _NARROW,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    best_first = [match.encoding for match in matches]
    if not best_first or (_UTF_8 in best_first and not may_be_wide):
        return _UTF_8
    return best_first[0]


def sample_of(stream: IO[bytes]) -> bytes:
    """The bytes from which to tell a file's encoding.

    They are the first block that is not plain ASCII, which may lie far into the file. If there is
    none, they are the first block.
    """
    first_block = b""
    with suppress(EOFError, OSError, zlib.error):  # The reading proper says where the damage is.
        while block := stream.read(_SAMPLE_BYTES):
            if not block.isascii():
                return _with_whole_characters(block, stream)
            first_block = first_block or block
    return first_block


def _with_whole_characters(block: bytes, stream: IO[bytes]) -> bytes:
    """The block, read on until it ends in an ASCII byte and so not inside a UTF-8 character."""
    while not block[-1:].isascii() and len(block) < 2 * _SAMPLE_BYTES:
        more = stream.read(_CHARACTER_BYTES)
        if not more:
            break
        block += more
    return block
