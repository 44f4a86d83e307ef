"""Rows that contradict what is known of their allocation, in ways that no rule can settle."""

from collections.abc import Iterator

from accounting.importers.losses import MAX_NAMED
from accounting.model.restating import at_odds, dispute_payer
from accounting.model.statements import Imported
from accounting.wording import option


class _ConflictTally:
    """How many rows have one kind of conflict, and the first few of their ids."""

    def __init__(self) -> None:
        self.rows = 0
        self.ids: list[str] = []

    def add(self, rows: int, ids: list[str]) -> None:
        self.rows += rows
        for allocation_id in ids:
            # One more than is named shows that there are others.
            if len(self.ids) <= MAX_NAMED and allocation_id not in self.ids:
                self.ids.append(allocation_id)

    def in_words(self) -> str:
        others = " and others" if len(self.ids) > MAX_NAMED else ""
        return f"{self.rows:,} ({', '.join(self.ids[:MAX_NAMED])}{others})"


class Conflicts:
    """Collects the conflicts of one file or one batch, and words the warnings about them."""

    def __init__(self) -> None:
        self._about_times = _ConflictTally()
        self._about_payer = _ConflictTally()

    def compare(self, allocation_id: str, known: Imported, stated: Imported) -> None:
        """Count a row if what it has `stated` contradicts what was `known`."""
        if known.allocation == stated.allocation:
            return
        if at_odds(known, stated):
            self._about_times.add(1, [allocation_id])
        if dispute_payer(known, stated):
            self._about_payer.add(1, [allocation_id])

    def update(self, other: "Conflicts") -> None:
        """Add another's conflicts to these."""
        self._about_times.add(other._about_times.rows, other._about_times.ids)
        self._about_payer.add(other._about_payer.rows, other._about_payer.ids)

    def warnings(self, *, is_table: bool) -> Iterator[str]:
        """The warnings for the summary. A table's ids can be remapped, so it gets more advice."""
        if self._about_times.rows:
            remedy = f"give them their own {option('source')}"
            if is_table:
                of_columns = option("mapping", {"allocation_id": "job+task"})
                of_row = option("mapping", {"allocation_id": "@row"})
                remedy = (
                    f"make the id of several columns, as in {of_columns}, give each row its own "
                    f"with {of_row}, or {remedy}"
                )
            yield (
                "Rows that repeat an id with other times, and so add no allocation: "
                f"{self._about_times.in_words()}. If they are other jobs, {remedy}. If they are "
                f"corrections, pass {option('replace', True)}."
            )
        if self._about_payer.rows:
            yield (
                "Rows that disagree with another file or row about who pays (the user, project or "
                f"pool): {self._about_payer.in_words()}. Between files of one age, each allocation "
                f"may follow either. Import the right file with {option('replace', True)}."
            )
