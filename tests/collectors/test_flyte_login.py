"""How `collect flyte` finds its server and logs in, and what it leaves alone in its process."""

# ruff: noqa: E402

import base64
import ipaddress
import json
import ssl
from datetime import UTC, datetime, timedelta

import pytest

from support import installed

installed.package("flyte")

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from flyte_server import FlyteServer, History, RefusalError
from support.books import python
from support.flyte_actions import put_run

SECRET = "s3cret-of-the-client"


def api_key(host="127.0.0.1", secret=SECRET):
    return base64.b64encode(f"{host}:nightly:{secret}:acme".encode()).decode()


@pytest.fixture(autouse=True)
def _no_flyte_settings_from_outside(monkeypatch, tmp_path):
    for name in ("FLYTE_API_KEY", "FLYTE_ADMIN_ENDPOINT", "FLYTECTL_CONFIG", "UCTL_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def write_certificate(certificate_path, key_path):
    """Make a self-signed certificate for 127.0.0.1."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """A server with TLS that wants a token, and has one run of 31 actions."""
    write_certificate(tmp_path / "ca.pem", tmp_path / "key.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))  # For the SDK's login.
    with FlyteServer(History()).serving(tls) as server:
        server.client = "nightly", SECRET
        put_run(server, "p/production/r", children=30)
        yield server


@pytest.fixture
def collect(cli, tmp_path, guarded):
    """A function that runs the command with a configuration that has these further settings."""

    def collect(**admin):
        endpoint = guarded.url.replace("https://", "dns:///")
        admin = {"endpoint": endpoint, "caCertFilePath": str(tmp_path / "ca.pem"), **admin}
        (tmp_path / "flyte.yaml").write_text(json.dumps({"admin": admin}))
        return cli("collect", "flyte", "--config", tmp_path / "flyte.yaml")

    return collect


def test_an_api_key_logs_in_and_again_when_its_token_expires(guarded, collect, monkeypatch):
    orgs = set()

    def expire_the_token(method, request):
        if method == "ListActions":
            orgs.add(request.run_id.org)
            guarded.token = "second-token"

    guarded.before_call = expire_the_token
    monkeypatch.setenv("FLYTE_API_KEY", api_key())
    result = collect()
    assert (result.status, result.messages) == (0, "")
    assert "31 new" in result.output
    assert orgs == {"acme"}
    assert guarded.calls["token"] >= 2


def test_a_configuration_logs_in_with_a_client_secret_or_a_command(collect, tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    assert "31 new" in collect(clientId="nightly", clientSecretLocation="secret").output
    assert collect(authType="ExternalCommand", command=["echo", "first-token"]).status == 0
    assert collect(authType="ExternalCommand", command=["echo", "stale-token"]).status == 1


def test_with_no_login_it_says_how_to_give_one_and_opens_no_browser(guarded, collect):
    result = collect()
    assert result.status == 1
    assert "set FLYTE_API_KEY" in result.messages
    assert guarded.calls == {"ListProjects": 1}


def test_a_refused_secret_is_shown_nowhere_even_if_the_server_repeats_it(guarded, monkeypatch):
    wrong = "wr0ng-secret"
    monkeypatch.setenv("FLYTE_API_KEY", api_key(secret=wrong))
    code = """
        import logging, traceback
        logging.basicConfig(level="DEBUG")
        os.environ["LOG_LEVEL"] = "debug"
        try:
            Ledger("ledger.db").collect_flyte(endpoint=sys.argv[1])
        except LedgerError:
            traceback.print_exc()
    """
    shown = python(code, guarded.url).stderr
    assert "invalid client nightly:***" in shown
    for form in (wrong, api_key(secret=wrong), base64.b64encode(f"nightly:{wrong}".encode())):
        assert (form if isinstance(form, str) else form.decode()) not in shown


def test_a_token_is_not_shown_in_a_failure(guarded, collect, monkeypatch):
    def repeat_the_token(method, request):
        if method == "ListActions":
            raise RefusalError("permission_denied", f"Bearer {guarded.token} may not")

    guarded.before_call = repeat_the_token
    monkeypatch.setenv("FLYTE_API_KEY", api_key())
    assert "p/production/r: Bearer *** may not" in collect().messages


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (api_key(host="localhost"), "the API key is for another server"),
        ("not-a-key", "the API key is not in Flyte's form"),
    ],
)
def test_a_key_that_is_not_this_servers_is_not_sent(guarded, collect, monkeypatch, key, message):
    monkeypatch.setenv("FLYTE_API_KEY", key)
    result = collect()
    assert result.status == 1
    assert message in result.messages
    assert key not in result.messages
    assert not guarded.calls


def test_a_faulty_endpoint_or_configuration_gets_a_clear_message(guarded, cli, collect, tmp_path):
    with_password = guarded.url.replace("://", "://ada:hunter2@")
    result = cli("collect", "flyte", "--endpoint", with_password)
    assert (result.status, "hunter2" in result.messages) == (2, False)
    assert "--endpoint must be HOST[:PORT]" in result.messages
    assert "missing.yaml" in cli("collect", "flyte", "--config", "missing.yaml").messages
    (tmp_path / "bad.yaml").write_text("admin: [")
    assert cli("collect", "flyte", "--config", "bad.yaml").messages.splitlines() == [
        "accounting collect flyte: bad.yaml is not a Flyte configuration in YAML."
    ]
    assert "no Flyte server is named" in collect(endpoint="").messages
    assert "no-such.pem" in collect(caCertFilePath="no-such.pem").messages
    assert not guarded.calls
    assert not (tmp_path / "accounting.db").exists()


def test_the_sdks_own_search_finds_a_configuration_and_the_host_is_left_as_it_was(tmp_path):
    code = """
        import logging, threading
        logging.basicConfig()
        def settings():
            [handler] = logging.root.handlers
            hooks = sys.excepthook, logging.getLogRecordFactory()
            return hooks, handler.formatter, list(sys.path), dict(os.environ)
        contacted = set()
        def watch(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo"):
                contacted.add(repr(arguments))
        del os.environ["PYTEST_CURRENT_TEST"]  # The SDK reports nothing while it sees this.
        sys.modules["sentry_sdk"] = None  # Were it to try, it could not.
        before = settings()
        sys.addaudithook(watch)
        assert Ledger("ledger.db").collect_flyte().new == 1
        assert settings() == before
        assert not contacted, contacted  # The SDK's calls use no socket of Python's.
        import flyte._initialize, flyte._sentry
        assert not flyte._sentry._state["initialized"]
        assert flyte._initialize._init_config is None
        assert not logging.getLogger("flyte").filters
    """
    with FlyteServer(History()).serving() as server:
        put_run(server, "p/production/r")
        config = {"admin": {"endpoint": server.url.removeprefix("http://"), "insecure": True}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        done = python(code)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_without_the_sdk_it_says_what_to_install():
    code = """
        sys.modules["flyte"] = sys.modules["flyteidl2"] = None
        from accounting.cli.main import accounting
        sys.exit(accounting(["collect", "flyte"]))
    """
    done = python(code)
    assert done.returncode == 1
    assert done.stderr.endswith("Run `pip install 'task-accounting[flyte]'`.\n")
