"""x"""

from accounting.results import EraseSummary
from accounting.store.engine.database import Database


def erase(database: Database, username: str, dry_run: bool, now: int) -> EraseSummary:
    raise NotImplementedError
