"""Plugins for other schedulers. They use the public names of `accounting` alone.

Each plugin is a package. The modules beside them hold what they share, and are private.
"""
