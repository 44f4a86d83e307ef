"""The nightly roll-up: which days are due, what they add up to, and storing them."""
