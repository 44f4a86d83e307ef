"""Putting the routes together as one ASGI application."""

import re
from ipaddress import ip_network

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.gzip import GZipMiddleware

from accounting.billing.budgets.gauges import AllGauges
from accounting.queries.selection import Names, checked_names
from accounting.server import asking, events, monitoring, page, problems, questions, sign_in
from accounting.server.headers import DefaultHeaders
from accounting.server.intake import Intake
from accounting.server.site import SingleSignOn, Site
from accounting.wording import argument

API_ROUTERS = (events.router, questions.router, monitoring.router)
PAGE_ROUTERS = (page.router, sign_in.router)  # They may change with any release.

_DESCRIPTION = """Masters send their events here, and people ask what the commands answer.

Each person gets only their own records, those of the units that they manage, and the totals of the
pools. The notes that a command prints beside its rows are in the header `Accounting-Notes`."""


def new_app(site: Site) -> FastAPI:
    """The application that serves one site."""
    app = FastAPIOffline(
        title="task-accounting",
        version="1",
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.site = site
    app.state.turns = asking.new_turns()
    app.state.gauges = AllGauges()
    app.state.intake = Intake()
    for router in API_ROUTERS:
        app.include_router(router)
    for router in PAGE_ROUTERS:
        app.include_router(router, include_in_schema=False)
    problems.add_handlers(app)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(DefaultHeaders)
    return app


def checked_sign_on(
    user_header: str | None, trusted_proxy: Names, admin: Names
) -> SingleSignOn | None:
    """The settings for single sign-on, or `None` if none is given."""
    proxies = checked_names(trusted_proxy, argument("trusted_proxy"))
    admins = checked_names(admin, argument("admin"))
    if user_header is None and not (proxies or admins):
        return None
    if user_header is None or not proxies:
        raise ValueError(
            f"single sign-on needs both {argument('user_header')} and {argument('trusted_proxy')}"
        )
    if not re.fullmatch(r"[A-Za-z0-9_-]+", user_header):
        raise ValueError(f"{user_header!r} is not the name of a header, such as X-Forwarded-User")
    try:
        networks = tuple(ip_network(proxy) for proxy in proxies)
    except ValueError as error:
        raise ValueError(f"{argument('trusted_proxy')}: {error}") from None
    return SingleSignOn(user_header, networks, frozenset(admins))
