"""The live page's shell: its files, signing in and out, addresses, and what it says of failures."""

import re
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import browser
from accounting.server.listening import Listener
from support.live_page import (
    ADMIN,
    MANAGER,
    NOW,
    PHONE,
    USER,
    go_to,
    scrolls_sideways,
    wait_until_drawn,
)

VIEWS = ["now", "usage", "tasks", "money"]


def shown_views(page):
    return [name for name in VIEWS if page.is_visible(f"#{name}-view")]


def sign_in(page, token):
    page.fill("#sign-in-token", token)
    page.press("#sign-in-token", "Enter")


@pytest.mark.parametrize("name", ["page.js", "page.css", "plotly.js", "icon.svg"])
def test_a_file_is_sent_again_only_if_the_browsers_copy_differs(site, name):
    client = site.server.client()
    compressed = client.get(f"/page/{name}")
    plain = client.get(f"/page/{name}", headers={"Accept-Encoding": "identity"})
    assert compressed.headers["Content-Encoding"] == "gzip"
    assert "Content-Encoding" not in plain.headers
    assert compressed.content == plain.content != b""
    assert compressed.headers["Cache-Control"] == "no-cache"

    same = client.get(f"/page/{name}", headers={"If-None-Match": compressed.headers["ETag"]})
    assert (same.status_code, same.content) == (304, b"")
    assert client.get(f"/page/{name}", headers={"If-None-Match": '"old"'}).status_code == 200


def test_no_two_parts_take_the_same_global_name_or_id(site):
    client = site.server.client()
    declaration = r"^(?:async function|function|const|let|class) (\w+)"
    names = re.findall(declaration, client.get("/page/page.js").text, re.MULTILINE)
    ids = re.findall(r'\sid="([^"]+)"', client.get("/").text)
    for found in (names, ids):
        assert found
        assert [name for name, count in Counter(found).items() if count > 1] == []


def test_the_content_policy_stops_an_inline_script(chromium, site):
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(site.server.url)
        page.evaluate(
            """() => {
              const script = document.createElement("script");
              script.textContent = "window.hasRun = true";
              document.body.append(script);
            }"""
        )
        assert page.evaluate("window.hasRun") is None


def test_the_form_signs_in_at_the_address_that_was_asked_for_and_out_again(site, look):
    page = look(None, "#/money?month=2024-03", size=PHONE, refusals=[401, 403])
    assert shown_views(page) == []
    assert page.is_hidden("#sign-in-problem")
    assert not scrolls_sideways(page)
    for token, problem in {
        "mistyped": "The token is not known.",
        "“pasted”": "That is not a token.",
        site.server.token(record="prod"): "This token may only record events.",
    }.items():
        sign_in(page, token)
        page.wait_for_selector(f"#sign-in-problem >> text={problem}")

    sign_in(page, f" {site.token_of(MANAGER)} ")
    page.wait_for_selector("body[data-ready=money]")
    assert page.input_value("#statement-month") == "2024-03"
    assert page.inner_text("#account").splitlines() == ["marie", "Manager of Physics"]

    page.click("#sign-out")
    page.wait_for_selector("body[data-ready=sign-in]")
    assert "marie" not in page.content()
    assert page.context.cookies() == []


def test_a_bad_link_gives_the_form_with_the_reason_and_leaves_the_address(site, look):
    expired = site.books.ledger.add_token("brief", username=USER, expires=NOW + timedelta(hours=1))
    page = look(None, refusals=[401, 403])
    links = {
        "<b>mistyped": (401, "the token is not known."),
        expired: (401, "the token is expired."),
        site.server.token(record="prod"): (403, "this token may only record events."),
    }
    site.books.set(NOW + timedelta(hours=2))
    try:
        for token, (status, reason) in links.items():
            assert page.goto(f"{site.server.url}/?token={token}").status == status
            wait_until_drawn(page)
            problem = page.inner_text("#sign-in-problem")
            assert problem == f"This sign-in link does not work: {reason}"
            assert "token" not in page.url
    finally:
        site.books.set(NOW)


def test_a_token_that_is_revoked_meanwhile_brings_back_the_form(site, look):
    token = site.books.ledger.add_token("leaving", username=USER)
    page = look(None, f"?token={token}", refusals=[401])
    assert page.inner_text("#account").splitlines() == ["ada", "User"]
    site.books.ledger.revoke_token("leaving")
    go_to(page, "#/money")
    assert page.inner_text("#sign-in-problem") == "You have been signed out. The token is revoked."
    assert shown_views(page) == []


def test_back_forward_and_reload_restore_each_view(look):
    page = look(ADMIN, "", size=PHONE)

    def check_is_at(name):
        page.wait_for_selector(f"body[data-ready={name}]")
        assert shown_views(page) == [name]
        assert page.inner_text("#view-links [aria-current=page]") == name.capitalize()
        assert page.title() == f"{name.capitalize()} · Task accounting"
        assert not scrolls_sideways(page)

    check_is_at("now")
    assert page.locator("#plotly-script").count() == 0
    for name in VIEWS[1:]:
        page.click(f"#view-links >> text={name}")
        check_is_at(name)
    page.reload()
    check_is_at("money")
    for name in reversed(VIEWS[:-1]):
        page.go_back()
        check_is_at(name)
    page.go_forward()
    check_is_at("usage")


def test_a_slow_answer_shows_as_busy_and_is_dropped_once_the_reader_moves_on(look):
    page = look(ADMIN, "#/now?pool=cpu")
    page.route("**/page/now?pool=gpu", lambda route: None)  # It is never answered.
    with page.expect_request("**/page/now?pool=gpu"):
        page.evaluate("location.hash = '#/now?pool=gpu'")
    page.wait_for_selector("#busy-bar")
    assert page.get_attribute("body", "data-ready") is None

    with page.expect_event("requestfailed"):
        go_to(page, "#/now?pool=batch")
    assert page.locator(".pool h2 a").all_text_contents() == ["batch"]
    assert page.is_hidden("#busy-bar")
    assert page.is_hidden("#page-problem")


def test_a_failure_is_told_in_words_and_can_be_tried_again(look):
    page = look(USER, "#/nowhere", refusals=[0, 502])
    assert page.inner_text("#page-problem-text") == "The page has no view at this address."

    page.route("**/page/now", lambda route: route.fulfill(status=502, body="<h1>Bad</h1>"), times=1)
    page.click("#start-over")
    wait_until_drawn(page)
    assert page.inner_text("#page-problem-text") == "The server answered with the status 502."

    page.route("**/page/now", lambda route: route.abort(), times=1)
    page.click("#try-again")
    wait_until_drawn(page)
    assert page.inner_text("#page-problem-text") == "The server cannot be reached."

    page.click("#try-again")
    page.wait_for_selector("body[data-ready=now]")
    assert page.is_hidden("#page-problem")


def test_an_outage_while_the_profile_is_renewed_leaves_no_old_view_on_show(look):
    page = look(USER, "#/now?pool=cpu", refusals=[503])
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(hours=1))
    page.route("**/page/profile", lambda route: route.fulfill(status=503), times=1)
    go_to(page, "#/now?pool=gpu")
    assert "503" in page.inner_text("#page-problem-text")
    assert shown_views(page) == []
    page.click("#try-again")
    page.wait_for_selector("body[data-ready=now]")
    assert page.locator(".pool h2 a:visible").all_text_contents() == ["gpu"]


def test_the_theme_follows_the_system_until_one_is_chosen(look):
    page = look(USER, color_scheme="dark")
    assert page.get_attribute("html", "data-theme") == "dark"
    page.click("#theme")
    page.reload()
    wait_until_drawn(page)
    assert page.get_attribute("html", "data-theme") == "light"


@contextmanager
def mounted(app, prefix):
    """The URL at which another application serves this one under a prefix."""
    listener = Listener(Starlette(routes=[Mount(prefix, app)]), "127.0.0.1", 0)
    thread = threading.Thread(target=listener.serve, daemon=True)
    thread.start()
    try:
        yield listener.url + prefix
    finally:
        listener.stop()
        thread.join()


def test_it_works_under_a_prefix_behind_a_proxy_that_signs_people_in(chromium, site):
    app = site.books.ledger.asgi_app(user_header="X-User", trusted_proxy="127.0.0.1")
    with (
        mounted(app, "/cluster/books") as url,
        browser.watched(chromium, url, extra_http_headers={"X-User": USER}) as page,
    ):
        page.goto(f"{url}/#/money")
        page.wait_for_selector("body[data-ready=money]")
        assert page.inner_text("#account-name") == USER
        assert page.is_hidden("#sign-out")
        assert page.evaluate("document.getElementById('api-link').href") == f"{url}/docs"
