"""Pages: single HTML files that need no network, with their styles, scripts and data inlined."""

import html
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from string import Template

import msgspec

from accounting.errors import LedgerError
from accounting.fileio import output_file
from accounting.reports.bundles import ASSETS, joined, markup

# A file name with one of these suffixes asks for a format that a page is not.
_OTHER_FORMATS = (".csv", ".json", ".jsonl", ".md", ".parquet", ".pdf", ".png", ".svg", ".xlsx")


def chart_library() -> Path:
    """Where Plotly's JavaScript bundle is. It raises `LedgerError` if Plotly is not installed.

    The Python package around the bundle is slow to import, so it is only located.
    """
    package = find_spec("plotly")
    if package is not None and package.origin is not None:
        bundle = Path(package.origin).parent / "package_data/plotly.min.js"
        if bundle.is_file():
            return bundle
    raise LedgerError('a page needs plotly. Install the extra `report`: pip install ".[report]".')


class Page(ABC):
    """A page that can be saved as one file, or displayed in a notebook."""

    _NAME: str  # Its name in messages. The folder of that name has its body, and `start`.
    _TITLE: str
    _PARTS: tuple[str, ...]  # The other folders in `assets/` that it needs.

    @abstractmethod
    def _data(self) -> Mapping[str, object]:
        """What the scripts find in their global `data`."""

    @cached_property
    def html(self) -> str:
        """The whole file."""
        # With no "<" in it, no name can end the element that holds the data.
        data = msgspec.json.encode(self._data()).decode().replace("<", r"\u003c")
        folders = [ASSETS / name for name in ("common", "saved", *self._PARTS, self._NAME)]
        return Template((ASSETS / "saved/page.html").read_text("utf-8")).substitute(
            title=self._TITLE,
            main=markup(ASSETS / self._NAME / f"{self._NAME}.html", folders),
            style=joined(folders, ".css"),
            data=data,
            script=joined(folders, ".js"),
            library=chart_library().read_text("utf-8").replace("</script", r"<\/script"),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file. An old file is replaced only once the new one is whole."""
        content = self._content(os.fspath(path))
        with output_file.open_output(path) as file:
            file.write(content)

    def _content(self, path: str) -> bytes:
        """What a file of this name should hold."""
        if (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS:
            raise LedgerError(f"{path}: a {self._NAME} cannot be {suffix}. End the name in .html.")
        return self.html.encode()

    def _repr_html_(self) -> str:
        """The page in a frame of its own, which keeps its styles and scripts out of a notebook."""
        return (
            f'<iframe title="{self._NAME}" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 900px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<{self._NAME}: display it in a notebook, or call save()>"


class Report(Page):
    """The usage report. It displays in a notebook, and has `html` and `save(path)`."""

    _NAME = "report"
    _TITLE = "Cluster usage"
    _PARTS = ("pivot", "charts", "efficiency", "audit")

    def __init__(self, figures: Mapping[str, object]) -> None:
        self._figures = figures

    def _data(self) -> Mapping[str, object]:
        return self._figures
