"""A blocked node's `ifUnblocked` is what the same cluster gives once its objects are really edited."""

import pytest

from tests.support import objects as o
from tests.support.objects import ago
from tests.support.verdicts import draining, items, p, spare, static_pool, web, why

NODE = o.managed_node("a", "m6i.4xlarge")
POD = web("p", "a", cpu="3")
NEVER_EVICTS = o.pdb("web", max_unavailable=0)
TIMED = o.nodepool(consolidate_after="10m")

# What blocks the node, and the same objects edited.
EDITS = {
    "node annotation": ([o.managed_node("a", "m6i.4xlarge", do_not_disrupt=True)], []),
    "pod annotation": ([web("p", "a", cpu="3", do_not_disrupt=True)], []),
    "PDB": ([o.pdb("web")], []),
    "PDB that keeps its pods out of the simulation": ([NEVER_EVICTS], []),
    "two PDBs": ([o.pdb("web", allowed=1), o.pdb("all", {}, allowed=1)], []),
    "PDB that also holds a draining pod": (
        [NEVER_EVICTS, draining(), web("q", "d", cpu="3")],
        [draining(), web("q", "d", cpu="3")],
    ),
    "nomination": ([o.event("Pod/default/x", "Nominated", "Pod should schedule on: node/a")], []),
    "static pool": ([static_pool()], []),
    "Never": ([o.nodepool(consolidate_after="Never"), o.managed_node("a", "m6i.4xlarge", consolidatable=False)], []),
    "WhenEmpty": ([o.nodepool(policy="WhenEmpty")], []),
    "timer": ([TIMED, o.managed_node("a", "m6i.4xlarge", consolidatable=False, last_pod_event=ago("1m"))], [TIMED]),
    "budget": ([o.nodepool(budgets=[{"nodes": "0"}])], []),
    "many at once": (
        [
            o.managed_node("a", "m6i.4xlarge", do_not_disrupt=True, consolidatable=False),
            web("p", "a", cpu="3", do_not_disrupt=True),
            NEVER_EVICTS,
            o.nodepool(policy="WhenEmpty", budgets=[{"nodes": "0"}]),
        ],
        [],
    ),
}
SURROUNDINGS = {"replace": [], "delete": [spare("b", "m6i.2xlarge")], "keep": [p(name="big", cpu="9")]}


@pytest.mark.parametrize("verdict", SURROUNDINGS)
@pytest.mark.parametrize("edit", EDITS)
def test_lifting_the_blockers_equals_editing_the_objects(edit, verdict):
    blocked, edited = (why(NODE, POD, SURROUNDINGS[verdict], objects) for objects in EDITS[edit])
    assert (blocked["verdict"], edited["verdict"]) == ("blocked", verdict)
    for field in ("verdict", "reason", "savings", "placements", "replacement", "nearMisses"):
        assert blocked["ifUnblocked"].get(field) == edited.get(field)


def test_lifting_one_nodes_blockers_leaves_the_next_node_alone():
    others = [
        o.managed_node("z", "m6i.4xlarge", taints=[o.taint("t")]),
        p(name="z", node="z"),
        draining(),
        web("q", "d", cpu="99"),
    ]
    both = items(o.managed_node("a", taints=[o.taint("t")]), POD, NEVER_EVICTS, others)
    assert (both["a"]["ifUnblocked"]["reason"], both["z"]["reason"]) == ("PodsUnschedulable", "CheaperReplacement")
