"""Seeded clusters of well-kept workloads, whose nodes are held back by things that `plan` can advise on."""

import random
from collections.abc import Iterator

from benchmarks.generate import DAEMONS, POOLS, SIZES, Machine, Raw, node_objects, pool_taints, with_room
from tests.support import objects as o

_FAMILY, _SIZE = "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-size"


def held_back(node_count: int, seed: int, pods_per_node: int = 6) -> Iterator[Raw]:
    rng = random.Random(seed)
    machines = [Machine(number, rng) for number in range(node_count)]
    yield from (o.karpenter(gates=rng.choice([None, "SpotToSpotConsolidation=true"])), o.ec2nodeclass())
    for name, _, timer, capacity_types in POOLS:
        narrow = [o.requirement(_FAMILY, "In", "m6i", "c6i", "r6i"), o.requirement(_SIZE, "In", "2xlarge", "4xlarge")]
        yield o.nodepool(
            name,
            consolidate_after=timer,
            capacity_types=capacity_types,
            policy="WhenEmpty" if rng.random() < 0.25 else "WhenEmptyOrUnderutilized",
            requirements=narrow,
            taints=pool_taints(name),
            budgets=[{"nodes": "10%"}],
        )
    for machine in machines:
        yield from node_objects(machine, rng, draining=False)
    for name in DAEMONS:
        yield o.daemonset(name, namespace="kube-system", cpu="50m")
    left, number = node_count * pods_per_node, 0
    while left > 0:
        number, replicas = number + 1, rng.choice((2, 3, 3, 6, 10, 20))
        pool = rng.choice(machines).pool
        yield from _service(f"app-{number}", replicas, [each for each in machines if each.pool is pool], rng)
        left -= replicas


def _service(name: str, replicas: int, machines: list[Machine], rng: random.Random) -> Iterator[Raw]:
    cpu, memory = (4 * amount for amount in rng.choice(SIZES))
    nodes = [with_room(machines, rng.choice(machines).zone, cpu, memory, rng).name for _ in range(replicas)]
    tolerations = [{"key": "dedicated", "operator": "Exists"}] if pool_taints(machines[0].pool[0]) else None
    namespace = f"team-{rng.randrange(3)}"
    yield from o.deployment_with_pods(
        name, nodes, namespace=namespace, cpu=f"{cpu}m", memory=f"{memory}Mi", tolerations=tolerations
    )
    spare = int(rng.random() > 0.12)
    yield o.pdb(name, namespace=namespace, pods=replicas, max_unavailable=spare, allowed=spare)
