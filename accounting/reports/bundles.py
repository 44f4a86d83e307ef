"""The scripts, styles and markup of the pages, which are kept in a folder for each part.

A page joins the scripts of its folders into one, so they share one scope. Within a folder they come
in the order of their names. So a script's top level may use only the folders before its own.
"""

from collections.abc import Iterable
from importlib import resources
from importlib.resources.abc import Traversable
from string import Template

ASSETS = resources.files("accounting.reports") / "assets"


def joined(folders: Iterable[Traversable], suffix: str) -> str:
    """The text of all the files with this suffix, folder by folder."""
    return "\n".join(file.read_text("utf-8") for file in _files(folders, suffix))


def markup(page: Traversable, folders: Iterable[Traversable]) -> str:
    """A file of HTML, with the folders' file `NAME.html` in place of each `$NAME`, at any depth."""
    parts = {file.name.removesuffix(".html"): file for file in _files(folders, ".html")}

    def filled_in(file: Traversable) -> str:
        template = Template(file.read_text("utf-8"))
        names = template.get_identifiers()
        return template.substitute({name: filled_in(parts[name]) for name in names})

    return filled_in(page)


def _files(folders: Iterable[Traversable], suffix: str) -> list[Traversable]:
    return [
        file
        for folder in folders
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        if file.name.endswith(suffix)
    ]
