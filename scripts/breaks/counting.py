"""Breaks of counting, rolling up, bills and reports."""

from breaks import Break

# fmt: off
BREAKS = [
    Break("5: a backward wait counts", "store/intervals.py", "_WAITED >= 0, ", ""),
    Break("5: a wait of zero is no wait", "store/intervals.py", "_WAITED >= 0", "_WAITED > 0"),
    Break("roll-up: changes make no day stale", "rollup/stale.py",
          "spans + pending.spans", "spans"),
    Break("roll-up: heartbeats make no day stale", "rollup/stale.py",
          "if old != new:", "if False:"),
    Break("roll-up: a change in mid-run is forgotten", "rollup/run.py",
          "if days.lock(tx).generation != plan.generation:", "if False:"),
    Break("clock: a roll-up believes a false heartbeat", "rollup/stale.py",
          "in clocks.take_back_false_heartbeats(tx, now):", "in ():", tests=("clocks",)),
    Break("clock: days that are not over stay finished", "rollup/stale.py",
          "days.mark_provisional(tx,", "(tx,", tests=("clocks",)),
    Break("answers: the default range ends early", "store/intervals.py",
          "func.max(_c.held_until_us)).where(_c.hold_class == fixed(LIVE))",
          "func.min(_c.held_until_us)).where(_c.hold_class == fixed(LIVE))",
          tests=("usage_and_waits",)),
    Break("answers: two currencies are added up", "billing/rates.py",
          "if not meanings & other_meanings:", "if False:", tests=("usage_and_waits",)),
    Break("answers: revisions name no owner", "rollup/revisions.py",
          "if owner is not None:", "if False:", tests=("corrections",)),
    Break("answers: a filtered report has others' findings", "reports/data/overview.py",
          "findings, chosen.filters)", "findings)", tests=("filtered_pages",)),
]
# fmt: on
