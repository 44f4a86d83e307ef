"""What looks wrong in the records of a report."""

from accounting.audit.findings import Findings
from accounting.audit.verify import check_records
from accounting.queries.breakdown import ReportRange
from accounting.results import Verification

_FINDINGS_OF_A_KIND = 5


def audit(subject: ReportRange) -> Verification:
    """What looks wrong in the report's own records."""
    calendar = subject.calendar
    findings = Findings(_FINDINGS_OF_A_KIND)
    window = calendar.span(calendar.first, calendar.last)
    heartbeats, zone, now = calendar.heartbeats, calendar.zone, calendar.now
    check_records(calendar.tx, window, heartbeats, zone, now, findings, subject.record_filter)
    return findings.result(0)
