"""Real `kubectl consolidate` against a real API server."""

import json
import sysconfig
from pathlib import Path

import pytest
import yaml

from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live import resources
from kubectl_consolidate.sources.live.api import connect
from tests.support import logs
from tests.support import objects as o
from tests.support.controller import LEADER_METRICS, controller_pod
from tests.support.standin import StandIn

RBAC = Path(__file__).parents[2] / "deploy/rbac.yaml"
KINDS = (
    "nodes,pods,pdb,daemonsets,deployments,replicasets,statefulsets,jobs,cronjobs,hpa,namespaces,pvc,pv,storageclasses,"
    "csinodes,events,leases,podtemplates,nodepools,nodeclaims,ec2nodeclasses,nodeoverlays,capacitybuffers"
)
AS_MEMBER = ("--as", "sam", "--as-group", "kubectl-consolidate")


def report(server, *args, **settings):
    result = server.kubectl("consolidate", *args, "-o", "json", **settings)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def fixed(prices):
    return "--prices", prices, "--now", o.NOW


@pytest.fixture(scope="module")
def everything(cluster, fixed):
    return report(cluster, "why", "--all", *fixed)


@pytest.fixture(scope="module")
def role(cluster):
    assert cluster.kubectl("apply", "-f", RBAC).returncode == 0


@pytest.fixture(scope="module")
def dump(cluster):
    path = cluster.folder / "dump.json"
    path.write_text(cluster.kubectl("get", KINDS, "-A", "-o", "json").stdout)
    return path


def test_why_gives_karpenters_verdicts(everything):
    verdicts = {item["instanceType"]: (item["verdict"], item["reason"]) for item in everything["items"]}
    assert verdicts == {
        "r6g.8xlarge": ("keep", "NoCheaperReplacement"),
        "m6i.4xlarge": ("blocked", "PDBBlocks"),
        "m6i.xlarge": ("blocked", "NoNode"),
    }
    assert (everything["context"], everything["karpenterVersion"]) == ("test", "1.14.1")


def test_the_screen_names_the_blocker(cluster, fixed):
    screen = cluster.kubectl("consolidate", "why", "shop-node", *fixed).stdout
    assert "BLOCKED" in screen
    assert "default/api" in screen


@pytest.mark.parametrize("command", [("why", "--all"), ("plan",), ("churn",)], ids=lambda command: command[0])
def test_live_and_a_dump_give_the_same_report(cluster, dump, fixed, command):
    live, dumped = report(cluster, *command, *fixed), report(cluster, *command, "-f", dump, *fixed)
    assert dumped | {"context": "test"} == live


def test_a_snapshot_replays_the_live_report_with_no_other_flag(cluster, fixed, tmp_path):
    saved = cluster.kubectl("consolidate", "snapshot", tmp_path / "saved.json.gz", *fixed)
    assert saved.returncode == 0, saved.stderr
    # Its commands name the context, since another may be current by the time that they are pasted.
    pinned = report(cluster, "why", "--all", *fixed, "--context", "test")
    assert report(cluster, "why", "--all", "-f", tmp_path / "saved.json.gz") == pinned


def test_an_unknown_node_gets_near_names(cluster, fixed):
    result = cluster.kubectl("consolidate", "why", "shop-nod3", *fixed)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    assert "shop-node" in result.stderr


def test_kubectl_need_not_be_on_the_path(cluster, fixed, everything):
    assert report(cluster, "why", "--all", *fixed, env={"PATH": sysconfig.get_path("scripts")}) == everything


def test_the_shipped_role_gives_the_whole_report(cluster, role, fixed, everything):
    assert report(cluster, "why", "--all", *fixed, *AS_MEMBER) == everything


@pytest.mark.parametrize("resource", [resources.PODS, resources.NODE_CLAIMS], ids=lambda resource: resource.plural)
def test_the_shipped_role_allows_the_watches(cluster, role, resource):
    api = connect(ConnectionFlags(kubeconfig=cluster.kubeconfig(), as_user="sam", as_groups=("kubectl-consolidate",)))
    listing = api.list_all(resource)
    items, version = listing.items, listing.resource_version
    cluster.patch(items[0], {"metadata": {"annotations": {"example.com/seen": "true"}}})
    change, raw = next(api.watch(resource, version, 60))
    assert (change, raw["metadata"]["name"]) == ("MODIFIED", items[0]["metadata"]["name"])


def test_prometheus_needs_its_own_role(cluster, role, fixed):
    """The Service has no pod, so a request that is allowed still fails, for another cause."""
    name = "kube-prometheus-stack-prometheus"
    spec = {"ports": [{"name": "http-web", "port": 9090}]}
    service = o.resource("v1", "Service", name, "monitoring", metadata={"labels": {"app": name}}, spec=spec)
    assert cluster.kubectl("create", "namespace", "monitoring").returncode == 0
    cluster.load([service])
    try:
        denied = report(cluster, "why", "shop-node", *fixed, *AS_MEMBER)
        assert cluster.kubectl("apply", "-f", RBAC.with_name("rbac-prometheus.yaml")).returncode == 0
        allowed = report(cluster, "why", "shop-node", *fixed, *AS_MEMBER)
    finally:
        cluster.delete(service)
    assert denied["items"] == allowed["items"]
    assert any("services/proxy" in warning for warning in denied["warnings"])
    (warning,) = allowed["warnings"]
    assert (name in warning, "services/proxy" in warning) == (True, False)


def test_the_shipped_role_reads_no_secret_and_changes_nothing():
    rules = [rule for document in yaml.safe_load_all(RBAC.read_text()) for rule in document.get("rules", ())]
    granted = {(verb, name) for rule in rules for verb in rule["verbs"] for name in rule["resources"]}
    assert {each for each in granted if each[0] not in ("get", "list", "watch")} == {("create", "pods/portforward")}
    assert not {name for _, name in granted} & {"*", "secrets", "configmaps"}


def test_a_denied_kind_is_not_checked_and_never_shown_as_fine(cluster, fixed):
    role, binding, *_ = yaml.safe_load_all(RBAC.read_text().replace("kubectl-consolidate", "limited"))
    role["rules"] = [rule for rule in role["rules"] if rule["apiGroups"] != ["policy"]]
    binding["subjects"][0]["kind"] = "User"
    cluster.load([role, binding])
    limited = report(cluster, "why", "shop-node", *fixed, user="limited")
    assert (limited["items"][0]["verdict"], limited["items"][0]["reason"]) == ("unknown", "NotReadable")
    assert any("list poddisruptionbudgets.policy" in warning for warning in limited["warnings"])


def test_the_shipped_role_reads_prices_through_a_port_forward(cluster, role):
    """The server will not proxy to a pod without an address, but does forward to a stand-in for the kubelet."""
    with StandIn(cluster.folder, cluster.certificate, cluster.key) as kubelet:
        kubelet.tokens, kubelet.metrics = set(), {"karpenter-0": LEADER_METRICS}
        node, pod = o.unmanaged_node("system"), controller_pod("karpenter-0")
        pod["metadata"]["labels"]["app.kubernetes.io/instance"] = "karpenter"
        cluster.load([node, pod])
        endpoint = {"kubeletEndpoint": {"Port": kubelet.server_port}}
        loopback = [{"type": "InternalIP", "address": "127.0.0.1"}]
        cluster.patch(node, {"status": {"addresses": loopback, "daemonEndpoints": endpoint}})
        try:
            found = report(cluster, "why", "shop-node", *AS_MEMBER)
        finally:
            cluster.delete(pod)
            cluster.delete(node)
    assert (found["priceSource"]["kind"], found["karpenterVersion"]) == ("controller-metrics", "1.8.2")


def test_the_shipped_role_reads_the_log(cluster, role, fixed):
    with StandIn(cluster.folder, cluster.certificate, cluster.key) as kubelet:
        kubelet.tokens = set()
        kubelet.always("app", lambda handler: handler.reply(logs.story().text().encode()))
        node, pod = o.unmanaged_node("system"), controller_pod("karpenter-0")
        pod["metadata"]["labels"]["app.kubernetes.io/instance"] = "karpenter"
        cluster.load([node, pod])
        endpoint = {"kubeletEndpoint": {"Port": kubelet.server_port}}
        loopback = [{"type": "InternalIP", "address": "127.0.0.1"}]
        cluster.patch(node, {"status": {"addresses": loopback, "daemonEndpoints": endpoint}})
        try:
            found = report(cluster, "history", *AS_MEMBER, *fixed)
        finally:
            cluster.delete(pod)
            cluster.delete(node)
    assert [item["node"] for item in found["items"]] == ["a", "b", "d", "e", "f"]
