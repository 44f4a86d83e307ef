"""A headless Chromium with no outside network. Run alone, this says whether there is one."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Page, Request, sync_playwright

MISSING = "no Chromium or Chrome was found on PATH"


def find_program() -> str | None:
    # The headless shell opens a report with two fifths less CPU than the whole browser.
    for name in ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    return None


@contextmanager
def launched() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        # Chromium's sandbox refuses to start as root.
        yield playwright.chromium.launch(
            executable_path=find_program(), chromium_sandbox=os.geteuid() != 0
        )


@contextmanager
def opened(browser: Browser, path: Path, **options: Any) -> Iterator[Page]:
    """Open a saved page, and wait until it is drawn. An error, or any request, raises."""
    with watched(browser, None, **options) as page:
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("body[data-charts=drawn]", state="attached")
        yield page


@contextmanager
def watched(
    browser: Browser, server: str | None, refusals: Collection[int] = (), **options: Any
) -> Iterator[Page]:
    """A blank tab that may ask only the server at this URL, or with `None` nobody.

    Any other request raises at the end. So does an error on the console, unless it only tells of a
    reply whose status is among `refusals`. The status 0 stands for no reply at all.
    """
    troubles: list[object] = []

    def on_console(message: ConsoleMessage) -> None:
        if message.type == "error" and _status_told_of(message.text) not in refusals:
            troubles.append(message)

    def on_request(request: Request) -> None:
        is_allowed = server is not None and request.url.startswith(f"{server}/")
        if request.url.startswith("http") and not is_allowed:
            troubles.append(request)

    with browser.new_context(offline=server is None, **options) as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", on_request)
        yield page
    if troubles:
        raise RuntimeError(f"the page misbehaved: {troubles}")


def _status_told_of(message: str) -> int | None:
    """The status in Chromium's message about a failed request. `None` for any other message."""
    if not message.startswith("Failed to load resource"):
        return None
    status = re.search(r"status of (\d+)", message)
    return int(status.group(1)) if status else 0


if __name__ == "__main__":
    sys.exit(None if find_program() else MISSING)
