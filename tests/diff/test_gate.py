"""`diff --what-if`: what is a new harm, what is a gain, and what is neither."""

import json

import pytest
import yaml

from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run
from tests.support.gate import API, CRITICAL, PDB, POOL, PROTECTED, api, found, pool_with, shop
from tests.support.random_clusters import random_cluster
from tests.support.situations import ask

ARM = o.requirement("kubernetes.io/arch", "In", "arm64")
AMD = {"kubernetes.io/arch": "amd64"}


HARMS = {
    "closed PDB": (o.pdb("api", max_unavailable=0), [("PDBBlocks", PDB, "a", "b")]),
    "PDB without a spare replica": (o.pdb("api", min_available=2), [("PDBBlocks", PDB, "a", "b")]),
    "PDB with no limit": (
        o.resource(
            "policy/v1", "PodDisruptionBudget", "new", "default", spec={"selector": {"matchLabels": {"a": "b"}}}
        ),
        [("PDBBlocks", "PodDisruptionBudget/default/new")],
    ),
    "closed PDB with no pod": (o.pdb("new", max_unavailable="0%"), [("PDBBlocks", "PodDisruptionBudget/default/new")]),
    "two PDBs": (
        [o.pdb("api"), o.pdb("more", {"app": "api"})],
        [("MultiplePDBs", PDB, "a", "b")],
    ),
    "timer off": (o.nodepool(consolidate_after="Never"), [("ConsolidationDisabled", POOL, "a", "b")]),
    "no budget": (o.nodepool(budgets=[{"nodes": "0"}]), [("BudgetExhausted", POOL, "a", "b")]),
    "grace period": (pool_with(spec={"terminationGracePeriod": "1h"}), [("Drifted", POOL, "a", "b")]),
    "template annotation": (pool_with(metadata={"annotations": {"a": "b"}}), [("Drifted", POOL, "a", "b")]),
    "kubelet": (o.ec2nodeclass(kubelet={"maxPods": 20}), [("Drifted", POOL, "a", "b")]),
    "pool without types": (o.nodepool("new", instance_types=["m6ii.large"]), [("NoInstanceTypes", "NodePool/new")]),
    "pool without its class": (o.nodepool("new", node_class="typo"), [("NoInstanceTypes", "NodePool/new")]),
    "pod too big": (o.deployment("big", cpu="900"), [("PodsUnschedulable", "Deployment/default/big")]),
    "rollout that sticks": (api(node_selector={"team": "none"}), [("PodsUnschedulable", API)]),
    "run too big": (o.cronjob("big", cpu="900"), [("PodsUnschedulable", "CronJob/default/big")]),
    "timer beyond the horizon": (o.nodepool(consolidate_after="9000h"), [("ConsolidateAfter", POOL, "a", "b")]),
    "protected pool": (o.nodepool("new", patch=PROTECTED), [("NodeDoNotDisrupt", "NodePool/new")]),
    "daemon that no eviction helps": (
        o.daemonset("agent", cpu="3", spec=CRITICAL),
        [("PodsUnschedulable", "DaemonSet/default/agent")],
    ),
    "daemon too big": (o.daemonset("agent", cpu="1"), [("PodsUnschedulable", "DaemonSet/default/agent")]),
}
HARMLESS = {
    "open PDB": o.pdb("api", max_unavailable=1),
    "more replicas": api(replicas=5),
    "weight and limits": o.nodepool(weight=10, limits={"cpu": "1000"}),
    "longer timer": o.nodepool(consolidate_after="1h"),
    "scheduled freeze": o.nodepool(budgets=[{"nodes": "0", "schedule": "0 9 * * *", "duration": "8h"}]),
    "run that needs a new node": o.cronjob("report", cpu="8"),
    "protected job": o.job("once", patch=PROTECTED),
    "pool with its class": [o.nodepool("new", node_class="new"), o.merged(o.ec2nodeclass("new"), {"status": None})],
    "autoscaled app": [o.deployment("web", replicas=None), o.hpa("web", min_replicas=2), o.pdb("web")],
}


@pytest.mark.parametrize("case", HARMS)
def test_a_new_harm_fails_the_gate_and_has_a_fix(diff, case):
    manifests, harms = HARMS[case]
    result = diff(shop(), manifests, "-o", "json")
    assert (result.status, found(result)) == (3, harms)
    assert result.json()["harms"][0]["fix"]["summary"]


@pytest.mark.parametrize("case", HARMLESS)
def test_a_harmless_change_passes(diff, case):
    result = diff(shop(), HARMLESS[case], "-o", "json")
    assert (result.status, found(result)) == (0, [])


def test_a_protected_template_pins_the_nodes_that_its_pods_land_on(diff):
    (harm,) = diff(shop(), api(patch=PROTECTED), "-o", "json").json()["harms"]
    assert (harm["code"], harm["objects"], len(harm["nodes"]), harm["pods"]) == ("PodDoNotDisrupt", [API], 2, 2)
    assert harm["fix"]["patch"]["kind"] == "Deployment"


def test_an_old_blocker_is_a_harm_only_if_it_spreads(diff):
    cluster = shop(o.pdb("api", max_unavailable=0, pods=2))
    assert diff(cluster, api(cpu="1100m")).status == 0
    assert diff(cluster, api(replicas=4)).status == 3


def test_a_stale_pdb_status_is_not_blamed_on_a_rollout(diff):
    assert diff(shop(o.pdb("api", min_available=2, allowed=1, pods=2)), api(cpu="1100m")).status == 0


def test_a_pool_that_never_consolidated_is_not_blamed_on_a_new_workload(diff):
    assert diff([o.basics(policy="WhenEmpty")], api()).status == 0


def test_a_deployments_terminating_pod_does_not_close_a_new_pdb_for_good(diff):
    cluster = o.flatten(shop())
    next(each for each in cluster if each["kind"] == "Pod")["metadata"]["deletionTimestamp"] = o.ago("2h")
    assert diff(cluster, o.pdb("api", max_unavailable=1)).status == 0


def test_drift_counts_what_is_replaced_evicted_and_held(diff):
    cluster = shop(o.deployment_with_pods("db", ["b"]), o.pdb("db"))
    (harm,) = diff(cluster, pool_with(spec={"expireAfter": "1000h"}), "-o", "json").json()["harms"]
    assert (harm["nodes"], harm["heldNodes"], harm["pods"]) == (["a", "b"], ["b"], 1)
    assert harm["price"] == pytest.approx(0.192)
    assert "Karpenter replaces 1 and evicts 1 pod. 1 is held by PDB default/db." in harm["message"]


def test_drift_that_leaves_pods_no_node_says_so(diff):
    result = diff(shop(node_selector=AMD), o.nodepool(requirements=[ARM]), "-o", "json")
    assert found(result) == [("Drifted", POOL, "a", "b"), ("PodsUnschedulable", API, "a", "b")]
    assert result.json()["harms"][0]["strandedNodes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("alias", "headline"), [("v20260101", "No new harm"), ("v20260201", "1 new harm"), ("latest", "MayDrift")]
)
def test_a_pinned_image_drifts_for_certain_only_to_another(diff, alias, headline):
    cluster = [each for each in o.flatten(shop()) if each["kind"] != "EC2NodeClass"]
    result = diff([cluster, o.ec2nodeclass(alias="al2023@v20260101")], o.ec2nodeclass(alias=f"al2023@{alias}"))
    assert headline in result.out


def test_lifting_a_blocker_is_a_gain(diff):
    result = diff(s.lone_replica(), o.pdb("api", max_unavailable=1), "-o", "json")
    assert (result.status, sorted(found(result, "gains"))) == (3, [("CostFalls",), ("PDBBlocks", PDB, "a")])
    assert found(result) == [("WorkloadDown", API)]


def test_allow_accepts_one_kind(diff):
    manifests = [HARMS["grace period"][0], HARMS["closed PDB with no pod"][0]]
    assert diff(shop(), manifests, "--allow=Drifted").status == 3
    result = diff(shop(), manifests, "--allow=drifted,PDBBlocks")
    assert (result.status, "No new harm, 2 allowed" in result.out) == (0, True)


@pytest.mark.parametrize(("limit", "status"), [("100", 3), ("$1000", 0)])
def test_cost_is_a_harm_only_above_the_limit(diff, limit, status):
    assert diff(shop(), api(replicas=8), "--max-cost", limit).status == status


def test_the_cost_limit_holds_without_trials_and_one_path_is_not_called_chance(diff):
    assert diff(shop(), api(replicas=8), "--max-cost=1", "--trials=0").status == 3
    assert "It takes 2 trials" in " ".join(diff(shop(), api(replicas=8), "--trials=0").out.split())


def test_a_taint_that_shuts_out_a_cron_job_is_a_harm(diff):
    result = diff([o.basics(), o.cronjob("report")], pool_with(spec={"taints": [o.taint("a")]}), "-ojson")
    assert found(result) == [("PodsUnschedulable", "CronJob/default/report")]


def test_a_preempted_pod_gets_another_node(diff):
    priority = o.resource("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000)
    agent = o.daemonset("agent", cpu="1", spec={"priorityClassName": "high"})
    report = diff(shop(), [priority, agent, api(cpu="1300m")], "-ojson").json()
    assert report["after"]["price"] > report["before"]["price"]


def test_either_side_of_a_pull_request_may_be_empty(diff, tmp_path):
    base = tmp_path / "base.yaml"
    base.write_text("---\n# Source: chart/templates/pdb.yaml\n")
    assert diff(shop(), o.pdb("api", max_unavailable=0), f"--what-if=delete={base}").status == 3
    assert diff(shop(), [], "--what-if=delete=deploy/api").status == 0
    assert diff(shop(), []).status == 1


def test_what_the_api_server_would_refuse_is_named(diff):
    assert "replicas cannot be negative" in diff(shop(), api(replicas=-1)).err


def test_a_replicas_that_is_left_out_keeps_its_live_value(diff):
    result = diff(shop(o.pdb("api", allowed=1, pods=2)), api(replicas=None))
    assert (result.status, "changes nothing" in result.err) == (0, True)


def test_a_new_overlay_changes_the_price(diff):
    overlay = o.node_overlay("dear", o.requirement(s.FAMILY, "In", "m6i"), priceAdjustment="+50%")
    report = diff(shop(), o.merged(overlay, {"status": None}), "--feature-gates=NodeOverlay=true", "-o", "json").json()
    assert report["after"]["price"] == pytest.approx(report["before"]["price"] * 1.5)
    assert "feature gate is off" in diff(shop(), overlay).err


@pytest.mark.slow
def test_a_page_leaves_out_the_flags_that_would_mend_a_change(diff, tmp_path):
    chart = tmp_path / "chart"
    chart.mkdir()
    (chart / "Chart.yaml").write_text("name: shop")
    pdb = o.pdb("api", namespace=None, max_unavailable=0)
    result = diff(shop(namespace="shop"), pdb, f"--what-if=manifest={chart}", command=("plan", "-ohtml"))
    assert "has no namespace" in result.out and "Helm chart" in result.out
    for hint in ("Add -n shop", "--what-if manifest=-"):
        assert (hint in result.err, hint in result.out) == (True, False)


@pytest.mark.parametrize("command", [("diff",), ("why", "--all"), ("plan",)])
def test_the_namespace_flag_supplies_the_namespace(diff, command):
    cluster, pdb = shop(namespace="shop"), o.pdb("api", namespace=None, max_unavailable=0)
    result = diff(cluster, pdb, command=command)
    assert "Add -n shop" in " ".join((result.out + result.err).split())
    assert "PDB shop/api" in diff(cluster, pdb, "-n", "shop", command=command).out.replace("PodDisruptionBudget", "PDB")


def test_an_unknown_field_is_named(diff):
    typo = api(spec={"nodeselector": {"a": "b"}, "dnsPolicy": "Default"})
    message = json.loads(diff(shop(), typo, "-o", "json").out)["notChecked"][0]["message"]
    assert "unknown field spec.template.spec.nodeselector. It is ignored here. Did you mean nodeSelector?" in message


def test_a_patch_is_not_taken_for_a_whole_object(diff):
    result = diff(shop(), o.resource("apps/v1", "Deployment", "api", spec={"replicas": 3}))
    assert (result.status, "give the whole object" in result.err) == (1, True)


def test_each_way_to_delete(diff, tmp_path):
    base = tmp_path / "base.yaml"
    base.write_text(yaml.safe_dump(o.pdb("api")))
    results = [
        *(ask(s.lone_replica(), "diff", f"--what-if=delete={each}", "-ojson") for each in ("pdb/api", base)),
        diff(s.lone_replica(), {**o.pdb("api"), "$patch": "delete"}, "-ojson"),
    ]
    assert all(("PDBBlocks", PDB, "a") in found(result, "gains") for result in results)
    assert found(diff(s.lone_replica(), o.pdb("api"), f"--what-if=delete={base}", "-ojson"), "gains") == []
    assert "Nothing to delete" in ask(shop(), "diff", "--what-if=delete=deploy/shop/api").out


def test_deleting_a_pool_drains_its_nodes():
    result = ask(shop(o.nodepool("other")), "diff", "--what-if=delete=nodepool/default", "-o", "json")
    assert (found(result), found(result, "gains")[1:]) == ([("NodePoolDeleted", POOL, "a", "b")], [])


def test_manifests_come_from_nested_folders_and_standard_input(tmp_path):
    dump, folder = tmp_path / "dump.json", tmp_path / "chart" / "templates"
    dump.write_text(json.dumps(o.as_list(shop())))
    folder.mkdir(parents=True)
    text = f"---\n# Source: chart/templates/empty.yaml\n---\n{yaml.safe_dump(o.pdb('api', max_unavailable=0))}"
    (folder.parent / "hook.yaml").write_text(yaml.safe_dump(o.pod("hook", None)))
    (folder / "pdb.yaml").write_text(text)
    for source in (folder.parent, "-"):
        assert run("diff", "--exit-code", "-f", dump, f"--what-if=manifest={source}", stdin=text).status == 3
    assert run("diff", "-f", "-", "--what-if=manifest=-").status == 2


@pytest.mark.parametrize(("flags", "start"), [((), "1 new harm"), (("--redact",), "Not checked")])
def test_a_snapshot_serves_and_redaction_is_owned_up_to(tmp_path, flags, start):
    saved = tmp_path / "cluster.json"
    assert ask(shop(), "snapshot", saved, *flags).status == 0
    result = run("diff", "-f", saved, "--what-if=manifest=-", stdin=json.dumps(api(patch=PROTECTED)))
    assert result.out.splitlines()[1].startswith(start)
    closed = json.dumps(o.pdb("api", max_unavailable=0))
    assert run("diff", "--exit-code", "-f", saved, "--what-if=manifest=-", stdin=closed).status == 3


def test_the_comment_is_short_has_its_marker_and_keeps_text_as_text(diff):
    names = ["<img src=x>|`a`*@team*[x](http://y)\n# b", *(f"app-{n}" for n in range(30))]
    out = diff(shop(), [o.pdb(name, max_unavailable=0) for name in names], "-o", "markdown").out
    assert out.startswith("<!-- kubectl-consolidate diff -->\n") and len(out.splitlines()) < 30
    assert r"&lt;img src=x&gt;\|\`a\`\*@&#8203;team\*\[x\](http:&#8203;//y) # b" in out


def test_the_screen_fits_a_terminal(diff):
    lines = diff(shop(), [o.pdb(f"app-{n}", max_unavailable=0) for n in range(30)]).out.splitlines()[2:]
    assert len(lines) <= 22 and max(map(len, lines)) <= 80


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow_but_one_in(5)
def test_a_cluster_is_no_different_from_itself_or_with_its_own_objects_applied(tmp_path, diff, seed):
    cluster = random_cluster(seed)
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps(o.as_list(cluster)))
    again = diff(cluster, cluster, "--max-cost=0", "--allow=KindNotSimulated,InputIncomplete", "-o", "json").json()
    itself = run("diff", dump, dump, "--max-cost=0", "--trials=2", "-o", "json").json()
    assert again["harms"] == again["gains"] == itself["harms"] == itself["gains"] == []
    assert {each["status"] for each in again["objects"]}.isdisjoint({"applied", "deleted"})
    assert itself["costChange"] == {"workloads": 0, "prices": 0, "packing": 0, "byWorkload": []}
    assert {fix["status"] for fix in itself["oldFixes"]} <= {"open"}


def test_a_new_job_adds_nothing_to_the_settled_cost(diff):
    assert found(diff(shop(), o.job("migrate", cpu="12"), "--max-cost=1", "-ojson")) == []
    lasting = diff(shop(), o.deployment("migrate", cpu="12"), "--max-cost=1", "-ojson")
    assert found(lasting) == [("CostRises",)]


def test_a_blocker_that_now_holds_a_drain_is_no_gain():
    cluster = shop(o.pdb("api", max_unavailable=0))
    assert found(ask(cluster, "diff", "--trials=2", "--what-if=delete=nodepool/default", "-ojson"), "gains") == []


def test_stranded_pods_are_told_what_their_own_pool_refuses(diff):
    cluster = shop(o.nodepool("other"), node_selector={"karpenter.sh/nodepool": "default"})
    result = diff(cluster, pool_with(spec={"taints": [o.taint("team", "x")]}), "-owide")
    assert "NodePool default refuses: taint team=x:NoSchedule" in result.out


def test_a_new_cron_job_that_keeps_a_timer_from_running_out_is_a_harm(diff):
    cluster = [o.basics(consolidate_after="30m"), o.managed_node("a"), o.deployment_with_pods("api", ["a"])]
    assert found(diff(cluster, o.cronjob("report", "*/5 * * * *"), "-ojson")) == [("ConsolidateAfter", POOL, "a")]
