import sys

from accounting.cli.main import accounting

sys.exit(accounting())
