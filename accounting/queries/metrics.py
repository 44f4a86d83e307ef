"""The ledger's present state as Prometheus gauges: as text, or through `prometheus_client`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from accounting.errors import LedgerError
from accounting.model.checks import is_future
from accounting.model.counting import SLOTS
from accounting.model.days import bounds, zone_named
from accounting.model.times import SECOND
from accounting.queries.feeds import feeds
from accounting.queries.now import snapshot
from accounting.queries.selection import checked_scope
from accounting.results import Demand
from accounting.store import daily, scans
from accounting.store.engine.database import Transaction
from accounting.store.records import retired

if TYPE_CHECKING:
    from prometheus_client.core import GaugeMetricFamily

_PREFIX = "accounting_"
_HELP = {
    "running": "The amount of a resource that is held. A parent includes its models.",
    "pending": "The amount of a resource that eligible, waiting allocations ask for.",
    "blocked": "The amount asked for by allocations that are not yet eligible to start.",
    "silent": "The amount in open allocations with no recent sign of life.",
    "capacity": "The amount on offer. An empty resource_pool is the whole source.",
    "oldest_wait_seconds": "The longest wait of a pending allocation, from its eligibility.",
    "heartbeat_age_seconds": "The time since the source's last heartbeat.",
    "feed_age_seconds": "The time since the source's last heartbeat, event or imported record.",
    "feed_stopped": "Whether that is over an hour, or 48 hours if the source sends no heartbeats.",
    "last_rolled_up_day_timestamp_seconds": "The end of the last finished day rolled up, or 0.",
    "up": "Whether the ledger could be read.",
}
_POOL_LABELS = ("source", "resource_pool")
_RESOURCE_LABELS = (*_POOL_LABELS, "resource")


class Sample(NamedTuple):
    """One value of a gauge."""

    label_values: tuple[str, ...]
    value: float


class Gauge(NamedTuple):
    """One metric, with its value for each combination of labels."""

    name: str
    help: str
    label_names: tuple[str, ...]
    samples: list[Sample]


def gauges(now: int, tx: Transaction) -> list[Gauge]:
    """Every gauge, from one reading of the ledger. Retired sources are left out."""
    retired_sources = retired.sources(tx, now)
    pools = snapshot(checked_scope({}), [], now, slice(0), now, tx).pools
    rows = [row for row in pools if row.source not in retired_sources]
    # A whole source's demand is left out, or a sum over the gauge would count its pools twice.
    of_pools = [row for row in rows if row.resource_pool is not None]
    with_capacity = [row for row in rows if row.capacity is not None]
    of_slots = [row for row in of_pools if row.resource == SLOTS]
    ages = [
        Sample((source,), age / SECOND)
        for source, age in sorted(_heartbeat_ages(tx, now).items())
        if source not in retired_sources
    ]
    in_use = feeds(tx, now)
    feed_ages = [Sample((feed.source,), max(now - feed.last_sign, 0) / SECOND) for feed in in_use]
    stopped = [Sample((feed.source,), int(feed.is_stopped)) for feed in in_use]
    rolled_up_until = Sample((), _end_of_last_rolled_up_day(tx, now) / SECOND)
    return [
        _demand_gauge("running", _RESOURCE_LABELS, of_pools),
        _demand_gauge("pending", _RESOURCE_LABELS, of_pools),
        _demand_gauge("blocked", _RESOURCE_LABELS, of_pools),
        _demand_gauge("silent", _RESOURCE_LABELS, of_pools),
        _demand_gauge("capacity", _RESOURCE_LABELS, with_capacity),
        _demand_gauge("oldest_wait_seconds", _POOL_LABELS, of_slots),
        _gauge("heartbeat_age_seconds", ("source",), ages),
        _gauge("feed_age_seconds", ("source",), feed_ages),
        _gauge("feed_stopped", ("source",), stopped),
        _gauge("last_rolled_up_day_timestamp_seconds", (), [rolled_up_until]),
        up(1),
    ]


def up(value: int) -> Gauge:
    """The gauge that is 1 if the ledger could be read, and 0 if not."""
    return _gauge("up", (), [Sample((), value)])


def as_text(gauges: Iterable[Gauge]) -> str:
    """Gauges in the text format of Prometheus.

    It is written by hand because `accounting metrics` must work without the extra `prometheus`.
    """
    lines = []
    for gauge in gauges:
        lines.append(f"# HELP {gauge.name} {gauge.help}")
        lines.append(f"# TYPE {gauge.name} gauge")
        for sample in gauge.samples:
            labels = zip(gauge.label_names, sample.label_values, strict=True)
            pairs = ",".join(f'{name}="{_escaped(value)}"' for name, value in labels)
            series = f"{gauge.name}{{{pairs}}}" if pairs else gauge.name
            lines.append(f"{series} {float(sample.value)!r}")
    return "\n".join(lines) + "\n"


class Collector:
    """A collector for a `prometheus_client` registry, which calls `read` at each scrape.

    `others` are any gauges that `read` gives besides those of this module. While the ledger cannot
    be read, it gives only `accounting_up 0`.
    """

    def __init__(self, read: Callable[[], list[Gauge]], others: Iterable[Gauge] = ()) -> None:
        try:
            from prometheus_client.core import GaugeMetricFamily
        except ImportError:
            raise LedgerError(
                "a collector needs prometheus-client. Install the extra `prometheus`."
            ) from None
        self._read = read
        self._all_gauges = [*(_gauge(name, (), []) for name in _HELP), *others]
        self._new_family = GaugeMetricFamily

    def describe(self) -> "list[GaugeMetricFamily]":
        """The gauges' names. Given these, a registry does not read the ledger to learn them."""
        return [self._new_family(gauge.name, gauge.help) for gauge in self._all_gauges]

    def collect(self) -> "Iterator[GaugeMetricFamily]":
        try:
            current = self._read()
        except LedgerError as error:
            logging.getLogger("accounting").warning("no metrics: %s", error)
            current = [up(0)]
        for gauge in current:
            family = self._new_family(gauge.name, gauge.help, labels=gauge.label_names)
            for sample in gauge.samples:
                family.add_metric(sample.label_values, sample.value)
            yield family


def _gauge(name: str, label_names: tuple[str, ...], samples: list[Sample]) -> Gauge:
    return Gauge(_PREFIX + name, _HELP[name], label_names, samples)


def _demand_gauge(name: str, label_names: tuple[str, ...], rows: Iterable[Demand]) -> Gauge:
    """A gauge whose name and labels are all fields of `Demand`."""
    samples = []
    for row in rows:
        label_values = tuple(getattr(row, label) or "" for label in label_names)
        samples.append(Sample(label_values, getattr(row, name) or 0))
    return _gauge(name, label_names, samples)


def _heartbeat_ages(tx: Transaction, now: int) -> dict[str, int]:
    """The age of each source's freshest heartbeat.

    One in the future is as old as it is far ahead, so that it cannot hide a dead master.
    """
    ages: dict[str, int] = {}
    for recorder in scans.recorder_times(tx):
        if (heartbeat := recorder.heartbeat) is not None:
            age = heartbeat - now if is_future(heartbeat, now) else max(now - heartbeat, 0)
            ages[recorder.source] = min(age, ages.get(recorder.source, age))
    return ages


def _end_of_last_rolled_up_day(tx: Transaction, now: int) -> int:
    day = scans.last_finished_day(tx, now)
    if day is None:
        return 0
    return bounds(day, zone_named(daily.settings(tx).timezone)).end


def _escaped(label_value: str) -> str:
    # The format cannot escape control characters other than a newline, so they are spelled out.
    text = "".join(
        character if character.isprintable() or character == "\n" else ascii(character).strip("'")
        for character in label_value
    )
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
