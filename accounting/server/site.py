"""`Site`, all that one server was started with."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from typing import Annotated

from fastapi import Depends, Request

from accounting.billing.rates import Rates
from accounting.model.times import Clock
from accounting.store.engine.database import Database


@dataclass(frozen=True)
class SingleSignOn:
    """A proxy that signs people in, and names each in a header."""

    header: str
    proxies: tuple[IPv4Network | IPv6Network, ...]  # The header counts only from these.
    admins: frozenset[str]


@dataclass(frozen=True)
class Site:
    """The ledger that is served, and the options. Nothing in it changes while the server runs."""

    database: Database
    clock: Clock
    open_queue: bool
    rates: Rates | None  # For the cost of usage. Statements go by the ledger's own.
    single_sign_on: SingleSignOn | None
    admin_token: str | None = field(repr=False)  # That of the sign-in link. No ledger knows it.

    def required_rates(self) -> Rates:
        if self.rates is None:
            raise ValueError("the server has no file of rates. Start it with --rates FILE.")
        return self.rates


async def _site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


ThisSite = Annotated[Site, Depends(_site_of)]
