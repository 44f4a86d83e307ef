"""Telling a mistyped name from one that merely has nothing in the range."""

from collections.abc import Iterable
from difflib import get_close_matches

from accounting.errors import LedgerError
from accounting.model.amounts import decode_resources
from accounting.model.description import label_keys
from accounting.queries.scope import Key, Scope
from accounting.store.engine.database import Transaction
from accounting.store.records import capacity, lookup

_NOUNS = {"username": "user", "resource_pool": "pool", "resources": "resource"}


def check_names(tx: Transaction, scope: Scope, resources: list[str], is_empty: bool) -> None:
    """This may read every record, so a name that alone gave the results is taken as known."""
    for column, wanted in scope.filters.items():
        for name in wanted if is_empty or len(wanted) > 1 else ():
            if not lookup.has(tx, column, name):
                _refuse(column, name, lookup.distinct(tx, column) + _offered(tx, column))
    for name in resources:
        if name != "slots" and not lookup.has(tx, "resources", name):
            texts = lookup.distinct(tx, "resources") + _offered(tx, "resources")
            names = (it for text in texts for it, _ in decode_resources(text))
            _refuse("resources", name, ["slots", *names])
    doubtful = [(key, own) for key, own in scope.labels if is_empty or len(own) > 1]
    known = _labels(tx) if doubtful else []
    for key, values in doubtful:
        for value in sorted(values):
            _refuse("label", f"{key}={value}", known)


def check_label_keys(tx: Transaction, scope: Scope, groups: Iterable[Key]) -> None:
    """Those that are grouped by."""
    found = " ".join({key[5] or "" for key in groups}) if scope.label_keys else ""
    for key in scope.label_keys:
        if f"{key}=" not in found:
            _refuse("label", key, [it.partition("=")[0] for it in _labels(tx)])


def _labels(tx: Transaction) -> list[str]:
    return [it for text in lookup.distinct(tx, "labels") for it in label_keys(text)]


def _offered(tx: Transaction, column: str) -> list[str]:
    offers = [(source, it) for (source, _), own in capacity.offers(tx).items() for it in own]
    found = (source if column == "source" else getattr(it, column, None) for source, it in offers)
    return list(filter(None, found))


def _refuse(column: str, name: str, known: list[str]) -> None:
    if name in known or not known:
        return
    folded = {it.lower(): it for it in sorted(set(known))}
    near = [folded[it] for it in get_close_matches(name.lower(), folded, cutoff=0.5)]
    advice = "The nearest are" if near else "It has"
    names = ", ".join(map(repr, near or list(folded.values())[:5]))
    raise LedgerError(f"the ledger has no {_NOUNS.get(column, column)} {name!r}. {advice} {names}.")
