"""Deciding where an erased name is replaced, from what else the ledger knows by that name."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from accounting.model.amounts import parent_resource
from accounting.model.description import key_of_label
from accounting.model.organisation import Manager
from accounting.model.policy import Policy
from accounting.model.pseudonyms import (
    FIELDS,
    Erasure,
    Field,
    Phrase,
    Pseudonyms,
    Reach,
    exact_digest,
    folded_digest,
)
from accounting.model.words import folded, is_common, trimmed, words_of

_ANY_SALT = "-"


class Mention(NamedTuple):
    """The name of something in the ledger."""

    kind: Field | Literal["user", "resource"]
    text: str
    user: str | None = None  # Whose allocation has it. `None` if it is everybody's.


class Namesakes(NamedTuple):
    """What has a user's name in its own, and belongs to others."""

    users: list[str]
    resources: list[str]
    shared: dict[Field, list[str]]  # Pools, nodes and so on that other users have.
    is_common: bool  # The name is a word with a meaning of its own.


class Finder:
    """Tells whether one of some names stands in a text as a word, outside any `spared` name."""

    def __init__(self, names: Iterable[str], spared: Collection[str] = ()) -> None:
        erasures = [
            Erasure(number, "?", _ANY_SALT, "", _reach(name, _ANY_SALT, FIELDS, spared))
            for number, name in enumerate(filter(trimmed, names), start=1)
        ]
        self._replacing = Pseudonyms(erasures)

    def finds(self, text: str) -> bool:
        return self._replacing.apply(text) != text


def namesakes_of(name: str, person: Collection[str], mentions: Iterable[Mention]) -> Namesakes:
    """The namesakes of one name. `person` has all names and pseudonyms of the same user."""
    anywhere = Finder([name])
    holding = [mention for mention in mentions if anywhere.finds(mention.text)]
    users = {mention.text for mention in holding if mention.kind == "user"}.difference(person)
    resources = {mention.text for mention in holding if mention.kind == "resource"}

    outside_those = Finder([name], spared=users | resources)
    shared: dict[Field, list[str]] = {}
    for field in FIELDS:
        texts = {
            mention.text
            for mention in holding
            if mention.kind == field and mention.user not in person and not _is_sentence(mention)
        }
        if with_the_name := sorted(filter(outside_those.finds, texts)):
            shared[field] = with_the_name
    is_resource = any(folded(parent_resource(resource)) == folded(name) for resource in resources)
    return Namesakes(sorted(users), sorted(resources), shared, is_resource or is_common(name))


def reach_of(name: str, namesakes: Namesakes, salt: str) -> Reach:
    """Where a name is to be replaced, so that its namesakes are left alone."""
    if namesakes.is_common:
        return _reach(name, salt, fields=(), spared=())
    fields = [field for field in FIELDS if field not in namesakes.shared]
    return _reach(name, salt, fields, spared=namesakes.users + namesakes.resources)


def mentions_in(policy: Policy) -> Iterator[Mention]:
    """The users, resources and label keys that a policy names."""
    for rate in policy.rate_rows:
        # Of two rates by label, the order of their keys decides.
        yield Mention("label key", key_of_label(rate.label))
        yield Mention("resource", rate.resource)
    for row in policy.organisation.rows:
        if isinstance(row, Manager):
            yield Mention("user", row.username)
    for alias in policy.aliases.rows:
        if alias.kind == "username":
            yield from (Mention("user", alias.alias), Mention("user", alias.name))
    for budget in policy.budgets:
        yield Mention("user", budget.username)


def _is_sentence(mention: Mention) -> bool:
    """Whether it is an outcome such as `cancelled by ada`, and so not a word of the scheduler's."""
    return mention.kind == "outcome" and " " in mention.text


def _reach(name: str, salt: str, fields: Iterable[Field], spared: Iterable[str]) -> Reach:
    phrase = trimmed(name)
    others = set()
    for other in map(trimmed, spared):
        # Beside `ada`, only its exact spelling tells another user `Ada` apart.
        digest = exact_digest if folded(other) == folded(phrase) else folded_digest
        others.add(Phrase(digest(salt, other), len(words_of(other))))
    return Reach(
        name=Phrase(folded_digest(salt, phrase), len(words_of(phrase))),
        fields=frozenset(fields),
        spared=tuple(sorted(others)),
    )
