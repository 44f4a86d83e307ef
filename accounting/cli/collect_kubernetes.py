"""Watch a cluster's pods, nodes and Kueue objects, and store each change, until stopped."""

import argparse
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from accounting.cli import importing, log
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting collect kubernetes --source prod --map username=owner
  accounting collect kubernetes --kubeconfig ~/.kube/lab --context lab --slots gpu"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare which cluster to watch, and how to store it."""
    add = parser.add_argument
    add("--source", help="the cluster's name in the ledger (default: kubernetes)")
    add(
        "--kubeconfig",
        metavar="FILE",
        help="default: $KUBECONFIG, else ~/.kube/config, else the pod's service account",
    )
    add("--context", help="of the kubeconfig (default: its current one)")
    add(
        "--map",
        action="append",
        default=[],
        metavar="FIELD=KEY",
        help="the label or annotation that gives username, project or resource_pool",
    )
    add("--slots", metavar="RESOURCE", help="what is billed (default: cpu)")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Collect until SIGTERM or Ctrl-C. That is its usual end, and so no failure."""
    mapping = importing.parse_mapping(args.map)
    with log.on_terminal(logging.INFO, partial(_log_line, args.prog)), _stop_on_signals() as stop:
        summary = ledger.collect_kubernetes(
            source=args.source,
            kubeconfig=args.kubeconfig,
            context=args.context,
            mapping=mapping,
            slots=args.slots,
            stop=stop,
        )
    importing.print_summary(replace(summary, warnings=()))  # The log has shown those.
    return True


def _log_line(command: str, record: logging.LogRecord) -> str:
    level = "warning: " if record.levelno >= logging.WARNING else ""
    return f"{command}: {level}{record.getMessage()}"


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """An event that SIGTERM and Ctrl-C set. A second Ctrl-C interrupts what is left to do."""
    stop = threading.Event()
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            stop.set()
        elif number == signal.SIGINT:  # `timeout` and systemd send SIGTERM twice.
            raise KeyboardInterrupt

    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) is not signal.SIG_IGN:
                before[number] = signal.signal(number, handle)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
