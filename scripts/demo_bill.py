"""The demo's bill: it loads a policy, closes the simulated month, and writes a statement."""

import subprocess
import sys
from pathlib import Path

from accounting.model.months import Month

STATEMENT = Path("demo-statement.html")

RATES = """\
resource,price,currency
cpu,0.04,EUR
gpu,1.25,EUR
"""
ORGANISATION = """\
project,unit,parent
theory,Mathematics,Science
dictation,Language,Engineering
imaging,Robotics,Engineering
"""


def close_and_write_statement(ledger_path: Path, month: Month) -> None:
    """Run the commands that bill a month, and show each with what it prints."""
    folder = ledger_path.parent
    budgets = f"unit,amount,from,to\nEngineering,500,{month.first},{month.last}\n"
    files = {"rates": RATES, "org": ORGANISATION, "budgets": budgets}
    for kind, text in files.items():
        (folder / f"{kind}.csv").write_text(text)

    def billing(*arguments: str) -> None:
        print(f"$ accounting billing {' '.join(arguments)}", flush=True)
        program = Path(sys.executable).with_name("accounting")
        subprocess.run(
            [program, "billing", *arguments, "--db", ledger_path], cwd=folder, check=True
        )
        print()

    billing("load", *(word for kind in files for word in (f"--{kind}", f"{kind}.csv")))
    billing("close", str(month))
    billing("statement", str(month))
    billing("statement", str(month), "--format", "html", "--out", str(STATEMENT.resolve()))
