"""Recording through a server, over HTTP.

`server.Server` takes the place of the database, for the same recorder, spool and stream. It posts
events over its `connections`, and `replies` says what an answer means. `posting` has the two ways
to it: a call at a time while the caller waits, and in batches from a background thread.
"""
