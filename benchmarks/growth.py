"""How CPU time and memory grow when one dimension of a cluster grows tenfold. The target is at most 12 times.

python -m benchmarks.growth
python -m benchmarks.growth jobs pending --command churn --command plan
"""

import argparse
import json
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from benchmarks import generate
from benchmarks.generate import HOSTNAME, Raw
from benchmarks.run import PLUGIN, PRICES, measure
from tests.support import objects as o

NODES = 100
COMMANDS = {"why": ["why", "--all"], "churn": ["churn"], "plan": ["plan"]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TINY: dict[str, Any] = {"cpu": "1m", "memory": "1Mi", "tolerations": [{"operator": "Exists"}]}
_DAY = 86_400


class Cluster:
    """A generated cluster. Each public method yields the objects that add `count` of one thing to it."""

    def __init__(self) -> None:
        self.objects = list(generate.generate(NODES, draining=0))
        self._nodes = [raw["metadata"]["name"] for raw in self._of_kind("Node")]

    def _of_kind(self, kind: str) -> list[Raw]:
        return [raw for raw in self.objects if raw["kind"] == kind]

    def _node(self, number: int) -> str:
        return self._nodes[number % len(self._nodes)]

    def _replica(self, app: str, number: int, **options: Any) -> Raw:
        options = {"owner": f"ReplicaSet/{app}", "labels": {"app": app}, **_TINY, **options}
        return o.pod(f"{app}-{number}", self._node(number), **options)

    def pending(self, count: int) -> Iterator[Raw]:
        """Pods that wait for a node, each like a running replica."""
        replicas = [
            raw for raw in self._of_kind("Pod") if raw["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
        ]
        for number in range(count):
            model, waiting = replicas[number * len(replicas) // count], o.pod(f"pending-{number}")
            inherited = {key: model["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
            spec = {key: value for key, value in model["spec"].items() if key != "nodeName"}
            yield {**waiting, "metadata": {**waiting["metadata"], **inherited}, "spec": spec}

    def jobs(self, count: int) -> Iterator[Raw]:
        """One-off Jobs that finished on five nodes during the last day."""
        busy = {self._node(number) for number in range(5)}
        for claim in self._of_kind("NodeClaim"):
            if claim["status"]["nodeName"] in busy:
                claim["status"]["lastPodEventTime"] = o.ago("10s")
        for number in range(count):
            age = 30 + _DAY * number // count
            job = o.job(f"build-{number}", created=o.ago(f"{age}s"), finished=o.ago(f"{age - 20}s"))
            times = {"created": o.ago(f"{age}s"), "finished": o.ago(f"{age - 20}s")}
            yield from (job, o.pod(f"build-{number}-x7k2p", self._node(number % 5), owner=job, **times, **_TINY))

    def draining(self, count: int) -> Iterator[Raw]:
        """Nodes that are being deleted. It marks those that are there, and adds none."""
        for raw in (*self._of_kind("Node")[:count], *self._of_kind("NodeClaim")[:count]):
            raw["metadata"]["deletionTimestamp"] = o.ago("1m")
        yield from ()

    def events(self, count: int) -> Iterator[Raw]:
        """Karpenter's events of the last hour."""
        for number in range(count):
            at = o.ago(f"{3600 * number // count}s")
            yield o.event(f"Node/{self._node(number)}", "Unconsolidatable", "Can't replace with a cheaper node", at=at)

    def pdbs(self, count: int) -> Iterator[Raw]:
        """PDBs in one namespace, each of which selects one pod by the presence of a label."""
        for number in range(count):
            key = f"guarded-{number}"
            pdb = o.pdb(key, allowed=1, max_unavailable=1)
            pdb["spec"]["selector"] = {"matchExpressions": [{"key": key, "operator": "Exists"}]}
            yield from (pdb, self._replica(key, number, labels={key: "true"}))

    def tenants(self, count: int) -> Iterator[Raw]:
        """Namespaces with the same chart in each: a pod and its PDB."""
        for number in range(count):
            yield o.pdb("web", namespace=f"tenant-{number}", allowed=1, max_unavailable=1)
            yield self._replica("web", number, namespace=f"tenant-{number}")

    def pools(self, count: int) -> Iterator[Raw]:
        """NodePools that have no node yet."""
        return (o.nodepool(f"spare-{number}") for number in range(count))

    def classes(self, count: int) -> Iterator[Raw]:
        """NodePools that have no node yet, each with its own EC2NodeClass and kubelet settings."""
        for number in range(count):
            node_class, pool = (deepcopy(self._of_kind(kind)[0]) for kind in ("EC2NodeClass", "NodePool"))
            name, template = f"team-{number}", pool["spec"]["template"]["spec"]
            node_class["metadata"]["name"] = pool["metadata"]["name"] = template["nodeClassRef"]["name"] = name
            node_class["spec"]["kubelet"] = {"maxPods": 60 + number}
            template["taints"] = [{"key": "team", "value": name, "effect": "NoSchedule"}]
            yield from (node_class, pool)

    def daemons(self, count: int) -> Iterator[Raw]:
        """DaemonSets that have no pod yet, and differ in their node affinity."""
        for number in range(count):
            term = {"matchExpressions": [o.requirement("kubernetes.io/arch", "NotIn", f"arch-{number}")]}
            affinity = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [term]}}}
            yield o.daemonset(f"agent-{number}", spec={"affinity": affinity}, **_TINY)

    def groups(self, count: int) -> Iterator[Raw]:
        """Pairs of pods that may not share a node."""
        for number in range(count):
            app = f"pair-{number}"
            apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
            spec = {"affinity": {"podAntiAffinity": {_REQUIRED: [apart]}}}
            yield from (self._replica(app, number + offset, spec=spec) for offset in (0, 1))

    def fixes(self, count: int) -> Iterator[Raw]:
        """Workloads with one do-not-disrupt pod, each of which needs a fix of its own."""
        return (self._replica(f"pinned-{number}", number, do_not_disrupt="true") for number in range(count))


# Each shape, and the smaller of its two sizes.
SHAPES: dict[str, tuple[Callable[[Cluster, int], Iterator[Raw]], int]] = {
    "pending": (Cluster.pending, 100),
    "jobs": (Cluster.jobs, 1000),
    "draining": (Cluster.draining, 5),
    "events": (Cluster.events, 5000),
    "pdbs": (Cluster.pdbs, 200),
    "tenants": (Cluster.tenants, 2000),
    "pools": (Cluster.pools, 100),
    "classes": (Cluster.classes, 20),
    "daemons": (Cluster.daemons, 200),
    "groups": (Cluster.groups, 1000),
    "fixes": (Cluster.fixes, 20),
}


def dump_of(shape: str, count: int, folder: Path) -> Path:
    path = folder / f"{shape}-{count}.json"
    if not path.exists():
        cluster = Cluster()
        added = list(SHAPES[shape][0](cluster, count))
        path.write_text(json.dumps(o.as_list(cluster.objects, added)), encoding="utf-8")
    return path


def show_growth(shape: str, command: str, folder: Path) -> None:
    count = SHAPES[shape][1]
    words = [PLUGIN, *COMMANDS[command], "-o", "json", "--prices", PRICES, "--now", o.NOW]
    small, large = (measure([*words, "-f", dump_of(shape, size, folder)]) for size in (count, 10 * count))
    times = f"{small.cpu_seconds:7.1f} s {large.cpu_seconds:7.1f} s {large.cpu_seconds / small.cpu_seconds:6.1f}x"
    memory = f"{small.mib:7,.0f} MiB {large.mib:7,.0f} MiB {large.mib / small.mib:6.1f}x"
    print(f"{shape:9}{count:6,} {command:6}{times}{memory}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)}; all by default")
    parser.add_argument("--command", action="append", choices=COMMANDS, help="why and churn by default")
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"), help="keeps the generated clusters")
    parsed = parser.parse_args()
    if unknown := set(parsed.shapes) - SHAPES.keys():
        parser.error(f"no shape is called {min(unknown)}")
    parsed.folder.mkdir(parents=True, exist_ok=True)
    for name in parsed.shapes or SHAPES:
        for chosen in parsed.command or ("why", "churn"):
            show_growth(name, chosen, parsed.folder)
