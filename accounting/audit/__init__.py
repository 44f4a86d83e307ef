"""Checking the ledger, and correcting it: `verify`, `explain` and `forget`.

To add a finding to `verify`, edit one file: `model/checks.py` if it is about a single record, and
`audit/checks.py` if it is about anything else.
"""
