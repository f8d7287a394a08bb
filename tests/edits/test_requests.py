"""Advice on requests rests on what is used, and says which cut frees a node."""

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run
from tests.support.usage import limit_range, pod_metrics, vpa

POD = "api-5d9f-0"
OOM_KILLED = {"status": {"containerStatuses": [{"name": "app", "lastState": {"terminated": {"reason": "OOMKilled"}}}]}}
# An m6i.large has 1930m and 6,903Mi to give, so each of these just misses one.
CPU, MEMORY = {"cpu": "2"}, {"memory": "7Gi"}


def cluster(*others, pod=None, limits=None, **requests):
    deployment, replicaset, only = o.deployment_with_pods("api", ["a"], **requests)
    if limits:
        for spec in (deployment["spec"]["template"]["spec"], replicaset["spec"]["template"]["spec"], only["spec"]):
            spec["containers"][0]["resources"]["limits"] = limits
    pool = o.basics(instance_types=["m6i.large", "m6i.xlarge"])
    return [pool, o.managed_node("a"), deployment, replicaset, o.merged(only, pod or {}), others]


def cuts_in(report):
    (item,) = report.json()["items"]
    found = (each for finding in item["findings"] for each in (finding.get("fix"), *finding.get("otherFixes", ())))
    return [fix for fix in found if fix and fix.get("kind") == "request"]


def cuts(objects):
    return cuts_in(s.ask(objects, "why", "a", "-o", "json"))


def amounts(objects):
    return [fix["command"].rpartition("--requests=")[2] for fix in cuts(objects)]


def scaled_on(resource, target="Utilization"):
    metric = {"type": "Resource", "resource": {"name": resource, "target": {"type": target}}}
    return o.hpa("api", patch={"spec": {"metrics": [metric]}})


def containers(*requests):
    listed = [{"name": name, "resources": {"requests": {"cpu": cpu}}} for name, cpu in requests]
    return {"spec": {"containers": listed}}


def test_with_no_usage_a_cut_is_only_what_would_fit():
    (fix,) = cuts(cluster(**CPU))
    assert fix["command"].endswith("-c app --requests=cpu=1910m")
    assert "what would fit, not what is safe" in fix["risk"]
    assert amounts(cluster(cpu="3")) == []


@pytest.mark.parametrize(
    ("objects", "offered"),
    [
        pytest.param(cluster(pod_metrics(POD, cpu="1700m"), **CPU), False, id="too near what is used"),
        pytest.param(cluster(vpa("api", cpu="1950m"), **CPU), False, id="below the VPA's target"),
        pytest.param(cluster(vpa("api", cpu="1"), pod_metrics(POD, cpu="1950m"), **CPU), False, id="busy now"),
        pytest.param(cluster(pod_metrics(POD, cpu="1"), cpu="3"), False, id="a deep cut needs twice the sample"),
        pytest.param(cluster(pod_metrics(POD, cpu="900m"), cpu="3"), True, id="a deep cut"),
        pytest.param(cluster(**MEMORY), True, id="memory"),
        pytest.param(cluster(vpa("api", memory="1Gi"), pod=OOM_KILLED, **MEMORY), False, id="memory after an OOM kill"),
        pytest.param(cluster(pod=OOM_KILLED, **CPU), True, id="cpu after an OOM kill"),
        pytest.param(cluster(scaled_on("cpu"), **CPU), False, id="an HPA on its utilization"),
        pytest.param(cluster(o.hpa("api"), **CPU), False, id="an HPA's default metric"),
        pytest.param(cluster(scaled_on("cpu", "AverageValue"), **CPU), True, id="an HPA on an absolute value"),
        pytest.param(cluster(scaled_on("memory"), **CPU), True, id="an HPA on another resource"),
        pytest.param(cluster(limit_range(min={"cpu": "2"}), **CPU), False, id="a LimitRange's minimum"),
        pytest.param(cluster(limit_range(type="Pod", min={"cpu": "2"}), **CPU), False, id="a minimum for the pod"),
        pytest.param(cluster(limit_range(namespace="other", min={"cpu": "2"}), **CPU), True, id="another namespace"),
        pytest.param(
            cluster(limit_range(maxLimitRequestRatio={"cpu": "1500m"}), limits={"cpu": "3"}, **CPU),
            False,
            id="a LimitRange's ratio",
        ),
    ],
)
def test_a_request_is_lowered_only_where_that_is_safe(objects, offered):
    assert bool(cuts(objects)) == offered


def test_the_busiest_replica_sets_the_floor():
    busy = o.pod("api-5d9f-1", "elsewhere", owner="ReplicaSet/api-5d9f", **CPU)
    others = [o.unmanaged_node("elsewhere", taints=[o.taint("other")]), busy, pod_metrics(POD)]
    assert cuts(cluster(others, **CPU))
    assert not cuts(cluster(others, pod_metrics("api-5d9f-1", cpu="1950m"), **CPU))


def test_it_says_which_cut_frees_the_node():
    neighbour = [o.managed_node("b"), o.deployment_with_pods("web", ["b"], cpu="3", memory="12Gi")]
    objects = cluster(neighbour, vpa("api", cpu="400m", memory="1Gi"), cpu="3", memory="8Gi")
    results = {fix["command"].rpartition("--requests=")[2]: fix["result"] for fix in cuts(objects)}
    to_usage, to_fit = results["cpu=400m,memory=1Gi"], results["cpu=1900m,memory=6784Mi"]
    # One frees the whole node, and the other still needs one of half the size.
    assert (to_usage["verdict"], to_usage["savings"]) == ("delete", pytest.approx(2 * to_fit["savings"]))
    assert "VPA default/api recommends cpu 400m and memory 1Gi" in s.said(objects, "why", "a")
    assert "--requests=cpu=400m,memory=1Gi" in s.ask(objects, "plan", "-o", "json").out


def test_losing_guaranteed_qos_is_said():
    (fix,) = cuts(cluster(limits={"cpu": "2", "memory": "128Mi"}, **CPU))
    assert "Guaranteed QoS" in fix["risk"]


@pytest.mark.parametrize(
    ("policy", "acts"), [(None, True), ({"mode": "Off"}, False), ({"controlledResources": ["memory"]}, False)]
)
def test_a_vpa_that_acts_owns_the_request(policy, acts):
    fix = cuts(cluster(vpa("api", mode="Recreate", policy=policy, cpu="1"), **CPU))[0]
    assert (fix.get("editAt"), "command" in fix) == ("VerticalPodAutoscaler/default/api" if acts else None, not acts)


def test_an_injected_container_gets_no_command():
    (fix,) = cuts(cluster(pod=containers(("app", "100m"), ("istio-proxy", "1900m")), cpu="100m"))
    assert not {"command", "patch"} & fix.keys()
    assert "istio-proxy is injected" in fix["warning"]
    assert "sidecar.istio.io/proxyCPU" in fix["warning"]


def test_the_workloads_own_container_is_cut_before_a_larger_injected_one():
    (fix,) = cuts(cluster(pod=containers(("app", "900m"), ("mesh", "1100m")), cpu="900m"))
    assert "-c app " in fix["command"]
    assert "mesh is injected" in fix["risk"]


def test_a_request_that_a_webhook_sets_gets_no_command():
    (fix,) = cuts(cluster(pod=containers(("app", "2")), cpu="100m"))
    assert "command" not in fix
    assert "a webhook" in fix["warning"]


def test_a_request_that_a_limit_range_defaults_can_be_set():
    assert amounts(cluster(limit_range(defaultRequest=CPU), pod=containers(("app", "2")), cpu=None)) == ["cpu=1910m"]


def test_a_redacted_snapshot_keeps_usage(tmp_path):
    objects = cluster(vpa("api", cpu="400m"), pod_metrics(POD, cpu="1"), limit_range(min={"cpu": "1200m"}), cpu="3")
    assert s.ask(objects, "snapshot", tmp_path / "saved.json", "--redact").status == 0
    node = run("why", "--all", "-f", tmp_path / "saved.json", "-o", "json").json()["items"][0]["node"]
    replayed = cuts_in(run("why", node, "-f", tmp_path / "saved.json", "-o", "json"))
    assert {fix["command"].rpartition("=")[2] for fix in replayed} == {"1900m", "1200m"}
