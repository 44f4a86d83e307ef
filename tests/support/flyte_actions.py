"""Actions for the stand-in of a Flyte server, in the SDK's own messages."""

from datetime import timedelta

from flyteidl2.workflow.run_definition_pb2 import ActionDetails
from google.protobuf.json_format import ParseDict

from support.books import at

WAIT = timedelta(seconds=30)


def action(path, queued, ended=None, *, cpu="2", user=None, phase=None, **fields):
    """The details of PROJECT/DOMAIN/RUN/NAME, which waits for `WAIT` and then holds its CPUs.

    Times are datetimes, or given as for `at`. "a0" is the root, and the parent of all others.
    """
    project, domain, run, name = path.split("/")
    queued, ended = (at(time) if isinstance(time, str) else time for time in (queued, ended))
    phase = phase or ("SUCCEEDED" if ended else "RUNNING")
    times = {"phase": f"ACTION_PHASE_{phase}", "startTime": queued.isoformat()}
    if ended:
        times["endTime"] = ended.isoformat()
    steps = [{"phase": "ACTION_PHASE_QUEUED", "startTime": queued.isoformat()}]
    if phase != "QUEUED":
        steps.append({"phase": "ACTION_PHASE_RUNNING", "startTime": (queued + WAIT).isoformat()})
    metadata = {"actionType": "ACTION_TYPE_TASK", "task": {"id": {"name": "work"}}}
    if name != "a0":
        metadata["parent"] = "a0"
    if user:
        metadata["executedBy"] = {"user": {"spec": {"email": user}}}
    container = {"resources": {"requests": [{"name": "CPU", "value": cpu}]}}
    content = {
        "id": {"run": {"project": project, "domain": domain, "name": run}, "name": name},
        "metadata": metadata,
        "status": times | {"attempts": 1},
        "task": {"taskTemplate": {"type": "python", "container": container}},
        "attempts": [times | {"attempt": 1, "cluster": "east", "phaseTransitions": steps}],
    }
    return ParseDict(content | fields, ActionDetails())


def put(server, *actions):
    """Give the server these actions, each as last updated at its end, or else at its start."""
    for details in actions:
        status = details.status
        changed = status.end_time if status.HasField("end_time") else status.start_time
        server.history.put(details, changed.ToDatetime(at("00:00").tzinfo))


def put_run(server, path, children=0, queued="01:00", ended="02:00", user="ada"):
    """Give the server a run whose children have the times of its root, and name no user."""
    put(server, action(f"{path}/a0", queued, ended, user=user))
    put(server, *(action(f"{path}/c{number:05}", queued, ended) for number in range(children)))
