"""One Slurm job in three spellings: the completion log's, the controller's JSON and sacct's.

By default it is job 7 of ada's on the cluster c1. It was submitted at 09:00 on 1 March 2024, and
ran from 10:00 to 11:00:30 with 4 CPUs and 8 GiB.
"""

import json

from support.books import at

DAY = "2024-03-01"
LENGTH = 3630  # Seconds. sacct's reader doubts a last end that is on a whole minute.


def unix(moment):
    return int(at(moment).timestamp())


def id_of(job, submit="09:00"):
    return f"{job}@{unix(submit)}"


def local(moment):
    return at(moment).strftime("%Y-%m-%dT%H:%M:%S")


def logged(job=7, start="10:00", end="11:00:30", submit="09:00", **changes):
    """A line of the log. A field that is `None` is left out."""
    fields = {
        "JobId": job,
        "UserId": "ada(1000)",
        "GroupId": "lab(100)",
        "Name": "run",
        "JobState": "COMPLETED",
        "Partition": "main",
        "TimeLimit": 120,
        "StartTime": local(start),
        "EndTime": local(end),
        "NodeList": "n1",
        "NodeCnt": 1,
        "ProcCnt": 4,
        "WorkDir": "/home/ada",
        "ReservationName": "",
        "Gres": None,
        "Tres": "cpu=4,mem=8G,node=1",
        "Account": "lab",
        "QOS": "normal",
        "WcKey": "",
        "Cluster": "c1",
        "SubmitTime": local(submit),
        "EligibleTime": local(submit),
        **dict.fromkeys(("ArrayJobId", "ArrayTaskId", "HetJobId", "HetJobOffset")),
        **dict.fromkeys(("PackJobId", "PackJobOffset")),
        "DerivedExitCode": "0:0",
        "ExitCode": "0:0",
    } | changes
    return "".join(f"{key}={value} " for key, value in fields.items() if value is not None) + "\n"


def logged_before_17_11(*arguments, **changes):
    return logged(*arguments, **changes).partition("ReservationName=")[0] + "\n"


def listed(job=7, state="COMPLETED", start="10:00", end="11:00:30", submit="09:00", **changes):
    """A job of the controller's JSON, with plain numbers, as up to Slurm 22.05."""
    return {
        "account": "lab",
        "accrue_time": unix(submit),
        "array_job_id": 0,
        "array_task_id": None,
        "array_task_string": "",
        "cluster": "c1",
        "dependency": "",
        "eligible_time": unix(submit),
        "end_time": unix(end) if end else 0,
        "gres_detail": [],
        "het_job_id": 0,
        "job_id": job,
        "job_state": state,
        "name": "run",
        "nodes": "n1",
        "node_count": 1,
        "partition": "main",
        "pre_sus_time": 0,
        "qos": "normal",
        "resize_time": 0,
        "restart_cnt": 0,
        "start_time": unix(start) if start else 0,
        "state_reason": "None",
        "submit_time": unix(submit),
        "suspend_time": 0,
        "time_limit": 120,
        "tres_req_str": "cpu=4,mem=8G,node=1",
        "tres_alloc_str": "cpu=4,mem=8G,node=1",
        "user_name": "ada",
    } | changes


def running(job=7, **changes):
    return listed(job, **{"state": "RUNNING", "end": "12:00"} | changes)


def pending(job=7, **changes):
    """A job that the scheduler expects to run from 18:00 to 20:00."""
    waiting = {"state": "PENDING", "start": "18:00", "end": "20:00", "state_reason": "Priority"}
    return listed(job, **waiting | {"nodes": "", "tres_alloc_str": ""} | changes)


def wrapped(job):
    """A listed job as Slurm 23.11 and later spell it."""

    def spelled(key, value):
        if key == "job_state":
            return value if isinstance(value, list) else [value]
        if key in ("job_id", "restart_cnt", "user_id") or isinstance(value, str | list):
            return value
        return {"set": value is not None, "infinite": False, "number": value or 0}

    return {key: spelled(key, value) for key, value in job.items()}


def listing(made, *jobs, command=("squeue", "--json"), **members):
    """A reply of Slurm 23.11 or later."""
    return {
        "jobs": [wrapped(job) for job in jobs],
        **wrapped({"last_backfill": 0, "last_update": unix(made)}),
        "meta": {"command": list(command), "slurm": {"release": "25.05.1"}},
        "errors": [],
    } | members


def exported(job=7, start="10:00", end="11:00:30", submit="09:00", **changes):
    """A row of sacct's, under its header."""
    cells = {
        "JobID": job,
        "Cluster": "c1",
        "User": "ada",
        "Account": "lab",
        "Partition": "main",
        "State": "COMPLETED",
        "Submit": unix(submit),
        "Start": unix(start),
        "End": unix(end),
        "ElapsedRaw": unix(end) - unix(start),
        "AllocTRES": "cpu=4,mem=8G,node=1",
        "NodeList": "n1",
    } | changes
    return "|".join(cells) + "\n" + "|".join(map(str, cells.values())) + "\n"


def used(books):
    """The day's resource-seconds, by resource."""
    return books.used(DAY, DAY)


def rows(books):
    """The view `allocations`, by id."""
    return {row.allocation_id: row for row in books.table("allocations")}


def resources(row):
    return row.resources if isinstance(row.resources, dict) else json.loads(row.resources or "{}")
