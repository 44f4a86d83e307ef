"""A real Kubernetes control plane on loopback: etcd, API server, scheduler and controllers.

No kubelet runs, so `ControlPlane` also has the calls by which a test plays its part.
"""

import json
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import pytest
import urllib3

from support.books import eventually
from support.installed import program

KUEUE = "kueue.x-k8s.io"
KUEUE_KINDS = {
    "Workload": "Namespaced",
    "LocalQueue": "Namespaced",
    "ClusterQueue": "Cluster",
    "ResourceFlavor": "Cluster",
}
_CONTROLLERS = "job,deployment,replicaset,garbagecollector,ttl-after-finished"


@contextmanager
def control_plane(folder):
    """A running `ControlPlane` that keeps its files in this folder."""
    with ExitStack() as processes:
        plane = ControlPlane(folder, processes)
        plane.start()
        yield plane


def _free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def _end(process):
    process.kill()
    process.wait()


def _this_second():
    return datetime.now(UTC).replace(microsecond=0)


class ControlPlane:
    """The programs, and an administrator's access to them. Authorization is by RBAC."""

    def __init__(self, folder, processes):
        self.folder = folder
        self.port, self._etcd_port, self._peer_port = _free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = folder / "server.crt"
        # With this environment a program finds no cluster, proxy or credentials but the test's.
        self.environment = {"HOME": str(folder), "GOMAXPROCS": "2"}
        self._key = folder / "server.key"
        self._processes = processes
        self._token = secrets.token_hex(16)
        self._api_server = None

    # The programs

    def start(self):
        for name in ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"):
            program(name)  # Skip before anything has started.
        self._make_certificate()
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.admin_kubeconfig = self.kubeconfig("admin", self._token)
        self._http = urllib3.PoolManager(ca_certs=str(self.certificate), retries=False, timeout=60)
        self._processes.callback(self._http.clear)

        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self.spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd-data'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self.start_api_server()
        shared = f"--kubeconfig={self.admin_kubeconfig}", "--secure-port=0", "--leader-elect=false"
        self.spawn("kube-scheduler", *shared)
        self.spawn("kube-controller-manager", *shared, f"--controllers={_CONTROLLERS}")

    def start_api_server(self):
        self._api_server = self.spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self._key}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--service-account-issuer={self.url}",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--watch-cache=false",  # It needs a later etcd than conda-forge has.
            "--etcd-compaction-interval=0",  # History expires only when a test says so.
        )
        for _minute in range(4):  # It is slow to start on a busy machine.
            if self._is_ready_within_a_minute():
                return
        raise AssertionError((self.folder / "kube-apiserver.log").read_text()[-3000:])

    def kill_api_server(self):
        _end(self._api_server)

    def expire_history(self):
        """Have etcd drop all past versions, as it does every few minutes in a real cluster."""
        self.create("/api/v1/namespaces/default/configmaps", {"metadata": {"generateName": "a-"}})
        self.create("/api/v1/namespaces/default/configmaps", {"metadata": {"generateName": "b-"}})
        revision = self.get("/api/v1/namespaces")["metadata"]["resourceVersion"]
        url = f"http://127.0.0.1:{self._etcd_port}/v3/kv/compaction"
        answer = self._http.request("POST", url, json={"revision": revision, "physical": True})
        assert answer.status == 200, answer.data

    def spawn(self, name, *arguments, output=None):
        """Start a program, which ends with the control plane. It writes to its log or `output`."""
        with open(self.folder / f"{name}.log", "ab") as log:
            process = subprocess.Popen(
                [program(name), *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output or log,
                stderr=log,
                env=self.environment,
            )
        self._processes.callback(_end, process)
        return process

    def kubectl(self, *arguments):
        """What kubectl prints for an administrator."""
        command = [
            program("kubectl"),
            f"--kubeconfig={self.admin_kubeconfig}",
            *map(str, arguments),
        ]
        done = subprocess.run(command, capture_output=True, text=True, env=self.environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubeconfig(self, name, token):
        """The path of a new kubeconfig, whose only context has this name."""
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": "test", "user": name}}],
            "current-context": name,
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def _make_certificate(self):
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self._key, "-out", self.certificate]
        subprocess.run(
            [program("openssl"), *request, *names, *files], check=True, capture_output=True
        )

    def _is_ready_within_a_minute(self):
        def is_ready_or_dead():
            return self._api_server.poll() is not None or self._send("GET", "/readyz").status == 200

        try:
            eventually(is_ready_or_dead, despite=urllib3.exceptions.HTTPError)
        except pytest.fail.Exception:
            return False
        return self._api_server.poll() is None

    # The API

    def get(self, path):
        """The object at this path, or `None` if there is none."""
        answer = self._send("GET", path)
        return None if answer.status == 404 else _body_of(answer)

    def create(self, path, body):
        return _body_of(self._send("POST", path, body))

    def patch(self, path, body, strategy="merge"):
        return _body_of(self._send("PATCH", path, body, f"application/{strategy}-patch+json"))

    def delete(self, path, **options):
        return _body_of(self._send("DELETE", path, options))

    def _send(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        encoded = None if body is None else json.dumps(body)
        return self._http.request(method, self.url + path, body=encoded, headers=headers)

    def install_kueue(self, version):
        """Install definitions of Kueue's kinds that take any content. No controller comes along."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        for kind, scope in KUEUE_KINDS.items():
            plural = f"{kind.lower()}s"
            spec = {
                "group": KUEUE,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
            }
            definition = {"metadata": {"name": f"{plural}.{KUEUE}"}, "spec": spec}
            definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
            self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        for kind in KUEUE_KINDS:
            path = f"/apis/{KUEUE}/{version}/{kind.lower()}s"
            eventually(lambda path=path: self._send("GET", path).status == 200)

    # The kubelet's part

    def add_node(self, name, labels=None, **allocatable):
        status = {
            "allocatable": {"pods": "110", **allocatable},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": name, "labels": labels or {}}
        return self.create("/api/v1/nodes", {"metadata": metadata, "status": status})

    def run(self, pod):
        """Report that a bound pod's container runs, with the resources that its spec asks for."""
        return self._report(pod, "Running", {"running": {"startedAt": stamp(_this_second())}})

    def finish(self, pod, phase="Succeeded"):
        """Report that a pod's container has ended just now, and return that time."""
        now = _this_second()
        exit_code = 0 if phase == "Succeeded" else 143
        self._report(pod, phase, {"terminated": {"exitCode": exit_code, "finishedAt": stamp(now)}})
        return now

    def _report(self, pod, phase, state):
        [container] = pod["spec"]["containers"]
        status = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": phase == "Running",
            "restartCount": 0,
            "state": state,
            "resources": container["resources"],
        }
        body = {"status": {"phase": phase, "containerStatuses": [status]}}
        return self.patch(f"{path_of(pod)}/status", body)


def path_of(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def stamp(moment):
    """A time as Kubernetes writes it."""
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _body_of(answer):
    assert answer.status < 300, answer.data
    return answer.json()
