"""A dump that was cut, filtered, stripped or mixed gets no confident answer, and one of a moving cluster does."""

import json
from copy import deepcopy

import pytest
import yaml

from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.findings.warnings import FilesSkipped
from kubectl_consolidate.sources.catalog.regions import aws_region_of
from tests.support import objects as o
from tests.support.cli import run
from tests.support.options import options_of

NODES = [f"node-{n}" for n in range(8)]
SPACES = ("shop", "bank")


def app(name, namespace, nodes):
    objects = o.deployment_with_pods(name, nodes, namespace=namespace)
    for raw in objects[:2]:
        raw["status"] = {"replicas": len(nodes), "readyReplicas": len(nodes)}
    return objects


def whole_cluster():
    parts = [o.basics(), [o.managed_node(name) for name in NODES]]
    for space in SPACES:
        parts.append(o.namespace(space))
        for n in range(12):
            parts += [app(f"app{n}", space, [NODES[n % 8], NODES[(n + 1) % 8]]), o.pdb(f"app{n}", namespace=space)]
        for name in ("logs", "proxy"):
            agent = o.daemonset(name, namespace=space, patch={"status": {"numberReady": len(NODES)}})
            parts += [agent, [o.pod(f"{name}-{node}", node, namespace=space, owner=agent) for node in NODES]]
        for n in range(2):
            volumes = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{n}"}}]}
            parts += [o.pod(f"db-{n}", NODES[n], namespace=space, spec=volumes), o.pvc(f"data-{n}", namespace=space)]
    return json.loads(json.dumps(o.flatten(parts)))


WHOLE = whole_cluster()


def name_of(raw):
    return raw["metadata"]["name"]


def only(kind, keep):
    return [raw for raw in WHOLE if raw["kind"] != kind or keep(raw)]


def in_shop(raw):
    return raw["metadata"].get("namespace", "shop") == "shop"


def stripped(kind):
    return [{**raw, "status": {}} if raw["kind"] == kind else raw for raw in WHOLE]


def of_last_week():
    pods = deepcopy([raw for raw in WHOLE if raw["kind"] == "Pod" and "5d9f" in name_of(raw)])
    for pod in pods:
        pod["metadata"]["name"] += "-old"
    return pods


def save(path, objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(o.as_list(objects)))
    return path


def doubts(*paths):
    warnings = load(options_of(files=tuple(map(str, paths)))).snapshot.warnings
    return [warning.text for warning in warnings if warning.partial_kind]


PARTIAL = {
    "pods of one namespace": (only("Pod", in_shop), "lacks 40 pods of 14 workloads"),
    "no pods": (only("Pod", lambda raw: False), "lacks 80 pods of 28 workloads"),
    "pods cut": (only("Pod", lambda raw: in_shop(raw) or name_of(raw) < "app6"), "pods of 6 workloads"),
    "pods of some nodes": (only("Pod", lambda raw: raw["spec"]["nodeName"] < "node-5"), "Was the list of pods cut"),
    "a DaemonSet's pods": (
        only("Pod", lambda raw: not name_of(raw).startswith("logs-node")),
        "lacks 16 pods of 2 workloads",
    ),
    "no -A": ([raw for raw in WHOLE if in_shop(raw) or name_of(raw) == "karpenter"], "saved without -A"),
    "PDBs of one namespace": (only("PodDisruptionBudget", in_shop), "All 12 PDBs are in one namespace"),
    "a PDB that Karpenter names": (
        [*WHOLE, o.event("Node/node-0", "DisruptionBlocked", 'Pdb "shop/api" prevents pod evictions')],
        "lacks PDB shop/api",
    ),
    "DaemonSets of one namespace": (only("DaemonSet", in_shop), "lacks 2 DaemonSets"),
    "volume claims of one namespace": (only("PersistentVolumeClaim", in_shop), "lacks 2 PersistentVolumeClaims"),
    "one node": (only("Node", lambda raw: name_of(raw) == "node-0"), "lacks 7 Nodes"),
    "half of the claims": (only("NodeClaim", lambda raw: name_of(raw) < "node-4"), "lacks 4 NodeClaims"),
    "the pods of two days": (WHOLE + of_last_week(), "24 workloads have more pods than replicas"),
    **{
        f"{kind} stripped": (stripped(kind), f"{kind}s have no status.")
        for kind in ("Node", "NodeClaim", "Pod", "PodDisruptionBudget")
    },
}


@pytest.mark.parametrize("case", PARTIAL)
def test_partial_input_is_named_and_nothing_is_said_to_move(tmp_path, case):
    objects, cause = PARTIAL[case]
    report = run("why", "--all", "-o", "json", "-f", save(tmp_path / "dump.json", objects)).json()
    assert any(cause in warning for warning in report["warnings"]), report["warnings"]
    assert {item["verdict"] for item in report["items"]} <= {"unknown", "blocked"}


def test_a_snapshot_of_partial_input_is_still_partial_even_when_redacted(tmp_path):
    dump = save(tmp_path / "dump.json", only("Pod", in_shop))
    assert run("snapshot", "--redact", tmp_path / "saved.json", "-f", dump).status == 0
    assert doubts(tmp_path / "saved.json") == doubts(dump) != []
    assert "We find no step" in run("plan", "-f", tmp_path / "saved.json").out


@pytest.mark.parametrize(
    "message",
    [
        'pdb "shop/secret" prevents pod evictions',
        "Pdb prevents pod evictions (PodDisruptionBudget=shop/secret)",
        "Pdb prevents pod evictions (PodDisruptionBudget=[shop/secret])",
        "Eviction does not support multiple PDBs (PodDisruptionBudget(s)=[shop/app1 shop/secret])",
    ],
)
def test_a_pdb_that_a_fresh_event_names_must_be_in_the_input(message):
    def snapshot_with(*objects, flags=()):
        dump = json.dumps(o.as_list(o.basics(), o.managed_node("a"), o.pdb("app1", namespace="shop"), *objects))
        text = run("snapshot", "-", "-f", "-", *flags, stdin=dump).out
        return [each["fields"]["names"] for each in json.loads(text)["warnings"] if each["type"] == "PdbsMissing"]

    fresh = o.event("Node/a", "DisruptionBlocked", message)
    stale = o.event("Node/a", "DisruptionBlocked", message, at="2026-09-15T11:30:00Z")
    assert snapshot_with(fresh) == [["shop/secret"]]
    assert snapshot_with(fresh, flags=["--redact"]) not in ([], [["shop/secret"]])
    assert snapshot_with(fresh, o.pdb("secret", namespace="shop")) == []
    assert snapshot_with(stale, o.event("Node/a", "Ready")) == []


def without(*names):
    return [raw for raw in WHOLE if name_of(raw) not in names]


JUST_CREATED = {"metadata": {"creationTimestamp": o.NOW}}
MOVING = {
    "nothing": WHOLE,
    "a node went after the pods were listed": without("node-7", "node-7-claim"),
    "a node went after the claims were listed": without("node-7"),
    "a claim went after the nodes were listed": without("node-7-claim"),
    "a node's pods went after the DaemonSets were listed": [
        raw for raw in WHOLE if "node-7" not in json.dumps(raw) or "5d9f" in name_of(raw)
    ],
    "a workload went after it was listed": without("app3-5d9f-0"),
    "a workload scaled up after the pods were listed": WHOLE + app("burst", "shop", NODES * 5)[:3],
    "a workload came after the pods were listed": WHOLE + app("new", "shop", NODES)[:2],
    "nodes came after the nodes were listed": WHOLE
    + [o.pod(f"fresh-{n}", f"new-{n}", created=o.NOW) for n in range(6)],
    "nodes came after the claims were listed": WHOLE
    + [o.merged(o.managed_node(f"new-{n}")[0], JUST_CREATED) for n in range(6)],
}


@pytest.mark.parametrize("case", MOVING)
def test_a_dump_taken_kind_by_kind_while_the_cluster_moves_is_trusted(tmp_path, case):
    for kind in {raw["kind"] for raw in MOVING[case]}:
        save(tmp_path / f"{kind}.json", [raw for raw in MOVING[case] if raw["kind"] == kind])
    assert doubts(tmp_path) == []


def test_a_few_workloads_with_no_status_and_no_pods_bring_a_warning_but_keep_the_verdicts(tmp_path):
    unplaced = [o.replicaset(f"big{n}", replicas=3) for n in range(2)]
    dump = save(tmp_path / "dump.json", [o.basics(), o.managed_node("a"), o.pod("api", "a"), unplaced])
    report = run("why", "--all", "-o", "json", "-f", dump).json()
    assert any("lacks 6 pods of 2 workloads" in warning for warning in report["warnings"])
    assert report["items"][0]["verdict"] != "unknown"


def test_dumps_of_two_days_are_refused_as_two_files_or_as_one(tmp_path):
    monday, tuesday = save(tmp_path / "mon.json", WHOLE), save(tmp_path / "tue.json", without("node-7"))
    result = run("why", "--all", "-f", tmp_path)
    assert result.status == 1
    assert f"{monday} and {tuesday}: two dumps of different times, which differ by 1 node;" in result.err
    assert (
        "two dumps of different" in run("why", "--all", "-f", "-", stdin=monday.read_text() + tuesday.read_text()).err
    )


def test_nodes_saved_long_before_the_pods_are_refused(tmp_path):
    nodes = deepcopy([raw for raw in WHOLE if raw["kind"] == "Node"])
    for condition in nodes[0]["status"]["conditions"]:
        condition["lastHeartbeatTime"] = o.ago("20h")
    save(tmp_path / "nodes.json", nodes)
    save(tmp_path / "rest.json", [only("Node", lambda raw: False), o.pod("new", "node-0", created=o.NOW)])
    assert f"nodes.json: its nodes were saved at about {o.ago('20h')}" in run("why", "--all", "-f", tmp_path).err


def cluster_read_from(*paths):
    snapshot = load(options_of(files=tuple(map(str, paths)))).snapshot
    return snapshot.nodes, snapshot.claims, [pod.key for pod in snapshot.pods], snapshot.pdbs, snapshot.warnings


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def test_a_support_bundle_is_read_without_its_other_files(tmp_path):
    resources = tmp_path / "bundle/cluster-resources"
    for kind, space in {(raw["kind"], raw["metadata"].get("namespace", "")) for raw in WHOLE}:
        items = [raw for raw in WHOLE if (raw["kind"], raw["metadata"].get("namespace", "")) == (kind, space)]
        write(resources / kind.lower() / f"{space or 'all'}.json", items)
    write(tmp_path / "bundle/version.yaml", b"apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n")
    write(tmp_path / "bundle/analysis.json", [{"name": "node.resources", "insight": {"kind": "x"}}])
    write(resources / "resources.json", [{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod"}]}])
    write(resources / "ingress-errors.json", ["forbidden"])
    write(resources / "image-pull-secrets.json", b"null")
    write(resources / "empty.json", b"")
    write(resources / "pods/logs/shop/api/app.log", b"caf\xe9\n")
    write(resources / "pods/logs/shop/api/zap.log", {"level": "INFO", "time": "yesterday"})
    assert cluster_read_from(tmp_path / "bundle") == cluster_read_from(save(tmp_path / "dump.json", WHOLE))
    write(resources / "pod/shop.json", json.dumps(o.as_list(WHOLE)).encode()[:200])
    assert "pod/shop.json: the JSON is cut off" in run("why", "--all", "-f", tmp_path / "bundle").err


def test_a_cluster_info_dump_needs_all_namespaces(tmp_path):
    save(tmp_path / "nodes.json", [o.basics(), o.managed_node("a")])
    for space in ("default", "kube-system"):
        save(tmp_path / space / "pods.json", [o.pod("api", "a", namespace=space)])
        write(tmp_path / space / "api/logs.txt", b"==== START logs for container app of pod api ====\n")
    assert doubts(tmp_path) == ["This cluster-info dump has only default and kube-system. Take it again with -A."]
    save(tmp_path / "shop/pods.json", [o.pod("api", "a", namespace="shop")])
    assert doubts(tmp_path) == []
    assert cluster_read_from(tmp_path)[2] == ["default/api", "kube-system/api", "shop/api"]


def test_the_subfolders_of_a_folder_with_pods_are_only_named(tmp_path):
    dump = save(tmp_path / "dump.json", WHOLE)
    save(tmp_path / "old/dump.json", of_last_week())
    *objects, warnings = cluster_read_from(dump)
    assert cluster_read_from(tmp_path) == (*objects, (*warnings, FilesSkipped((str(tmp_path / "old"),))))


@pytest.mark.parametrize("text", ["0x_", "0b_", "<<", "=", "0x" + "ab" * 20, "0x" + "f" * 5000, "1.0e+999", "1:30"])
def test_what_go_reads_as_text_stays_text(tmp_path, text):
    (tmp_path / "pod.yaml").write_text(yaml.safe_dump(o.pod("api", labels={"key": "HERE"})).replace("HERE", text))
    assert load(options_of(files=(str(tmp_path / "pod.yaml"),))).snapshot.pods[0].labels["key"] == text


def test_nodes_that_karpenter_does_not_manage_do_not_decide_the_region():
    others = [o.unmanaged_node(f"edge-{n}", labels={"topology.kubernetes.io/region": "eu-west-1"}) for n in range(3)]
    assert aws_region_of(o.snapshot(o.basics(), o.managed_node("a"), others)) == "us-east-1"
    assert aws_region_of(o.snapshot(o.basics(), others)) == "us-east-1"
