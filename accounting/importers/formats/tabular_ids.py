"""Ids for a table in which no one column tells the allocations apart.

The user maps `allocation_id` to several columns, as in `job+task`, or to the whole row.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping

from accounting.fileio.table import normal_name
from accounting.importers.items import Note
from accounting.store.scratch import KeyCounts
from accounting.wording import option

WHOLE_ROW = "@row"  # In place of a column: all that the row holds.

_WHOLE_NUMBER_AS_FLOAT = re.compile(r"^([0-9]+)\.0$")


def without_fraction(text: str) -> str:
    """`17.0` as `17`. pandas saves whole numbers so, in a column that has gaps."""
    return _WHOLE_NUMBER_AS_FLOAT.sub(r"\1", text)


def id_parts(column: str | None, names: Iterable[str] = ()) -> list[str]:
    """The columns that a mapping such as `job+task` joins.

    It joins none if it is a plain name, or is one of the table's own `names`.
    """
    if column is None or ("+" not in column and column != WHOLE_ROW):
        return []
    if normal_name(column) in map(normal_name, names):
        return []
    return [part.strip() for part in column.split("+")]


class JoinedIds:
    """Makes each row's id of its cells, so that the same row gets the same id in any file."""

    def __init__(self, parts: list[str], digests_seen: KeyCounts) -> None:
        self._parts = parts
        self._digests_seen = digests_seen
        self._never_seen = {normal_name(part): part for part in parts if part != WHOLE_ROW}

    def id_of(self, row: Mapping[str, str]) -> str:
        """The id of a row, given its cells by their columns. It is empty if all its parts are."""
        cells = {normal_name(name): without_fraction(cell) for name, cell in row.items()}
        for name in self._never_seen.keys() & cells.keys():
            del self._never_seen[name]
        texts = [
            self._digest(cells) if part == WHOLE_ROW else cells.get(normal_name(part), "")
            for part in self._parts
        ]
        if not any(texts):
            return ""
        return "/".join(text.replace("%", "%25").replace("/", "%2F") for text in texts)

    def notes(self) -> Iterator[Note]:
        """Warnings about the parts that no row had, and so may be mistyped."""
        for part in self._never_seen.values():
            yield Note(f"No row has {part!r}, which {option('mapping')} names for allocation_id.")

    def _digest(self, cells: dict[str, str]) -> str:
        """A hash of a row's cells. Rows that are alike in every cell are numbered.

        Empty cells are left out, and so is a column with no name, such as pandas' index.
        """
        filled = sorted((name, cell) for name, cell in cells.items() if name and cell)
        digest = hashlib.sha256(json.dumps(filled).encode()).hexdigest()[:24]
        number = self._digests_seen.add(digest)
        return digest if number == 1 else f"{digest}-{number}"
