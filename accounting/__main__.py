"""Runs the `accounting` command, for `python -m accounting`."""

import sys

from accounting.cli.main import accounting

sys.exit(accounting())
