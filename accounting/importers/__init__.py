"""One module for each format, which only yields records, and one loader."""
