"""Whose usage and waits are whose."""

from functools import lru_cache
from typing import NamedTuple


class Owner(NamedTuple):
    """Who an allocation counts for. The daily tables have a row for each of these.

    The fields are named as the columns and the filters of a query are.
    """

    source: str
    username: str
    resource_pool: str
    project: str | None


# For making one from each of many rows. Owners recur, and finding one is quicker than making it.
shared_owner = lru_cache(maxsize=4096)(Owner)
