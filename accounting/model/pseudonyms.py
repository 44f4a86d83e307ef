"""Replacing erased names by their pseudonyms, while knowing the names only by salted digests.

An erasure is a function from text to text that never changes once it is made. It gives different
results for different texts, and changes nothing when it is applied again. So an id that arrives
years later is mapped to the record that it belongs to, and no two owners ever fall together.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from accounting.model.words import Span, folded, spans, words_of

# The kinds of text in which a name is replaced as a word. All but `text` are names that users
# share, and an erasure leaves a kind alone if other users have the name there.
Field = Literal["text", "pool", "node", "outcome", "phase", "label key"]
FIELDS: tuple[Field, ...] = get_args(Field)

PSEUDONYM_PREFIX = "erased-"

_USER_LABEL = re.compile(r"(user|username|uid|owner|creator|author|submitter|[-_]by)$", re.I)
_REMEMBERED_TEXTS = 8192


class Phrase(Struct, frozen=True, order=True):
    """One or more words, known by their digest."""

    digest: str
    words: int


class Reach(Struct, frozen=True):
    """Where a name is replaced inside other text. It is stored as JSON."""

    name: Phrase  # In any case.
    fields: frozenset[Field]
    # Longer names that hold this one and keep it, such as that of another user, `ada-lee`.
    spared: tuple[Phrase, ...] = ()


class Erasure(NamedTuple):
    """One erased name."""

    number: int  # Erasures apply in the order of these, from 1.
    pseudonym: str
    salt: str  # All erasures of a ledger have the same one, so a word is digested only once.
    digest: str  # Of the name, exactly as it was spelled.
    reach: Reach


def exact_digest(salt: str, text: str) -> str:
    """The digest of just this spelling."""
    return _digest(salt, text, b"exact")


def folded_digest(salt: str, text: str) -> str:
    """The digest that a text has in upper and lower case alike."""
    return _digest(salt, folded(text), b"folded")


def _digest(salt: str, text: str, purpose: bytes) -> str:
    data = text.encode(errors="surrogatepass")
    return blake2b(data, key=salt.encode(), person=purpose, digest_size=16).hexdigest()


class Pseudonyms:
    """Some erasures, ready to be applied. It is false if there are none."""

    def __init__(self, erasures: Sequence[Erasure] = ()) -> None:
        self.erasures = tuple(erasures)
        self.last_number = erasures[-1].number if erasures else 0
        self._salt = erasures[0].salt if erasures else ""
        self._by_username = {erasure.digest: erasure for erasure in erasures}
        self._by_phrase: defaultdict[str, list[Erasure]] = defaultdict(list)
        for erasure in erasures:
            if erasure.reach.fields:
                self._by_phrase[erasure.reach.name.digest].append(erasure)
        self._lengths = {erasure.reach.name.words for erasure in erasures if erasure.reach.fields}
        # Owners, labels and words recur in row after row.
        remembered = lru_cache(_REMEMBERED_TEXTS)
        self.erasure_of = remembered(self._erasure_of)
        self.labels = remembered(self._labels)
        self._erasures_of_phrase = remembered(self._find_erasures_of_phrase)
        self._replaced = remembered(self._replace)

    def __bool__(self) -> bool:
        return bool(self.erasures)

    def username(self, name: str) -> str:
        """A user's name or its pseudonym. Only the whole name counts, in its exact spelling."""
        erasure = self.erasure_of(name) if self.erasures else None
        return erasure.pseudonym if erasure else name

    def apply(self, text: str, field: Field = "text") -> str:
        """A text, with a pseudonym wherever an erased name stands in it as a word.

        For a user's name take `username`, and for a label `label`. Sources and resources always
        keep their names.
        """
        return self._replaced(text, field) if self._lengths else text

    def optional(self, text: str | None, field: Field = "text") -> str | None:
        """As `apply`, for a text that may be missing."""
        return text and self.apply(text, field)

    def label(self, label: str) -> str:
        """A label that is written `key=value`."""
        key, equals, value = label.partition("=")
        return self.apply(key, "label key") + equals + self._label_value(key, value)

    def _erasure_of(self, username: str) -> Erasure | None:
        """The erasure of a user, if there is one."""
        return self._by_username.get(exact_digest(self._salt, username))

    def _labels(self, labels: str) -> str:
        """The labels of a description, in their canonical JSON."""
        old = json.loads(labels)
        new = {self.apply(key, "label key"): self._label_value(key, old[key]) for key in old}
        if new == old:
            return labels
        return json.dumps(new, sort_keys=True, separators=(",", ":"), ensure_ascii=False)

    def _label_value(self, key: str, value: str) -> str:
        """Under a key such as `owner`, even a common word like `1001` is taken for the user."""
        value = self.apply(value)
        return self.username(value) if _USER_LABEL.search(key) else value

    def _replace(self, text: str, field: Field) -> str:
        """Apply each erasure to what those before it have left, as they were to the stored rows."""
        done = 0
        while due := [found for found in self._erasures_in(text) if found.number > done]:
            erasure = min(due, key=lambda found: found.number)
            done = erasure.number
            if field not in erasure.reach.fields:
                continue
            for place in reversed(list(self._places(text, erasure.reach))):
                spelling = text[place.start : place.end]
                pseudonym = self._pseudonym_for(spelling, erasure, field)
                text = text[: place.start] + pseudonym + text[place.end :]
        return text

    def _erasures_in(self, text: str) -> Iterator[Erasure]:
        """The erasures whose names stand in a text."""
        words = words_of(text)
        for length in self._lengths:
            if length == 1:
                for word in words:
                    yield from self._erasures_of_phrase(word)
            elif length <= len(words):
                for place in _runs(spans(text), length):
                    yield from self._erasures_of_phrase(text[place.start : place.end])

    def _find_erasures_of_phrase(self, phrase: str) -> Sequence[Erasure]:
        return self._by_phrase.get(folded_digest(self._salt, phrase), ())

    def _places(self, text: str, reach: Reach) -> Iterator[Span]:
        """Where a name stands in a text, outside any of the names that are spared."""
        words = spans(text)
        spared = [
            place
            for length in {phrase.words for phrase in reach.spared}
            for place in _runs(words, length)
            for digest in (exact_digest, folded_digest)
            if Phrase(digest(self._salt, text[place.start : place.end]), length) in reach.spared
        ]
        free_from = 0
        for place in _runs(words, reach.name.words):
            is_name = folded_digest(self._salt, text[place.start : place.end]) == reach.name.digest
            is_spared = any(
                other.start <= place.start and place.end <= other.end for other in spared
            )
            if is_name and not is_spared and place.start >= free_from:
                free_from = place.end
                yield place

    def _pseudonym_for(self, spelling: str, erasure: Erasure, field: Field) -> str:
        """Each other spelling gets a longer pseudonym, so that `ada/1` and `Ada/1` stay apart.

        Outcomes do not, since rates and refunds compare them in lower case.
        """
        digest = exact_digest(self._salt, spelling)
        if digest == erasure.digest or field == "outcome":
            return erasure.pseudonym
        return erasure.pseudonym + digest[:8]


def _runs(words: list[Span], length: int) -> Iterator[Span]:
    """Where each run of so many words stands."""
    for first, last in zip(words, words[length - 1 :], strict=False):
        yield Span(first.start, last.end)


NO_PSEUDONYMS = Pseudonyms()
