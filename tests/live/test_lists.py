"""Reading the cluster: gently, and never reporting on part of a list."""

import io
import subprocess
import sys
import time

import pytest

from kubectl_consolidate.cli import workers
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.warnings import KindNotRead
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live import api, reader, resources
from kubectl_consolidate.sources.live.failures import Expired
from kubectl_consolidate.sources.parse import KINDS
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support import usage
from tests.support.cli import run
from tests.support.quotas import quota
from tests.support.standin import cut, hang, plural, status, succeed

ALL_PODS = [f"app-{number}" for number in range(5)]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)


@pytest.fixture
def prices(tmp_path):
    """With these, the only requests for pods are those of the main list."""
    (tmp_path / "prices").write_text('karpenter_build_info{version="1.14.1"} 1\n')
    return str(tmp_path / "prices")


def pod_names(inputs):
    return [pod.name for pod in inputs.snapshot.pods]


def test_every_kind_gives_what_the_same_objects_give_from_a_file(server, read):
    server.objects += o.flatten(
        o.deployment_with_pods("web", ["a"]),
        [o.statefulset("db"), o.daemonset("logs"), o.cronjob("report"), o.job("once"), o.hpa("web"), o.lease()],
        [o.namespace("default"), o.pvc("data", "disk"), o.pv("disk"), o.storage_class(), o.csi_node("a")],
        [o.managed_node("leaving", deleted=o.NOW), o.volume_attachment("csi-1", "leaving")],
        [usage.vpa("web", cpu="50m"), usage.limit_range(min={"cpu": "10m"}), quota({"pods": "9"})],
        [o.node_overlay("cheap"), o.capacity_buffer("spare"), o.pod_template("spare"), o.event("Node/a", "Ready")],
    )
    live = read(now=o.NOW).snapshot
    assert replace(live, context="", warnings=()) == o.snapshot(server.objects)
    listed = {request.path.rpartition("/")[2] for request in server.requests}
    assert listed >= {plural(kind) for kind in KINDS.keys() - {"Lease", "NodeClass", "PodMetrics"}}


def test_lists_are_paged_and_gzipped(server, read, prices):
    assert pod_names(read(prices=prices)) == ALL_PODS
    assert [request.query.get("continue") for request in server.asked_for("/pods")] == [None, "2", "4"]
    assert {request.headers["Accept-Encoding"] for request in server.requests} == {"gzip"}


def test_the_requests_do_not_depend_on_the_nodes_or_pods(server, read):
    def first_pages():
        server.requests.clear()
        read()
        return sorted(request.path for request in server.requests if "continue" not in request.query)

    small = first_pages()
    server.objects += o.flatten([[o.managed_node(f"n{n}"), o.pod(f"p{n}", f"n{n}")] for n in range(8)])
    assert first_pages() == small


def test_four_requests_run_at_a_time(server, read):
    server.delay = 0.05
    read()
    assert 1 < server.most_at_once <= 4


def test_absent_crds_are_not_asked_for(server, read):
    assert read().snapshot.unreadable == {}
    assert not any(map(server.asked_for, ("nodeoverlays", "capacitybuffers", "podtemplates")))


def test_node_classes_are_those_that_the_pools_name(server, read):
    ref = {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"}
    server.objects += [
        o.nodepool("azure", patch={"spec": {"template": {"spec": {"nodeClassRef": ref}}}}),
        o.resource("karpenter.azure.com/v1beta1", "AKSNodeClass", "default", spec={}),
    ]
    assert sorted(ref.kind for ref in read().snapshot.node_classes) == ["AKSNodeClass", "EC2NodeClass"]


@pytest.mark.parametrize("fault", [status(429), status(500), status(503), cut], ids=["429", "500", "503", "cut"])
def test_a_failed_page_is_asked_for_again(server, read, prices, fault):
    server.faults["pods"] = [succeed, fault, fault]
    assert pod_names(read(prices=prices)) == ALL_PODS
    assert [request.query.get("continue") for request in server.asked_for("/pods")] == [None, "2", "2", "2", "4"]


def test_a_body_that_ends_early_without_an_error_is_asked_for_again(server, read):
    server.faults["nodes"] = [lambda handler: handler.reply(b'{"items": [{"metad')]
    assert len(read().snapshot.nodes) == 1


def test_retry_after_is_honoured(server, read):
    times = []

    def timed(fault):
        return lambda handler: (times.append(time.monotonic()), fault(handler))

    server.faults["nodes"] = [timed(status(429, Retry_After=1)), timed(succeed)]
    read()
    assert times[1] - times[0] >= 1


def test_an_expired_list_starts_over_and_forgets_what_has_gone_since(server, read, prices):
    def expire(handler):
        server.objects[:] = [raw for raw in server.objects if raw["metadata"]["name"] != "app-0"]
        status(410)(handler)

    server.faults["pods"] = [succeed, expire]
    assert pod_names(read(prices=prices)) == ALL_PODS[1:]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([succeed, *[status(500, "etcd is down")] * 11], "answered 500 to /api/v1/pods: etcd is down"),
        ([succeed, *[cut] * 11], "broke while reading /api/v1/pods"),
        ([succeed, status(410)] * 9, "the list of pods expired 3 times"),
        ([succeed, status(403)], 'in context "test" you lack permission to list pods$'),
        ([status(404)], "answered 404"),
        ([lambda handler: handler.reply({"kind": "Status"})], "is not a list"),
        ([lambda handler: handler.reply(b"<html>Sign in</html>")], "does not look like a Kubernetes API server"),
    ],
)
def test_a_list_that_cannot_be_finished_gives_no_report(server, read, prices, faults, message):
    server.faults["pods"] = faults
    with pytest.raises(ConsolidateError, match=message):
        read(prices=prices)


@pytest.mark.parametrize("fault", [*map(status, (400, 401, 404, 503)), lambda handler: handler.reply(b"<html>")])
def test_a_kind_that_cannot_be_listed_is_not_taken_for_an_empty_one(server, read, fault):
    for name in ("poddisruptionbudgets", "daemonsets", "ec2nodeclasses"):
        server.always(name, fault)
    snapshot = read().snapshot
    assert snapshot.unreadable == {"DaemonSet": "", "EC2NodeClass": "", "PodDisruptionBudget": ""}
    assert any(warning.text.startswith("Not checked: PodDisruptionBudget, because") for warning in snapshot.warnings)


def test_a_kind_that_only_advises_is_named_when_its_list_fails(server, read):
    server.always("services", status(404))
    snapshot = read().snapshot
    assert snapshot.unreadable == {}
    assert any(warning.text.startswith("Not checked: Service, because") for warning in snapshot.warnings)


def test_a_failed_list_makes_the_verdict_unknown_even_in_a_snapshot(server, tmp_path):
    server.always("poddisruptionbudgets", status(404))
    assert run("snapshot", tmp_path / "saved.json", "--kubeconfig", server.kubeconfig()).status == 0
    shown = run("why", "a", "-f", tmp_path / "saved.json").out
    assert "PodDisruptionBudget could not be read" in shown
    assert "permission" not in shown


def test_a_denied_kind_is_not_checked_and_its_permission_is_named(server, read):
    server.objects += [o.pdb("b"), o.pdb("c")]
    server.faults.update({"poddisruptionbudgets": [succeed, status(403)], "ec2nodeclasses": [status(403)]})
    snapshot = read().snapshot
    assert snapshot.pdbs == ()
    assert snapshot.unreadable == {
        "EC2NodeClass": "list ec2nodeclasses.karpenter.k8s.aws",
        "PodDisruptionBudget": "list poddisruptionbudgets.policy",
    }
    assert (
        "Not checked: EC2NodeClass, PodDisruptionBudget. Missing permission: "
        "list ec2nodeclasses.karpenter.k8s.aws, list poddisruptionbudgets.policy."
    ) in map(str, snapshot.warnings)


def test_of_a_flood_of_events_only_karpenters_are_read(server, read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_EVENTS", 10)
    server.objects += [o.event(f"Pod/default/p{number}", "BackOff", component="kubelet") for number in range(50)]
    server.objects += [o.event("Node/a", "Unconsolidatable")]
    server.objects += [o.event("Node/b", "DisruptionBlocked", component="eks-auto-mode/compute")]
    snapshot = read().snapshot
    assert [event.reason for event in snapshot.events] == ["Unconsolidatable", "DisruptionBlocked"]
    assert "The cluster has over 10 events, so only Karpenter's own were read." in map(str, snapshot.warnings)
    assert len(server.asked_for("/events")) == 4


def test_events_that_cannot_be_listed_are_done_without(server, read):
    server.objects += [o.event("Node/a", f"Reason{number}") for number in range(3)]
    server.faults["events"] = [succeed, *[status(504, "timeout")] * 11]
    snapshot = read().snapshot
    assert (snapshot.events, list(snapshot.unreadable)) == ((), ["Event"])
    assert any(warning.text.startswith("Not checked: Event, because") for warning in snapshot.warnings)


def test_retries_end_when_their_time_is_up(server, read, monkeypatch):
    monkeypatch.setattr(api, "RETRY_SECONDS", 0)
    server.always("nodes", status(504))
    with pytest.raises(ConsolidateError, match="504"):
        read()
    assert len(server.asked_for("/nodes")) == 1


@pytest.mark.parametrize("fault", [status(404), lambda handler: handler.reply({"hello": "world"})])
def test_another_kind_of_server_is_not_taken_for_a_cluster_without_karpenter(server, read, fault):
    server.faults["apis"] = [fault]
    with pytest.raises(ConsolidateError, match="does not look like a Kubernetes API server"):
        read()


def test_a_malformed_object_is_named(server, read):
    server.objects.append(o.pod("odd", "a", cpu="lots"))
    with pytest.raises(ConsolidateError, match=r'context "test": Pod/default/odd: .*lots'):
        read()


def test_a_silent_server_times_out(server, read):
    server.faults["apis"] = [hang]
    with pytest.raises(ConsolidateError, match="did not answer /apis in time"):
        read(request_timeout="200ms")


@pytest.mark.slow
def test_a_list_that_the_report_can_do_without_has_a_deadline(server, read, monkeypatch):
    monkeypatch.setattr(reader, "OPTIONAL_LIST_SECONDS", 1)
    server.always("services", hang)
    inputs = read()
    assert pod_names(inputs) == ALL_PODS
    assert "Service" in [each.kind for each in inputs.snapshot.warnings if isinstance(each, KindNotRead)]


@pytest.mark.slow
def test_workers_give_the_same_plan_beside_a_request_that_never_ended(server, monkeypatch):
    monkeypatch.setattr(reader, "OPTIONAL_LIST_SECONDS", 1)
    monkeypatch.setattr(workers, "SERIAL_SECONDS", 0)
    server.always("services", hang)
    plans = []
    for cores in (1, 3):
        monkeypatch.setattr(workers, "usable_cores", lambda cores=cores: cores)
        plans.append(run("plan", "--trials=4", "-o=json", "--now", o.NOW, "--kubeconfig", server.kubeconfig()).json())
    assert plans[0] == plans[1]


@pytest.mark.parametrize("text", ["soon", "-1s", "1.5"])
def test_a_bad_timeout_is_a_usage_error(read, text):
    with pytest.raises(UsageError, match="--request-timeout"):
        read(request_timeout=text)


def test_an_impatient_client_does_not_retry(server):
    server.faults["nodes"] = [status(503)]
    client = api.connect(ConnectionFlags(kubeconfig=server.kubeconfig()), patient=False)
    with pytest.raises(ConsolidateError, match="503"):
        client.names(resources.NODES)
    assert client.names(resources.NODES) == ["a"]


def test_a_watch_yields_events_until_it_expires(server):
    lines = b'{"type": "ADDED", "object": {"kind": "Pod"}}\n{"type": "ERROR", "object": {"code": 410}}\n'
    server.faults["pods"] = [lambda handler: handler.reply(lines)]
    events = api.connect(ConnectionFlags(kubeconfig=server.kubeconfig())).watch(resources.PODS, "7", 60)
    assert next(events) == ("ADDED", {"kind": "Pod"})
    with pytest.raises(Expired):
        next(events)
    assert server.requests[0].query["resourceVersion"] == "7"


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_wiped(read, monkeypatch, terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setenv("TERM", "xterm")
    read()
    shown = stderr.getvalue()
    assert shown.endswith("Reading 1 node, 5 pods, 0 events from test\r\x1b[K") if terminal else shown == ""


@pytest.mark.parametrize(("live", "unwanted"), [(False, "kubernetes"), (True, "kubernetes.client.api.core_v1_api")])
def test_the_client_is_imported_only_for_live_runs_and_its_typed_api_never(server, tmp_path, live, unwanted):
    (tmp_path / "dump.json").write_text('{"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": "a"}}')
    flags = f"kubeconfig={server.kubeconfig()!r}" if live else f"files=[{str(tmp_path / 'dump.json')!r}]"
    load = f"load(Options.take_from(dict({flags})))"
    networked = "kubectl_consolidate.sources.prometheus.reader, kubectl_consolidate.sources.catalog.feeds"
    script = f"from kubectl_consolidate.cli.loading import *; import sys, {networked}; {load}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert unwanted not in modules
