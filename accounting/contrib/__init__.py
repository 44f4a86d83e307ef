"""Plugins for other schedulers. They use the public names of `accounting` alone."""
