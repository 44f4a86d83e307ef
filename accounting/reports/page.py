"""One HTML file that needs no network: a template, with its styles, scripts and data inlined."""

import html
import os
from abc import ABC, abstractmethod
from functools import cached_property
from importlib.resources import files as resources_of
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from accounting.errors import LedgerError
from accounting.fileio import output_file

_OTHER_FORMATS = (".csv", ".json", ".jsonl", ".md", ".parquet", ".pdf", ".png", ".svg", ".xlsx")


def chart_library() -> Path:
    """Plotly's bundle. The Python package around it is slow to import, and is not needed."""
    found = find_spec("plotly")
    bundle = (
        Path(found.origin).parent / "package_data/plotly.min.js" if found and found.origin else None
    )
    if bundle is None or not bundle.is_file():
        raise LedgerError(
            'a page needs plotly. Install the extra `report`: pip install ".[report]".'
        )
    return bundle


class Page(ABC):
    """It displays in a notebook. `html` is the whole file."""

    _NAME: str
    _TITLE: str
    _SCRIPTS: tuple[str, ...]

    @property
    @abstractmethod
    def _data(self) -> dict[str, Any]: ...

    @cached_property
    def html(self) -> str:
        def asset(name: str) -> str:
            return (resources_of("accounting.reports") / "assets" / name).read_text("utf-8")

        # With no "<" in it, no name can end the element that holds the data.
        data = msgspec.json.encode(self._data).decode().replace("<", r"\u003c")
        return Template(asset("page.html")).substitute(
            title=self._TITLE,
            main=asset(f"{self._NAME}.html"),
            style=asset("page.css"),
            data=data,
            script="\n".join(asset(f"{name}.js") for name in ("common", *self._SCRIPTS)),
            library=chart_library().read_text("utf-8").replace("</script", r"<\/script"),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file is replaced only once the new one is whole."""
        content = self._content(os.fspath(path))
        with output_file.open_output(path) as file:
            file.write(content)

    def _content(self, path: str) -> bytes:
        if (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS:
            raise LedgerError(f"{path}: a {self._NAME} cannot be {suffix}. End the name in .html.")
        return self.html.encode()

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="{self._NAME}" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 900px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<{self._NAME}: display it in a notebook, or call save()>"


class Report(Page):
    _NAME, _TITLE = "report", "Cluster usage"
    _SCRIPTS = "pivot", "breakdown", "bars", "downloads", "tree", "charts", "report"

    def __init__(self, figures: dict[str, Any]) -> None:
        self._figures = figures

    @property
    def _data(self) -> dict[str, Any]:
        return self._figures
