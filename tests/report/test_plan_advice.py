"""`plan` leads with the safer advice, names the true cause, and keeps to one screen."""

import html

import pytest

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.report.calming import is_a_saving
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan import screen
from tests.support import objects as o
from tests.support import situations as s
from tests.support.catalogs import pricing_of
from tests.support.situations import ask, said


def owned_by_an_operator():
    owner = {"apiVersion": "kibana.k8s.elastic.co/v1", "kind": "Kibana", "name": "k", "uid": "k", "controller": True}
    return s.lone_replica(patch={"metadata": {"ownerReferences": [owner]}})


def test_a_safe_fix_by_hand_leads_an_outage_that_saves_the_same():
    decisions = ask(owned_by_an_operator(), "plan", "-o", "json").json()["decisions"]
    found = [
        (each["fix"]["changes"][0]["kind"], each["fix"]["riskLevel"], "command" in each["fix"]) for each in decisions
    ]
    assert found == [("scale", "availability", False), ("pdb-max-unavailable", "outage", True)]


@pytest.mark.parametrize(
    ("pdb", "cause", "advice"),
    [
        ({}, "has 1 replica, so it never will", "loosen the PDB, or add a spare replica"),
        ({"max_unavailable": 0}, "maxUnavailable is 0", "loosen the PDB; more replicas would not help"),
        ({"max_unavailable": 1}, "Its status has disruptionsAllowed: 0", "look for the reason in the PDB's conditions"),
        ({"min_available": None}, "sets neither minAvailable nor maxUnavailable", "set minAvailable or maxUnavailable"),
    ],
)
def test_the_advice_on_a_pdb_fits_its_cause(pdb, cause, advice):
    text = html.unescape(said([s.oversized(), o.pdb("api", **pdb)], "plan", "-o", "html"))
    assert cause in text
    assert f"To fix: {advice}" in text


def with_a_pending_pod(*objects):
    """It needs a large node of another NodePool."""
    taints = [o.taint("batch")]
    pod = o.pod("big", cpu="20", node_selector={"karpenter.sh/nodepool": "batch"}, tolerations=[{"operator": "Exists"}])
    return [*objects, o.nodepool("batch", taints=taints, instance_types=["m6i.8xlarge"]), pod]


def test_a_rise_is_put_down_to_pending_pods_and_not_to_the_steps():
    text = said(with_a_pending_pod(s.oversized()), "plan", "--trials", "0")
    assert text.startswith("Left alone, Karpenter adds $631/month for pending and draining pods.")
    assert "Pending and draining pods add 1 node at $1,121/month." in text


def test_the_tersest_screen_still_says_what_pending_pods_add(monkeypatch):
    monkeypatch.setattr(screen, "HEIGHT", 0)
    text = said(with_a_pending_pod(s.lone_replica()), "plan", "--trials", "0")
    assert text.startswith("Karpenter will remove no node")
    assert "Pending and draining pods add 1 node at $1,121/month." in text


def test_what_remains_gives_way_only_to_advice(monkeypatch):
    monkeypatch.setattr(screen, "HEIGHT", 0)
    beside_advice = ask(s.lone_replica(), "plan").out
    assert "What remains" not in beside_advice
    assert "Next: -o wide" in beside_advice
    assert "What remains" in ask(s.lone_replica(), "plan", "--exclude", "ns/default").out


def test_less_than_a_cent_is_no_saving():
    snapshot = o.snapshot(s.oversized())
    context = Context.of(snapshot, pricing_of(snapshot).source)
    assert not is_a_saving(Money.of(1e-12), context)
    assert is_a_saving(Money.of(0.001), context)


def test_a_what_if_is_not_said_to_save_nothing_without_prices():
    text = said([o.basics(), o.managed_node("a", "m9zz.xlarge"), o.pod("p", "a")], "plan", "--what-if", "ignore=pdbs")
    assert "Without the what-if it ends at 1 node and unknown cost." in text
