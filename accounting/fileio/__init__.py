"""Reading and writing files, with no knowledge of the ledger.

The importers, the file of rates and the scheduler's log are all read through this package. It takes
text, tables, JSON, YAML, times and numbers as people really save them, and streams files of any
size. It also writes the tables and files that the commands put out.
"""
