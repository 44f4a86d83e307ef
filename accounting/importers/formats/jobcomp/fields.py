"""A record's fields, as text.

`Name` and `WorkDir` are users' text, which may have spaces and look like fields. So a record is
read as three runs of fields around those two: its head, its middle and, from Slurm 17.11, its tail.
"""

import re
from typing import final

from msgspec import Struct

from accounting.importers.formats.jobcomp.records import Record

_HEAD = re.compile(r"JobId=(?P<job_id>[0-9]+) UserId=(?P<user>[^()=]*+)(?:\([0-9]+\))?")
_MIDDLE = re.compile(
    r" JobState=(?P<state>\S*+) Partition=(?P<partition>\S*+) TimeLimit=(?P<time_limit>\S*+)"
    r" StartTime=(?P<start>\S*+) EndTime=(?P<end>\S*+) NodeList=(?P<nodes>\S*+)"
    r" NodeCnt=(?P<node_count>[0-9]{1,10}) ProcCnt=(?P<cpus>[0-9]{1,10})(?=\s)"
)
_MIDDLE_KEYS = (
    *("JobState", "Partition", "TimeLimit", "StartTime", "EndTime", "NodeList", "NodeCnt"),
    "ProcCnt",
)
# The attribute of `Fields` for each key of the tail, or `None` if it is of no use.
_TAIL = {
    "ReservationName": None,
    "Gres": "gres",
    "Tres": "tres",
    "Account": "account",
    "QOS": "qos",
    "WcKey": None,
    "Cluster": "cluster",
    "SubmitTime": "submit",
    "EligibleTime": "eligible",
    "ArrayJobId": "array",
    "ArrayTaskId": "array_task",
    "HetJobId": "leader",
    "HetJobOffset": "offset",
    "PackJobId": "leader",  # As heterogeneous jobs were called before Slurm 20.02.
    "PackJobOffset": "offset",
    "DerivedExitCode": None,
    "ExitCode": None,
}
_TAIL_KEY = re.compile(f" ({'|'.join(_TAIL)})=")
_NULL = "(null)"
_NO_CLUSTER = ("Cluster", "unknown")  # So it is on every line where no slurmdbd runs.


@final
class Fields(Struct, frozen=True, gc=False, kw_only=True):
    """What the import uses of a record. A field that it lacks is empty."""

    job_id: str
    user: str
    name: str
    state: str
    partition: str
    time_limit: str  # In minutes.
    start: str
    end: str
    nodes: str
    node_count: str
    cpus: str  # Those that it got. `gres` and `tres` have only what it asked for.
    gres: str = ""
    tres: str = ""
    account: str = ""
    qos: str = ""
    cluster: str = ""
    submit: str = ""
    eligible: str = ""  # It is `unknown` if the job never was.
    array: str = ""
    array_task: str = ""
    leader: str = ""  # Of a heterogeneous job.
    offset: str = ""

    @property
    def task_id(self) -> str:
        """The job's id as sacct's column JobID gives it."""
        if self.array and self.array_task:
            return f"{self.array}_{self.array_task}"
        if self.leader and self.offset:
            return f"{self.leader}+{self.offset}"
        return self.job_id


def fields_of(record: Record) -> Fields:
    """Split a record into its fields. Raises `ValueError` unless there is one way to do that."""
    text = record.text
    head, middle = _HEAD.match(text), _MIDDLE.search(text)
    if head is None or middle is None:
        raise ValueError(_why_unreadable(record))
    if _MIDDLE.search(text, middle.end()):
        raise ValueError("it has the fields from JobState to ProcCnt twice, so either may be true")
    _user_and_group, _, name = text[: middle.start()].partition(" Name=")
    found = middle.groupdict()
    if found["nodes"] == _NULL:
        found["nodes"] = ""
    return Fields(
        job_id=head["job_id"],
        user=head["user"].removesuffix(" GroupId"),
        name=name,
        **found,
        **_tail(text[middle.end() :], record.is_cut),
    )


def _tail(after_middle: str, is_cut: bool) -> dict[str, str]:
    """The tail's values by their attributes in `Fields`. It begins after the job's folder."""
    beginning = max(after_middle.rfind(" ReservationName="), 0)
    _folder, *keys_and_values = _TAIL_KEY.split(after_middle[beginning:])
    if is_cut:
        del keys_and_values[-2:]  # The last value may be only the beginning of one.
    keys, values = keys_and_values[::2], keys_and_values[1::2]
    if len(set(keys)) < len(keys):
        repeated = next(key for key in _TAIL if keys.count(key) > 1)
        raise ValueError(f"it has {repeated}= twice, so either may be true")
    return {
        attribute: value
        for key, value in zip(keys, map(str.strip, values), strict=True)
        if (attribute := _TAIL[key]) and value != _NULL and (key, value) != _NO_CLUSTER
    }


def _why_unreadable(record: Record) -> str:
    if record.is_cut:
        return "Slurm cut it off before its CPUs, as releases up to 23.02 do with a long line"
    for key in _MIDDLE_KEYS:
        if f" {key}=" not in record.text:
            return f"it has no {key}="
    return "its fields from JobState to ProcCnt are not as Slurm writes them"
