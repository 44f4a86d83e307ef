"""Failures that are not the caller's mistake."""


class LedgerError(Exception):
    """The database or an input file could not be used. The message says why, and what to do."""


class InputError(LedgerError):
    """One input file is at fault, so others may still load."""
