"""Breaks of what all imports share."""

from breaks import Break

# fmt: off
BREAKS = [
    Break("import: lowered usage is not told", "importers/losses.py",
          "if lost := old.usage() - new.usage() - passed_on:", "if lost := Counter():",
          tests=("import_losses",)),
    Break("import: a new payer is not told", "importers/losses.py",
          "if old.payer != new.payer and", "if False and", tests=("import_losses",)),
    Break("import: usage that only moved is told as lost", "importers/losses.py",
          "new.usage() - passed_on", "new.usage()", tests=("kueue",)),
]
# fmt: on
