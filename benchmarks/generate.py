"""A seeded generator of realistic clusters: `python -m benchmarks.generate NODES FILE`.

Draining and pending pods join every simulation, so their number matters most. Karpenter starts at most four commands a
minute on a cluster of any size, so by default it does not grow with the cluster.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support import objects as o

Raw = dict[str, Any]

PODS_PER_NODE = 30
DRAINING_NODES = 2
PENDING_PODS_PER_DRAINING_NODE = 5
SHARE_WITH_A_LARGE_POD = 0.3
ZONES = tuple(o.ZONE_IDS)
ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
DAEMONS = ("cni", "kube-proxy", "logs")
# Name, share of the nodes, consolidateAfter and capacity types.
POOLS = (("general", 0.6, "5m", ("on-demand",)), ("spot", 0.25, "1m", ("spot",)), ("batch", 0.15, "0s", ("on-demand",)))
TYPES = ("m6i.2xlarge", "m6i.4xlarge", "m6i.4xlarge", "c6i.4xlarge", "r6i.4xlarge")
SIZES = ((50, 128), (100, 256), (100, 512), (250, 512), (250, 1024), (500, 1024), (1000, 2048))  # millicores, MiB


class Machine:
    def __init__(self, number: int, rng: random.Random) -> None:
        self.name = f"ip-10-{rng.randrange(8)}-{number // 250}-{number % 250}.ec2.internal"
        self.pool = rng.choices(POOLS, [pool[1] for pool in POOLS])[0]
        self.instance_type = rng.choice(TYPES)
        self.zone = rng.choice(ZONES)
        vcpus = 4 * int(self.instance_type.split(".")[1].removesuffix("xlarge"))
        self.cpu = vcpus * 900
        self.memory = vcpus * {"c": 2, "m": 4, "r": 8}[self.instance_type[0]] * 800
        self.slots = 50


def generate(
    node_count: int, seed: int = 1, draining: int = DRAINING_NODES, pods_per_node: int = PODS_PER_NODE
) -> Iterator[Raw]:
    rng = random.Random(seed)
    machines = [Machine(number, rng) for number in range(node_count)]
    namespaces = [f"team-{number}" for number in range(max(node_count // 25, 2))]
    yield from map(o.namespace, ["kube-system", *namespaces])
    yield from (o.karpenter(gates="SpotToSpotConsolidation=true"), o.ec2nodeclass(), o.storage_class())
    for name, _, timer, capacity_types in POOLS:
        yield o.nodepool(
            name,
            consolidate_after=timer,
            capacity_types=capacity_types,
            requirements=[o.requirement("karpenter.k8s.aws/instance-category", "In", "c", "m", "r")],
            taints=pool_taints(name),
            budgets=[{"nodes": "10%"}],
        )
    for number, machine in enumerate(machines):
        yield from node_objects(machine, rng, draining=number < draining)
    for name in DAEMONS:
        everywhere = {"namespace": "kube-system", "cpu": "50m", "tolerations": [{"operator": "Exists"}]}
        daemon_set = o.daemonset(name, **everywhere)
        yield daemon_set
        for number, machine in enumerate(machines):
            yield _padded(o.pod(f"{name}-{number}", machine.name, owner=daemon_set, labels={"app": name}, **everywhere))
    by_pool = {pool: [machine for machine in machines if machine.pool is pool] for pool in POOLS}
    hogs = [machine for machine in machines if rng.random() < SHARE_WITH_A_LARGE_POD]
    for number, machine in enumerate(hogs):
        size = int(machine.cpu * rng.uniform(0.45, 0.7)), int(machine.memory * rng.uniform(0.45, 0.7))
        yield from _workload(f"store-{number}", rng.choice(namespaces), 1, size, [machine], rng, one_pending=False)
    left, number = node_count * (pods_per_node - len(DAEMONS)) - len(hogs), 0
    pending = draining * PENDING_PODS_PER_DRAINING_NODE
    while left:
        number += 1
        replicas = min(left, rng.choice((1, 2, 3, 3, 6, 10, 20, 40, 80)))
        waits = pending > 0 and replicas > 2 and number % 10 == 0
        hosts = by_pool[rng.choice(machines).pool]
        yield from _workload(
            f"app-{number}", rng.choice(namespaces), replicas, rng.choice(SIZES), hosts, rng, one_pending=waits
        )
        left, pending = left - replicas, pending - waits


def pool_taints(pool: str) -> list[Raw] | None:
    return [o.taint("dedicated", "batch")] if pool == "batch" else None


def node_objects(machine: Machine, rng: random.Random, *, draining: bool) -> Iterator[Raw]:
    name, _, timer, capacity_types = machine.pool
    in_timer = timer != "0s" and rng.random() < 0.1
    yield from o.managed_node(
        machine.name,
        machine.instance_type,
        pool=name,
        zone=machine.zone,
        capacity_type=capacity_types[0],
        taints=pool_taints(name),
        consolidatable=not in_timer,
        last_pod_event=o.ago("20s" if in_timer else "3h"),
        deleted=o.ago("1m") if draining else None,
    )
    yield o.csi_node(machine.name)


def _constraints(name: str, rng: random.Random) -> Raw:
    own = {"labelSelector": {"matchLabels": {"app": name}}}
    apart = {"topologyKey": HOSTNAME, **own}
    soft = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}

    def spread(key: str, when: str, skew: int) -> Raw:
        return {"topologySpreadConstraints": [{"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": skew, **own}]}

    choices = [
        {},
        spread(ZONE, "ScheduleAnyway", 1),
        spread(ZONE, "DoNotSchedule", 2),
        spread(HOSTNAME, "ScheduleAnyway", 2),
        {"affinity": {"podAntiAffinity": soft}},
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}},
    ]
    return rng.choices(choices, (40, 20, 10, 10, 15, 5))[0]


def _workload(
    name: str,
    namespace: str,
    replicas: int,
    size: tuple[int, int],
    machines: list[Machine],
    rng: random.Random,
    *,
    one_pending: bool,
) -> Iterator[Raw]:
    cpu, memory = size
    options = {
        "namespace": namespace,
        "labels": {"app": name},
        "cpu": f"{cpu}m",
        "memory": f"{memory}Mi",
        "tolerations": [{"key": "dedicated", "operator": "Exists"}] if machines[0].pool[0] == "batch" else None,
        "spec": _constraints(name, rng),
    }
    stateful = replicas <= 6 and rng.random() < 0.3
    owner = (o.statefulset if stateful else o.deployment)(name, replicas=replicas, **options)
    yield owner
    if not stateful:
        yield (owner := o.replicaset(f"{name}-5d9f", owner=owner, replicas=replicas, **options))
    if rng.random() < 0.4:
        blocks = rng.random() < (0.4 if replicas == 1 else 0.01)
        yield o.pdb(
            name, namespace=namespace, pods=replicas, min_available=replicas - (not blocks), allowed=int(not blocks)
        )
    for number in range(replicas):
        machine = with_room(machines, ZONES[number % len(ZONES)], cpu, memory, rng)
        pod = f"{owner['metadata']['name']}-{number}"
        if stateful:
            yield from (o.pvc(f"data-{pod}", f"pv-{pod}", namespace=namespace), o.pv(f"pv-{pod}", machine.zone))
        node = None if one_pending and number == 0 else machine.name
        yield _padded(o.pod(pod, node, owner=owner, claims=[f"data-{pod}"] * stateful, **options))


def with_room(machines: list[Machine], zone: str, cpu: int, memory: int, rng: random.Random) -> Machine:
    for attempt in range(1000):
        machine = rng.choice(machines)
        if machine.slots and machine.cpu >= cpu and machine.memory >= memory and (machine.zone == zone or attempt > 50):
            machine.slots, machine.cpu, machine.memory = machine.slots - 1, machine.cpu - cpu, machine.memory - memory
            break
    return machine


def _padded(pod: Raw) -> Raw:
    """Real pods are mostly fields that Karpenter never reads. These bring one to about 6 kB."""
    names = [f"SETTING_{number}" for number in range(24)]
    pod["spec"]["containers"][0]["env"] = [{"name": each, "value": f"https://{each}.example.com/v1"} for each in names]
    fields = {f'k:{{"name":"{each}"}}': {".": {}, "f:name": {}, "f:value": {}} for each in names}
    pod["metadata"]["managedFields"] = [
        {
            "manager": manager,
            "operation": "Update",
            "apiVersion": "v1",
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:spec": {"f:containers": {"f:env": fields}}},
        }
        for manager in ("kube-controller-manager", "kubelet")
    ]
    return pod


def write(
    node_count: int, path: Path, seed: int = 1, draining: int = DRAINING_NODES, pods_per_node: int = PODS_PER_NODE
) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('{"apiVersion": "v1", "kind": "List", "items": [\n')
        for position, raw in enumerate(generate(node_count, seed, draining, pods_per_node)):
            file.write(",\n" * bool(position) + json.dumps(raw))
        file.write("\n]}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draining", type=int, default=DRAINING_NODES, help="how many nodes are draining")
    arguments = parser.parse_args()
    write(arguments.nodes, arguments.file, arguments.seed, arguments.draining)
