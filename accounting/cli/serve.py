"""Take events over HTTP, and serve an API and a live page on which each person sees their own."""

import argparse
import logging
import sys
from contextlib import suppress

from accounting.access.tokens import new_secret
from accounting.cli import log, terminal
from accounting.errors import DatabaseUnavailableError
from accounting.ledger import Ledger

EXAMPLES = """\
  accounting serve
  accounting serve --host 0.0.0.0 --port 8443 --tls-cert cert.pem --tls-key key.pem --no-link
  accounting serve --user-header X-Forwarded-User --trusted-proxy 10.0.0.5 --admin grace"""

_HIGHEST_PORT = 65_535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8700, help="0 takes any that is free (default: 8700)")
    add("--tls-cert", metavar="FILE", help="serve HTTPS with this certificate, in PEM")
    add("--tls-key", metavar="FILE", help="its private key, if that is in another file")
    add("--no-link", action="store_true", help="make no sign-in link, as where output is logged")
    add("--open-queue", action="store_true", help="let everyone see everyone's jobs")
    add("--rates", metavar="FILE", help="offer the cost of usage, by this table of prices")
    add = parser.add_argument_group("single sign-on").add_argument
    add("--user-header", metavar="NAME", help="the header in which a proxy names the user")
    add(
        "--trusted-proxy",
        action="append",
        metavar="ADDRESS",
        help="the only address or network from which that header counts; may be repeated",
    )
    add("--admin", action="append", metavar="USER", help="may see everything; may be repeated")


def run(ledger: Ledger, args: argparse.Namespace) -> bool:
    """Serve until a signal comes."""
    if not 0 <= args.port <= _HIGHEST_PORT:
        raise ValueError(f"--port must be from 0 to {_HIGHEST_PORT}")
    if args.tls_key and not args.tls_cert:
        raise ValueError("--tls-key goes with --tls-cert")
    link_token = None if args.no_link else new_secret()
    app = ledger.asgi_app(
        open_queue=args.open_queue,
        rates=args.rates,
        user_header=args.user_header,
        trusted_proxy=args.trusted_proxy,
        admin=args.admin,
        admin_token=link_token,
    )
    _check_ledger(ledger)

    from accounting.server.listening import Listener

    listener = Listener(app, args.host, args.port, args.tls_cert, args.tls_key)
    if listener.is_exposed:
        terminal.message(
            "Other hosts can reach this server, and tokens travel in the clear. Give --tls-cert, "
            "or put a proxy with TLS in front of it."
        )
    if link_token is None:
        terminal.result(f"Serving at {listener.url}/")
    else:
        terminal.result("Until the server stops, this link signs you in as an administrator:")
        terminal.result(f"{listener.url}/?token={link_token}")
    sys.stdout.flush()
    # A signal is the usual way to stop a server, and needs no message.
    with (
        log.on_terminal(logging.WARNING, logging.LogRecord.getMessage),
        suppress(KeyboardInterrupt),
    ):
        listener.serve()
    return True


def _check_ledger(ledger: Ledger) -> None:
    """Raise if there is no ledger. A database that is only down must not keep the server down."""
    try:
        _ = ledger.timezone
    except DatabaseUnavailableError as error:
        terminal.message(f"Requests get 503 until this is over: {error}")
