"""The HTTP server: events from masters, the commands' answers as an API, and the live page.

It needs the extra `server`. Its routes read only through `access.answers`.
"""

from importlib.util import find_spec

from accounting.errors import LedgerError

_NEEDED = ("fastapi", "fastapi_offline", "limits", "markdown_it", "plotly", "uvicorn")


def require_extra() -> None:
    """Raise `LedgerError` unless the packages are installed that the modules here import."""
    for package in _NEEDED:
        if find_spec(package) is None:
            raise LedgerError(
                f'the server needs {package}. Install the extra `server`: pip install ".[server]".'
            )
