"""`tune` prices each option, says what to check, and prints only what is within the risk."""

import json

import pytest
import yaml

from tests.report.test_schema import check
from tests.support import objects as o
from tests.support.cli import run
from tests.support.kubectl import carried_out
from tests.support.promises import ask_with_all_prices as ask
from tests.support.usage import pod_metrics, vpa

pytestmark = pytest.mark.slow

FAMILY, SIZE = "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-size"
AMD64 = o.requirement("kubernetes.io/arch", "In", "amd64")
M5 = [o.requirement(FAMILY, "In", "m5"), o.requirement(SIZE, "In", "xlarge")]
WITH_CHECKS = ("--max-risk", "availability")


def full_nodes(*more, requirements=(AMD64, *M5), **pool):
    """Three m5.xlarge nodes that one Deployment fills."""
    return [
        o.basics(requirements=requirements, **pool),
        [o.managed_node(name, "m5.xlarge") for name in "abc"],
        o.deployment_with_pods("web", "abc", cpu="3", memory="2Gi"),
        o.pdb("web", pods=3, allowed=1, max_unavailable=1),
        *more,
    ]


def tune(objects, *words):
    report = ask(objects, "tune", "--trials", "4", *words, "-o", "json").json()
    check(report)
    return report


def items(report, option):
    return [item for item in report["items"] if item["option"] == option]


def settled_price(objects, *words):
    return ask(objects, "plan", "--trials", "6", *words, "-o", "json").json()["range"]["finalPrice"]["median"]


def manifests(objects, *words):
    result = ask(objects, "tune", "--trials", "4", *words)
    assert result.status == 0, result.err
    return result.out


def allowed(pool):
    return {each["key"]: each.get("values") for each in pool["spec"]["template"]["spec"]["requirements"]}


def test_spot_and_arm64_are_priced_but_left_to_be_checked():
    report = tune(full_nodes())
    (spot,), (arm64,), (families,) = (items(report, each) for each in ("spot", "arm64", "families"))
    for item, effect in ((spot, "now-spot"), (arm64, "new-architecture")):
        assert (item["status"], item["fix"]["riskLevel"]) == ("saves", "availability")
        assert effect in {each["effect"] for each in item["fix"]["impact"]}
        assert item["newcomers"] == [{"workload": "Deployment/default/web"}]
        assert item["checkFirst"]
    assert (families["status"], "checkFirst" in families) == ("saves", False)
    assert report["together"]["savings"] == families["savings"]
    assert [each["status"] for each in items(report, "sizes")] == ["no-gain", "no-gain"]


def test_each_command_saves_its_figure():
    objects = full_nodes()
    before = settled_price(objects)
    saving = [item for item in tune(objects)["items"] if item["status"] == "saves"]
    assert len(saving) >= 3
    for item in saving:
        after = settled_price(carried_out(objects, item["fix"]["command"]))
        assert before - after >= 0.8 * item["savings"]["median"], item["title"]


@pytest.mark.parametrize(("risk", "capacity_types"), [((), ["on-demand"]), (WITH_CHECKS, ["on-demand", "spot"])])
def test_the_manifest_holds_what_is_within_the_risk_and_gives_its_figure(tmp_path, risk, capacity_types):
    objects, path = full_nodes(), tmp_path / "pools.yaml"
    path.write_text(manifests(objects, *risk, "-o", "manifest"))
    (pool,) = yaml.safe_load_all(path.read_text())
    assert allowed(pool)["karpenter.sh/capacity-type"] == capacity_types
    promised = tune(objects, *risk)["manifest"]["savings"]["median"]
    assert settled_price(objects) - settled_price(objects, "--what-if", f"manifest={path}") >= 0.8 * promised > 0


def test_other_families_admit_no_other_architecture():
    requirements = [o.requirement("karpenter.k8s.aws/instance-category", "In", "m"), M5[1]]
    requirements.append(o.requirement("karpenter.k8s.aws/instance-generation", "In", "5"))
    report = tune(full_nodes(requirements=requirements))
    for item in report["items"]:
        effects = {each["effect"] for each in item.get("fix", {}).get("impact", ())}
        assert ("new-architecture" in effects) == (item["option"] == "arm64"), item["title"]
    assert items(report, "arm64")


UNREAD = {
    "metadata": {"labels": {"team": "shop"}, "annotations": {"owner": "shop", "karpenter.sh/nodepool-hash": "1"}},
    "spec": {"ofALaterRelease": True, "template": {"metadata": {"annotations": {"example.com/note": "kept"}}}},
}


def test_the_manifest_loses_no_field():
    objects = full_nodes(patch=UNREAD)
    (before,) = (each for each in o.flatten(objects) if each["kind"] == "NodePool")
    (after,) = yaml.safe_load_all(manifests(objects, "-o", "manifest"))
    assert after["metadata"] == {"name": "default", "labels": {"team": "shop"}, "annotations": {"owner": "shop"}}
    assert allowed(after) != allowed(before)
    after["spec"]["template"]["spec"]["requirements"] = before["spec"]["template"]["spec"]["requirements"]
    assert (after["spec"], "status" in after) == (before["spec"], False)


@pytest.mark.parametrize(
    ("patch", "is_early", "status"),
    [(None, False, 0), (UNREAD, False, 1), ({"metadata": {"labels": {"a": "b"}}}, False, 1), (None, True, 1)],
)
def test_a_snapshot_gives_a_manifest_only_if_it_holds_the_whole_pool(tmp_path, patch, is_early, status):
    path = tmp_path / "snapshot.json"
    assert ask(full_nodes(patch=patch), "snapshot", path).status == 0
    if is_early:
        path.write_text(path.read_text().replace(',"digests":{}', ""))
    result = run("tune", "-f", path, "--trials", "0", "-o", "manifest")
    assert (result.status, bool(result.out)) == (status, not status)
    assert run("tune", "-f", path, "--trials", "0", "-o", "patches").status == 0


def test_a_figure_says_that_it_rests_on_estimated_spot_prices():
    dump = json.dumps(o.as_list(full_nodes()))
    report = run("tune", "-f", "-", "--now", o.NOW, "--trials", "2", "-o", "json", stdin=dump).json()
    check(report)
    assert [items(report, each)[0]["savings"].get("estimate") for each in ("spot", "arm64")] == [True, None]


def test_a_name_is_not_cut_where_another_column_can_wrap():
    name = "external-secrets/external-secrets"
    lone = o.deployment_with_pods("external-secrets", "a", namespace="external-secrets")
    assert name in manifests(full_nodes(lone)).split()


def test_fragile_workloads_are_named_and_priced_pinned():
    stays = o.deployment_with_pods("pinned", "b", node_selector={"karpenter.sh/capacity-type": "on-demand"})
    plain, pinned = items(tune(full_nodes(o.deployment_with_pods("lone", "a"), stays)), "spot")[:2]
    if len(plain["fix"]["changes"]) > 1:
        plain, pinned = pinned, plain
    web = {"workload": "Deployment/default/web"}
    assert plain["newcomers"] == [{"workload": "Deployment/default/lone", "fragile": "one-replica"}, web]
    assert pinned["newcomers"] == [web]
    assert [(each["kind"], each["object"]) for each in pinned["fix"]["changes"]] == [
        ("pin", "Deployment/default/lone"),
        ("requirements", "NodePool/default"),
    ]


def test_a_pool_that_does_not_consolidate_is_priced_with_the_policy_that_it_needs():
    report = tune(full_nodes(policy="WhenEmpty"))
    (families,) = items(report, "families")
    assert [each["kind"] for each in families["fix"]["changes"]] == ["policy", "requirements"]
    assert (families["fix"]["riskLevel"], "together" in report) == ("availability", False)


def test_a_calmer_setting_has_a_cost_and_spares_evictions():
    objects = [
        o.basics(requirements=(AMD64, *M5)),
        [o.managed_node(name, "m5.xlarge") for name in "ab"],
        o.deployment_with_pods("web", "ab"),
    ]
    (calm,) = (each for each in tune(objects)["items"] if each["title"] == "WhenEmpty")
    assert (calm["calms"], calm["evictionsSpared"]["median"]) == (True, 1)
    assert calm["savings"]["median"] == pytest.approx(-0.192)


def two_pools(**web):
    def pool(name, instance_type, weight):
        return o.nodepool(name, instance_types=(instance_type,), labels={"team": name}, weight=weight)

    return [
        [o.karpenter(), o.ec2nodeclass(), pool("cheap", "c6a.xlarge", 1), pool("dear", "m5.xlarge", 50)],
        o.managed_node("a", "c6a.xlarge", pool="cheap", labels={"team": "cheap"}),
        o.managed_node("b", "m5.xlarge", pool="dear", labels={"team": "dear"}),
        o.deployment_with_pods("api", "a", cpu="3"),
        o.deployment_with_pods("web", "b", cpu="3", **web),
    ]


def test_pools_merge_only_if_no_pod_tells_them_apart():
    (merge,) = items(tune(two_pools()), "merge")
    assert (merge["status"], merge["fix"]["riskLevel"]) == ("saves", "availability")
    assert merge["savings"]["median"] == pytest.approx(0.192 - 0.153)
    assert items(tune(two_pools(node_selector={"team": "dear"})), "merge") == []


def idle_workloads(*usage):
    """`big` fills the nodes, and lowering `small` frees nothing."""
    return [
        o.basics(instance_types=("m5.xlarge",)),
        [o.managed_node(name, "m5.xlarge") for name in "abc"],
        o.deployment_with_pods("big", "abc", cpu="3"),
        o.deployment_with_pods("small", "abc", cpu="200m"),
        [o.pdb(name, pods=3, allowed=1, max_unavailable=1) for name in ("big", "small")],
        *usage,
    ]


WEEKS_OLD = {"metadata": {"creationTimestamp": o.ago("500h")}}


def test_requests_are_lowered_for_the_fewest_workloads_that_free_nodes():
    objects = idle_workloads([vpa(name, cpu="100m", patch=WEEKS_OLD) for name in ("big", "small")])
    (requests,) = items(tune(objects, "-n", "default"), "requests")
    assert [each["object"] for each in requests["fix"]["changes"]] == ["Deployment/default/big"]
    assert requests["evictions"]["median"] >= 3
    patches = yaml.safe_load_all(manifests(objects, "-n", "default", "-o", "patches"))
    assert [each["metadata"]["name"] for each in patches] == ["big"]
    assert tune(objects, "-n", "default", "--exclude", "deployment/default/big").get("together") is None


def test_requests_that_rest_on_one_sample_are_not_patched_and_overuse_is_named():
    samples = [pod_metrics(f"big-5d9f-{number}", cpu="100m") for number in range(3)]
    report = tune(idle_workloads(samples), "-n", "default")
    (requests,) = items(report, "requests")
    assert (requests["fix"]["riskLevel"], "together" in report) == ("availability", False)
    assert [(each["workload"], each["resource"]) for each in report["overuse"]] == [
        ("Deployment/default/big", "memory")
    ]


def test_a_request_that_an_autoscaler_targets_is_left_alone():
    metrics = [{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization"}}}]
    scaled = o.hpa("big", patch={"spec": {"metrics": metrics}})
    report = tune(idle_workloads(vpa("big", cpu="100m", patch=WEEKS_OLD), scaled), "-n", "default")
    assert "saves" not in [each["status"] for each in report["items"]]


def test_what_cannot_be_priced_says_why():
    objects = [each for each in o.flatten(full_nodes()) if each["kind"] != "EC2NodeClass"]
    report = run("tune", "-f", "-", "-o", "json", stdin=json.dumps(o.as_list(objects))).json()
    assert report["items"]
    assert all(each["status"] == "unknown" and each["reason"] for each in report["items"])


def test_a_pool_whose_nodes_are_all_held_is_not_said_to_gain_nothing():
    objects = [each for each in o.flatten(full_nodes()) if each["kind"] != "PodDisruptionBudget"]
    (spot,) = items(tune([objects, o.pdb("web", pods=3, min_available=3)]), "spot")
    assert spot["status"] == "unknown"


def test_the_screen_fits_and_only_safe_commands_can_be_pasted():
    lines = ask(full_nodes(), "tune", "--trials", "4").out.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    wide = ask(full_nodes(), "tune", "--trials", "4", "-o", "wide").out.splitlines()
    commands = [line.strip() for line in wide if line.strip().startswith("kubectl ")]
    assert commands == [tune(full_nodes())["together"]["fix"]["command"]]


def test_a_crowded_screen_keeps_the_largest_saving_though_it_is_a_variant():
    pools = []
    for pool in "abcdefg":
        nodes = [f"{pool}{number}" for number in range(3)]
        pools.append(o.nodepool(pool, requirements=[AMD64, *M5], policy="WhenEmpty"))
        pools += (o.managed_node(name, "m5.xlarge", pool=pool) for name in nodes)
        pools.append(o.deployment_with_pods(pool, nodes, cpu="1", node_selector={"karpenter.sh/nodepool": pool}))
    objects = [o.karpenter(), o.ec2nodeclass(), pools]
    best = tune(objects)["items"][0]
    assert ", and consolidate" in best["title"]
    screen = " ".join(manifests(objects).split())
    assert "more with -o wide" in screen
    assert f"{best['object'].removeprefix('NodePool/')}: {best['title']}" in screen
