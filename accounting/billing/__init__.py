"""Prices, and what usage costs under them."""
