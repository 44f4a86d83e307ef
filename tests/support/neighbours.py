"""A ledger whose owners are entangled in every way that could give one away to another.

Each name, id and label has its owner's mark in it, so a reply can be searched for those of others.
It is noon on 2 April 2024, and March is closed.

    Mark     Who                                      Unit              GPU-hours in March
    qada     ada, also under the login `qada-login`   Physics           2 + 1
    qbo      bo                                       Physics           4
    qmarie   marie, who manages Physics               none              8
    qcy      cy                                       qcy-arts          16 + 1
    qdi      di, whose project moves on 15 March      Physics           32
    qearly   a job of di's before that move           qcy-arts          64
    qjohn    john, who had the login `smith` in       none              128
             early March
    qsmith   the person who has that login now        none              256
"""

import json
from datetime import timedelta

from fastapi import FastAPI

from accounting.server.app import API_ROUTERS, PAGE_ROUTERS
from support import kube_objects
from support.books import at
from support.office import RATES, Office

MARKS = {"qada", "qbo", "qmarie", "qcy", "qdi", "qearly", "qjohn", "qsmith", "qadmin"}
# The marks that each user may see.
SEEN_BY = {
    "qada": {"qada"},
    "qmarie": {"qmarie", "qada", "qbo", "qdi"},
    "smith": {"qsmith"},
    "stranger": set(),
}

ORG = """\
unit,parent,project,manager,from
Physics,Science,qada-project,qmarie,
Physics,,qbo-project,,
qcy-arts,Science,qcy-project,,
qcy-arts,,qdi-project,,
Physics,,qdi-project,,2024-03-15
"""
ALIASES = """\
kind,alias,name,from,to
user,qada-login,qada,,
user,smith,qjohn,,2024-03-04
project,qcy-former,qcy-project,,
"""
BUDGETS = """\
unit,project,user,amount,from,to
Physics,,,900,2024-01-01,2024-12-31
Science,,,9000,2024-01-01,2024-12-31
qcy-arts,,,800,2024-01-01,2024-12-31
,qbo-project,,700,2024-01-01,2024-12-31
,qcy-project,qcy,600,2024-01-01,2024-12-31
,,qada,500,2024-01-01,2024-12-31
"""


def described(mark, **description):
    """A description of one GPU, all of whose names have the mark."""
    marked = {
        "username": mark,
        "project": f"{mark}-project",
        "name": f"{mark}-name",
        "labels": {"team": f"{mark}-team", f"{mark}-key": "yes"},
    }
    return (
        marked | {"resource_pool": "main", "resources": {"gpu": 1}, "nodes": ["n1"]} | description
    )


def neighbours(books, folder):
    """Fill a ledger, and return its `Office`."""
    office = Office(books, folder)
    office.load(rates=RATES, org=ORG, aliases=ALIASES, budgets=BUDGETS)
    office.recorder.capacity("main", slots=4, resources={"gpu": 4}, at=at("2024-02-01 00:00"))
    _record_march(office)
    _import_a_pod_that_names_its_rival(office, folder)
    office.billing.refund(["qcy-job"], reason="qcy asked", actor="qadmin")
    office.billing.adjust("5", username="qcy", reason="qcy broke it", actor="qadmin")
    office.close("2024-03", force="qcy insists", actor="qadmin")
    books.set("2024-04-02 12:00")
    _record_a_queue(office.recorder)
    return office


def _record_march(office):
    office.job("qada-job", hours=2, **described("qada", parent_id="qcy-job"))
    retried = {"task_id": "retried", "start": "2024-03-11 00:00"}
    office.job("qada-try", **described("qada", username="qada-login"), **retried)
    office.job("qcy-try", **described("qcy", parent_id="qada-job"), **retried)
    office.job("qbo-job", hours=4, **described("qbo"))
    office.job("qmarie-job", hours=8, **described("qmarie"))
    office.job("qcy-job", hours=16, **described("qcy", project="qcy-former"))
    office.job("qdi-job", "2024-03-20 00:00", 32, **described("qdi"))
    of_di = {"username": "qdi", "project": "qdi-project"}
    office.job("qearly-job", "2024-03-05 00:00", 64, **described("qearly", **of_di))
    of_john = described("qjohn", username="smith", resources={"gpu": 2})
    office.job("qjohn-job", "2024-03-01 00:00", 64, **of_john)
    office.job("qsmith-job", "2024-03-12 00:00", 256, **described("qsmith", username="smith"))
    for mark in sorted(MARKS - {"qadmin"}):
        office.recorder.measured(f"{mark}-job", {"gpu_utilisation": 0.25})


def _import_a_pod_that_names_its_rival(office, folder):
    pod = kube_objects.pod("qada-pod")
    pod["metadata"] |= {"creationTimestamp": "2024-04-01T08:00:00Z", "labels": {"owner": "qada"}}
    del pod["spec"]["nodeName"]
    unschedulable = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "its node is nominated for qcy-pod",
        "lastTransitionTime": "2024-04-01T08:00:01Z",
    }
    pod["status"] = {"phase": "Pending", "conditions": [unschedulable]}
    path = folder / "pods.json"
    path.write_text(json.dumps(pod))
    office.ledger.import_file(
        path, source="pods", as_of=at("2024-04-02 00:00"), mapping={"username": "owner"}
    )


def _record_a_queue(recorder):
    """ada waits behind cy. cy and bo hold the pool, and one of cy's jobs has overtaken her."""

    def request(id, mark, requested, granted=None, gpus=1):
        time = at("2024-04-02 00:00")
        size = {"slots": gpus, "resources": {"gpu": gpus}}
        recorder.queued(id, at=time + timedelta(hours=requested), **described(mark, **size))
        if granted is not None:
            recorder.allocated(id, at=time + timedelta(hours=granted))

    request("qcy-runs", "qcy", requested=1, granted=1, gpus=2)
    request("qbo-runs", "qbo", requested=2, granted=2)
    request("qcy-waits", "qcy", requested=3, gpus=4)
    request("qada-waits", "qada", requested=4, gpus=2)
    request("qcy-overtakes", "qcy", requested=5, granted=5)
    recorder.heartbeat()


def every_route():
    """The OpenAPI description of all the server's routes, with those of the page."""
    app = FastAPI()
    for router in (*API_ROUTERS, *PAGE_ROUTERS):
        app.include_router(router)
    return app.openapi()


def marks_in(reply):
    """The marks anywhere in a reply."""
    whole = f"{reply.headers.multi_items()} {reply.text}".lower()
    return {mark for mark in MARKS if mark in whole}
