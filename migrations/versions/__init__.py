"""One module for each format of the database. A released one never changes."""
