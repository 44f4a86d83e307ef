"""The words of a text, as an erasure looks for a name among them.

A word is a run of letters, digits and their accents. So `ada` is a word of `/home/ada`, `ada_run`
and `home%2Fada`, and not of `adam` or `ada2`.
"""

import re
import unicodedata
from typing import NamedTuple

# What parts words is listed, since `\w` would take an accent or a vowel sign for the end of one.
_SEPARATORS = r"\s\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\xbf\u2000-\u206f\u3000-\u303f"
# The first alternative passes over a separator that is quoted as in a URL.
_WORD = re.compile(rf"%(?:2[0-9A-F]|3[A-F]|40|5[B-F])|(?P<word>[^{_SEPARATORS}]+)")

# Words that the ledger writes itself, as in the import state, or that most clusters have in their
# names. A user who is called by one of these is not meant wherever the word stands.
_COMMON_WORDS = """
    unknown erased lost total slots queued allocated cpu gpu memory mem billing node nodes pool
    pod pods workload workloads task actor hold event export busy alive dead found failed
    succeeded reclaimed reclaimers resized revoked claim claimed states attempts shares sizes fates
    sets snapshots shown amount from until of in on no for true false null
    default root admin system user users guest home data job jobs test main master worker
"""
_COMMON = frozenset(_COMMON_WORDS.split())


class Span(NamedTuple):
    """Where one word, or several in a row, stand in a text."""

    start: int
    end: int


def spans(text: str) -> list[Span]:
    """Where each word of a text stands."""
    return [Span(*match.span()) for match in _WORD.finditer(text) if match["word"]]


def words_of(text: str) -> list[str]:
    """The words of a text."""
    return list(filter(None, _WORD.findall(text)))


def trimmed(text: str) -> str:
    """A text from its first word through its last, such as `svc-ada` of `_svc-ada$`."""
    found = spans(text)
    return text[found[0].start : found[-1].end] if found else ""


def folded(text: str) -> str:
    """The form in which two spellings are equal, if they differ only in case or in encoding."""
    return unicodedata.normalize("NFC", text.lower())


def is_common(name: str) -> bool:
    """Whether a name may well mean something else in a text, as `gpu`, `x` and `1001` do."""
    phrase = folded(trimmed(name))
    if not any(map(str.isalpha, phrase)) or (len(phrase) == 1 and phrase.isascii()):
        return True
    return _COMMON.issuperset(phrase.split())
