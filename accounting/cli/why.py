"""Say why a task is pending, from the ledger or from a KAI Scheduler log."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from accounting.cli import options, output, terminal
from accounting.fileio import output_file
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.why.kai import why_kai

EXAMPLES = """\
  accounting why train-7
  accounting why train-7 --at 2024-03-01T10:00 --format json
  accounting why --kai-log scheduler.log.gz
  kubectl logs -n kai-scheduler POD | accounting why --kai-log - vision/pg-train --out why.md"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="a task as for `show`, or with --kai-log a job")
    add("--at", metavar="TIME", help="look at this moment of its wait")
    add("--source", help="look only in this source")
    add("--kai-log", metavar="FILE", help="read this log, and no ledger; - is stdin")
    add(
        "--reasons",
        type=int,
        default=5,
        metavar="N",
        help="predicate failures to show (default: 5)",
    )
    add("--format", choices=("markdown", "json"), default="markdown", help="default: markdown")
    add("--out", metavar="FILE", help="default: standard output")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    if args.kai_log is not None:
        if args.at or args.source:
            raise ValueError("--at and --source are for the ledger, not for --kai-log")
        output_file.refuse_if_input("--out", args.out, [args.kai_log])
        found = why_kai(args.kai_log, args.id, reasons=args.reasons)
    elif args.id is None:
        raise ValueError("name a task, or a log with --kai-log")
    else:
        found = ledger.why(args.id, at=options.moment("--at", args.at, ledger), source=args.source)
    text = found.markdown
    if args.format == "json":
        whole = {"subject": found.subject, "verdict": found.verdict, **found.facts}
        text = "".join(output.json_pieces(whole))
    with output_file.open_output(args.out or "-") as file:
        file.write(
            text.encode("utf-8" if args.out else sys.stdout.encoding or "utf-8", "backslashreplace")
        )
    if args.out:
        terminal.message(f"Wrote {args.out}. {_summary(found.verdict, found.facts)}")
    return True


def _summary(verdict: str | None, facts: Mapping[str, Any]) -> str:
    if verdict is None:
        return f"Pending: {counted(len(facts['jobs']), 'job')}."
    parts = {
        "Verdict": [verdict],
        "Attempts": [
            f"{it['action']} {it['outcome']} {it['attempts']:,}" for it in facts.get("outcomes", ())
        ],
        "Visits by rack": [f"{it['rack']} {it['visits']:,}" for it in facts.get("racks", ())],
    }
    return " ".join(f"{title}: {', '.join(own)}." for title, own in parts.items() if own)
