"""Breaks of counting, rolling up, bills and reports."""

from breaks import Break

# fmt: off
BREAKS = [
    Break("5: a backward wait counts", "store/waits.py", "fixed(0) <= LENGTH, ", ""),
    Break("5: a wait of zero is no wait", "store/waits.py",
          "fixed(0) <= LENGTH", "fixed(0) < LENGTH"),
    Break("counting: a hold is not cut at the window's start", "model/counting.py",
          "return later(start, window.start),", "return start,"),
    Break("counting: an abandoned wait is granted", "model/counting.py",
          "return GRANTED if granted else ABANDONED", "return GRANTED"),
    Break("roll-up: changes make no day stale", "rollup/stale.py",
          "spans + pending.spans", "spans"),
    Break("roll-up: heartbeats make no day stale", "rollup/stale.py",
          "if old != new:", "if False:"),
    Break("roll-up: a change in mid-run is forgotten", "rollup/run.py",
          "if daily.lock(tx).generation != plan.generation:", "if False:"),
    Break("roll-up: a hold outlasts the day of its last heartbeat", "store/holds.py",
          "watchers_that_outlast(window.end,", "watchers_that_outlast(window.start,",
          tests=("busy_days",)),
    Break("roll-up: a new heartbeat hides the end of a hold", "rollup/stale.py",
          "set(by_old).intersection(by_new)", "by_new", tests=("busy_days",)),
    Break("roll-up: a change row is taken while it is corrected", "store/records/changes.py",
          "        lock_out_taking(connection)\n", "", tests=("busy_days",)),
    Break("clock: a roll-up believes a false heartbeat", "rollup/stale.py",
          "in clocks.take_back_false_heartbeats(tx, now):", "in ():", tests=("clocks",)),
    Break("clock: days that are not over stay finished", "rollup/stale.py",
          "daily.mark_provisional(tx,", "(tx,", tests=("clocks",)),
    Break("answers: the default range ends early", "store/intervals.py",
          "func.max(_c.held_until_us)).where(IS_LIVE)",
          "func.min(_c.held_until_us)).where(IS_LIVE)", tests=("usage_and_waits",)),
    Break("answers: two currencies are added up", "billing/currencies.py",
          "if not meanings & other_meanings:", "if False:", tests=("usage_and_waits",)),
    Break("answers: revisions name no owner", "rollup/revisions.py",
          "if owners_resource.name is not None:", "if False:", tests=("corrections",)),
    Break("answers: a filtered report has others' findings", "audit/review.py",
          "heartbeats, subject.record_filter)", "heartbeats)", tests=("filtered_pages",)),
]
# fmt: on
