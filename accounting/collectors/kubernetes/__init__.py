"""The collector for Kubernetes, which lists and watches a cluster and stores each change.

A `watcher` follows each kind through the `api`, on a thread of its own. Its `readers` turn objects
into what the importer of snapshots would make of them, and these wait in the `backlog`. The
caller's thread does the `storing`, and saves the `positions` from which the next run goes on.
"""

import os
import threading
from typing import Unpack

from accounting.collectors.kubernetes.collector import Collector
from accounting.collectors.kubernetes.credentials import find_credentials
from accounting.collectors.kubernetes.options import KubernetesOptions
from accounting.importers.formats.kubernetes import FORMAT, fault_in_mapping
from accounting.importers.options import checked_options
from accounting.model.text import checked_text
from accounting.model.times import Clock, read_clock
from accounting.results import ImportSummary
from accounting.store.engine.database import Database
from accounting.wording import argument


def collect(
    database: Database, clock: Clock, **options: Unpack[KubernetesOptions]
) -> ImportSummary:
    """Check a caller's options, and collect until told to stop."""
    if unknown := options.keys() - KubernetesOptions.__annotations__.keys():
        names = ", ".join(KubernetesOptions.__annotations__)
        raise TypeError(f"unexpected argument {min(unknown)!r}. The options are: {names}.")
    stop = options.get("stop") or threading.Event()
    if not callable(getattr(stop, "is_set", None)):
        raise TypeError(f"stop must be a threading.Event, not {type(stop).__name__}")
    import_options = checked_options(
        timezone=None,
        as_of=None,
        columns=None,
        mapping=options.get("mapping"),
        date_order=None,
        decimal_mark=None,
        slots=options.get("slots"),
        now=read_clock(clock),
        origin=None,
    )
    if fault := fault_in_mapping(import_options.mapping):
        raise ValueError(fault)
    source = _text(options.get("source"), "source") or FORMAT.name
    kubeconfig = options.get("kubeconfig")
    if kubeconfig is not None:
        kubeconfig = checked_text(os.fspath(kubeconfig), argument("kubeconfig"), 4096)
    credentials = find_credentials(kubeconfig, _text(options.get("context"), "context"))
    return Collector(database, clock, credentials, source, import_options, stop).run()


def _text(value: object, keyword: str) -> str | None:
    return None if value is None else checked_text(value, argument(keyword))
