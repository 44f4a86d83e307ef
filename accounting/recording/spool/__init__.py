"""Recording through a local file, so that a call never waits for the database."""
