"""Over the real importers: a later, poorer snapshot lowers no total unless it reports an end.

A few jobs are shown truly at several hours of one day. One more snapshot then loses something about
each. Every job has a user of its own, so no job's gain can hide another's loss.
"""

from datetime import timedelta
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.books import at

DAY = "2024-03-01"
LAST = 20  # The hour of the poorer snapshot.
RESTART = 18  # The hour that a restarted agent gives as the start.
EARLY_END = "an early end"  # The one loss that may lower a total.


class Job(NamedTuple):
    """A job as it is shown. Its times are hours of the day."""

    number: int
    cpus: int
    request: int
    start: int | None
    end: int | None

    def at(self, hour):
        start = self.start if self.start <= hour else None
        return self._replace(start=start, end=self.end if self.end <= hour else None)


def moment(hour):
    return at("00:00") + timedelta(hours=hour)


def stamp(hour):
    return None if hour is None else f"{moment(hour):%Y-%m-%dT%H:%M:%S}Z"


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in keys}


def table_row(job, loss):
    row = {
        "allocation_id": job.number,
        "username": f"user{job.number}",
        "resource_pool": "gpu",
        "project": "vision",
        "slots": 3,
        "cpu": job.cpus,
        "gpu:t4": 2,
        "request_time": stamp(job.request),
        "start_time": stamp(job.start),
        "end_time": stamp(job.end),
    }
    untimed = {"granted": False, "ended": True, "end_inferred": False}
    return {
        None: row,
        "payer": without(row, "username", "resource_pool", "project"),
        "amounts": without(row, "slots", "cpu", "gpu:t4"),
        "slots and model": without(row, "slots", "gpu:t4") | {"gpu": 2},
        "hold": without(row, "start_time", "end_time"),
        "wait": without(row, "request_time", "end_time") | {"start_time": stamp(RESTART)},
        "time of its end": without(row, "start_time", "end_time") | untimed,
        EARLY_END: {"allocation_id": job.number, "end_time": stamp(job.end)},
    }[loss]


def sacct_row(job, loss):
    state = "PENDING"
    if job.start is not None:
        state = "RUNNING" if job.end is None else "COMPLETED"
    row = {
        "JobID": job.number,
        "User": f"user{job.number}",
        "Account": "vision",
        "Partition": "gpu",
        "State": state,
        "Submit": stamp(job.request),
        "Start": stamp(job.start),
        "End": stamp(job.end),
        "AllocTRES": f"cpu={job.cpus},gres/gpu=2,gres/gpu:t4=2",
    }
    lost = {
        "payer": {"User": "", "Account": "", "Partition": ""},
        "gpus": {"AllocTRES": f"cpu={job.cpus}"},
        "hold": {"State": "PENDING", "Start": None, "End": None},
        "start": {"State": "RUNNING", "Start": stamp(RESTART), "End": None},
        "time of its end": {"State": "NODE_FAIL", "End": None},
    }
    return row | lost.get(loss, {})


def sacct_file(rows):
    lines = [rows[0], *(row.values() for row in rows)]
    cells = (("Unknown" if cell is None else str(cell) for cell in line) for line in lines)
    return "".join("|".join(line) + "\n" for line in cells)


def condition(kind, hour, status="True"):
    return {"type": kind, "status": status, "lastTransitionTime": stamp(hour)}


def metadata(job, loss):
    labels = {} if loss == "payer" else {"user": f"user{job.number}"}
    names = {"uid": f"uid{job.number}", "name": f"job{job.number}", "namespace": "ml"}
    return names | {"creationTimestamp": stamp(job.request), "labels": labels}


def pod_spec(job, loss):
    requests = {} if loss == "amounts" else {"cpu": job.cpus, "nvidia.com/gpu": 2}
    return {"containers": [{"resources": {"requests": requests}}]}


def pod(job, loss):
    start = RESTART if loss == "start" else job.start
    spec, status = pod_spec(job, loss), {"phase": "Pending"}
    if start is not None:
        state = {} if job.end is None else {"terminated": {"finishedAt": stamp(job.end)}}
        spec["nodeName"] = "n1"
        status = {
            "phase": "Running" if job.end is None else "Succeeded",
            "conditions": [condition("PodScheduled", start)],
            "containerStatuses": [{"state": state}],
        }
    refused = {"phase": "Failed", "startTime": stamp(start)}
    status = {
        "refused": refused,
        "containers": refused | {"containerStatuses": [{"state": {"terminated": {}}}]},
        "status": {},
    }.get(loss, status)
    own = {"metadata": metadata(job, loss), "spec": spec, "status": status}
    return {"apiVersion": "v1", "kind": "Pod", **own}


def workload(job, loss):
    spec = {"podSets": [{"name": "main", "count": 1, "template": {"spec": pod_spec(job, loss)}}]}
    times = {"Admitted": job.start, "Finished": job.end}
    status = {
        "conditions": [condition(kind, hour) for kind, hour in times.items() if hour is not None]
    }
    if job.start is not None and loss != "admission":
        status["admission"] = {"clusterQueue": "gpu"}
    if loss in ("evicted", "deactivated"):
        evicted = [condition("Admitted", RESTART, "False"), condition("Evicted", RESTART)]
        status, spec["active"] = {"conditions": evicted}, loss == "evicted"
    own = {"metadata": metadata(job, loss), "spec": spec, "status": status}
    if loss == "status":
        del own["status"]
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", **own}


def kubernetes_list(items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def ray_task(job, loss):
    def ms(hour):
        return None if hour is None else int(moment(hour).timestamp()) * 1000

    task = {
        "task_id": f"task{job.number}",
        "func_or_class_name": "train",
        "type": "NORMAL_TASK",
        "state": "RUNNING" if job.end is None else "FINISHED",
        # Ray knows no users, so a resource of its own keeps each job's totals apart.
        "required_resources": {"CPU": job.cpus, f"own{job.number}": 1},
        "creation_time_ms": ms(job.request),
        "events": [{"state": "PENDING_NODE_ASSIGNMENT", "created_ms": ms(job.request)}],
        "start_time_ms": ms(job.start),
        "end_time_ms": ms(job.end),
    }
    lost = {
        "amounts": {"required_resources": None},
        "wait": {"events": []},
        "hold": {"state": "PENDING_NODE_ASSIGNMENT", "start_time_ms": None, "end_time_ms": None},
        "time of its end": {"state": "FAILED", "end_time_ms": None},
        "all times": {"state": "FAILED", "start_time_ms": None, "end_time_ms": None},
    }
    return task | lost.get(loss, {})


class Source(NamedTuple):
    row: object  # Given a job and a loss, or none.
    file: object  # Given the rows.
    losses: list


SOURCES = {
    "table": Source(
        table_row, list, ["payer", "amounts", "slots and model", "hold", "wait", "time of its end"]
    ),
    "sacct": Source(sacct_row, sacct_file, ["payer", "gpus", "hold", "start", "time of its end"]),
    "pods": Source(
        pod, kubernetes_list, ["payer", "amounts", "start", "refused", "containers", "status"]
    ),
    "kueue": Source(
        workload,
        kubernetes_list,
        ["payer", "amounts", "admission", "evicted", "deactivated", "status"],
    ),
    "ray": Source(ray_task, list, ["amounts", "wait", "hold", "time of its end", "all times"]),
}


@st.composite
def jobs(draw, number):
    request = draw(st.integers(0, 2))
    start = request + draw(st.integers(0, 5))
    end = draw(st.integers(start + 1, 12) | st.just(23))
    return Job(number, draw(st.integers(1, 4)), request, start, end)


def totals(books):
    """Usage by payer and resource, and the number and length of each user's granted waits."""
    found = books.used(DAY, DAY, "username, resource_pool, project, resource")
    waits = "SELECT username, sum(waits), sum(wait_seconds) FROM queue_daily GROUP BY username"
    for user, number, seconds in books.sql(waits):
        found |= {(user, "waits"): number, (user, "seconds waited"): seconds}
    return found


@pytest.mark.parametrize("name", SOURCES)
@settings(max_examples=settings().max_examples // 4)
@given(
    cluster=st.tuples(*map(jobs, range(1, 7))),
    hours=st.sets(st.integers(3, 16), min_size=1, max_size=3),
    data=st.data(),
)
def test_a_poorer_snapshot_lowers_nothing_in_any_order(books, bring, name, cluster, hours, data):
    source = SOURCES[name]

    def load(hour, rows):
        done = bring(source.file(rows), as_of=moment(hour), source="lab")
        assert done.rejected == 0
        return " ".join(done.warnings)

    books.reset()
    files = [(hour, [source.row(job.at(hour), None) for job in cluster]) for hour in sorted(hours)]
    for file in files:
        assert "Stored usage" not in load(*file)
    before = totals(books)

    # It shows the jobs as the last true snapshot did, so it reports no new end.
    shown = [job.at(max(hours)) for job in cluster]
    losses = data.draw(st.permutations((source.losses * 2)[: len(shown)]))
    files.append((LAST, [source.row(job, loss) for job, loss in zip(shown, losses, strict=True)]))
    assert "Stored usage" not in load(*files[-1])
    after = totals(books)
    assert {key: old for key, old in before.items() if after.get(key, 0) < old} == {}

    # Reported ends may lower totals, but then the summary must say so.
    ended = [job._replace(end=job.start + 1) for job in cluster]
    files.append((LAST + 1, [source.row(job, EARLY_END) for job in ended]))
    warnings, final = load(*files[-1]), totals(books)
    if any(final.get(key, 0) < old for key, old in after.items() if len(key) == 4):
        assert "Stored usage" in warnings
    expected = books.records(), final

    books.reset()
    for file in data.draw(st.permutations([*files, files[0]])):
        load(*file)
    assert (books.records(), totals(books)) == expected
