"""What a collector has to say: to the log as it happens, and in a summary when it stops."""

import logging
import threading
import time
from collections import Counter
from dataclasses import replace

from accounting.results import ImportSummary

MAX_MESSAGES = 100  # Of those that the summary keeps.

_REPEAT_SECONDS = 600  # A warning about one thing is logged at most this often.

_log = logging.getLogger("accounting")


class Journal:
    """Adds up the summaries of a collector's batches. Any thread may `warn` and `tell`."""

    def __init__(self, empty: ImportSummary) -> None:
        self._total = empty
        self._lock = threading.Lock()
        # By what they are about, the latest of each. The oldest give way.
        self._warnings: dict[str, str] = {}
        self._logged_at: dict[str, float] = {}

    def tell(self, message: str) -> None:
        _log.info("%s", message)

    def warn(self, message: str, about: str | None = None) -> None:
        """Keep a warning for the summary, and log it unless one `about` the same has just been.

        By default it is about its text up to the first colon, after which the figures come.
        """
        opening, _colon, _figures = message.partition(":")
        about = about or opening
        now = time.monotonic()
        with self._lock:
            self._warnings[about] = message
            is_news = (
                about not in self._logged_at or now >= self._logged_at[about] + _REPEAT_SECONDS
            )
            if is_news:
                self._logged_at[about] = now
            if len(self._warnings) > MAX_MESSAGES:
                oldest = next(iter(self._warnings))
                del self._warnings[oldest], self._logged_at[oldest]
        if is_news:
            _log.warning("%s", message)

    def add(self, batch: ImportSummary) -> None:
        """Take in the summary of a batch that has been stored."""
        total = self._total
        self._total = replace(
            total,
            new=total.new + batch.new,
            updated=total.updated + batch.updated,
            unchanged=total.unchanged + batch.unchanged,
            skipped=total.skipped + batch.skipped,
            rejected=total.rejected + batch.rejected,
            skipped_by_rule=dict(Counter(total.skipped_by_rule) + Counter(batch.skipped_by_rule)),
            timezone=batch.timezone,
        )
        for note in batch.notes:
            self.tell(note)
        for warning in batch.warnings:
            self.warn(warning)

    def summary(self) -> ImportSummary:
        with self._lock:
            return replace(self._total, warnings=tuple(self._warnings.values()))
