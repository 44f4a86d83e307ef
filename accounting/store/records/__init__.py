"""Storing and finding records, and what is kept beside them."""
