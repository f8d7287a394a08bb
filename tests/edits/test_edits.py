"""An edit holds only its difference, so any two of them compose."""

from itertools import combinations

import pytest

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.cluster.meta import Expression, Ref
from kubectl_consolidate.cluster.nodes import Budget
from kubectl_consolidate.edits import controller, nodes, pdbs, pools, quotas, requests, requirements, workloads
from kubectl_consolidate.edits.base import applied
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.value import astuple, replace
from tests.support import objects as o
from tests.support import situations
from tests.support.edits import EDIT_CLASSES
from tests.support.quotas import quota
from tests.support.verdicts import TYPE, cluster

CPUS = "karpenter.k8s.aws/instance-cpu"


def snapshot_with(**pool_fields):
    collector = Collector()
    for each in cluster(situations.overlapping_pdbs(), quota({"pods": "1"}), o.managed_node("b", do_not_disrupt=True)):
        collector.add(each, "test")
    snapshot = collector.snapshot(now=2e9)
    return replace(snapshot, pools={"default": replace(snapshot.pools["default"], **pool_fields)})


SNAPSHOT = snapshot_with(
    requirements=(Expression(TYPE, "In", ("a", "b", "c"), 3), Expression(CPUS, "Gt", ("8",))),
    budgets=(Budget("0"), Budget("1")),
    limits={"cpu": 1000},
)
PDB, OTHER_PDB = (pdb.ref for pdb in SNAPSHOT.pdbs)
API = next(ref for ref in SNAPSHOT.workloads if ref.kind == "Deployment")
CONTAINER = SNAPSHOT.workloads[API].template.containers[0].name
EDITS = [
    controller.EnableFeatureGate("SpotToSpotConsolidation"),
    controller.EnableFeatureGate("NodeRepair"),
    controller.LowerVmOverhead(0.05, 0.04),
    controller.IgnorePreferences(),
    controller.RestartController(),
    nodes.ExcludeNode(Ref("Node", "", "a")),
    nodes.RemoveNodeDoNotDisrupt(Ref("Node", "", "b")),
    nodes.DeleteNodeClaim(SNAPSHOT.claims[0].name),
    pdbs.AllowUnhealthyEvictions(PDB),
    pdbs.SetMaxUnavailable(PDB, 2),
    pdbs.LowerMinAvailable(OTHER_PDB, 1),
    pdbs.NarrowPdb(PDB, Expression("app", "NotIn", ("db",)), OTHER_PDB),
    pdbs.DeletePdbs((OTHER_PDB,)),
    pools.SetConsolidateAfter("default", 300),
    pools.SetPolicy("default", "Balanced"),
    pools.RaiseWeight("default", 10),
    pools.RaiseLimits("default", (("cpu", 4000),)),
    pools.RaiseLimits("default", (("cpu", 2000), ("memory", 2**30))),
    pools.RaiseBudgets("default", (0,), 3),
    pools.RaiseBudgets("default", (0, 1), 2),
    requirements.AllowValues("default", TYPE, ("d",)),
    requirements.AllowValues("default", CPUS, ("4",)),
    requirements.LowerMinValues("default", TYPE, 2),
    workloads.AddReplica(API, 2, PDB),
    workloads.RemovePodDoNotDisrupt(API),
    requests.LowerRequest(API, CONTAINER, "cpu", 500, 400),
    requests.LowerRequest(API, CONTAINER, "memory", 2**30, 2**29),
    requests.LowerRequest(
        API, CONTAINER, "cpu", 500, 400, also=requests.LowerRequest(API, CONTAINER, "memory", 2**30, 2**29)
    ),
    quotas.RaiseQuota(Ref("ResourceQuota", "default", "team"), (("pods", 2),), API),
    workloads.RunElsewhere(API),
    workloads.DropPreferences(API),
]


def result_of(*edits):
    snapshot = applied(SNAPSHOT, *edits)
    # Pod shapes compare by identity, and the conditions of a NodeClaim are frozen once it is being deleted.
    pods = [replace(pod, shape=astuple(pod.shape)) for pod in snapshot.pods]
    claims = [replace(claim, conditions={}) if claim.deleted_at else claim for claim in snapshot.claims]
    templates = {ref: replace(each, template=astuple(each.template)) for ref, each in snapshot.workloads.items()}
    return replace(snapshot, pods=pods, claims=claims, workloads=templates)


def test_every_class_of_edit_has_an_example():
    assert {type(edit) for edit in EDITS} == set(EDIT_CLASSES)


def test_any_two_edits_give_the_same_cluster_in_either_order():
    for first, second in combinations(EDITS, 2):
        assert result_of(first, second) == result_of(second, first), (first, second)


def test_edits_of_one_pool_add_up():
    more = requirements.AllowValues("default", TYPE, ("e",))
    pool = applied(SNAPSHOT, *EDITS, more).pools["default"]
    assert pool.requirements == (Expression(TYPE, "In", ("a", "b", "c", "d", "e"), 2), Expression(CPUS, "Gt", ("3",)))
    assert pool.budgets == (Budget("3", ("Empty", "Underutilized")), Budget("2"), Budget("0", ("Drifted",)))
    assert pool.limits == {"cpu": 4000, "memory": 2**30}


@pytest.mark.parametrize(
    ("before", "value", "after", "words"),
    [
        (("In", ("8",)), "4", ("In", ("8", "4")), "allow 4"),
        (("NotIn", ("2", "4")), "4", ("NotIn", ("2",)), "allow 4"),
        (("NotIn", ("4",)), "4", ("Exists", ()), "allow 4"),
        (("Gt", ("8",)), "4", ("Gt", ("3",)), "Gt 3"),
        (("Gte", ("8",)), "4", ("Gte", ("4",)), "Gte 4"),
        (("Lt", ("8",)), "16", ("Lt", ("17",)), "Lt 17"),
        (("Lte", ("8",)), "16", ("Lte", ("16",)), "Lte 16"),
        (("DoesNotExist", ()), "4", ("Exists", ()), "Exists"),
    ],
)
def test_a_requirement_is_widened_just_enough(before, value, after, words):
    snapshot = snapshot_with(requirements=(Expression(CPUS, *before),))
    edit = requirements.AllowValues("default", CPUS, (value,))
    assert edit.apply(snapshot).pools["default"].requirements == (Expression(CPUS, *after),)
    assert edit.describe(snapshot).summary == f"in NodePool default, widen {CPUS} to {words}"


def test_a_setting_that_is_given_as_a_flag_is_edited_there():
    deployment = Ref("Deployment", "kube-system", "karpenter")
    settings = replace(SNAPSHOT.settings, deployment=deployment, set_by_flag=("PREFERENCE_POLICY",))
    wording = FixWriter(replace(SNAPSHOT, settings=settings), ["--context=a b"]).word(controller.IgnorePreferences())
    assert (wording.command, wording.patches) == ("", ())
    assert wording.summary.endswith("(--preference-policy=Ignore)")
    assert (wording.field, wording.target) == ("args --preference-policy", deployment)
