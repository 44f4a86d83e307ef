"""What looks wrong in the days of a report, and what its audit does not cover."""

from typing import Any

from accounting.audit.review import Review, review
from accounting.queries.breakdown import ReportRange

_FINDINGS_OF_A_KIND = 5


def audit_tables(subject: ReportRange) -> dict[str, Any]:
    """The findings and their numbers, and in words what was `checked` and what was not."""
    reviewed = review(subject, _FINDINGS_OF_A_KIND)
    return {
        "findingCounts": reviewed.found.counts,
        "findings": reviewed.found.findings,
        "checked": _checked(reviewed),
        "unchecked": _unchecked(reviewed),
    }


def _checked(reviewed: Review) -> list[str]:
    checked = ["each record of this report"]
    if reviewed.has_checked_capacity:
        checked.append("use against the capacity on record")
    if reviewed.has_checked_ledger:
        checked += ["the clocks", "that the days are rolled up"]
    return checked


def _unchecked(reviewed: Review) -> list[str]:
    unchecked = []
    if reviewed.has_skipped_capacity:
        unchecked.append("any capacity that is shared with what the filters leave out")
    if not reviewed.has_checked_ledger:
        unchecked += ["the clocks", "that the days are rolled up"]
    return [*unchecked, "the stored totals", "the charges of closed months"]
