"""Small clusters, each in a situation that operators ask about. The node to ask about is called "a"."""

import atexit
import functools
import gzip
import json
import re
import tempfile
from pathlib import Path

from tests.support import churn
from tests.support import objects as o
from tests.support.cli import run
from tests.support.quotas import quota

CONFORMANCE = Path(__file__).parents[1] / "conformance"
HOSTNAME, FAMILY, TYPE = (
    "kubernetes.io/hostname",
    "karpenter.k8s.aws/instance-family",
    "node.kubernetes.io/instance-type",
)
M6I = tuple(f"m6i.{size}" for size in ("large", "xlarge", "2xlarge", "4xlarge"))
SPOT_GATE = "SpotToSpotConsolidation=true"


def ask(objects, *args):
    """Runs the command line on the objects, with Karpenter's prices for a few families."""
    # A dump without these kinds would draw a warning.
    dump = json.dumps(
        o.as_list(objects, o.pdb("unused", namespace="unused"), o.daemonset("unused", node_selector={"unused": "true"}))
    )
    return run(*args, "-f", "-", "--now", o.NOW, "--prices", _scrape().name, stdin=dump)


@functools.cache
def few_prices():
    """A short scrape, since each run reads it and resolves every type in it."""
    lines = (CONFORMANCE / "metrics.txt").read_text().splitlines(keepends=True)
    return list(filter(re.compile(r'instance_type="(m6i|m5|c6i|c6a|r6i|[cr]6g|t3|t4g)\.').search, lines))


@functools.cache
def _scrape():
    file = tempfile.NamedTemporaryFile("w")  # noqa: SIM115
    atexit.register(file.close)
    file.writelines(few_prices())
    file.flush()
    return file


def said(objects, *args):
    """What the user reads, with line breaks and padding taken out."""
    result = ask(objects, *args)
    assert result.status == 0, result.err
    return " ".join(result.out.split())


def case(name):
    with gzip.open(CONFORMANCE / "cases" / name / "cluster.json.gz") as file:
        return json.load(file)["items"]


def oversized(*, node=None, api=None, **pool):
    """One small pod on an m6i.4xlarge. `node` and `api` are options for the node and the Deployment."""
    return [
        o.basics(**{"instance_types": M6I, **pool}),
        o.managed_node("a", "m6i.4xlarge", **(node or {})),
        o.deployment_with_pods("api", ["a"], **(api or {})),
    ]


def lone_replica(**api):
    return [oversized(api=api), o.pdb("api")]


def full_quota():
    return [lone_replica(), quota({"pods": "1"}, {"pods": "1"})]


def cron_job_churn(timer="60m"):
    runs = [churn.vanished_run("report", started) for started in (2700, 1800, 900)]
    node = {"consolidatable": False, "last_pod_event": churn.at(885)}
    return [oversized(node=node, consolidate_after=timer), o.cronjob("report"), runs, churn.an_hour_of_events()]


def flapping_with_pdb():
    blocked = "Pdb prevents pod evictions (PodDisruptionBudget=[default/api])"
    return [cron_job_churn("14m30s"), o.pdb("api"), o.event("Node/a", "DisruptionBlocked", blocked, at=o.ago("3m"))]


def apart(app, *, preferred):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    if preferred:
        rule = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}
    else:
        rule = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return {"affinity": {"podAntiAffinity": rule}}


def preferred_anti_affinity():
    return [
        o.basics(instance_types=["m6i.xlarge"]),
        [o.managed_node(name) for name in "abc"],
        o.deployment_with_pods("api", "abc", spec=apart("api", preferred=True)),
    ]


def heavier_pool_of_small_types():
    return [
        o.basics(instance_types=M6I),
        o.nodepool("small", instance_types=["m6i.large"], weight=50),
        o.managed_node("a", "m6i.4xlarge"),
        o.deployment_with_pods("api", "aa", cpu="1500m"),
    ]


def idle_spot_node(gates=SPOT_GATE, families=("m6i", "m5")):
    return [
        [o.karpenter(gates=gates), o.ec2nodeclass()],
        o.nodepool(capacity_types=["spot"], requirements=[o.requirement(FAMILY, "In", *families)]),
        o.managed_node("a", "m6i.4xlarge", capacity_type="spot"),
        o.deployment_with_pods("api", "a"),
    ]


def spoiled_merge():
    """a and b would fit one m6i.2xlarge. The dear node of one pod sorts first, and cannot move."""
    own = {"labels": {"team": "db"}, "taints": [o.taint("db")]}
    placed = {"node_selector": {"team": "db"}, "tolerations": [{"key": "db", "operator": "Exists"}]}
    return [
        o.basics(instance_types=["m6i.2xlarge", "c6i.4xlarge"]),
        o.nodepool("db", instance_types=["r6i.8xlarge"], **own),
        o.managed_node("store", "r6i.8xlarge", pool="db", **own),
        o.deployment_with_pods("db", ["store"], cpu="20", **placed),
        [o.managed_node(name, "m6i.2xlarge") for name in "ab"],
        o.deployment_with_pods("api", "ab", cpu="6"),
    ]


def destination_in_its_timer():
    runs = [churn.vanished_run("report", started, on="b") for started in (2700, 1800, 900)]
    return [
        o.basics(instance_types=["m6i.xlarge"], consolidate_after="30m"),
        o.managed_node("a"),
        o.managed_node("b", consolidatable=False, last_pod_event=churn.at(885)),
        o.deployment_with_pods("api", "ab"),
        [o.cronjob("report"), runs, churn.an_hour_of_events()],
    ]


def never_initialized():
    startup = [o.taint("node.cilium.io/agent-not-ready", "true", "NoExecute")]
    claim = {"spec": {"taints": None, "startupTaints": startup}, "metadata": {"creationTimestamp": o.ago("72h")}}
    return [o.basics(), o.managed_node("a", initialized=False, taints=startup, claim_patch=claim)]


def crash_looping_pod():
    state = {"waiting": {"reason": "CrashLoopBackOff"}}
    status = {"name": "app", "state": state, "image": "app", "imageID": "", "ready": False, "restartCount": 90}
    *parents, crashing, healthy = o.deployment_with_pods("api", ["a", "fixed"])
    conditions = [o.condition("PodScheduled"), o.condition("Ready", "False")]
    return [
        o.basics(instance_types=M6I),
        [o.managed_node("a"), o.unmanaged_node("fixed")],
        [parents, healthy, o.merged(crashing, {"status": {"conditions": conditions, "containerStatuses": [status]}})],
        o.pdb("api", pods=2, max_unavailable=1, patch={"status": {"currentHealthy": 1, "desiredHealthy": 1}}),
    ]


def not_ready_node():
    return [oversized(budgets=[{"nodes": "10%"}]), o.managed_node("sick", ready=False, taints=[o.taint("sick")])]


def office_hours_budget():
    return oversized(budgets=[{"nodes": "10%"}, {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}])


def budgets_for_some_reasons():
    by_day = {"nodes": "1", "reasons": ["Underutilized"], "schedule": "0 9 * * *", "duration": "8h"}
    return oversized(budgets=[{"nodes": "1", "reasons": ["Drifted"]}, by_day])


def stuck_drain(**claim_spec):
    node = {
        "deleted": o.ago("5h"),
        "taints": [o.taint("karpenter.sh/disrupted")],
        "claim_patch": {"spec": {"taints": None, **claim_spec}},
    }
    return [oversized(node=node), o.pdb("api")]


def claim_that_cannot_launch():
    failed = o.condition("Launched", "Unknown", reason="Unauthorized", message="not authorized to run instances")
    claim = {
        "metadata": {"creationTimestamp": o.ago("4m")},
        "status": {"providerID": None, "nodeName": None, "conditions": [failed]},
    }
    return [oversized(), o.managed_node("stuck", claim_patch=claim)[1]]


def draining_pod_that_fits_nowhere():
    return [
        oversized(),
        o.managed_node("old", deleted=o.ago("2m")),
        o.deployment_with_pods("legacy", ["old"], node_selector={"disk": "tape"}),
    ]


def replaced_node(cause="Underutilized"):
    """Only events are left of node a."""
    ready = o.condition("Initialized", since=o.ago("10m"))
    return [
        o.basics(),
        o.managed_node("b", "m6i.large", conditions=[ready]),
        o.event("NodeClaim/b-claim", "DisruptionLaunching", f"Launching NodeClaim: {cause}", at=o.ago("11m")),
        o.event("Node/a", "DisruptionTerminating", f"Disrupting Node: {cause}", at=o.ago("10m")),
        o.event("Node/a", "RemovingNode", "Node a event: Removing Node a from Controller", at=o.ago("9m")),
    ]


def eligible_for_days():
    marked = o.condition("Consolidatable", since=o.ago("72h"))
    failure = o.event("NodeClaim/default-x", "InsufficientCapacityError", "no capacity", at=o.ago("5m"))
    return [oversized(node={"conditions": [marked]}), failure]


def too_tight():
    """Its pod misses an r6g.4xlarge by 1,901Mi."""
    return case("story-too-tight")


def pool_at_its_limit():
    return oversized(limits={"cpu": "1"})


def pool_over_its_limit(**node):
    """There is room for a replacement only once a is gone."""
    return oversized(limits={"cpu": "8"}, node=node)


def overlapping_pdbs():
    return [oversized(), o.pdb("api", allowed=1, min_available=0), o.pdb("all", {}, allowed=1, min_available=0)]


def own_pdb_inside_a_wide_one():
    own, wide = o.pdb("api", allowed=1, min_available=0), o.pdb("all", {}, pods=2, allowed=2, min_available=0)
    return [oversized(), o.deployment_with_pods("web", ["a"]), own, wide]


def annotated_template():
    annotation = {"annotations": {o.DO_NOT_DISRUPT: "true"}}
    *rest, (deployment, replicaset, pod) = oversized(api={"patch": {"spec": {"template": {"metadata": annotation}}}})
    return [rest, deployment, replicaset, o.merged(pod, {"metadata": annotation})]


def too_few_for_min_values():
    return oversized(instance_types=(), requirements=[o.requirement(TYPE, "In", *M6I, min_values=4)])


SITUATIONS = {
    "oversized": oversized,
    "too tight": too_tight,
    "lone replica": lone_replica,
    "full quota": full_quota,
    "CronJob churn": cron_job_churn,
    "flapping with a PDB": flapping_with_pdb,
    "preferred anti-affinity": preferred_anti_affinity,
    "heavier pool": heavier_pool_of_small_types,
    "idle spot node": idle_spot_node,
    "spot gate off": lambda: idle_spot_node(None, ("m6i", "m5", "c6i", "c6a", "r6i", "c6g")),
    "spoiled merge": spoiled_merge,
    "destination in its timer": destination_in_its_timer,
    "never initialized": never_initialized,
    "crash loop": crash_looping_pod,
    "NotReady node": not_ready_node,
    "office hours": office_hours_budget,
    "some reasons": budgets_for_some_reasons,
    "stuck drain": stuck_drain,
    "cannot launch": claim_that_cannot_launch,
    "fits nowhere": draining_pod_that_fits_nowhere,
    "replaced": replaced_node,
    "eligible for days": eligible_for_days,
    "limit": pool_at_its_limit,
    "over its limit": pool_over_its_limit,
    "overlapping PDBs": overlapping_pdbs,
    "own PDB inside a wide one": own_pdb_inside_a_wide_one,
    "annotated template": annotated_template,
    "annotated pod": lambda: [oversized(), o.pod("debug", "a", do_not_disrupt=True)],
    "PDB on a bare pod": lambda: [oversized(), o.pod("debug", "a", labels={"app": "debug"}), o.pdb("debug")],
    "annotated node": lambda: oversized(node={"do_not_disrupt": True}),
    "WhenEmpty": lambda: oversized(policy="WhenEmpty"),
    "Never": lambda: oversized(consolidate_after="Never", node={"consolidatable": False}),
    "minValues": too_few_for_min_values,
    "one family": lambda: oversized(instance_types=["m6i.4xlarge"]),
    "drifted": lambda: oversized(node={"conditions": [o.condition("Drifted", reason="AMIDrift")]}),
    "expiring": lambda: oversized(node={"expire_after": "24h30m"}),
}


def managed_names(objects):
    nodes = [each["metadata"] for each in o.flatten(objects) if each["kind"] == "Node"]
    return [node["name"] for node in nodes if "karpenter.sh/nodepool" in node["labels"]]


def fixes_in(item):
    """Each fix of one node's JSON that has a command, with its finding."""
    for finding in item["findings"] + item.get("ifUnblocked", {}).get("findings", []):
        for fix in [finding.get("fix", {}), *finding.get("otherFixes", ())]:
            if "command" in fix:
                yield finding, fix
