"""A headless Chromium with no network. Run alone, this says whether there is one."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

MISSING = "no Chromium or Chrome was found on PATH"


def find_program() -> str | None:
    return next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )


@contextmanager
def launched() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        # Chromium's sandbox refuses to start as root.
        yield playwright.chromium.launch(
            executable_path=find_program(), chromium_sandbox=os.geteuid() != 0
        )


@contextmanager
def opened(browser: Browser, path: Path, **options: Any) -> Iterator[Page]:
    """The page, once it is drawn. An error on its console, or any request, is an error here."""
    troubles: list[object] = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on(
            "console", lambda message: troubles.append(message) if message.type == "error" else None
        )
        page.on("pageerror", lambda error: troubles.append(error))
        page.on(
            "request",
            lambda request: troubles.append(request) if request.url.startswith("http") else None,
        )
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("body[data-charts=drawn]", state="attached")
        yield page
    if troubles:
        raise RuntimeError(f"{path.name} misbehaved: {troubles}")


if __name__ == "__main__":
    sys.exit(None if find_program() else MISSING)
