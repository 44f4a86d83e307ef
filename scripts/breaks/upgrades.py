"""Deliberate mistakes in upgrading a ledger, and in taking back a wrong clock's times."""

from breaks import Break

# fmt: off
BREAKS = [
    Break("clock: one that is behind voids true heartbeats", "store/records/clocks.py",
          "None if worked_meanwhile or worked_long_after else leap", "leap", tests=("clocks",)),
    Break("clock: an upgrade takes every long life for a leap", "store/migrate.py",
          'if found == "0001":', "if False:", tests=("upgrading",)),
]
# fmt: on
