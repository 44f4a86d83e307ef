"""A spool's bytes: a header that says how far delivery has got, then one line for each call."""

import re
import zlib

import msgspec

from accounting.model.calls import Call

MAGIC = b"task-accounting spool "
_HEADER = re.compile(re.escape(MAGIC) + rb"1 (\d{15})\n")
_to_json = msgspec.json.Encoder().encode
_from_json = msgspec.json.Decoder(Call).decode


def header(delivered: int) -> bytes:
    """`delivered` counts the bytes after the header that have reached the database."""
    return b"%b1 %015d\n" % (MAGIC, delivered)


HEADER_SIZE = len(header(0))


def read_header(data: bytes) -> int | None:
    match = _HEADER.fullmatch(data)
    return int(match[1]) if match else None


def encode(call: Call) -> bytes:
    text = _to_json(call)
    return b"%08x %b\n" % (zlib.crc32(text), text)


def decode(line: bytes) -> Call | None:
    """`None` if the line is damaged."""
    text = line[9:].rstrip()
    if not text or line[:8] != b"%08x" % zlib.crc32(text):
        return None
    try:
        return _from_json(text)
    except msgspec.DecodeError:
        return None
