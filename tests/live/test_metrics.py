"""Karpenter's own prices, from its leader."""

import pytest

from kubectl_consolidate.findings.warnings import ControllerNotRunning
from kubectl_consolidate.sources.live import karpenter_pods
from tests.support import objects as o
from tests.support.controller import LEADER_METRICS, STANDBY_METRICS, controller_pod
from tests.support.standin import cut, hang, status


@pytest.fixture(autouse=True)
def controller(server):
    """Of two replicas, the second leads."""
    server.objects += [controller_pod("karpenter-0"), controller_pod("karpenter-1"), o.lease("karpenter-1")]
    server.metrics.update({"karpenter-0": STANDBY_METRICS, "karpenter-1": LEADER_METRICS})


def routes(server):
    pods = "/api/v1/namespaces/kube-system/pods/"
    return [request.path.removeprefix(pods) for request in server.requests if request.path.startswith(pods)]


def remove(server, kind):
    server.objects[:] = [raw for raw in server.objects if raw["kind"] != kind]


def warned(inputs, text):
    return any(text in warning.text for warning in inputs.snapshot.warnings)


def test_the_leader_is_scraped_through_the_proxy(server, read):
    inputs = read()
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert routes(server) == ["karpenter-1:8080/proxy/metrics"]
    assert pricing.source.kind == "controller-metrics"
    assert pricing.metrics["m6i.xlarge"]["us-east-1a", "on-demand"] == (0.192, True)
    assert snapshot.counters.timeouts == {"multi": 3}


def test_the_running_version_beats_the_image_tag_and_yields_to_the_flag(read):
    assert read().snapshot.settings.version == (1, 8, 2)
    assert read(karpenter_version="1.5.0").snapshot.settings.version == (1, 5, 0)


def test_a_build_without_a_version_leaves_the_image_tag(server, read):
    server.metrics["karpenter-1"] = LEADER_METRICS.replace("1.8.2", "unspecified")
    assert read().snapshot.settings.version == (1, 14, 1)


def test_the_port_and_the_lease_follow_the_deployment(server, read):
    remove(server, "Deployment")
    server.objects += [
        o.karpenter(env={"METRICS_PORT": "9090", "LEADER_ELECTION_NAME": "boss"}),
        o.lease("karpenter-0", patch={"metadata": {"name": "boss"}}),
    ]
    read()
    assert routes(server)[0] == "karpenter-0:9090/proxy/metrics"


@pytest.mark.parametrize("fault", [status(403), status(503), hang, cut], ids=["403", "503", "timeout", "cut"])
def test_port_forward_is_the_fallback(server, read, monkeypatch, fault):
    monkeypatch.setattr(karpenter_pods, "PROXY_TIMEOUT", 0.3)
    server.always("metrics", fault)
    inputs = read(as_user="sam")
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert routes(server) == ["karpenter-1:8080/proxy/metrics", "karpenter-1/portforward"]
    assert server.asked_for("portforward")[0].headers["Impersonate-User"] == "sam"
    assert (pricing.source.kind, snapshot.unreadable) == ("controller-metrics", {})


@pytest.mark.parametrize("code", [403, 500])
def test_without_a_lease_the_standby_is_noticed_and_passed_over(server, read, code):
    server.always("karpenter-leader-election", status(code))
    inputs = read()
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert routes(server) == ["karpenter-0:8080/proxy/metrics", "karpenter-1:8080/proxy/metrics"]
    assert pricing.source.kind == "controller-metrics"
    assert snapshot.unreadable == {"Lease": "get leases.coordination.k8s.io" if code == 403 else ""}


def test_a_leader_on_the_host_network_is_known_by_its_node(server, read):
    remove(server, "Lease")
    server.objects += [controller_pod("karpenter-2", "ip-1.ec2.internal"), o.lease("ip-1")]
    server.metrics["karpenter-2"] = LEADER_METRICS
    read()
    assert routes(server) == ["karpenter-2:8080/proxy/metrics"]


def test_the_controller_is_found_without_its_deployment(server, read):
    server.always("deployments", status(403))
    inputs = read()
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert (snapshot.settings.version, pricing.source.kind) == ((1, 8, 2), "controller-metrics")
    (assumed,) = (warning.text for warning in snapshot.warnings if "assumed" in warning.text)
    assert assumed.startswith("Karpenter's Deployment was not read, so its default settings are assumed.")


def test_a_standby_gives_its_version_but_neither_prices_nor_counters(server, read):
    server.faults.update({"metrics": [status(503, "no route to host")], "portforward": [status(500, "no kubelet")]})
    inputs = read()
    assert (inputs.snapshot.settings.version, inputs.snapshot.counters) == ((1, 8, 2), None)
    assert inputs.pricing.source.estimate
    assert warned(inputs, "pod kube-system/karpenter-1 (API proxy: no route to host; port-forward: no kubelet)")


def test_a_leader_without_offerings_still_gives_its_counters(server, read):
    server.metrics["karpenter-1"] = "\n".join(line for line in LEADER_METRICS.split("\n") if "offering" not in line)
    inputs = read()
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert (snapshot.counters.timeouts, pricing.source.estimate) == ({"multi": 3}, True)


def test_denied_routes_are_tried_once_and_their_permissions_named(server, read):
    server.always("metrics", status(403))
    server.always("portforward", status(403))
    inputs = read()
    assert len(routes(server)) == 2
    assert inputs.pricing.source.estimate
    assert inputs.snapshot.unreadable == {"Metrics": "get pods/proxy"}
    assert warned(inputs, "API proxy: needs permission to get pods/proxy; port-forward: needs permission to get")


@pytest.mark.parametrize(("fault", "cause"), [(cut, "cut off"), (hang, "timed out")])
def test_part_of_a_scrape_is_never_used(server, read, monkeypatch, fault, cause):
    monkeypatch.setattr(karpenter_pods, "PORT_FORWARD_TIMEOUT", 0.3)
    server.metrics["karpenter-1"] += "# padding\n" * 500
    server.always("metrics", cut)
    server.always("portforward", fault)
    inputs = read()
    assert inputs.pricing.source.estimate
    assert warned(inputs, f"port-forward: {cause}")


def test_the_kubelets_complaint_is_passed_on(server, read):
    server.always("metrics", status(503))
    server.metrics.update({"karpenter-0": "", "karpenter-1": ""})
    assert warned(read(), "port-forward: connection refused")


def test_a_malformed_scrape_is_not_used(server, read):
    server.metrics["karpenter-1"] = LEADER_METRICS.replace("0.192", "cheap")
    inputs = read()
    assert inputs.pricing.source.estimate
    assert warned(inputs, "malformed metrics")


def test_a_controller_that_is_not_running_is_pointed_out(server, read):
    remove(server, "Pod")
    assert warned(read(), "Deployment/kube-system/karpenter has no running pod")


@pytest.mark.parametrize(("container", "is_down"), [("controller", True), ("sidecar", False)])
def test_a_controller_in_a_crash_loop_is_not_running(server, read, container, is_down):
    crashing = {"name": container, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    for raw in server.objects:
        if raw["kind"] == "Pod" and raw["metadata"]["name"].startswith("karpenter-"):
            raw["status"]["containerStatuses"] = [crashing]
    assert any(isinstance(each, ControllerNotRunning) for each in read().snapshot.warnings) == is_down


def test_saved_prices_spare_the_controller(server, read, tmp_path):
    (tmp_path / "prices").write_text(LEADER_METRICS)
    assert read(prices=str(tmp_path / "prices")).pricing.source.kind == "controller-metrics"
    assert routes(server) == []
