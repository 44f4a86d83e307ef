"""Failures that are not the caller's mistake."""


class LedgerError(Exception):
    """The database or a file could not be used. The message says why, and what to do."""


class InputError(LedgerError):
    """One input file is at fault, so others may still load."""


class RefusedError(LedgerError):
    """The database refused this very data, so it may still take other data."""


class SnapshotLostError(LedgerError):
    """A read could not go on as it began. It was given nothing wrong, and may be run again."""


class RetryTransactionError(LedgerError):
    """Another transaction stands in the way of the host's, which must be run again."""
