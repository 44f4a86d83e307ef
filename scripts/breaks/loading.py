"""Breaks of what all imports share."""

from breaks import Break

# fmt: off
BREAKS = [
    Break("import: lowered usage is not told", "importers/losses.py",
          "if lost := _usage(old) - _usage(new) - passed_on:", "if lost := Counter():",
          tests=("import_losses",)),
    Break("import: a new payer is not told", "importers/losses.py",
          "if old and new and old.owner != new.owner:", "if False:", tests=("import_losses",)),
    Break("import: usage that only moved is told as lost", "importers/losses.py",
          "_usage(new) - passed_on", "_usage(new)", tests=("kueue",)),
]
# fmt: on
