"""Reads the Slurm controller's JSON: `squeue --json`, `scontrol show job --json` and slurmrestd.

`reader` finds the file's `listings` and their jobs, and `allocations` turns each job into items for
the loader.
"""

import re

from accounting.fileio.jsonstream import is_json
from accounting.importers.formats.squeue.reader import read
from accounting.importers.items import Format, ImportOptions

_LIST_OF_JOBS = re.compile(r'"jobs"\s*:\s*\[')
# sacct's JSON has a list of jobs too, and none of these.
_SIGN_OF_THE_CONTROLLER = re.compile(
    r'"(?:job_state|accrue_time|last_backfill)"\s*:|"type"\s*:\s*"openapi\\?/(?:v0|slurmctld)'
    r'|"command"\s*:\s*\[\s*"[^"]{0,200}(?:squeue|scontrol)"'
)
_KEYS_OF_A_JOB = ('"accrue_time"', '"array_task_string"')  # These are among its first.


def recognises(lines: list[str], options: ImportOptions) -> bool:
    """Whether a file that begins with these lines is the controller's JSON."""
    if options.mapping or not is_json(lines):
        return False
    text = "".join(lines)
    if _LIST_OF_JOBS.search(text):
        return _SIGN_OF_THE_CONTROLLER.search(text) is not None
    return all(key in text for key in _KEYS_OF_A_JOB)


FORMAT = Format("squeue", recognises, read)
