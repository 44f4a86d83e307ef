"""Fetch the runs of a Flyte server that have changed since the last sweep."""

import argparse

from accounting.cli import options, progress, terminal
from accounting.cli.importing import print_summary
from accounting.collectors.flyte.options import DEFAULT_CONCURRENCY
from accounting.ledger import Ledger
from accounting.results import Rejection

EXAMPLES = """\
  accounting collect flyte --config ~/.flyte/config.yaml --from 2026-03-01T00:00Z
  accounting collect flyte --endpoint http://localhost:8090 --project vision --slots gpu"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the server, and what to fetch. An API key has no flag, which `ps` would show."""
    add = parser.add_argument
    add("--endpoint", metavar="URL", help="default: that of --config, else of $FLYTE_API_KEY")
    add("--config", metavar="FILE", help="the Flyte SDK's configuration, with a login")
    add("--project", action="append", metavar="NAME", help="may be repeated (default: all)")
    add("--domain", action="append", metavar="NAME", help="may be repeated (default: all)")
    add("--from", dest="since", metavar="TIME", help="leave out runs that ended before this")
    add("--source", help="default: flyte")
    add("--slots", metavar="RESOURCE", help="what is billed (default: cpu)")
    add(
        "--concurrency",
        type=int,
        metavar="N",
        help=f"calls under way at once (default: {DEFAULT_CONCURRENCY})",
    )


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Sweep once. The command fails if anything could not be fetched or stored."""
    with progress.bar("runs", "run") as on_progress:
        summary = ledger.collect_flyte(
            endpoint=args.endpoint,
            config=args.config,
            project=args.project,
            domain=args.domain,
            since=options.parse_time("--from", args.since, ledger),
            source=args.source,
            slots=args.slots,
            concurrency=args.concurrency,
            on_reject=_print_failure,
            on_progress=on_progress,
        )
    print_summary(summary)
    return not summary.rejected


def _print_failure(failure: Rejection) -> None:
    terminal.message(f"{failure.file}: {failure.reason}")
