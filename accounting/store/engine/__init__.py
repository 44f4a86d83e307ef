"""Connections, transactions, time limits, migrating, and what differs between databases."""
