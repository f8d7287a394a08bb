"""Small seeded clusters with a little of everything that holds a node."""

import random

from tests.support import objects as o
from tests.support.situations import M6I, apart

_TYPES = (*M6I, "c6i.xlarge", "c6i.2xlarge", "r6i.large", "r6i.xlarge")


def random_cluster(seed):
    rng = random.Random(seed)
    pools = {name: rng.sample(_TYPES, rng.randint(1, 6)) for name in ("general", "batch")[: rng.randint(1, 2)]}
    objects = [o.karpenter(rng.choice(["1.14.1", "1.14.1", "1.8.2", "1.3.3"])), o.ec2nodeclass()]
    objects += [_pool(rng, name, types) for name, types in pools.items()]
    free_cpu = {}
    for number in range(rng.randint(3, 7)):
        name, pool = f"node-{number}", rng.choice(list(pools))
        instance_type = rng.choice(pools[pool])
        free_cpu[name] = int(o.instance(instance_type)[2]["cpu"].removesuffix("m"))
        objects.append(o.managed_node(name, instance_type, pool=pool, **_node_options(rng)))
    for number in range(rng.randint(3, 8)):
        objects += _workload(rng, f"app{number}", free_cpu)
    objects += [o.pod("waiting", cpu=rng.choice(["500m", "3", "100"]))] * (rng.random() < 0.3)
    return o.flatten(objects)


def _pool(rng, name, types):
    return o.nodepool(
        name,
        instance_types=types,
        consolidate_after="5m",
        policy="WhenEmpty" if rng.random() < 0.15 else "WhenEmptyOrUnderutilized",
        budgets=[{"nodes": rng.choice(["100%", "100%", "10%", "2", "0"])}],
        weight=rng.choice([None, 10]),
        limits={"cpu": "8"} if rng.random() < 0.15 else None,
    )


def _node_options(rng):
    unusual = [
        {"do_not_disrupt": True},
        {"deleted": o.ago("1m")},
        {"consolidatable": False, "last_pod_event": o.ago("1m")},
        {"conditions": [o.condition("Drifted")]},
    ]
    return {"zone": rng.choice(list(o.ZONE_IDS)), **(rng.choice(unusual) if rng.random() < 0.3 else {})}


def _workload(rng, name, free_cpu):
    cpu, nodes = rng.choice([100, 500, 1000, 2000, 4000]), []
    for node in rng.sample(list(free_cpu), rng.randint(1, 3)):
        if free_cpu[node] >= cpu:
            free_cpu[node] -= cpu
            nodes.append(node)
    spec = apart(name, preferred=rng.random() < 0.6) if rng.random() < 0.35 else None
    deployment, replicaset, *pods = o.deployment_with_pods(name, nodes, cpu=f"{cpu}m", memory=f"{cpu}Mi", spec=spec)
    annotations = rng.choice(
        [{}] * 8 + [{o.DO_NOT_DISRUPT: "true"}, {"controller.kubernetes.io/pod-deletion-cost": "-2147483647"}]
    )
    pods = [o.merged(pod, {"metadata": {"annotations": annotations}}) for pod in pods]
    pdbs = [o.pdb(name, pods=len(pods), min_available=len(pods))] * (bool(pods) and rng.random() < 0.2)
    return [deployment, replicaset, *pods, *pdbs]
