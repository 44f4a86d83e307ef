"""x"""

from collections.abc import Mapping
from typing import NamedTuple

from accounting.model.policy import PolicyKind
from accounting.results import LoadSummary
from accounting.store.engine.database import Database


class LoadRequest(NamedTuple):
    """The checked arguments of a load."""

    paths: Mapping[PolicyKind, str]
    restate: bool
    dry_run: bool
    actor: str
    now: int


def load(database: Database, request: LoadRequest) -> LoadSummary:
    raise NotImplementedError
