"""Breaks of the way from a recorder's call to the database."""

from breaks import Break

# fmt: off
BREAKS = [
    Break("4: a late heartbeat does not move the end", "recording/delivery.py",
          "if recovered is None or (previous or 0) > recovered:", "if True:"),
    Break("4: events that follow recover() escape it", "recording/recoveries.py",
          "recorders.recoveries_after(tx, recorder)", "[]"),
    Break("roll-up: forgetting makes no day stale", "store/records/changes.py",
          "for span in touched(change.allocation_id, before, after):",
          "for span in touched(change.allocation_id, before, after) if after else ():"),
    Break("clock: a call takes nothing back", "recording/delivery.py",
          "if clocks.take_back_false_times(tx, call, now):", "if False:",
          tests=("state_machine",)),
    Break("clock: a recorder does not tell of its step back", "recording/stamping.py",
          "if now < self._last_reading - CLOCK_SKEW:", "if False:", tests=("clocks",)),
    Break("host: a newer format goes unnoticed", "store/engine/database.py",
          "versions.require_current(seen.revision, self.name)", "pass", tests=("upgrading",)),
]
# fmt: on
