"""x"""

import argparse

from accounting.ledger import Ledger

EXAMPLES = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    return False
