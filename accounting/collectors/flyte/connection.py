"""Which server to ask and how to log in, from the caller's options and the SDK's configuration."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote_plus, urlsplit

from flyte._initialize import _platform_to_client_kwargs
from flyte._utils.org_discovery import org_from_endpoint
from flyte.config import Config, auto
from flyte.config._config import PlatformConfig
from flyte.config._reader import ConfigFile
from flyte.remote._client.auth._auth_utils import decode_api_key
from flyte.remote._client.auth._session import (
    SessionConfig,
    create_session_config,
    normalize_rpc_endpoint,
)

from accounting.collectors.flyte.options import Settings
from accounting.errors import LedgerError
from accounting.wording import argument, option

# These need a person at a browser, for whom a nightly sweep would wait in vain.
_INTERACTIVE_LOGINS = ("Pkce", "DeviceFlow")
_AUTHORIZATION = re.compile(r"\b(Basic|Bearer) [\w.~+/=-]{8,}")


@dataclass(frozen=True)
class Connection:
    """An SDK session that belongs to one sweep."""

    url: str
    org: str
    logs_in: bool
    session: SessionConfig = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def without_secrets(self, text: str) -> str:
        """A text from the SDK or the server, in a form that may be shown."""
        for secret in self.secrets:
            text = text.replace(secret, "***").replace(quote_plus(secret), "***")
        return _AUTHORIZATION.sub(r"\1 ***", text)


class _ApiKey(NamedTuple):
    """The parts of an API key, in the order in which it has them."""

    host: str
    client_id: str
    client_secret: str
    org: str


async def open_connection(settings: Settings) -> Connection:
    """Prepare a session. The SDK logs in when the server first asks it to."""
    config = _config(settings)
    platform = config.platform
    key = _decoded(settings.api_key) if settings.api_key else None
    endpoint = settings.endpoint or platform.endpoint or (key.host if key else None)
    if not endpoint:
        raise LedgerError(
            f"no Flyte server is named. Give {option('endpoint')} or {option('config')}, "
            "or set FLYTE_API_KEY."
        )
    url = _url_of(endpoint, platform.insecure)
    platform = platform.replace(endpoint=None, insecure=url.startswith("http://"))
    org = config.task.org
    if key:
        platform = _with_key(platform, key, url)
        if key.org != "None":  # The SDK's word for no org.
            org = key.org
    logs_in = not platform.insecure and platform.auth_mode not in _INTERACTIVE_LOGINS
    secrets = (settings.api_key, platform.client_credentials_secret)
    return Connection(
        url=url,
        org=org or org_from_endpoint(url) or "",
        logs_in=logs_in,
        session=await _session(url, platform),
        secrets=tuple(filter(None, secrets)),
    )


def _config(settings: Settings) -> Config:
    """The named configuration. The SDK looks for one only if nothing else names a server."""
    if settings.config is None and (settings.endpoint or settings.api_key):
        return Config()
    try:
        if settings.config is None:
            return auto()
        file = ConfigFile(settings.config)  # Given a path, the SDK would never read it again.
        if not isinstance(file.yaml_config, dict):
            raise LedgerError(f"{settings.config} is not a Flyte configuration in YAML.")
        return auto(file)
    except (OSError, UnicodeError) as error:
        raise LedgerError(f"cannot read the Flyte configuration: {error}.") from None


def _decoded(api_key: str) -> _ApiKey:
    try:
        return _ApiKey(*decode_api_key(api_key))
    except ValueError:
        raise LedgerError("the API key is not in Flyte's form. Check FLYTE_API_KEY.") from None


def _url_of(endpoint: str, insecure: bool) -> str:
    """The URL that an endpoint stands for. A faulty one is not shown, since it may be a secret."""
    try:
        url = normalize_rpc_endpoint(str(endpoint), insecure=insecure).rstrip("/")
        parts = urlsplit(url)
        is_valid = bool(parts.hostname) and parts.port != 0 and "@" not in url and not parts.query
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"{argument('endpoint')} must be HOST[:PORT], or that after https://, http:// or "
            "dns:///, with no user or password"
        )
    return url


def _with_key(platform: PlatformConfig, key: _ApiKey, url: str) -> PlatformConfig:
    """The settings, with the key as their login. A key goes only to the host that it names."""
    if key.host.lower() != urlsplit(url).hostname:
        raise LedgerError(
            f"the API key is for another server than {url}. Unset FLYTE_API_KEY, or use this "
            "server's key."
        )
    return platform.replace(
        auth_mode="ClientSecret",
        client_id=key.client_id,
        client_credentials_secret=key.client_secret,
    )


async def _session(url: str, platform: PlatformConfig) -> SessionConfig:
    # `Server` retries more kinds of failure than the SDK does. A failed login would delete the
    # user's own tokens from the keyring.
    arguments = _platform_to_client_kwargs(platform)
    arguments.update(rpc_retries=0, disable_keyring=True)
    try:
        session = await create_session_config(url, None, **arguments)
    except Exception as error:  # Each of its TLS libraries has errors of its own.
        raise LedgerError(f"cannot connect to {url}: {error}") from None
    if platform.auth_mode in _INTERACTIVE_LOGINS and not platform.insecure:
        return replace(session, interceptors=())
    return session
