"""Why a job is pending, from a log of the KAI Scheduler."""

import os
from difflib import get_close_matches

from accounting.errors import InputError
from accounting.fileio.textfile import open_text
from accounting.model.text import checked_text
from accounting.results import Diagnosis
from accounting.why.kai import report
from accounting.why.kai.log_records import Records
from accounting.why.kai.reader import Reader
from accounting.wording import argument


def why_kai(log: str | os.PathLike[str], job: str | None = None, *, reasons: int = 5) -> Diagnosis:
    """Explain `job`, which is `NAMESPACE/NAME` or a bare name, or else list the pending jobs.

    `log` may be gzipped, or `-`. The report shows up to `reasons` causes of predicate failures.
    """
    if reasons < 1:
        raise ValueError(f"{argument('reasons')} must be 1 or more, not {reasons}")
    reader = Reader(None if job is None else checked_text(job, "the job", 1000))
    with open_text(os.fspath(log)) as file:
        reader.read(records := Records(file.blocks()))
    if not reader.kinds:
        why = (
            file.damage or f"none of its {records.lines:,} lines is one of the scheduler's messages"
        )
        raise InputError(f"{file.name} is no KAI Scheduler log: {why}.")
    statistics = {
        "lines": records.lines,
        "recognised": reader.kinds.total(),
        "other_messages": reader.unrecognised,
        "unknown_lines": records.unknown,
        "attempts": reader.attempts,
        "kinds": dict(reader.kinds),
        "damage": file.damage,
    }
    if job is None:
        facts = {
            "log": file.name,
            "jobs": [
                it.overview(reader.whole_cycles) for it in reader.jobs.values() if it.is_pending
            ],
            "last_cycle_is_cut": any(it.last_is_cut for it in reader.jobs.values()),
            "jobs_seen": reader.jobs_seen,
            "statistics": statistics,
        }
        return Diagnosis(file.name, None, facts, report.listing(facts))
    found = _the_one(reader, job, file.name)
    facts = {
        "log": file.name,
        **reader.jobs[found].facts(reader.whole_cycles),
        "statistics": statistics,
    }
    return Diagnosis(found, str(facts["verdict"]), facts, report.written(facts, reasons))


def _the_one(reader: Reader, job: str, log: str) -> str:
    if len(found := list(reader.jobs)) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{log} has {len(found)} jobs called {job!r}: {', '.join(found[:10])}. Name one."
        )
    known = {it if "/" in job else it.partition("/")[2]: it for it in reader.others}
    near = [known[it] for it in get_close_matches(job, known, 5, 0.5)] or list(reader.others)[:5]
    advice = (
        f"The nearest jobs are {', '.join(near)}."
        if near
        else "It shows none, which takes --v=3 or more."
    )
    raise InputError(f"{log} has no attempt for the job {job!r}. {advice}")
