"""The ledger's present state as Prometheus gauges."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from accounting.errors import LedgerError
from accounting.model.checks import is_future
from accounting.model.days import bounds, zone_named
from accounting.model.times import SECOND
from accounting.queries.now import snapshot
from accounting.queries.scope import checked_scope
from accounting.store import daily, scans
from accounting.store.engine.database import Transaction

_HELP = {
    "running": "The amount of a resource that is held. A parent includes its models.",
    "pending": "The amount of a resource that waiting allocations ask for.",
    "silent": "The amount in open allocations with no recent sign of life.",
    "capacity": "The amount on offer. An empty resource_pool is the whole source.",
    "oldest_wait_seconds": "How long the oldest pending allocation has waited.",
    "heartbeat_age_seconds": "The time since the source's last heartbeat.",
    "last_rolled_up_day_timestamp_seconds": "The end of the last finished day rolled up, or 0.",
    "up": "Whether the ledger could be read.",
}


class Gauge(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...]
    samples: list[tuple[tuple[str, ...], float]]


def gauges(now: int, tx: Transaction) -> list[Gauge]:
    state = snapshot(checked_scope({}), [], now, slice(0), now, tx)
    of_pools = [it for it in state.pools if it.resource_pool is not None]
    place = "source", "resource_pool"

    def samples(
        rows: Any, labels: tuple[str, ...], field: str
    ) -> tuple[tuple[str, ...], list[Any]]:
        return labels, [
            (tuple(getattr(it, name) or "" for name in labels), getattr(it, field) or 0)
            for it in rows
        ]

    ages = [((source,), age / SECOND) for source, age in sorted(_heartbeat_ages(tx, now).items())]
    last = scans.last_finished_day(tx, now)
    ended = bounds(last, zone_named(daily.settings(tx).timezone))[1] / SECOND if last else 0
    found = {
        **{
            name: samples(of_pools, (*place, "resource"), name)
            for name in ("running", "pending", "silent")
        },
        "capacity": samples(
            [it for it in state.pools if it.capacity is not None], (*place, "resource"), "capacity"
        ),
        "oldest_wait_seconds": samples(
            [it for it in of_pools if it.resource == "slots"], place, "oldest_wait_seconds"
        ),
        "heartbeat_age_seconds": (("source",), ages),
        "last_rolled_up_day_timestamp_seconds": ((), [((), ended)]),
    }
    return [
        *(Gauge(f"accounting_{name}", _HELP[name], *own) for name, own in found.items()),
        up(1),
    ]


def _heartbeat_ages(tx: Transaction, now: int) -> dict[str, int]:
    """The age of each source's freshest heartbeat.

    One in the future is as old as it is far ahead, so that it cannot hide a dead master.
    """
    ages: dict[str, int] = {}
    for recorder in scans.recorder_times(tx):
        if (beat := recorder.heartbeat) is not None:
            age = beat - now if is_future(beat, now) else max(now - beat, 0)
            ages[recorder.source] = min(age, ages.get(recorder.source, age))
    return ages


def as_text(found: list[Gauge]) -> str:
    lines = []
    for name, help, labels, samples in found:
        lines += [f"# HELP {name} {help}", f"# TYPE {name} gauge"]
        for values, value in samples:
            pairs = ",".join(
                f'{key}="{_escaped(it)}"' for key, it in zip(labels, values, strict=True)
            )
            lines.append(
                f"{name}{{{pairs}}} {float(value)!r}" if pairs else f"{name} {float(value)!r}"
            )
    return "\n".join(lines) + "\n"


class Collector:
    """For a `prometheus_client` registry. While the database is down it gives `accounting_up 0`."""

    def __init__(self, read: Callable[[], list[Gauge]]) -> None:
        try:
            from prometheus_client.core import GaugeMetricFamily
        except ImportError:
            raise LedgerError(
                "a collector needs prometheus-client. Install the extra `prometheus`."
            ) from None
        self._read, self._family = read, GaugeMetricFamily

    def describe(self) -> list[Any]:
        return [self._family(f"accounting_{name}", help) for name, help in _HELP.items()]

    def collect(self) -> Iterator[Any]:
        try:
            found = self._read()
        except LedgerError as error:
            logging.getLogger("accounting").warning("no metrics: %s", error)
            found = [up(0)]
        for name, help, labels, samples in found:
            family = self._family(name, help, labels=labels)
            for values, value in samples:
                family.add_metric(values, value)
            yield family


def up(value: int) -> Gauge:
    return Gauge("accounting_up", _HELP["up"], (), [((), value)])


def _escaped(text: str) -> str:
    # The format cannot escape other control characters, so they are spelled out.
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
