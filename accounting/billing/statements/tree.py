"""x"""

from accounting.model.months import Month
from accounting.results import Statement
from accounting.store.engine.database import Transaction


def statement(period: Month, unit: str | None, now: int, tx: Transaction) -> Statement:
    raise NotImplementedError
