"""Ids for a table in which no one column tells the allocations apart."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping

from accounting.fileio.table import normal_name
from accounting.importers.items import Note
from accounting.store.scratch import KeyCounts

ROW = "@row"  # In place of a column: all that the row holds.

_WHOLE = re.compile(r"^([0-9]+)\.0$")


def without_fraction(text: str) -> str:
    """`17.0` as `17`. pandas saves whole numbers so, in a column that has gaps."""
    return _WHOLE.sub(r"\1", text)


def id_parts(column: str | None, names: Iterable[str] = ()) -> list[str]:
    """What a mapping such as `job+task` joins. Nothing, if it is one of the table's own `names`."""
    if column is None or ("+" not in column and column != ROW):
        return []
    if normal_name(column) in map(normal_name, names):
        return []
    return [part.strip() for part in column.split("+")]


class JoinedIds:
    """Makes each row's id of its cells, so that the same row gets the same id in any file."""

    def __init__(self, parts: list[str], alike: KeyCounts) -> None:
        self._parts, self._alike = parts, alike
        self._never_seen = {normal_name(part): part for part in parts if part != ROW}

    def id_of(self, row: Mapping[str, str]) -> str:
        """Empty if all of its parts are."""
        cells = {normal_name(name): without_fraction(cell) for name, cell in row.items()}
        for name in self._never_seen.keys() & cells.keys():
            del self._never_seen[name]
        texts = [
            self._fingerprint(cells) if part == ROW else cells.get(normal_name(part), "")
            for part in self._parts
        ]
        escaped = (text.replace("%", "%25").replace("/", "%2F") for text in texts)
        return "/".join(escaped) if any(texts) else ""

    def notes(self) -> Iterator[Note]:
        for part in self._never_seen.values():
            yield Note(f"No row has {part!r}, which --map names for allocation_id.")

    def _fingerprint(self, cells: dict[str, str]) -> str:
        """Rows that are alike in every cell are numbered. An index with no name is left out."""
        content = json.dumps(sorted(pair for pair in cells.items() if all(pair)))
        digest = hashlib.sha256(content.encode()).hexdigest()[:24]
        number = self._alike.add(digest)
        return digest if number == 1 else f"{digest}-{number}"
