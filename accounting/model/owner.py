"""Whose usage and waits are whose."""

from typing import NamedTuple


class Owner(NamedTuple):
    """Who an allocation counts for. The daily tables have a row for each of these.

    The fields are named as the columns and the filters of a query are.
    """

    source: str
    username: str
    resource_pool: str
    project: str | None
