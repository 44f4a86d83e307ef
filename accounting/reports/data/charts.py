"""The data of a report's charts alone, for the live page."""

from typing import Any

from accounting.queries.scope import Scope
from accounting.reports.data.overview import overview
from accounting.store.engine.database import Transaction


def charts(scope: Scope, now: int, tx: Transaction) -> dict[str, Any]:
    """Use and pending demand over time, the lengths of waits and holds, and the load on nodes."""
    whole = overview(scope, None, now, tx)
    return {part: whole[part] for part in ("resources", "series", "heat", "lengths")}
