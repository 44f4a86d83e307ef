"""The settings of a cluster that say what an amount in its log means.

The log does not have them, so the user may put their lines from LSF's own files above it.
"""

import re
from typing import NamedTuple

from accounting.importers.items import UnreadableError

BYTES_IN_UNIT = {letter: 1024**power for power, letter in enumerate("KMGTPE", 1)}

_SETTING = re.compile(
    r"(?P<name>LSF_UNIT_FOR_LIMITS|RESOURCE_RESERVE_PER_(?:TASK|SLOT))\s*+=(?P<value>[^#]*+)"
)


class SiteSettings(NamedTuple):
    """The defaults are LSF's own."""

    memory_unit: str | None = None  # A key of `BYTES_IN_UNIT`. If it is not given, it is "M".
    reserves_per_task: bool = False  # Otherwise an amount is reserved once on each host.

    def with_line(self, line: str) -> "SiteSettings":
        """The settings after a line that is no record. Raises `ValueError` if it sets nothing."""
        setting = _SETTING.match(line.strip())
        if setting is None:
            raise ValueError('it does not begin as a record does, such as "JOB_FINISH" "10.1" TIME')
        name, value = setting["name"], setting["value"].strip().strip('"').upper()
        if name == "LSF_UNIT_FOR_LIMITS":
            letter = value.removesuffix("B")
            if letter not in BYTES_IN_UNIT:
                raise UnreadableError(f"{name} is {value[:40]!r}. Give a unit such as MB or GB")
            return self._replace(memory_unit=letter)
        if value not in ("Y", "YES", "N", "NO"):
            raise UnreadableError(f"{name} is {value[:40]!r}. Give Y or N")
        return self._replace(reserves_per_task=value.startswith("Y"))
