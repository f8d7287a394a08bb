"""Hiding a kind or an object from a failing `diff` never makes it pass, where the input shows the gap."""

import json
import random

import pytest
import yaml

from tests.support import objects as o
from tests.support.cli import run
from tests.support.gate import CRITICAL, PROTECTED
from tests.support.quotas import quota

# Nothing refers to these, so only a refused list shows that they are gone.
UNREFERENCED = ("PodDisruptionBudget", "ResourceQuota", "CronJob")
ZONE = "topology.kubernetes.io/zone"
CHANGES = {
    "closed PDB": o.pdb("app0", max_unavailable=0),
    "PDB without a spare": o.pdb("app0", min_available=3),
    "second PDB": o.pdb("second", {"app": "app1"}, max_unavailable=1),
    "protection": o.deployment("app0", replicas=None, cpu="600m", patch=PROTECTED),
    "over quota": o.deployment("app0", replicas=30, cpu="600m"),
    "away from its volume": o.deployment("db", claims=["data"], node_selector={ZONE: "us-east-1b"}),
    "preemption": o.daemonset("new", cpu="1300m", spec=CRITICAL),
    "no room for a daemon": o.daemonset("new", cpu="1300m"),
    "drift": o.nodepool(labels={"team": "a"}),
    "taint": o.nodepool("spare", taints=[o.taint("a")], labels={"spare": "true"}),
    "timer off": o.nodepool(consolidate_after="Never"),
    "limit": o.nodepool(limits={"cpu": "3"}),
    "budget": o.nodepool(budgets=[{"nodes": "0", "schedule": "0 8 * * *", "duration": "1h"}]),
    "node class": o.ec2nodeclass(kubelet={"maxPods": 20}),
}


def random_cluster(rng):
    nodes = ["a", "b", "c"][: rng.randint(2, 3)]
    agent = o.daemonset("agent")
    return o.flatten(
        o.basics(budgets=None),
        o.nodepool("spare", labels={"spare": "true"}),
        [o.managed_node(name, "m6i.large") for name in nodes],
        o.managed_node("s", "m6i.large", pool="spare"),
        [agent, *(o.pod(f"agent-{name}", name, owner=agent) for name in (*nodes, "s"))],
        [o.deployment_with_pods(f"app{n}", rng.sample(nodes, rng.randint(1, 2)), cpu="600m") for n in range(2)],
        [o.deployment_with_pods("db", ["a"], claims=["data"]), o.pvc("data", "disk"), o.pv("disk"), o.storage_class()],
        [o.pdb("app1", allowed=1, max_unavailable=1), quota({"pods": "30"})],
        o.cronjob("report", node_selector={"spare": "true"}),
    )


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_hiding_never_turns_a_failure_into_a_pass(tmp_path, change, seed):
    cluster = random_cluster(random.Random(f"{change}/{seed}"))
    (tmp_path / "change.yaml").write_text(yaml.safe_dump(CHANGES[change]))

    def status(objects, denied=None):
        text = json.dumps(o.as_list(objects))
        if denied:
            saved = run("snapshot", "-", "-f", "-", "--now", o.NOW, stdin=text).json()
            text = json.dumps({**saved, "unreadable": {denied: f"list {denied}"}})
        flags = "--exit-code", "--trials=0", "--now", o.NOW, f"--what-if=manifest={tmp_path / 'change.yaml'}"
        return run("diff", "-f", "-", *flags, stdin=text).status

    assert status(cluster) == 3
    passing = []
    for kind in sorted({each["kind"] for each in cluster}):
        others = [each for each in cluster if each["kind"] != kind]
        if status(others, denied=kind) == 0 or (kind not in UNREFERENCED and status(others) == 0):
            passing.append(kind)
    for hidden in cluster:
        if hidden["kind"] not in UNREFERENCED and status([each for each in cluster if each is not hidden]) == 0:
            passing.append(f"{hidden['kind']}/{hidden['metadata']['name']}")
    assert passing == []
