"""Rows that contradict what is known of their allocation, in ways that no rule can settle."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from accounting.importers.losses import NAMED
from accounting.model.restating import at_odds, dispute_payer
from accounting.model.statements import Imported

_TIMES, _PAYER = "times", "payer"


class Conflicts:
    """How many rows there are of each kind, and the first few of their ids."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()
        self._ids: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def compare(self, allocation_id: str, known: Imported, stated: Imported) -> None:
        if known.allocation == stated.allocation:
            return
        if at_odds(known, stated):
            self._add(_TIMES, 1, [allocation_id])
        if dispute_payer(known, stated):
            self._add(_PAYER, 1, [allocation_id])

    def update(self, other: "Conflicts") -> None:
        for kind, rows in other._rows.items():
            self._add(kind, rows, list(other._ids[kind]))

    def warnings(self, *, is_table: bool) -> Iterator[str]:
        if rows := self._rows[_TIMES]:
            remedy = "give them their own --source"
            if is_table:
                remedy = (
                    "make the id of several columns, as in --map allocation_id=job+task, give each "
                    f"row its own with --map allocation_id=@row, or {remedy}"
                )
            yield (
                f"Rows that repeat an id with other times, and so add no allocation: {rows:,} "
                f"({self._examples(_TIMES)}). If they are other jobs, {remedy}. If they are "
                "corrections, pass --replace."
            )
        if rows := self._rows[_PAYER]:
            yield (
                "Rows that disagree with another file or row about who pays (the user, project or "
                f"pool): {rows:,} ({self._examples(_PAYER)}). Between files of one age, each "
                "allocation may follow either. Import the right file with --replace."
            )

    def _add(self, kind: str, rows: int, ids: list[str]) -> None:
        self._rows[kind] += rows
        self._ids[kind] = dict.fromkeys([*self._ids[kind], *ids][: NAMED + 1])

    def _examples(self, kind: str) -> str:
        ids = list(self._ids[kind])
        return ", ".join(ids[:NAMED]) + (" and others" if len(ids) > NAMED else "")
