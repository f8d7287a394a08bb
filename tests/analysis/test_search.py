"""The search for changes: what it chooses, what it leaves to owners, and what it admits to not having tested."""

import json
import random
import sys
from collections import Counter

import pytest

from benchmarks.held_back import held_back
from benchmarks.promises import PRICES, claimed_and_real, scenario_of
from kubectl_consolidate.advice.picks import SearchLimits, SearchRequest
from kubectl_consolidate.advice.playbacks import Playbacks
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.search import Search
from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.playback.trials import TrialOutcome, is_like_for_like
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support import situations as s
from tests.support.catalogs import pricing_of
from tests.support.kubectl import carried_out
from tests.support.situations import ask, said


def plan(objects, *args):
    return ask(objects, "plan", *args, "-o", "json").json()


def search(objects, max_risk=RiskLevel.OUTAGE, **limits):
    snapshot = o.snapshot(objects)
    request = PlanRequest(trials=4, search=SearchRequest(max_risk, limits=SearchLimits(**limits)))
    return analyze_plan(Scenario(snapshot, pricing_of(snapshot, s.few_prices())), request).report.search


def narrow_pool(*workloads, namespace="default"):
    """One m6i.2xlarge in a NodePool that allows nothing smaller, under a service that a PDB keeps up."""
    pdb = o.pdb("web", namespace=namespace, pods=2, allowed=1)
    web = o.deployment_with_pods("web", "aa", namespace=namespace, cpu="1")
    return [o.basics(instance_types=["m6i.2xlarge"]), o.managed_node("a", "m6i.2xlarge"), web, pdb, workloads]


def database(name, nodes, ready=None):
    owner = o.statefulset(name, replicas=len(nodes))
    pods = [
        o.pod(f"{name}-{number}", node, owner=owner, labels={"app": name}, ready=ready is None or number < ready)
        for number, node in enumerate(nodes)
    ]
    return [owner, pods]


def running_job(name, node):
    owner = o.job(name)
    return [owner, o.pod(f"{name}-x", node, owner=owner, created=o.ago("20h"))]


def test_a_change_whose_workloads_only_roll_is_safe_and_has_its_evictions():
    (entry,) = plan(narrow_pool())["sequence"]
    assert entry["fix"]["riskLevel"] == "restarts"
    assert entry["fix"]["impact"] == [{"workload": "Deployment/default/web", "effect": "rolls", "evictions": 2}]
    assert entry["evictions"] == {"low": 2, "median": 2, "high": 2}
    assert plan(narrow_pool(), "--max-risk", "none")["sequence"] == []


@pytest.mark.parametrize(
    ("fragile", "workload", "effect"),
    [
        (database("db", "a"), "StatefulSet/default/db", "down"),
        (running_job("train", "a"), "Job/default/train", "work-lost"),
        (o.pod("debug", "a"), "Pod/default/debug", "work-lost"),
    ],
)
def test_the_same_change_over_a_fragile_workload_is_its_owners_decision(fragile, workload, effect):
    report = plan(narrow_pool(fragile))
    fix = report["decisions"][0]["fix"]
    assert (report["sequence"], fix["riskLevel"]) == ([], "outage")
    assert fix["impact"][0] == {"workload": workload, "effect": effect, "evictions": 1}
    for form in ((), ("-o", "wide"), ("-o", "patches"), ("-o", "html"), ("--by-namespace",)):
        assert workload.partition("/")[2] in said(narrow_pool(fragile), "plan", *form)


def test_a_pdb_that_would_make_a_change_safe_is_offered_and_does():
    objects = narrow_pool(o.deployment_with_pods("orders", "aa"))
    (pdb,) = plan(objects)["decisions"][0]["safeWith"]
    assert "--max-unavailable=1" in pdb["command"]
    assert "given a PDB" in said(objects, "plan")
    assert plan([objects, o.pdb("orders", pods=2, allowed=1, max_unavailable=1)])["sequence"]


@pytest.mark.parametrize("name", ["namespace/shop", "ns/shop", "nodepool/default", "deploy/shop/web"])
def test_exclude_leaves_out_what_edits_or_evicts_it(name):
    report = plan(narrow_pool(namespace="shop"), "--exclude", name)
    assert (report["sequence"], report["decisions"], report["fixes"]) == ([], [], [])
    assert report["fixSearch"]["excluded"] > 0


def test_exclude_keeps_the_changes_that_do_not_touch_it():
    elsewhere = [o.unmanaged_node("u", taints=[o.taint("other")]), o.pod("idle", "u", namespace="other")]
    assert plan([narrow_pool(), elsewhere], "--exclude", "namespace/other")["sequence"]


@pytest.mark.parametrize(("name", "status"), [("shop", 2), ("deploy/web", 2), ("ns/shpo", 1), ("deploy/shop/wbe", 1)])
def test_an_exclude_that_names_nothing_is_an_error(name, status):
    assert ask(narrow_pool(namespace="shop"), "plan", "--exclude", name).status == status


def test_each_candidate_is_counted_once():
    counts = plan(s.preferred_anti_affinity())["fixSearch"]
    assert counts["chosen"] + counts["noGain"] + counts["notTested"] == counts["candidates"] > 1


def test_what_the_work_does_not_reach_is_not_tested_rather_than_no_gain():
    found = search(s.preferred_anti_affinity(), work=4, work_per_node=0)
    whole = search(s.preferred_anti_affinity())
    assert found.count("not-tested") > whole.count("not-tested") == 0
    assert all(whole.statuses[changes] == "no-gain" for changes, each in found.statuses.items() if each == "no-gain")


def test_a_change_is_not_tested_if_a_kind_that_decides_its_verdicts_was_not_read():
    snapshot = replace(o.snapshot(s.oversized(policy="WhenEmpty")), unreadable={"PodDisruptionBudget": "list"})
    found = analyze_plan(Scenario(snapshot, pricing_of(snapshot, s.few_prices())), PlanRequest()).report.search
    assert set(found.statuses.values()) == {"not-tested"}


def test_a_decision_of_two_changes_says_whose_replicas_are_at_risk():
    held = [[o.deployment_with_pods(name, "aa"), o.pdb(name, pods=2, max_unavailable=0)] for name in ("cart", "shop")]
    objects = [o.basics(instance_types=s.M6I), o.managed_node("a", "m6i.2xlarge"), held]
    assert "of cart's" in said(objects, "plan", "--trials", "0")


@pytest.mark.slow
def test_a_harm_that_the_one_path_misses_is_found_without_trials():
    objects = [o.karpenter(), o.ec2nodeclass(), o.deployment_with_pods("two", ["p1", "q1"])]
    for pool, types in {"p": ["m6i.2xlarge"], "q": ["m6i.xlarge", "m6i.2xlarge"]}.items():
        objects.append(o.nodepool(pool, instance_types=types, budgets=[{"nodes": "1"}]))
    for node, cpu in {"p0": "1", "p1": "3", "p2": "3", "q0": "2", "q1": "2"}.items():
        expiry = "96h" if node in ("p0", "p1") else "Never"
        objects.append(o.managed_node(node, "m6i.2xlarge", pool=node[0], expire_after=expiry))
        objects += [o.deployment_with_pods(f"w{node}", [node, node], cpu=cpu)]
        objects += [o.pdb(f"w{node}", pods=2, allowed=1, max_unavailable=1)]

    def sequence(**limits):
        snapshot, search = o.snapshot(objects), SearchRequest(limits=SearchLimits(**limits))
        scenario = Scenario(snapshot, pricing_of(snapshot, s.few_prices()))
        return analyze_plan(scenario, PlanRequest(trials=0, search=search)).report.search.sequence

    assert len(sequence()) < len(sequence(replays_for_harm=0))


@pytest.mark.parametrize("limits", [{"least_saving": 500}, {"eviction_cost": 250}])
def test_a_change_must_pay_for_its_evictions_and_be_more_than_trivia(limits):
    assert search(narrow_pool()).sequence
    found = search(narrow_pool(), **limits)
    assert (found.sequence, found.decisions, found.count("not-tested")) == ([], [], 0)


def test_plan_warns_of_what_karpenter_takes_down_by_itself():
    objects = [s.oversized(), database("db", "a")]
    assert {"workload": "StatefulSet/default/db", "effect": "down", "evictions": 1} in plan(objects)["impact"]
    assert "StatefulSet default/db goes down, by consolidation. To prevent it" in said(objects, "plan", "-o", "wide")


def planted_cluster(seed):
    """Services under PDBs on NodePools that hold them back, and among them pods that no eviction may touch."""
    rng = random.Random(seed)
    objects, nodes = [o.karpenter(), o.ec2nodeclass()], {}
    for pool in ("p0", "p1", "p2"):
        held_by = rng.choice([{}, {}, {}, {"policy": "WhenEmpty"}, {"budgets": [{"nodes": "0"}]}])
        own = {"taints": [o.taint(pool)]} if rng.random() < 0.7 else {}
        objects.append(o.nodepool(pool, instance_types=["m6i.2xlarge"], **own, **held_by))
        nodes[pool] = [f"{pool}-{number}" for number in range(rng.randint(1, 3))]
        objects += [o.managed_node(name, "m6i.2xlarge", pool=pool, **own) for name in nodes[pool]]
        placed = {
            "node_selector": {"karpenter.sh/nodepool": pool},
            "tolerations": [{"key": pool, "operator": "Exists"}],
        }
        replicas = nodes[pool] * 2
        objects += [o.deployment_with_pods(pool, replicas, cpu=rng.choice(["1", "2500m"]), **placed)]
        objects += [o.pdb(pool, pods=len(replicas), allowed=1, max_unavailable=1)]
    hosts = [name for pool in rng.sample(sorted(nodes), 2) for name in nodes[pool]]
    quorum = [
        database("fragile-quorum", rng.choices(hosts, k=3), ready=2),
        o.pdb("fragile-quorum", pods=2, min_available=2),
    ]
    fragile = [
        database("fragile-db", [rng.choice(hosts)]),
        running_job("fragile-job", rng.choice(hosts)),
        o.pod("fragile-bare", rng.choice(hosts)),
        quorum[: rng.randint(1, 2)],
    ]
    return o.flatten(objects, rng.sample(fragile, rng.randint(1, 3)))


def fragile_pods_evicted(report):
    steps = report.get("afterWaiting", report)["steps"]
    pods = (each["pod"] for step in steps for each in step["placements"])
    # The quorum's third member is the one that is already down.
    return Counter(pod for pod in pods if "/fragile-" in pod and not pod.endswith("quorum-2"))


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 80), marks=pytest.mark.slow)], ids=str)
def test_no_default_sequence_gets_a_fragile_pod_evicted(seeds):
    advised = refused = 0
    for seed in seeds:
        objects = planted_cluster(seed)
        report = plan(objects, "--trials", "4")
        refused += any(each["fix"]["riskLevel"] == "outage" for each in report["decisions"])
        if commands := " && ".join(entry["fix"]["command"] for entry in report["sequence"]):
            advised += 1
            after = plan(carried_out(objects, commands), "--max-steps", "99")
            assert not fragile_pods_evicted(after) - fragile_pods_evicted(report), seed
    assert min(advised, refused) >= len(seeds) // 4


@pytest.mark.slow
def test_on_a_large_cluster_unseen_seeds_save_most_of_what_the_sequence_claims():
    changes, claimed, real = claimed_and_real(scenario_of(list(held_back(42, seed=20)), PRICES, o.NOW), seeds=6)
    assert changes > 1
    assert real >= 0.8 * claimed > 0


def test_on_a_terminal_the_headline_comes_before_the_search_and_only_once(monkeypatch):
    run_search, seen = Search.run, []

    def noting_the_output(self):
        seen.append(sys.stdout.buffer.getvalue().decode())
        return run_search(self)

    monkeypatch.setattr(Search, "run", noting_the_output)
    piped = ask(narrow_pool(), "plan").out
    monkeypatch.setattr("kubectl_consolidate.cli.plan._is_terminal", lambda: True)
    assert ask(narrow_pool(), "plan").out == piped
    assert seen == ["", piped.splitlines(keepends=True)[0]]


def test_why_counts_the_harm_of_draining_the_few_nodes_that_a_fix_frees_together():
    nodes = [o.managed_node(name, "m6i.2xlarge") for name in "ab"]
    objects = [o.basics(instance_types=s.M6I, policy="WhenEmpty"), nodes, o.deployment_with_pods("api", "ab")]

    def effects(*more):
        (item,) = ask([objects, more], "why", "a", "-o", "json").json()["items"]
        return [each["effect"] for each in item["findings"][0]["fix"]["impact"]]

    assert effects() == ["down"]
    assert effects(o.pdb("api", pods=2, allowed=1)) == ["rolls"]


def test_a_decision_names_the_most_fragile_of_its_workloads_on_the_first_screen():
    objects = narrow_pool(database("zdb", "a"), o.deployment_with_pods("api", "a"))
    assert "default/zdb and 1 more" in said(objects, "plan")


@pytest.mark.parametrize(
    ("pending", "unpriced", "is_alike"), [(1, 1, True), (0, 1, True), (2, 1, False), (1, 2, False), (1, 0, False)]
)
def test_costs_compare_only_with_no_more_pods_pending_and_as_many_nodes_unpriced(pending, unpriced, is_alike):
    before = TrialOutcome(Money(), evictions=0, unpriced=1, pending=1, removed=(), undone=(), by_chance=False)
    assert is_like_for_like([(before, replace(before, pending=pending, unpriced=unpriced))]) == is_alike


def test_plan_seeks_no_change_for_a_list_of_names(monkeypatch):
    glances = []
    monkeypatch.setattr(Playbacks, "glance", lambda _self, batch: glances.append(batch))
    assert (ask(narrow_pool(), "plan", "-o", "name").status, glances) == (0, [])


@pytest.mark.parametrize("command", ["plan", "tune"])
def test_the_harm_of_a_what_ifs_rollout_excuses_no_change(command, tmp_path, monkeypatch):
    recreate = {"spec": {"strategy": {"type": "Recreate"}}}
    manifest, excuses, run_search = tmp_path / "api.json", [], Search.run
    manifest.write_text(json.dumps(o.deployment("api", patch=recreate, cpu="200m")))

    def noting_the_baseline(self):
        excuses.append([impact for each in self._playbacks.baseline for impact in each.outcome.impact])
        return run_search(self)

    monkeypatch.setattr(Search, "run", noting_the_baseline)
    objects = narrow_pool(o.deployment_with_pods("api", "a", patch=recreate))
    assert ask(objects, command, f"--what-if=manifest={manifest}").status == 0
    assert excuses == [[]]
