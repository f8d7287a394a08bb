"""Ask the command line about a small cluster, and builders for the constraints that pods carry.

Unless the objects say otherwise, a cluster runs the latest Karpenter with one on-demand NodePool, and Karpenter's
metrics price four m6i sizes. Their allocatable CPU is 1930m, 3920m, 7910m and 15890m.
"""

import json
import tempfile
from pathlib import Path

from tests.support import objects as o
from tests.support.catalogs import gauges, provided_by
from tests.support.cli import run

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
POOL = "karpenter.sh/nodepool"
A, B, C = o.ZONE_IDS
NEW = "a new node"
WEB = {"app": "web"}


def priced(prices, **options):
    return [line for name, price in prices.items() for line in gauges(name, price, **options)]


PRICES = priced({"m6i.large": 0.1, "m6i.xlarge": 0.2, "m6i.2xlarge": 0.4, "m6i.4xlarge": 0.8})


def cluster(*objects):
    """The basics and the objects. Of two objects with one name, the later counts."""
    listed = o.flatten(o.basics(), *objects)
    return list(
        {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in listed}.values()
    )


def ask(command, objects, *, prices=PRICES, flags=(), unreadable=()):
    """The JSON answer. `prices=None` leaves the embedded catalog, and `unreadable` are kinds whose read failed."""
    given = json.dumps(o.as_list([each for each in objects if each["kind"] not in unreadable]))
    with tempfile.TemporaryDirectory() as folder:
        metrics, saved = Path(folder, "metrics.txt"), Path(folder, "snapshot.json")
        inputs = ["-f", "-", "--now", o.NOW, *flags]
        if prices is not None:
            metrics.write_text("\n".join(prices) + "\n")
            inputs += ["--prices", metrics]
        if unreadable:
            assert run("snapshot", saved, *inputs, stdin=given).status == 0
            denied = {kind: f"list {kind}" for kind in unreadable}
            given = json.dumps({**json.loads(saved.read_text()), "unreadable": denied})
        return run(*command, "-o", "json", *inputs, stdin=given).json()


def items(*objects, **options):
    answer = ask(["why", "--all"], cluster(*objects), **options)
    return {item.get("node") or item["nodeClaim"]: item for item in answer["items"]}


def why(*objects, node="a", **options):
    return items(*objects, **options)[node]


def reason(*objects, **options):
    return why(*objects, **options)["reason"]


def codes(item):
    return [each["code"] for each in item["findings"]]


def finding(item, code):
    (found,) = (each for each in item["findings"] if each["code"] == code)
    return found


def outcome(*objects, **options):
    """For node a: the cheapest type that replaces it, or else the reason."""
    item = why(*objects, **options)
    return item["replacement"]["instanceTypes"][0] if item["verdict"] == "replace" else item["reason"]


def destination(*objects, **options):
    """Where pod p goes if the large node a is consolidated: a node's name or NEW. If a stays, the reason."""
    item = why(o.managed_node("a", "m6i.4xlarge"), *objects, **options)
    placements = {each["pod"]: each.get("node", NEW) for each in item.get("placements", ())}
    return placements.get("default/p", item["reason"])


def size(*objects, **options):
    """The cheapest type that replaces the large node a, or else the reason."""
    return outcome(o.managed_node("a", "m6i.4xlarge"), *objects, **options)


def next_step(*objects, **options):
    """The method and the nodes of the command that Karpenter would start now."""
    steps = ask(["plan", "--max-steps", "1"], cluster(*objects), **options)["steps"]
    return (steps[0]["method"], *sorted(steps[0]["nodes"])) if steps else None


# Nodes and pools


def spare(name="b", instance_type="m6i.xlarge", **options):
    return o.unmanaged_node(name, instance_type, **options)


def busy(name, instance_type="m6i.xlarge", *, cpu="3", **options):
    """A managed node with one pod, NAME-pod."""
    return [o.managed_node(name, instance_type, **options), o.pod(f"{name}-pod", name, cpu=cpu)]


def draining(name="d", **options):
    return o.managed_node(name, "m6i.4xlarge", deleted=o.ago("1m"), **options)


def drifted(since="1h"):
    return [o.condition("Drifted", since=o.ago(since))]


def labelled(labels):
    """A patch. None removes a label."""
    return {"metadata": {"labels": labels}}


def static_pool(name="default", replicas=1, **options):
    return o.nodepool(name, patch={"spec": {"replicas": replicas}}, **options)


def of_provider(group, kind):
    """A NodePool's patch, and options for `managed_node`."""
    return provided_by(group, kind), {"claim_patch": {"spec": {"nodeClassRef": {"group": group, "kind": kind}}}}


# Pods


def p(*specs, name="p", node="a", **options):
    """A pod on node a, with these parts of a spec merged."""
    spec = {}
    for each in specs:
        spec = o.merged(spec, each)
    return o.pod(name, node, spec=spec, **options)


def web(name, node, *specs, **options):
    return p(*specs, name=name, node=node, **{"labels": WEB, **options})


def container(name, cpu, *, sidecar=False, **fields):
    policy = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "image": "example.com/app:1", "resources": {"requests": {"cpu": cpu}}, **policy, **fields}


def port(number=80, where="containers", **fields):
    return {where: [container("port", "100m", ports=[{"containerPort": number, "hostPort": number, **fields}])]}


def requires(*terms):
    """Each term is one requirement or a list of them."""
    listed = [{"matchExpressions": o.flatten(term)} for term in terms]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}
    }


def prefers(*requirements):
    """The first is the heaviest."""
    terms = [{"weight": 100 - n, "preference": {"matchExpressions": [each]}} for n, each in enumerate(requirements)]
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms[::-1]}}}


def _pod_term(kind, key, labels, preferred, fields):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}
    if preferred:
        return {
            "affinity": {
                kind: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}
            }
        }
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def attracted(key, labels=WEB, *, preferred=False, **fields):
    return _pod_term("podAffinity", key, labels, preferred, fields)


def repelled(key, labels=WEB, *, preferred=False, **fields):
    return _pod_term("podAntiAffinity", key, labels, preferred, fields)


def spread(key, *, preferred=False, **fields):
    when = "ScheduleAnyway" if preferred else "DoNotSchedule"
    constraint = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": WEB}}
    return {"topologySpreadConstraints": [o.merged(constraint, fields)]}


def deletion_cost(cost):
    return {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": str(cost)}}}


DEVICE_CLAIM = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
USES_DEVICE = {
    **DEVICE_CLAIM,
    "containers": [container("app", "1", resources={"requests": {"cpu": "1"}, "claims": [{"name": "gpu"}]})],
}
