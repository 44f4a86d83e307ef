"""A headless Chromium with no network. Run alone, this says whether there is one."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Page, Request, sync_playwright

MISSING = "no Chromium or Chrome was found on PATH"


def find_program() -> str | None:
    for name in ("chromium", "chromium-browser", "google-chrome"):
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
    """Open a page, and wait until it is drawn. An error on its console, or any request, raises."""
    troubles: list[object] = []

    def on_console(message: ConsoleMessage) -> None:
        if message.type == "error":
            troubles.append(message)

    def on_request(request: Request) -> None:
        if request.url.startswith("http"):
            troubles.append(request)

    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", on_request)
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("body[data-charts=drawn]", state="attached")
        yield page
    if troubles:
        raise RuntimeError(f"{path.name} misbehaved: {troubles}")


if __name__ == "__main__":
    sys.exit(None if find_program() else MISSING)
