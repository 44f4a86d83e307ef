"""A ledger of who used a cluster and who waited. Only the names here are public."""

import logging

from accounting.errors import LedgerError
from accounting.importers.loader import ImportSummary
from accounting.ledger import Ledger
from accounting.recording.recorder import Recorder
from accounting.rollup.run import RollupSummary

__all__ = ["ImportSummary", "Ledger", "LedgerError", "Recorder", "RollupSummary"]

logging.getLogger(__name__).addHandler(logging.NullHandler())
