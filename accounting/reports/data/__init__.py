"""The figures inside a report, as plain values for its page."""
