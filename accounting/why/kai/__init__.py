"""Why a job is pending, from a log of the KAI Scheduler.

KAI schedules in cycles. In each it runs four actions in turn: allocate, consolidation, reclaim and
preempt. An action makes attempts, each for one job, which is a gang of pods. All but allocate call
a solver, which tries scenarios: some of the job's pods, and some running pods as victims to evict.

The log flows through these modules in order:

- `log_records` turns its lines into records.
- `messages` tells each message's kind, and `values` reads the figures in it.
- `reader` follows cycles and attempts, with `solver`, `strays` and `summaries`.
- `evidence` keeps what was learnt of each job, and `job_facts` turns that into `facts`.
- `report` and `verdict` put the facts into words.
"""

import os
from difflib import get_close_matches

import msgspec

from accounting.errors import InputError, LedgerError, NotFoundError
from accounting.fileio.textfile import open_text
from accounting.model.text import checked_text
from accounting.results import Diagnosis
from accounting.why.kai import job_facts, report, values
from accounting.why.kai.evidence import LoggedJob
from accounting.why.kai.facts import JobListing, Statistics
from accounting.why.kai.log_records import LogRecords
from accounting.why.kai.reader import Reader
from accounting.wording import argument

_MAX_SUGGESTIONS = 5
_MAX_NAMESAKES_LISTED = 10


def why_kai(log: str | os.PathLike[str], job: str | None = None, *, reasons: int = 5) -> Diagnosis:
    """Explain `job`, which is `NAMESPACE/NAME` or a bare name, or else list the pending jobs.

    `log` may be gzipped, or `-`. The report shows up to `reasons` causes of predicate failures.
    A file that is no such log raises `InputError`, and a job that it lacks `NotFoundError`.
    """
    if reasons < 1:
        raise ValueError(f"{argument('reasons')} must be 1 or more, not {reasons}")
    reader = Reader(None if job is None else checked_text(job, "the job", 1000))
    with open_text(os.fspath(log)) as file:
        records = LogRecords(file.blocks())
        reader.read(records)
    if not reader.kinds:
        no_messages = f"none of its {records.lines:,} lines is one of the scheduler's messages"
        raise InputError(f"{file.name} is no KAI Scheduler log: {file.damage or no_messages}.")
    statistics = Statistics(
        lines=records.lines,
        recognised=reader.kinds.total(),
        other_messages=reader.unrecognised,
        unknown_lines=records.unknown_lines,
        attempts=reader.attempts,
        kinds=dict(reader.kinds),
        damage=file.damage,
    )
    if job is None:
        return _pending_jobs(reader, file.name, statistics)

    facts = job_facts.in_detail(_job_called(job, reader, file.name), reader.whole_cycles)
    return Diagnosis(
        subject=facts.job,
        verdict=facts.verdict,
        facts={
            "log": file.name,
            **msgspec.to_builtins(facts),
            "statistics": msgspec.to_builtins(statistics),
        },
        markdown=report.about_job(file.name, facts, statistics, reasons),
    )


def _pending_jobs(reader: Reader, log: str, statistics: Statistics) -> Diagnosis:
    jobs = reader.jobs.values()
    listing = JobListing(
        log=log,
        jobs=[job_facts.overview(job, reader.whole_cycles) for job in jobs if job.is_pending],
        last_cycle_is_cut=any(job.last_cycle_is_cut for job in jobs),
        jobs_seen=reader.jobs_seen,
        statistics=statistics,
    )
    return Diagnosis(
        subject=log,
        verdict=None,
        facts=msgspec.to_builtins(listing),
        markdown=report.about_pending_jobs(listing),
    )


def _job_called(name: str, reader: Reader, log: str) -> LoggedJob:
    """The one job that the reader has kept. A bare name may fit several, which is refused."""
    if len(reader.jobs) == 1:
        [job] = reader.jobs.values()
        return job
    if reader.jobs:
        namesakes = ", ".join(list(reader.jobs)[:_MAX_NAMESAKES_LISTED])
        raise LedgerError(
            f"{log} has {len(reader.jobs)} jobs called {name!r}: {namesakes}. Name one."
        )
    if nearest := _nearest_names(name, list(reader.other_names)):
        advice = f"The nearest jobs are {', '.join(nearest)}."
    else:
        advice = "It shows none, which takes --v=3 or more."
    raise NotFoundError(f"{log} has no attempt for the job {name!r}. {advice}")


def _nearest_names(name: str, full_names: list[str]) -> list[str]:
    """The names that are most like this one, or the first few if none is.

    A bare name is compared with bare names.
    """
    if "/" in name:
        by_spelling = {full: full for full in full_names}
    else:
        by_spelling = {values.bare_name(full): full for full in full_names}
    matches = get_close_matches(name, by_spelling, n=_MAX_SUGGESTIONS, cutoff=0.5)
    return [by_spelling[match] for match in matches] or full_names[:_MAX_SUGGESTIONS]
