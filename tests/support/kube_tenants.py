"""Users and kubelets of a real control plane, who keep their own count of what each pod held."""

import time
from datetime import datetime
from typing import NamedTuple

from support.books import eventually
from support.control_plane import path_of

PODS = "/api/v1/namespaces/default/pods"


class Hold(NamedTuple):
    """What one pod held, at one size."""

    cpu: float
    start: datetime
    end: datetime | None
    outcome: str | None


def pod_spec(cpu, node, **more):
    """The spec of a pod with one container, which only the node of this name may take."""
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": str(cpu)}}}
    selector = {"name": node} if node else {}
    return {"containers": [container], "nodeSelector": selector, **more}


def pass_a_second():
    """Kubernetes' times are whole seconds, so a shorter hold would count as nothing."""
    time.sleep(1)


class Tenants:
    """Each call returns once its effect can be seen. `holds` has each pod's, by its uid."""

    def __init__(self, plane):
        self.plane = plane
        self.holds = {}

    def submit(self, name, cpu, node, metadata=None, **spec):
        """Create a pod, without waiting for it to be bound."""
        metadata = {"name": name, "labels": {"app": name, "owner": "ada"}, **(metadata or {})}
        return self.plane.create(PODS, {"metadata": metadata, "spec": pod_spec(cpu, node, **spec)})

    def start(self, name, cpu, node, **more):
        """Create a pod, and run it."""
        self.submit(name, cpu, node, **more)
        [pod] = self.run_when_bound(name, 1)
        return pod

    def start_unscheduled(self, name, cpu, node):
        """As `start`, without the scheduler, which is slow to come back after an outage."""
        self.submit(name, cpu, node, schedulerName="none")
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        self.plane.create(f"{PODS}/{name}/binding", binding)
        [pod] = self.run_when_bound(name, 1)
        return pod

    def start_deployment(self, name, replicas, cpu, node):
        labels = {"app": name, "owner": "cho"}
        template = {"metadata": {"labels": labels}, "spec": pod_spec(cpu, node)}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        body = {"metadata": {"name": name}, "spec": spec}
        self.plane.create("/apis/apps/v1/namespaces/default/deployments", body)
        return self.run_when_bound(name, replicas)

    def run_job(self, name, pods, cpu, node):
        """Run a Job whose TTL is 0, until its controllers have removed every trace of it."""
        template = {
            "metadata": {"labels": {"app": name, "owner": "bo"}},
            "spec": pod_spec(cpu, node, restartPolicy="Never"),
        }
        spec = {"parallelism": pods, "completions": pods, "ttlSecondsAfterFinished": 0}
        body = {"metadata": {"name": name}, "spec": spec | {"template": template}}
        self.plane.create("/apis/batch/v1/namespaces/default/jobs", body)
        running = self.run_when_bound(name, pods)
        pass_a_second()
        for pod in running:
            self.finish(pod)
        eventually(lambda: not self._pods_of(name))

    def run_when_bound(self, app, count):
        """Run the pods with this label, once the scheduler has bound so many."""

        def bound():
            pods = [pod for pod in self._pods_of(app) if pod["spec"].get("nodeName")]
            return len(pods) == count and pods

        pods = eventually(bound)
        for pod in pods:
            [scheduled] = pod["status"]["conditions"]
            start = datetime.fromisoformat(scheduled["lastTransitionTime"])
            self.holds[pod["metadata"]["uid"]] = [Hold(_cpu_of(pod), start, None, None)]
        return [self.plane.run(pod) for pod in pods]

    def finish(self, pod, phase="Succeeded", outcome=None):
        self._end(pod, self.plane.finish(pod, phase), outcome or phase.lower())

    def await_termination(self, pod):
        eventually(lambda: "deletionTimestamp" in self.plane.get(path_of(pod))["metadata"])

    def remove(self, pod):
        """Delete a pod with no grace. If it was still running, that is its end."""
        deleted = self.plane.delete(path_of(pod), gracePeriodSeconds=0)
        *_earlier, last = self.holds[pod["metadata"]["uid"]]
        if last.end is None:
            end = datetime.fromisoformat(deleted["metadata"]["deletionTimestamp"])
            self._end(pod, end, "deleted")

    def resize(self, pod, cpu):
        """Resize a pod in place. It grows when it asks to, and shrinks when its node has obeyed."""
        container = {"name": "main", "resources": {"requests": {"cpu": str(cpu)}}}
        body = {"spec": {"containers": [container]}}
        asked = self.plane.patch(f"{path_of(pod)}/resize", body, "strategic-merge")
        pass_a_second()
        resized = self.plane.run(asked)
        writes = {write.get("subresource"): write for write in resized["metadata"]["managedFields"]}
        deciding = writes["resize"] if cpu > _cpu_of(pod) else writes["status"]
        at = datetime.fromisoformat(deciding["time"])
        self._end(pod, at, "resized")
        self.holds[pod["metadata"]["uid"]].append(Hold(cpu, at, None, None))
        return resized

    def _end(self, pod, end, outcome):
        holds = self.holds[pod["metadata"]["uid"]]
        holds.append(holds.pop()._replace(end=end, outcome=outcome))

    def _pods_of(self, app):
        return self.plane.get(f"/api/v1/pods?labelSelector=app%3D{app}")["items"]


def stored_holds(books):
    """The ledger's holds in the form of `Tenants.holds`. An id begins with its object's uid."""
    holds = {}
    query = "SELECT * FROM allocations WHERE start_time IS NOT NULL ORDER BY allocation_id"
    for row in books.sql(query):
        uid, _, _ = row.allocation_id.partition("/")
        holds.setdefault(uid, []).append(Hold(row.slots, row.start_time, row.end_time, row.outcome))
    return holds


def _cpu_of(pod):
    [container] = pod["spec"]["containers"]
    cpu = container["resources"]["requests"]["cpu"]
    return int(cpu.removesuffix("m")) / 1000 if cpu.endswith("m") else int(cpu)
