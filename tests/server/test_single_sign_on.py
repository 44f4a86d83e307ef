"""The user is taken from a header only if the request comes from a trusted proxy."""

import httpx
import pytest

from support.serving import served

HEADER = "X-Forwarded-User"
PROXY = "127.0.0.2"


@pytest.fixture
def behind_proxy(books):
    with served(books.ledger, user_header=HEADER, trusted_proxy=PROXY, admin="grace") as server:
        yield server


def request_from(address, server, headers, method="GET", path="/page/profile"):
    """Send a request from one of the addresses of loopback."""
    with httpx.Client(transport=httpx.HTTPTransport(local_address=address, verify=False)) as client:
        return client.request(method, server.url + path, headers=headers)


def test_the_trusted_proxy_names_users_and_administrators(behind_proxy):
    for name, username in [("ada", "ada"), ("søren", "søren"), ("grace", None)]:
        profile = request_from(PROXY, behind_proxy, {HEADER: name.encode()}).json()
        assert (profile["signed_in_as"], profile["username"]) == (name, username)


def test_the_header_counts_for_nothing_from_any_other_address(behind_proxy):
    claims = {HEADER: "grace", "X-Forwarded-For": PROXY, "Forwarded": f"for={PROXY}"}
    assert request_from("127.0.0.1", behind_proxy, claims).status_code == 401


def test_the_header_counts_for_nothing_unless_the_server_was_told_of_it(books):
    with served(books.ledger) as server:
        assert request_from("127.0.0.1", server, {HEADER: "ada"}).status_code == 401


@pytest.mark.parametrize("headers", [[], [(HEADER, "")], [(HEADER, "grace"), (HEADER, "ada")]])
def test_the_proxy_must_name_exactly_one_user(behind_proxy, headers):
    assert request_from(PROXY, behind_proxy, headers).status_code == 401


def test_a_token_that_passes_the_proxy_is_judged_by_itself(behind_proxy):
    headers = {HEADER: "grace", "Authorization": f"Bearer {behind_proxy.token(username='bo')}"}
    assert request_from(PROXY, behind_proxy, headers).json()["username"] == "bo"


def test_neither_the_header_nor_a_cookie_lets_a_browser_record(behind_proxy):
    refusal = request_from(PROXY, behind_proxy, {HEADER: "grace"}, "POST", "/v1/events")
    assert refusal.status_code == 401
    browser = behind_proxy.client()
    browser.get("/", params={"token": behind_proxy.token(admin=True)})
    assert browser.get("/v1/now").status_code == 200
    assert browser.post("/v1/events", json=[]).status_code == 401


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--user-header", HEADER], "needs both --user-header and --trusted-proxy"),
        (["--admin", "grace"], "needs both --user-header and --trusted-proxy"),
        (["--user-header", HEADER, "--trusted-proxy", "proxy.example"], "--trusted-proxy: "),
        (["--user-header", "X User", "--trusted-proxy", PROXY], "not the name of a header"),
    ],
)
def test_settings_that_would_trust_nobody_or_anybody_are_refused(
    sqlite_books, cli, options, message
):
    refused = cli("serve", *options, "--db", sqlite_books.url)
    assert refused.status == 2
    assert message in refused.messages
