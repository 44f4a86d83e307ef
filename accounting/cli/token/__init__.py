"""Add, list and revoke the tokens of `accounting serve`."""

from accounting.cli.token import add, listing, revoke

EXAMPLES = """\
  accounting token add prod-master --record prod
  accounting token list
  accounting token revoke prod-master"""

SUBCOMMANDS = {"add": add, "list": listing, "revoke": revoke}
