"""The names of the files that hold a month's pages, whatever the units are called."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable

_LONGEST = 40  # Characters of a unit's name. At four bytes each, any file system takes them.


def file_names(period: str, units: Iterable[str | None]) -> dict[str | None, str]:
    """A name for each unit's file, such as `2026-03-Physics.html`. The whole's is `2026-03.html`.

    A unit gets a digest of its name as well if another would get the same file, also where file
    names ignore case. So give all the units that there are, and not only those to be written.
    """
    stems = {unit: _stem(unit) for unit in units if unit is not None}
    takers = Counter(map(_as_compared, stems.values()))
    names: dict[str | None, str] = {None: f"{period}.html"}
    for unit, stem in stems.items():
        if not stem or takers[_as_compared(stem)] > 1:
            stem += "_" + hashlib.sha256(unit.encode()).hexdigest()[:12]  # No stem has a "_".
        names[unit] = f"{period}-{stem}.html"
    return names


def _stem(unit: str) -> str:
    """The words of a name, with hyphens between them."""
    kept = (
        character if unicodedata.category(character).startswith(("L", "M", "N")) else " "
        for character in unicodedata.normalize("NFKC", unit)
    )
    return "-".join("".join(kept).split())[:_LONGEST].rstrip("-")


def _as_compared(stem: str) -> str:
    """What is the same for two names that some file system takes for one."""
    return unicodedata.normalize("NFKD", stem.upper().casefold())
