"""x"""

from accounting.store.engine.database import Database


def set_up(database: Database, prefix: str, dry_run: bool) -> tuple[str, ...]:
    raise NotImplementedError
