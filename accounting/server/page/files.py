"""The page's files. Each is put together and compressed once, when it is first asked for."""

import gzip
import hashlib
import html
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from string import Template
from typing import NamedTuple

from fastapi import Request, status
from starlette.responses import Response

from accounting.reports import bundles
from accounting.reports.page import chart_library

_OWN_ASSETS = resources.files("accounting.server.page") / "assets"
_SHARED_PARTS = ("common", "pivot", "charts", "efficiency", "lanes")
_VIEWS = ("now", "usage", "tasks", "money")


class File(NamedTuple):
    """A file that is the same for every reader, for as long as the server runs."""

    media_type: str
    content: bytes
    compressed: bytes
    tag: str  # Its ETag, in quotes.

    def reply(self, request: Request) -> Response:
        """The file, or only a 304 if the browser's copy is the same."""
        # The tag is weak since it stands for both encodings.
        headers = {"ETag": f"W/{self.tag}", "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
        if self.tag in request.headers.get("if-none-match", ""):
            return Response(status_code=status.HTTP_304_NOT_MODIFIED, headers=headers)
        if "gzip" not in request.headers.get("accept-encoding", ""):
            return Response(self.content, headers=headers, media_type=self.media_type)
        headers["Content-Encoding"] = "gzip"
        return Response(self.compressed, headers=headers, media_type=self.media_type)


@cache
def script() -> File:
    return _file("text/javascript", bundles.joined(_folders(), ".js").encode())


@cache
def style() -> File:
    return _file("text/css", bundles.joined(_folders(), ".css").encode())


@cache
def plotly() -> File:
    return _file("text/javascript", chart_library().read_bytes())


@cache
def icon() -> File:
    return _file("image/svg+xml", (_OWN_ASSETS / "shell/icon.svg").read_bytes())


def document(sign_in_problem: str = "") -> str:
    """The page's markup. With a problem, the page opens on the form for signing in, and says it."""
    return _frame().substitute(views=_views(), sign_in_problem=html.escape(sign_in_problem))


@cache
def _frame() -> Template:
    return Template((_OWN_ASSETS / "shell/shell.html").read_text("utf-8"))


@cache
def _views() -> str:
    """The markup of all views, each hidden in an element of its own."""
    elements = []
    for name in _VIEWS:
        file = _OWN_ASSETS / name / f"{name}.html"
        content = bundles.markup(file, _folders())
        elements.append(f'<div id="{name}-view" class="view" hidden>\n{content}</div>')
    return "\n".join(elements)


def _folders() -> list[Traversable]:
    shared = [bundles.ASSETS / name for name in _SHARED_PARTS]
    own = [_OWN_ASSETS / name for name in ("shell", *_VIEWS)]
    return shared + own


def _file(media_type: str, content: bytes) -> File:
    return File(
        media_type=media_type,
        content=content,
        compressed=gzip.compress(content, compresslevel=6, mtime=0),
        tag=f'"{hashlib.sha256(content).hexdigest()[:32]}"',
    )
