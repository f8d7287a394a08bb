"""A real etcd and kube-apiserver on loopback. No controller runs, so objects stay as they were loaded.

@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("cluster")) as server:
        server.install_crds()
        yield server
"""

import copy
import json
import os
import socket
import subprocess
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

from tests.support.tls import make_certificate, write_kubeconfig

# Only "admin" has any rights until a test grants some.
USERS = ("admin", "reader", "limited", "nobody")
KARPENTER_CRDS = (
    ("karpenter.sh", "v1", "NodePool", "nodepools"),
    ("karpenter.sh", "v1", "NodeClaim", "nodeclaims"),
    ("karpenter.k8s.aws", "v1", "EC2NodeClass", "ec2nodeclasses"),
)
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "managedFields", "generation", "deletionTimestamp")


def binary(name):
    path = Path(os.environ.get("KUBEBUILDER_ASSETS", "/nonexistent")) / name
    if not path.exists():
        message = f"needs {name}: set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)
    return str(path)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)


def crd(group, version, kind, plural, scope="Cluster"):
    """Accepts any content, status included, in one write."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


class ApiServer:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.url = f"https://127.0.0.1:{free_port()}"
        self._binaries = {name: binary(name) for name in ("etcd", "kube-apiserver", "kubectl")}
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._processes = {}
        self._resources = {}
        self.certificate, self.key = make_certificate(self.folder)
        self._http = urllib3.PoolManager(ca_certs=str(self.certificate), maxsize=8, retries=False, timeout=60)

    def __enter__(self):
        tokens = (f"{user}-token,{user},{user}{',system:masters' * (user == 'admin')}\n" for user in USERS)
        (self.folder / "tokens.csv").write_text("".join(tokens))
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self._kill(name)

    def start(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.url.rpartition(':')[2]}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--client-ca-file={self.certificate}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=test",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--allow-privileged",
            # Each of these would edit or refuse the objects that a test loads.
            "--disable-admission-plugins=ServiceAccount,Priority,TaintNodesByCondition,DefaultTolerationSeconds,"
            "DefaultStorageClass,StorageObjectInUseProtection,RuntimeClass,PodSecurity,NamespaceLifecycle",
        )
        wait_until(self._ready, "kube-apiserver to start")

    def stop(self):
        """Cuts every connection. etcd keeps the objects."""
        self._kill("kube-apiserver")

    def restart(self):
        self.stop()
        self.start()

    def kubeconfig(self, user="admin"):
        """The path of a kubeconfig whose context is called "test"."""
        return write_kubeconfig(self.folder / f"{user}.kubeconfig", self.url, self.certificate, token=f"{user}-token")

    def environment(self, user="admin"):
        """For a process that should find kubectl, the plugin and this server, and nothing of the developer's."""
        path = os.pathsep.join([str(Path(self._binaries["kubectl"]).parent), sysconfig.get_path("scripts"), os.defpath])
        return {"PATH": path, "HOME": str(self.folder), "KUBECONFIG": self.kubeconfig(user), "LANG": "C.UTF-8"}

    def kubectl(self, *args, user="admin", env=None, stdin=None):
        command = [self._binaries["kubectl"], *map(str, args)]
        environment = self.environment(user) | (env or {})
        return subprocess.run(command, env=environment, input=stdin, capture_output=True, encoding="utf-8", timeout=120)

    def request(self, method, path, body=None, allow=()):
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin-token", "Content-Type": content_type}
        response = self._http.request(method, self.url + path, body=body and json.dumps(body), headers=headers)
        assert response.status < 300 or response.status in allow, f"{method} {path}: {response.data.decode()}"
        return response.json() if response.status < 300 else None

    def install_crds(self, crds=KARPENTER_CRDS):
        """Each is (group, version, kind, plural), with "Namespaced" after that if it is."""
        for definition in crds:
            self.create(crd(*definition))
        for group, version, kind, *_ in crds:
            wait_until(lambda at=f"{group}/{version}", kind=kind: self._discover(at, kind), f"the {kind} CRD")

    def load(self, objects):
        """Creates the objects with their status. The server gives them new UIDs and creation times."""
        objects = list(objects)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.create, [raw for raw in objects if raw["kind"] == "Namespace"]))
            list(pool.map(self.create, [raw for raw in objects if raw["kind"] != "Namespace"]))

    def create(self, raw):
        body = _creatable(raw)
        path = self.path_of(raw)
        self.request("POST", path.rpartition("/")[0], body, allow=(409,) if raw["kind"] == "Namespace" else ())
        if body.get("status") and self._resource(raw)["hasStatus"] and raw["kind"] not in ("Namespace", "Node"):
            self.request("PATCH", f"{path}/status", {"status": body["status"]})
        if raw["metadata"].get("deletionTimestamp"):
            self.delete(raw, grace=raw["metadata"].get("deletionGracePeriodSeconds", 0))

    def patch(self, raw, changes):
        """A merge patch of the object that `raw` names. It may include the status."""
        self.request("PATCH", self.path_of(raw), changes)
        if "status" in changes and self._resource(raw)["hasStatus"]:
            self.request("PATCH", f"{self.path_of(raw)}/status", {"status": changes["status"]})

    def delete(self, raw, grace=0):
        self.request("DELETE", self.path_of(raw), {"gracePeriodSeconds": grace, "propagationPolicy": "Background"})

    def path_of(self, raw):
        resource, metadata = self._resource(raw), raw["metadata"]
        scope = f"/namespaces/{metadata.get('namespace', 'default')}" if resource["namespaced"] else ""
        return f"{_root(raw['apiVersion'])}{scope}/{resource['name']}/{metadata['name']}"

    def _resource(self, raw):
        key = raw["apiVersion"], raw["kind"]
        if key not in self._resources:
            self._resources[key] = self._discover(*key) or pytest.fail(f"the server does not serve {key}")
        return self._resources[key]

    def _discover(self, api_version, kind):
        resources = (self.request("GET", _root(api_version), allow=(404, 503)) or {}).get("resources", [])
        names = {resource["name"] for resource in resources}
        found = next((each for each in resources if each["kind"] == kind and "/" not in each["name"]), None)
        return found and found | {"hasStatus": f"{found['name']}/status" in names}

    def _ready(self):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-2000:]
        try:
            headers = {"Authorization": "Bearer admin-token"}
            return self._http.request("GET", f"{self.url}/readyz", headers=headers).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _spawn(self, name, *flags):
        with (self.folder / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen([self._binaries[name], *flags], stdout=log, stderr=log, env={})

    def _kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()


def _root(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _creatable(raw):
    body = copy.deepcopy(raw)
    metadata = body["metadata"]
    if metadata.get("deletionTimestamp"):
        metadata.setdefault("finalizers", ["example.com/held"])
    for field in (*_SET_BY_SERVER, "deletionGracePeriodSeconds"):
        metadata.pop(field, None)
    if raw["kind"] == "Pod":
        body["spec"].setdefault("serviceAccountName", "default")
    if raw["kind"] == "Job" and "selector" in body["spec"]:
        body["spec"]["manualSelector"] = True  # the selector names the old UID
    # The server would dial these to proxy or port-forward, and tests contact loopback only.
    for field in ("podIP", "podIPs", "addresses"):
        body.get("status", {}).pop(field, None)
    return body
