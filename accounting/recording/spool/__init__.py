"""Recording through a local file, so that a call never waits for the database.

The `route` appends each call to a `file`, and its `sender` delivers the lines. Where processes
share a `folder`, it also delivers what dead ones have left.
"""
