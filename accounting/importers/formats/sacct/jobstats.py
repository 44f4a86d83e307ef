"""The summary that Princeton's Jobstats leaves in a job's `AdminComment`.

It is `JS1:` and then gzipped JSON in base64, with figures for each of the job's nodes.
"""

import base64
import re
import zlib
from statistics import fmean
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from accounting.model.times import SECOND

MAX_SUMMARY = 2_000_000  # Bytes of JSON. A node takes a few hundred.

_SUMMARY = re.compile(r"JS1:(?P<packed>[A-Za-z0-9+/=]*)")
_NO_FIGURES = ("Short", "None")  # The job was too short to be sampled, or was not found.
_GZIP = 16 + zlib.MAX_WBITS
_MAX_DISAGREEMENT = 300  # Seconds. Jobstats may take the time of its own run for the job's end.

_Amount = Annotated[float, Meta(ge=0)]
_Percentage = Annotated[float, Meta(ge=0, le=100)]


class _Node(Struct):
    total_time: _Amount | None = None  # CPU seconds.
    used_memory: _Amount | None = None  # Its peak, in bytes.
    gpu_utilization: dict[str, _Percentage] | None = None  # Each GPU's mean. MIG has none.


class _Summary(Struct):
    nodes: dict[str, _Node]
    total_time: _Amount | None = None  # Here it is the seconds from the job's start to its end.


_decode = msgspec.json.Decoder(_Summary).decode


class JobFigures(NamedTuple):
    """What a summary says of the whole job. A figure that any node lacks is unknown."""

    cpu_seconds: float | None = None
    memory_bytes: float | None = None  # The sum of the nodes' peaks.
    gpu_utilisation: float | None = None  # From 0 to 1.


NO_FIGURES = JobFigures()


def figures_in(comment: str, held: int | None) -> JobFigures:
    """The figures in a comment, of which most have none. `held` is the run's length, if known.

    Raises `ValueError` if the summary is damaged or too large, or is that of another run.
    """
    match = _SUMMARY.match(comment)
    if not match or match["packed"] in _NO_FIGURES:
        return NO_FIGURES
    summary = _unpacked(match["packed"])
    # Jobstats finds a job by its id, which the runs of a requeued job share.
    length = summary.total_time
    if length is not None and held is not None and abs(length - held / SECOND) > _MAX_DISAGREEMENT:
        raise ValueError(
            f"its summary is of a run of {length:,.0f} s, and this one took {held // SECOND:,} s"
        )
    nodes = list(summary.nodes.values())
    if not nodes:
        return NO_FIGURES
    return JobFigures(
        cpu_seconds=_total([node.total_time for node in nodes]),
        memory_bytes=_total([node.used_memory for node in nodes]),
        gpu_utilisation=_mean_utilisation(nodes),
    )


def _unpacked(packed: str) -> _Summary:
    decompressor = zlib.decompressobj(_GZIP)
    try:
        text = decompressor.decompress(base64.b64decode(packed), MAX_SUMMARY + 1)
    except (ValueError, zlib.error):
        raise ValueError("its summary is damaged or cut short") from None
    if len(text) > MAX_SUMMARY:
        raise ValueError(f"its summary unpacks to over {MAX_SUMMARY:,} bytes")
    if not decompressor.eof:
        raise ValueError("its summary is damaged or cut short")
    try:
        return _decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ValueError(f"its summary is not as Jobstats writes it ({error})") from None


def _total(amounts: list[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))


def _mean_utilisation(nodes: list[_Node]) -> float | None:
    percentages: list[float] = []
    for node in nodes:
        if not node.gpu_utilization:
            return None
        percentages += node.gpu_utilization.values()
    return fmean(percentages) / 100
