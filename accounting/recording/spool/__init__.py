"""Recording through a local file, so that a call never waits for the database.

The `route` appends each call to a `file`, and its `sender` delivers the lines in the transactions
that `grouping` forms. Where processes share a `folder`, it delivers what dead ones have left too.
"""
