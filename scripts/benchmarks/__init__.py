"""The benchmarks. Each part is a function that adds rows to the table of results."""
