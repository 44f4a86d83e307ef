"""Say why a task is pending, from the ledger or from a KAI Scheduler log."""

import argparse
import sys

from accounting import forms
from accounting.cli import options, output, terminal
from accounting.fileio import output_file
from accounting.ledger import Ledger
from accounting.model.text import counted
from accounting.results import Diagnosis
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
    diagnosis = _diagnose(ledger, args)
    text = _as_json(diagnosis) if args.format == "json" else diagnosis.markdown
    encoding = "utf-8"
    if not args.out and sys.stdout.encoding:
        encoding = sys.stdout.encoding
    with output_file.open_output(args.out or "-") as file:
        file.write(text.encode(encoding, "backslashreplace"))
    if args.out:
        terminal.message(f"Wrote {args.out}. {_summary(diagnosis)}")
    return True


def _diagnose(ledger: Ledger, args: argparse.Namespace) -> Diagnosis:
    """Diagnose from the log that `--kai-log` names, or without one, from the ledger."""
    if args.kai_log is not None:
        if args.at or args.source:
            raise ValueError("--at and --source are for the ledger, not for --kai-log")
        output_file.refuse_if_input("--out", args.out, [args.kai_log])
        return why_kai(args.kai_log, args.id, reasons=args.reasons)
    if args.id is None:
        raise ValueError("name a task, or a log with --kai-log")
    at = options.parse_time("--at", args.at, ledger)
    return ledger.why(args.id, at=at, source=args.source)


def _as_json(diagnosis: Diagnosis) -> str:
    return "".join(output.json_pieces(forms.diagnosis_object(diagnosis)))


def _summary(diagnosis: Diagnosis) -> str:
    """One line for the terminal, when the diagnosis itself goes to a file."""
    facts = diagnosis.facts
    if diagnosis.verdict is None:
        return f"Pending: {counted(len(facts['jobs']), 'job')}."
    sentences = [f"Verdict: {diagnosis.verdict}."]
    attempts = [
        f"{outcome['action']} {outcome['outcome']} {outcome['attempts']:,}"
        for outcome in facts.get("outcomes", ())
    ]
    if attempts:
        sentences.append(f"Attempts: {', '.join(attempts)}.")
    visits = [f"{rack['rack']} {rack['visits']:,}" for rack in facts.get("racks", ())]
    if visits:
        sentences.append(f"Visits by rack: {', '.join(visits)}.")
    return " ".join(sentences)
