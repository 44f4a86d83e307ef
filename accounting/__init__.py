"""A ledger of who used a cluster and who waited. Only the names here are public."""

import logging

from accounting import results
from accounting.errors import LedgerError
from accounting.ledger import Ledger
from accounting.recording.asynchronous import AsyncRecorder
from accounting.recording.recorder import Recorder

__all__ = ["AsyncRecorder", "Ledger", "LedgerError", "Recorder", "results"]

logging.getLogger(__name__).addHandler(logging.NullHandler())
