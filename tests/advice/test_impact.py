"""What stopping pods does to a workload, and the risk level that follows."""

import pytest

from kubectl_consolidate.advice.prevention import pdb_that_prevents, prevention_of
from kubectl_consolidate.advice.risk import RiskRater
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.usage import UsageHistory
from kubectl_consolidate.edits.controller import UpgradeKarpenter
from kubectl_consolidate.edits.pdbs import AddPdb, DeletePdbs
from kubectl_consolidate.edits.pools import SetPolicy
from kubectl_consolidate.edits.reconcile.status import pdbs_after
from kubectl_consolidate.edits.requests import LowerRequest
from kubectl_consolidate.edits.workloads import ProtectPods, RemovePodDoNotDisrupt
from kubectl_consolidate.playback.impact import Impact, Stoppage, WorkloadFacts, added_by_change, impact_of
from kubectl_consolidate.value import replace
from tests.support import objects as o

API = Ref("Deployment", "default", "api")
DB = Ref("StatefulSet", "default", "db")
ARCH, CAPACITY_TYPE = "kubernetes.io/arch", "karpenter.sh/capacity-type"


def cluster(*workloads, **pool):
    return o.snapshot(o.basics(**pool), [o.managed_node(name) for name in "abc"], workloads)


def api(nodes, **options):
    return o.deployment_with_pods("api", nodes, **options)


def db(nodes, unready=""):
    owner = o.statefulset("db", replicas=len(nodes))
    options = {"owner": owner, "labels": {"app": "db"}}
    return [owner, *(o.pod(f"db-{n}", node, ready=node not in unready, **options) for n, node in enumerate(nodes))]


def job():
    return [o.job("train"), o.pod("train-1", "a", owner=o.job("train"))]


def busy_replica():
    *parents, busy, idle = api("ab")
    return [parents, o.merged(busy, {"metadata": {"annotations": {o.DO_NOT_DISRUPT: "true"}}}), idle]


def one_at_a_time(name, pods):
    return o.pdb(name, allowed=1, pods=pods, max_unavailable=1)


def drain(snapshot, node="a", after=0, **options):
    pods = [pod for pod in snapshot.pods if pod.node_name == node]
    return Stoppage("consolidation", pods, snapshot.now + after, **options)


def impact(snapshot, *stoppages):
    return impact_of(stoppages or [drain(snapshot)], WorkloadFacts(snapshot, snapshot))


def effects(snapshot, *stoppages):
    return [each.effect for each in impact(snapshot, *stoppages)]


DRAINS = {
    "a replica elsewhere": (api("ab"), "rolls", 1),
    "a lone replica": (api("a"), "down", 1),
    "every replica on the node": (api("aa"), "down", 2),
    "paced by a PDB": ([api("aa"), one_at_a_time("api", 2)], "rolls", 2),
    "a PDB that allows all": ([api("aa"), o.pdb("api", allowed=2, pods=2, max_unavailable=2)], "down", 2),
    "a majority stays": (db("abc"), "rolls", 1),
    "a majority goes": (db("aab"), "down", 2),
    "half is no majority": (db("ab"), "down", 1),
    "a degraded quorum": (db("abc", unready="c"), "down", 1),
    "a running job": (job(), "work-lost", 1),
    "a bare pod": (o.pod("shell", "a"), "work-lost", 1),
    "a pod that marked itself busy": (busy_replica(), "work-lost", 1),
}


@pytest.mark.parametrize(("workload", "effect", "evictions"), DRAINS.values(), ids=DRAINS)
def test_the_effect_of_a_drain(workload, effect, evictions):
    assert [(each.effect, each.evictions) for each in impact(cluster(workload))] == [(effect, evictions)]


@pytest.mark.parametrize(("nodes", "loses_majority"), [("aab", True), ("aaa", False)])
def test_a_lost_majority_is_told_from_the_loss_of_every_replica(nodes, loses_majority):
    assert [each.loses_majority for each in impact(cluster(db(nodes)))] == [loses_majority]


@pytest.mark.parametrize(("seconds_apart", "worst"), [(10, "down"), (600, "rolls")])
def test_two_drains_add_up_until_the_first_pod_is_back(seconds_apart, worst):
    snapshot = cluster(api("ab"))
    assert effects(snapshot, drain(snapshot), drain(snapshot, "b", seconds_apart))[0] == worst


@pytest.mark.parametrize(
    ("labels", "worst"),
    [
        (None, "pending"),
        ({ARCH: "arm64"}, "new-architecture"),
        ({CAPACITY_TYPE: "spot"}, "now-spot"),
        ({ARCH: "amd64", CAPACITY_TYPE: "on-demand"}, "rolls"),
    ],
)
def test_the_effect_of_where_a_pod_lands(labels, worst):
    snapshot = cluster(api("ab"))
    assert effects(snapshot, drain(snapshot, landings=[(snapshot.pods[0], labels)]))[0] == worst


@pytest.mark.parametrize(
    ("nodes", "strategy", "effect"),
    [
        ("a", None, "rolls"),
        ("ab", {"type": "Recreate"}, "down"),
        ("a", {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}, "down"),
        ("ab", {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}, "rolls"),
    ],
)
def test_a_rollout_goes_at_the_pace_of_its_strategy(nodes, strategy, effect):
    snapshot = cluster(api(nodes, patch={"spec": {"strategy": strategy}}))
    assert effects(snapshot, Stoppage("rollout", snapshot.pods, snapshot.now)) == [effect]


def test_a_change_is_blamed_only_for_what_does_not_happen_without_it():
    down, expires = Impact(API, "down", 1, "consolidation", 0), Impact(API, "down", 1, "expiry", 0)
    assert added_by_change([[down]], [[down]]) == []
    assert added_by_change([[], [down]], [[], []]) == [down]
    assert added_by_change([[down]], [[expires]]) == [down]


LEVELS = {
    "nothing restarts": (api("ab"), {}, API, None, "none"),
    "it rolls": (api("ab"), {}, API, "rolls", "restarts"),
    "another architecture": (api("ab"), {}, API, "new-architecture", "availability"),
    "spot": (api("ab"), {}, API, "now-spot", "availability"),
    "down, stateless and unprotected": (api("a"), {}, API, "down", "availability"),
    "down despite a PDB": ([api("a"), o.pdb("api")], {}, API, "down", "outage"),
    "down in a pool that did not consolidate": (api("a"), {"policy": "WhenEmpty"}, API, "down", "outage"),
    "down with a volume": (api("a", claims=["data"]), {}, API, "down", "outage"),
    "down and stateful": (db("a"), {}, DB, "down", "outage"),
    "work lost": (api("a"), {}, API, "work-lost", "outage"),
    "pending": (api("ab"), {}, API, "pending", "outage"),
}


@pytest.mark.parametrize(("objects", "pool", "workload", "effect", "level"), LEVELS.values(), ids=LEVELS)
def test_the_risk_of_an_impact(objects, pool, workload, effect, level):
    found = [Impact(workload, effect, 1, "consolidation", 0)] if effect else []
    assert RiskRater(cluster(objects, **pool)).risk_of((), found).level.word == level


@pytest.mark.parametrize(
    "edit", [RemovePodDoNotDisrupt(API), SetPolicy("default", "WhenEmptyOrUnderutilized"), UpgradeKarpenter()], ids=repr
)
def test_a_lifted_protection_or_what_we_cannot_check_is_a_risk_without_any_impact(edit):
    assert RiskRater(cluster(api("ab"), policy="WhenEmpty")).risk_of((edit,), []).level.word == "availability"


@pytest.mark.parametrize(("workload", "level"), [(api("ab"), "availability"), ([api("ab"), db("c")], "outage")])
def test_a_fix_that_was_not_simulated_has_the_risk_of_the_most_fragile_workload_that_it_exposes(workload, level):
    risk = RiskRater(cluster(workload, policy="WhenEmpty")).risk_of((SetPolicy("default", "WhenEmptyOrUnderutilized"),))
    assert (risk.level.word, risk.simulated) == (level, False)


def test_a_deleted_pdb_paces_no_drain():
    snapshot = cluster(api("aa"), o.pdb("api", pods=2, min_available=2))
    risk = RiskRater(snapshot).risk_of((DeletePdbs((Ref("PodDisruptionBudget", "default", "api"),)),))
    assert [each.effect for each in risk.impact] == ["down"]


PREVENTIONS = {
    "replicas on one node": (api("aa"), AddPdb),
    "a majority on one node": (db("aab"), AddPdb),
    "a lone replica": (api("a"), None),
    "a pair, of which one is no majority": (db("aa"), None),
    "a degraded quorum": (db("abc", unready="c"), None),
    "a PDB is there already": ([api("aa"), o.pdb("all", {}, allowed=2, pods=2, max_unavailable=2)], None),
    "a job": (job(), ProtectPods),
}


@pytest.mark.parametrize(("workload", "edit_class"), PREVENTIONS.values(), ids=PREVENTIONS)
def test_what_prevents_a_harm(workload, edit_class):
    snapshot = cluster(workload)
    (harm,) = impact(snapshot)
    prevention = prevention_of(harm, snapshot)
    assert (prevention.edit and type(prevention.edit), bool(prevention.advice)) == (edit_class, edit_class is None)
    assert bool(pdb_that_prevents(harm, snapshot)) == (edit_class is AddPdb)
    if edit_class is AddPdb:
        edited = prevention.edit.apply(snapshot)
        assert effects(replace(edited, pdbs=pdbs_after(snapshot, edited, []))) == ["rolls"]


@pytest.mark.parametrize(
    ("effect", "hours_sooner", "is_blamed"), [("down", 72, True), ("down", 0.5, False), ("rolls", 72, False)]
)
def test_a_change_is_blamed_for_a_harm_that_it_brings_forward(effect, hours_sooner, is_blamed):
    now, later = (Impact(API, effect, 1, "consolidation", at) for at in (0, hours_sooner * 3600))
    assert added_by_change([[now]], [[later]]) == ([now] if is_blamed else [])


def test_the_loss_of_a_primary_is_not_the_loss_of_a_majority():
    owner, primary, standby = db("ab")
    role = {"role": "primary"}
    snapshot = cluster(owner, o.merged(primary, {"metadata": {"labels": role}}), standby, o.pdb("primary", role))
    assert [(each.effect, each.loses_majority) for each in impact(snapshot)] == [("down", False)]


@pytest.mark.parametrize(
    ("unreadable", "level"),
    [("Event", "none"), ("ResourceQuota", "availability"), ("VerticalPodAutoscaler", "availability")],
)
def test_a_cut_is_unchecked_if_what_could_refuse_or_undo_it_was_not_read(unreadable, level):
    snapshot = cluster(api("ab"))
    usage = replace(snapshot.usage, histories={(API, "app"): UsageHistory(API, "app", 14, {"cpu": 10})})
    rater = RiskRater(replace(snapshot, usage=usage, unreadable={unreadable: "list"}))
    assert rater.risk_of([LowerRequest(API, "app", "cpu", 100, 50)], []).level.word == level


def test_a_replica_on_a_dead_node_stands_in_for_no_other():
    assert effects(cluster(o.unmanaged_node("dead", ready=False), api(["a", "dead"]))) == ["down"]


@pytest.mark.parametrize(("workload", "level"), [(DB, "availability"), (API, "restarts")])
def test_a_majority_is_unchecked_if_stateful_sets_were_not_read(workload, level):
    rater = RiskRater(replace(cluster(), unreadable={"StatefulSet": "list"}))
    assert rater.risk_of([], [Impact(workload, "rolls", 1, "consolidation", 0)]).level.word == level


@pytest.mark.parametrize(("in_sixteen", "is_blamed"), [(2, False), (4, True)])
def test_a_change_is_blamed_for_a_rare_harm_that_it_makes_much_more_likely(in_sixteen, is_blamed):
    down = Impact(API, "down", 1, "consolidation", 0)
    with_it, without = ([[down]] * count + [[]] * (16 - count) for count in (in_sixteen, 1))
    assert added_by_change(with_it, without) == ([down] if is_blamed else [])
