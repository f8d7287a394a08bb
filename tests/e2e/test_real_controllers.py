"""Each kind of printed command runs through real kubectl, and real controllers then do what `reconcile` foresaw.

The commands run one after another on one cluster. Karpenter does not run, so no pool can launch a node.
"""

import shlex
import time
from random import Random

import pytest

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.cluster.meta import Expression, Ref
from kubectl_consolidate.edits import controller, nodes, pdbs, pools, quotas, requests, requirements, workloads
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.scheduling.resources import admitted_requests
from tests.support import objects as o
from tests.support.catalogs import pricing_of
from tests.support.control_plane import ControlPlane
from tests.support.edits import EDIT_CLASSES
from tests.support.quotas import quota
from tests.support.verdicts import HOSTNAME, PRICES, TYPE, repelled

LISTS = (
    "/api/v1/nodes",
    "/api/v1/pods",
    "/api/v1/resourcequotas",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/daemonsets",
    "/apis/batch/v1/jobs",
    "/apis/policy/v1/poddisruptionbudgets",
    "/apis/karpenter.sh/v1/nodepools",
    "/apis/karpenter.sh/v1/nodeclaims",
    "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
)
PROTECTED = {"metadata": {"annotations": {o.DO_NOT_DISRUPT: "true"}}}
POOL = o.nodepool(
    requirements=[o.requirement(TYPE, "In", "m6i.large", "m6i.xlarge", min_values=2)],
    limits={"cpu": 1},
    budgets=[{"nodes": "0"}],
)
OBJECTS = [
    # `reconcile` leaves out the restart of Karpenter's own pods, so it has none.
    o.karpenter(patch={"spec": {"replicas": 0}}),
    o.ec2nodeclass(),
    POOL,
    o.managed_node("a", "m6i.xlarge", do_not_disrupt=True),
    o.managed_node("b", "m6i.2xlarge", zone="us-east-1b"),
    o.managed_node("c", "c6i.4xlarge", zone="us-east-1c"),
    o.managed_node("never-joined", initialized=False)[1],
    o.deployment("api", cpu="500m"),
    o.deployment("alone", replicas=3, spec=repelled(HOSTNAME, {"app": "alone"})),
    o.deployment("web", replicas=4, cpu="300m", patch={"spec": {"template": PROTECTED}}),
    o.deployment("spread", spec=repelled(HOSTNAME, {"app": "api"}, preferred=True)),
    o.deployment("recreated", cpu="1", patch={"spec": {"strategy": {"type": "Recreate"}}}),
    o.statefulset("db", replicas=2, cpu="700m"),
    o.statefulset("manual", patch={"spec": {"updateStrategy": {"type": "OnDelete"}}}),
    o.daemonset("agent"),
    quota({"pods": "1"}, scopes=["BestEffort"]),
    o.job("batch", patch={"spec": {"template": PROTECTED}, "status": None}),
    o.pdb("api", patch={"status": None}),
    o.pdb("alone", min_available=3, patch={"status": None}),
    o.pdb("web", min_available="100%", patch={"status": None}),
    o.pdb("db", patch={"status": None}),
    o.pdb("batch", patch={"status": None}),
]


def ref(text):
    kind, name = text.split("/")
    return Ref(kind, "default", name)


def pdb(name):
    return ref(f"PodDisruptionBudget/{name}")


def lower(workload, before, after):
    return requests.LowerRequest(ref(workload), "app", "cpu", before, after)


# Each with the numbers of pods restarted, added and left pending, so that no case passes by doing nothing.
CASES = {
    "scale": (workloads.AddReplica(ref("Deployment/api"), 2, pdb("api")), (0, 1, 0)),
    "a rollout that has no room to surge": (lower("Deployment/alone", 100, 50), (0, 1, 1)),
    "a rollout of several replicas": (workloads.RemovePodDoNotDisrupt(ref("Deployment/web")), (4, 0, 0)),
    "a running Job's pod": (workloads.RemovePodDoNotDisrupt(ref("Job/batch")), (0, 0, 0)),
    "preferences": (workloads.DropPreferences(ref("Deployment/spread")), (1, 0, 0)),
    "a rollout with a surge": (lower("Deployment/api", 500, 250), (2, 0, 0)),
    "Recreate": (lower("Deployment/recreated", 1000, 900), (1, 0, 0)),
    "a StatefulSet": (lower("StatefulSet/db", 700, 200), (2, 0, 0)),
    "OnDelete": (lower("StatefulSet/manual", 100, 50), (0, 0, 0)),
    "a DaemonSet": (lower("DaemonSet/agent", 100, 50), (3, 0, 0)),
    "maxUnavailable": (pdbs.SetMaxUnavailable(pdb("web"), 1), (0, 0, 0)),
    "minAvailable for a Job": (pdbs.LowerMinAvailable(pdb("batch"), 0), (0, 0, 0)),
    "maxUnavailable for a Job": (pdbs.SetMaxUnavailable(pdb("batch"), 1), (0, 0, 0)),
}
MOVING_NO_POD = [
    quotas.RaiseQuota(ref("ResourceQuota/team"), (("pods", 9),), ref("Deployment/api")),
    pdbs.AllowUnhealthyEvictions(pdb("api")),
    pdbs.NarrowPdb(pdb("web"), Expression("app", "NotIn", ("db",)), pdb("db")),
    pdbs.DeletePdbs((pdb("db"),)),
    nodes.RemoveNodeDoNotDisrupt(Ref("Node", "", "a")),
    nodes.ExcludeNode(Ref("Node", "", "b")),
    nodes.DeleteNodeClaim("never-joined-claim"),
    pools.SetConsolidateAfter("default", 300),
    pools.SetPolicy("default", "WhenEmpty"),
    pools.RaiseWeight("default", 10),
    pools.RaiseLimits("default", (("cpu", 2000),)),
    pools.RaiseBudgets("default", (0,), 1),
    requirements.AllowValues("default", TYPE, ("c6i.4xlarge",)),
    requirements.LowerMinValues("default", TYPE, 1),
    controller.EnableFeatureGate("SpotToSpotConsolidation"),
    controller.LowerVmOverhead(0.05, 0.04),
    controller.IgnorePreferences(),
    controller.RestartController(),
]
CASES |= {type(edit).__name__: (edit, (0, 0, 0)) for edit in MOVING_NO_POD}
# Their next pod is scheduled while an old one is still stopping, so which node it gets is a race.
RACES = {"a rollout of several replicas", "a rollout with a surge"}


def read(server):
    """Also plays the kubelets: it starts the pods that are bound, and ends those that are deleted."""
    objects = [raw for path in LISTS for raw in server.items(path)]
    for pod in (raw for raw in objects if raw["kind"] == "Pod"):
        if "deletionTimestamp" in pod["metadata"]:
            server.request("DELETE", server.path_of(pod), {"gracePeriodSeconds": 0}, allow=(404,))
        elif "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
            status = {"phase": "Running", "conditions": [o.condition("PodScheduled"), o.condition("Ready")]}
            server.request("PATCH", f"{server.path_of(pod)}/status", {"status": status}, allow=(404,))
    return o.snapshot(objects, now=None)


def outline(snapshot, before, *, with_nodes):
    old = {pod.uid for pod in before.pods}
    pods = [
        (
            workload.name,
            pod.uid in old,
            pod.node_name if with_nodes else bool(pod.node_name),
            pod.ready == "True",
            admitted_requests(pod.shape)["cpu"],
            pod.do_not_disrupt is not None,
            len(pod.shape.anti_affinity),
        )
        for workload, its_pods in snapshot.pods_by_workload.items()
        for pod in its_pods
    ]
    return sorted(pods), [
        (each.ref.name, each.expected, each.healthy, each.desired_healthy, each.allowed) for each in snapshot.pdbs
    ]


def at_rest(server, is_expected):
    """Returns the cluster once it has been as expected, and unchanged, for a moment; or as it is after a minute."""
    deadline, previous, unchanged = time.monotonic() + 60, None, 0
    while unchanged < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
        snapshot = read(server)
        same = previous and (previous.pods, previous.pdbs) == (snapshot.pods, snapshot.pdbs)
        unchanged = unchanged + 1 if same and is_expected(snapshot) else 0
        previous = snapshot
    return previous


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as server:
        server.install_crds()
        server.load(o.flatten(OBJECTS))
        server.start_scheduler()
        server.start_controllers()

        def has_started(snapshot):
            ready = [pod.ready for pod in snapshot.pods]
            return ready == ["True"] * 17 and all(each.healthy for each in snapshot.pdbs)

        assert has_started(at_rest(server, has_started))
        yield server


def test_every_kind_of_command_has_a_case():
    assert {type(edit) for edit, _ in CASES.values()} == set(EDIT_CLASSES) - {workloads.RunElsewhere}


@pytest.mark.parametrize("case", CASES)
def test_the_pods_and_pdbs_that_follow_are_those_foreseen(server, case):
    edit, moves = CASES[case]
    before, with_nodes = read(server), case not in RACES
    # kube-scheduler draws among equal nodes, so any seed's outcome will do.
    results = [
        reconcile(before, edit.apply(before), pricing_of(before, PRICES), Random(seed))
        for seed in range(16 if any(moves) else 1)
    ]
    assert tuple(map(len, (results[0].restarted, results[0].added, results[0].pending))) == moves
    foreseen = [outline(each.snapshot, before, with_nodes=with_nodes) for each in results]

    command = FixWriter(before).word(edit).command
    ran = server.kubectl(*shlex.split(command)[1:])
    assert command and ran.returncode == 0, (command, ran.stderr)
    after = at_rest(server, lambda snapshot: outline(snapshot, before, with_nodes=with_nodes) in foreseen)
    observed = outline(after, before, with_nodes=with_nodes)
    assert observed == (observed if observed in foreseen else foreseen[0])
