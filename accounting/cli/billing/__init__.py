"""Load rates and the organisation, close months, and give statements."""

from accounting.cli.billing import adjust, close, explain, history, load, refund, statement

EXAMPLES = """\
  accounting billing load --rates rates.csv --org org.csv
  accounting billing close 2026-03
  accounting billing statement 2026-03"""

SUBCOMMANDS = {
    "load": load,
    "close": close,
    "statement": statement,
    "explain": explain,
    "refund": refund,
    "adjust": adjust,
    "history": history,
}
