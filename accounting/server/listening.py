"""Running the application on a socket, with Uvicorn."""

import socket
import ssl
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from accounting.errors import LedgerError

_FINISH_SECONDS = 10  # How long the requests that are under way get, after a signal to stop.
_KEEP_ALIVE_SECONDS = 75  # Longer than load balancers keep an idle connection by default.


class Listener:
    """A server that has its port, and so its address, before it begins to serve."""

    def __init__(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        certificate: str | None = None,
        key: str | None = None,
    ) -> None:
        config = uvicorn.Config(
            app,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            # The address of a sign-in link holds a token, so requests are not logged.
            access_log=False,
            log_config=None,
            # The peer must stay the proxy itself, since that is what single sign-on trusts.
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_FINISH_SECONDS,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise LedgerError(f"cannot use the certificate {certificate}: {error}") from None
        self._server = uvicorn.Server(config)
        self._has_tls = certificate is not None
        self._socket = _listening_socket(host, port)
        bound_host, self.port, *_ = self._socket.getsockname()
        self._address = ip_address(bound_host)
        self._host = socket.gethostname() if self._address.is_unspecified else host

    @property
    def url(self) -> str:
        scheme = "https" if self._has_tls else "http"
        host = f"[{self._host}]" if ":" in self._host else self._host
        return f"{scheme}://{host}:{self.port}"

    @property
    def is_exposed(self) -> bool:
        """Whether other hosts can reach it without TLS."""
        return not (self._has_tls or self._address.is_loopback)

    def serve(self) -> None:
        """Serve until `stop` is called, or on the main thread, until a signal comes."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise LedgerError(f"cannot listen on {host!r}, port {port}: {error}") from None
    # Connections inherit this. Without it, a reply's body waits until its headers are acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
