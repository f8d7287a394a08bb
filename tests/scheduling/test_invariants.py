"""On seeded random clusters, placements hold up under a checker that shares no code with the engine."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import pytest

from tests.support import objects as o
from tests.support.objects import requirement
from tests.support.verdicts import (
    HOSTNAME,
    PRICES,
    ZONE,
    A,
    B,
    C,
    attracted,
    cluster,
    container,
    items,
    p,
    repelled,
    requires,
    spread,
)

TYPES = ("m6i.large", "m6i.xlarge", "m6i.2xlarge", "m6i.4xlarge")
RULES = ("none", "team", "zone", "port", "apart", "zones apart", "avoids", "follows", "spread", "zone spread", "soft")
SEEDS = range(60)


class App(NamedTuple):
    name: str
    cpu: int
    memory: int
    rule: str
    other: str  # the app that it avoids or follows
    zone: str
    tolerant: bool


class Machine(NamedTuple):
    name: str
    instance_type: str
    zone: str
    team: bool = False
    tainted: bool = False


def spec_of(app):
    own, other = {"app": app.name}, {"app": app.other}
    return {
        "none": {},
        "team": {"nodeSelector": {"team": "x"}},
        "zone": requires(requirement(ZONE, "In", app.zone)),
        "port": {
            "containers": [
                container(
                    "app",
                    None,
                    resources={"requests": {"cpu": f"{app.cpu}m", "memory": f"{app.memory}Mi"}},
                    ports=[{"hostPort": 80}],
                )
            ]
        },
        "apart": repelled(HOSTNAME, own),
        "zones apart": repelled(ZONE, own),
        "avoids": repelled(HOSTNAME, other),
        "follows": attracted(ZONE, other),
        "spread": spread(HOSTNAME, maxSkew=2, labelSelector={"matchLabels": own}),
        "zone spread": spread(ZONE, labelSelector={"matchLabels": own}),
        "soft": repelled(ZONE, own, preferred=True)
        | spread(HOSTNAME, preferred=True, labelSelector={"matchLabels": own}),
    }[app.rule]


def generate(seed, scale=1):
    """Machines, pods as (app, machine) by name, and their objects. Running pods need not keep their own rules."""
    rng = random.Random(seed)
    machines = [
        Machine(f"n{n}", rng.choice(TYPES), rng.choice((A, B, C)), rng.random() < 0.4, rng.random() < 0.2)
        for n in range(rng.randint(3, 7) * scale)
    ]
    names = [f"app{n}" for n in range(5)]
    pods = {}
    for name in names:
        sizes = rng.choice((100, 500, 900, 1900)), rng.choice((128, 1024, 3000))
        other = rng.choice([each for each in names if each != name])
        app = App(name, *sizes, rng.choice(RULES), other, rng.choice((A, B, C)), rng.random() < 0.5)
        pods |= {f"{name}-{n}": (app, rng.choice(machines)) for n in range(rng.randint(1, 4) * scale)}
    objects = [o.karpenter(rng.choice(("1.0.0", "1.3.0", "1.8.0", "1.14.1"))), o.pod("waiting", cpu=rng.choice("0019"))]
    objects.append(o.nodepool("team", labels={"team": "x"}, taints=[o.taint("t")]))
    for each in machines:
        options = {"labels": {"team": "x"} if each.team else None, "taints": [o.taint("t")] * each.tainted}
        objects += o.managed_node(each.name, each.instance_type, zone=each.zone, **options)
    for name, (app, machine) in pods.items():
        options = {"cpu": f"{app.cpu}m", "memory": f"{app.memory}Mi", "tolerations": [{"key": "t"}] * app.tolerant}
        objects.append(p(spec_of(app), name=name, node=machine.name, labels={"app": app.name}, **options))
    return machines, pods, objects


def broken_rules(name, pods):
    app, machine = pods[name]
    others = [each for key, each in pods.items() if key != name]
    beside = [each for each, where in others if where == machine]
    in_zone = [each.name for each, where in others if where.zone == machine.zone]
    replicas = Counter(where.zone for each, where in pods.values() if each == app)
    room = o.instance(machine.instance_type)[2]
    holds = {
        "cpu": sum(each.cpu for each in (app, *beside)) <= int(room["cpu"].removesuffix("m")),
        "memory": sum(each.memory for each in (app, *beside)) <= int(room["memory"].removesuffix("Mi")),
        "taint": app.tolerant or not machine.tainted,
        "avoided": not any(each.rule == "avoids" and each.other == app.name for each in beside),
        app.rule: {
            "team": machine.team,
            "zone": machine.zone == app.zone,
            "port": not any(each.rule == "port" for each in beside),
            "apart": app not in beside,
            "zones apart": app.name not in in_zone,
            "avoids": not any(each.name == app.other for each in beside),
            "follows": app.other in in_zone,
            "spread": beside.count(app) < 2,
            "zone spread": replicas[machine.zone] - min(replicas[zone] for zone in (A, B, C)) <= 1,
        }.get(app.rule, True),
    }
    return [rule for rule, kept in holds.items() if not kept]


def test_no_placement_exceeds_a_node_or_breaks_a_hard_constraint():
    checked = Counter()
    for seed in SEEDS:
        machines, pods, objects = generate(seed)
        by_name = {each.name: each for each in machines}
        for node, item in items(objects).items():
            if item["verdict"] not in ("delete", "replace"):
                continue
            moves = {each["pod"].removeprefix("default/"): each.get("node") for each in item["placements"]}
            assert set(moves) == {name for name, (_, machine) in pods.items() if machine.name == node}
            assert node not in moves.values()
            new = item.get("replacement", {"instanceTypes": [None], "zone": "", "nodePool": ""})
            assert new["instanceTypes"]
            for instance_type in new["instanceTypes"]:
                replacement = Machine("new", instance_type, new["zone"], *[new["nodePool"] == "team"] * 2)
                after = pods | {name: (pods[name][0], by_name.get(to, replacement)) for name, to in moves.items()}
                assert [(seed, name, rule) for name in moves for rule in broken_rules(name, after)] == []
            checked.update((pods[name][0].rule, to is None) for name, to in moves.items())
    assert {rule for rule, _ in checked} == set(RULES)
    assert min(sum(count for (_, new), count in checked.items() if new == kind) for kind in (True, False)) > 30


def shuffled(value, rng):
    """With the keys of every map in another order."""
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(each, rng) for each in value] if isinstance(value, list) else value


ANSWER_ALL = """
import sys
from kubectl_consolidate.cli.main import run
prices, now, *clusters = sys.argv[1:]
for cluster in clusters:
    for command in (["why", "--all"], ["why", "n0"], ["plan"]):
        assert run([*command, "-o", "json", "-f", cluster, "--prices", prices, "--now", now]) == 0
"""


@pytest.mark.slow
def test_neither_input_order_nor_hashing_changes_a_byte(tmp_path):
    outputs = []
    for order in (1, 2):
        rng = random.Random(order)
        (tmp_path / "prices").write_text("\n".join(rng.sample(PRICES, len(PRICES))) + "\n")
        paths = [tmp_path / f"{seed}.json" for seed in SEEDS[:8]]
        for seed, path in enumerate(paths):
            objects = shuffled(cluster(generate(seed)[2]), rng)
            path.write_text(json.dumps(o.as_list(rng.sample(objects, len(objects)))))
        command = [sys.executable, "-c", ANSWER_ALL, tmp_path / "prices", o.NOW, *paths]
        environment = {**os.environ, "PYTHONHASHSEED": str(order)}
        outputs.append(subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode())
    assert outputs[0].count('"kind": "Plan"') == len(paths)
    assert outputs[0].splitlines() == outputs[1].splitlines()
