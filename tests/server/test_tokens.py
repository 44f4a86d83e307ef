"""Adding, listing, revoking and erasing tokens, and what a server makes of each."""

import json
import re
from datetime import timedelta

import pytest

from accounting import Ledger, LedgerError, NotFoundError
from support.books import at
from support.serving import served


def test_the_command_prints_the_token_alone_and_the_ledger_keeps_only_its_hash(books, cli):
    added = cli("token", "add", "laptop", "--user", "ada", "--db", books.url)
    assert (added.status, added.messages) == (0, "")
    assert re.fullmatch(r"acct_[\w-]{43}\n", added.output)
    token = added.output.strip()
    assert token.removeprefix("acct_") not in str(books.sql("SELECT * FROM accounting_tokens"))
    with served(books.ledger) as server:
        assert server.client(token).get("/page/profile").json()["username"] == "ada"
        [digest] = books.sql("SELECT digest FROM accounting_tokens")[0]
        assert server.client(digest).get("/v1/now").status_code == 401


def test_the_list_has_each_scope_and_state_and_no_token(books, cli):
    for arguments in (
        ["master", "--record", "prod"],
        ["laptop", "--user", "ada", "--expires", "90d"],
        ["office", "--admin", "--expires", "2099-01-01"],
    ):
        assert cli("token", "add", *arguments, "--db", books.url).status == 0
    assert cli("token", "revoke", "office", "--db", books.url).status == 0
    master, laptop, office = books.ledger.tokens()
    assert laptop.expires - laptop.created == timedelta(days=90)
    assert (master.expires, office.expires) == (None, at("2099-01-01 00:00"))

    listed = json.loads(cli("token", "list", "--format", "json", "--db", books.url).output)
    fields = ("name", "scope", "source", "username", "state")
    assert [tuple(token[field] for field in fields) for token in listed] == [
        ("master", "record", "prod", None, "active"),
        ("laptop", "user", None, "ada", "active"),
        ("office", "admin", None, None, "revoked"),
    ]
    table = cli("token", "list", "--db", books.url).output
    assert re.search(r"master +record +prod +active .* never", table)
    assert "acct_" not in table


def test_a_token_ends_when_it_expires_or_is_revoked_on_every_server(books):
    expiring = books.ledger.add_token("expiring", admin=True, expires=timedelta(hours=1))
    lasting = books.ledger.add_token("lasting", username="ada")
    second_ledger = Ledger(books.url, clock=lambda: books.now)
    with second_ledger, served(books.ledger) as first, served(second_ledger) as second:

        def statuses(token):
            return {server.client(token).get("/v1/now").status_code for server in (first, second)}

        books.set("00:59")
        assert statuses(expiring) == statuses(lasting) == {200}
        books.set("01:00")
        assert (statuses(expiring), statuses(lasting)) == ({401}, {200})
        books.ledger.revoke_token("lasting")
        assert statuses(lasting) == {401}
        refusal = first.client(expiring).get("/v1/now")
    assert refusal.json() == {"detail": "the token is expired."}
    assert refusal.headers["www-authenticate"] == "Bearer"


def test_a_name_is_free_again_once_its_token_has_ended(books):
    old = books.ledger.add_token("master", record="prod")
    with pytest.raises(LedgerError, match="named 'master' already"):
        books.ledger.add_token("master", admin=True)
    books.ledger.revoke_token("master")
    books.ledger.revoke_token("master")
    books.set("01:00")
    assert books.ledger.add_token("master", record="prod") != old
    assert [token.state for token in books.ledger.tokens()] == ["revoked", "active"]


def test_a_token_that_is_given_in_place_of_its_name_is_not_repeated(books):
    token = books.ledger.add_token("master", record="prod")
    with pytest.raises(NotFoundError) as refusal:
        books.ledger.revoke_token(token)
    assert token not in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "one of the arguments --record --user --admin is required"),
        (["--user", "ada", "--admin"], "not allowed with"),
        (["--user", ""], "--user must not be empty"),
        (["--record", ""], "--record must not be empty"),
        (["--admin", "--expires", "2020-01-01"], "--expires must lie in the future"),
        (["--admin", "--expires", "999999y"], "by up to 100 years"),
        (["--admin", "--expires", "soon"], "neither a date nor a span"),
    ],
)
def test_a_wrong_scope_or_expiry_adds_no_token(sqlite_books, cli, arguments, message):
    refused = cli("token", "add", "name", *arguments, "--db", sqlite_books.url)
    assert (refused.status, refused.output) == (2, "")
    assert message in refused.messages
    assert sqlite_books.ledger.tokens() == ()


def test_erasing_a_user_takes_their_name_out_of_their_tokens(books):
    books.start().queued("a1", username="lovelace")
    books.ledger.add_token("lovelace-laptop", username="lovelace")
    pseudonym = books.ledger.erase("lovelace").pseudonym
    books.ledger.add_token("lovelace-phone", username="lovelace")
    assert "lovelace" not in str(books.sql("SELECT * FROM accounting_tokens"))
    assert {token.username for token in books.ledger.tokens()} == {pseudonym}
    books.ledger.revoke_token("lovelace-laptop")
    assert sorted(token.state for token in books.ledger.tokens()) == ["active", "revoked"]
