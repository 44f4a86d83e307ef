"""A scheduler's ids and names, which have no limits, as text that the ledger can store."""

import hashlib

MAX_TEXT = 255  # The ledger's limit for ids and most names.


def storable(name: object, limit: int = MAX_TEXT) -> str:
    """A name as text of at most `limit` characters. A long one ends in a digest, to stay apart."""
    text = str(name)
    if not (text.isprintable() and text.strip()):
        text = ascii(text)
    if len(text) <= limit:
        return text
    ending = "~" + hashlib.sha256(text.encode()).hexdigest()[:16]
    return text[: limit - len(ending)] + ending
