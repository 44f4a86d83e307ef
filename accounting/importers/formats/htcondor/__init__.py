"""Reads HTCondor's history of jobs, and its epoch history, which has an ad for each run.

`ads` finds the ClassAds in a file, and `classad` reads their values. `runs` says when a job ran,
`slots` what it held, and `use` what it used. `allocations` turns those into statements, and
`earlier_runs` keeps the two kinds of history from counting one run twice.
"""

import re
from collections.abc import Iterable, Iterator

from accounting.fileio.jsonstream import is_json
from accounting.importers.formats.htcondor import ads, allocations
from accounting.importers.formats.htcondor.classad import ClassAd
from accounting.importers.formats.htcondor.earlier_runs import EarlierRuns
from accounting.importers.items import (
    Context,
    Format,
    ImportOptions,
    Item,
    Rejected,
    SourceInfo,
    UnreadableError,
)

_TELLING_NAMES = "GlobalJobId|ClusterId|ProcId|allocation_id"
_NAME_IN_TEXT = re.compile(rf"^[ \t]*+({_TELLING_NAMES})[ \t]*+=", re.IGNORECASE | re.MULTILINE)
_NAME_IN_JSON = re.compile(rf'"({_TELLING_NAMES})"\s*+:', re.IGNORECASE)


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether the lines have the attributes that name a job, and are no table of allocations."""
    if options.mapping or options.columns:
        return False
    pattern = _NAME_IN_JSON if is_json(lines) else _NAME_IN_TEXT
    names = {name.lower() for line in lines for name in pattern.findall(line)}
    if "allocation_id" in names:
        return False
    return "globaljobid" in names or names >= {"clusterid", "procid"}


def read(lines: Iterable[str], context: Context) -> Iterator[Item]:
    """The items of the file's ads."""
    yield SourceInfo(source=None, as_of=None)  # An ad names no pool, and all that it shows is over.
    earlier_runs = EarlierRuns(context)
    try:
        for ad in ads.in_file(lines):
            if isinstance(ad, ClassAd):
                yield from _items_of(ad, earlier_runs, context)
            else:
                yield ad
            if earlier_runs.is_full:
                yield from earlier_runs.settle()
    except UnreadableError:
        yield from earlier_runs.settle()  # What came before the fault is stored whole.
        raise
    yield from earlier_runs.settle()


def _items_of(ad: ClassAd, earlier_runs: EarlierRuns, context: Context) -> Iterator[Item]:
    """All of an ad's items, or else its rejection."""
    try:
        job = allocations.of_ad(ad, context)
    except ValueError as error:
        yield Rejected(ad.line, str(error), ad.as_text())
        return
    yield from job.items
    if job.single_run:
        yield from earlier_runs.add_run(job.single_run)
    if job.sum_of_runs:
        yield from earlier_runs.add_sum(job.sum_of_runs)


FORMAT = Format("htcondor", recognises, read)
