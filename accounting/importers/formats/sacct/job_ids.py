"""Slurm's job ids: `7`, an array's task `7_2`, a range `7_[0-4%2]`, and a part `7+1`."""

import re

from msgspec import Struct

from accounting.importers.formats.sacct.hostlists import numbers_in

MAX_ARRAY = 100_000  # The most tasks that one row may stand for.

_ID = re.compile(r"(?P<parent>\d{1,12})(?:[_+]\d{1,10}|_\[(?P<ranges>[^\]]*)\]?)?")


class JobIds(Struct, frozen=True, gc=False):
    """The jobs that one row's JobID names."""

    ids: list[str]
    parent: str | None = None  # The array or the heterogeneous job that they are part of.
    is_cut_short: bool = False  # sacct printed only the beginning of a long range.


def expand(text: str) -> JobIds:
    """Spell out a JobID. Raises `ValueError` if it names no job, or too many."""
    if text.isdigit() and text.isascii() and len(text) < 13:
        return JobIds([text])
    match = _ID.fullmatch(text)
    if not match:
        raise ValueError(f"the job id is {text[:40]!r}, which is not of a form that Slurm uses")
    parent, listed = match["parent"], match["ranges"]
    if listed is None:
        return JobIds([text], parent)

    parts = listed.partition("%")[0].split(",")  # A throttle may follow the ranges.
    is_cut_short = "..." in listed or not text.endswith("]")
    if is_cut_short:
        parts.pop()
    ranges = [numbers_in(part) for part in parts]
    if sum(map(len, ranges)) > MAX_ARRAY:
        raise ValueError(f"the array {parent} has over {MAX_ARRAY:,} tasks in one row")
    ids = [f"{parent}_{number}" for numbers in ranges for number in numbers]
    if not ids:
        raise ValueError(f"the job id {text[:40]!r} names no task")
    return JobIds(ids, parent, is_cut_short)
