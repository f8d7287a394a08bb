"""A risky fix is offered only where nothing speaks against it, and its command does what it says."""

import json

import pytest

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.requests import LowerRequest
from kubectl_consolidate.edits.requirements import AllowValues
from kubectl_consolidate.edits.workloads import DropPreferences
from tests.edits.test_requests import MEMORY, POD, cluster, cuts, cuts_in
from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run
from tests.support.kubectl import carried_out
from tests.support.usage import pod_metrics, vpa

API = Ref("Deployment", "default", "api")
ARCH, GENERATION = "kubernetes.io/arch", "karpenter.k8s.aws/instance-generation"
GIB = 2**30


def first_finding(objects):
    (item,) = s.ask(objects, "why", "a", "-o", "json").json()["items"]
    return item["findings"][0]


def changes(finding):
    return [fix for fix in (finding.get("fix", {}), *finding.get("otherFixes", ())) if "command" in fix]


def app(**fields):
    return {"containers": [{"name": "app", "resources": {"requests": {"cpu": "100m"}}, **fields}]}


def with_strategy(objects, strategy):
    flat = o.flatten(objects)
    return [o.merged(raw, {"spec": {"strategy": strategy}}) if raw["kind"] == "Deployment" else raw for raw in flat]


@pytest.mark.parametrize(
    ("objects", "offered"),
    [
        pytest.param(s.lone_replica(), True, id="no sign"),
        pytest.param(with_strategy(s.lone_replica(), {"type": "Recreate"}), False, id="Recreate"),
        pytest.param(with_strategy(s.lone_replica(), {"rollingUpdate": {"maxSurge": "0%"}}), False, id="no surge"),
        pytest.param([s.lone_replica(), o.hpa("api", max_replicas=1)], False, id="capped at one"),
        pytest.param(s.lone_replica(spec={"volumes": [{"name": "d", "awsElasticBlockStore": {}}]}), False, id="disk"),
        pytest.param(s.lone_replica(spec=app(image="mirror:5000/redis:7@sha256:0")), False, id="runs alone"),
        pytest.param(s.lone_replica(spec=app(image="redis/exporter:7")), True, id="a namesake"),
    ],
)
def test_a_second_replica(objects, offered):
    assert ("scale" in [fix["kind"] for fix in changes(first_finding(objects))]) == offered


def on_a(*objects):
    return [o.basics(instance_types=s.M6I), o.managed_node("a"), *objects]


def members(owner):
    roles = ("primary", "replica", "replica")
    return [o.pod(f"db-{n}", "a", owner=owner, labels={"app": "db", "role": role}) for n, role in enumerate(roles)]


DB = o.statefulset("db", replicas=3)
CUSTOM = o.resource("example.com/v1", "PodSet", "db", "default")
DONE = o.pod("migrate", "a", owner=o.job("migrate"), labels={"app": "db"}, patch={"status": {"phase": "Succeeded"}})
FAILED_SYNC = {"status": {"conditions": [o.condition("DisruptionAllowed", "False", reason="SyncFailed")]}}
PRIMARY = {"role": "primary"}


@pytest.mark.parametrize(
    ("objects", "cause", "min_available"),
    [
        ([members(CUSTOM), o.pdb("db", pods=3, min_available=3)], "no-spare-replica", 2),
        ([members(CUSTOM), o.pdb("db", pods=3, max_unavailable=1, patch=FAILED_SYNC)], "cannot-count", 2),
        ([DB, members(DB), DONE, o.pdb("db", pods=3, max_unavailable=1)], "cannot-count", 2),
        ([DB, members(DB), DONE, o.pdb("db", pods=4, min_available=3)], "no-spare-replica", 2),
        ([DB, members(DB), o.pdb("db", PRIMARY)], "no-spare-replica", 0),
        ([DB, members(DB), o.pdb("db", PRIMARY, pods=3, max_unavailable=1)], "covers-part", 0),
    ],
)
def test_pods_that_kubernetes_cannot_count_from_a_scale_get_a_min_available(objects, cause, min_available):
    finding = first_finding(on_a(objects))
    (fix,) = changes(finding)
    assert (finding["details"]["cause"], fix["patch"]["spec"]["minAvailable"]) == (cause, min_available)
    assert fix["result"]["verdict"] == "replace"


@pytest.mark.parametrize("limit", [{"max_unavailable": 1}, {"min_available": 3}])
def test_no_pdb_is_loosened_for_a_pod_that_is_down(limit):
    pods = members(DB)
    pods[-1]["status"]["conditions"][-1]["status"] = "False"
    pdb = o.pdb("db", pods=3, patch={"status": {"currentHealthy": 2}}, **limit)
    assert changes(first_finding(on_a(DB, pods, pdb))) == []
    assert "first repair db-2" in s.said(on_a(DB, pods, pdb), "plan", "--trials", "0")


def test_of_two_pdbs_the_wider_is_narrowed_and_goes_on_protecting_the_rest():
    own, wide = o.pdb("db", pods=3, allowed=1, max_unavailable=1), o.pdb("all", {}, pods=5, allowed=2)
    objects = on_a(DB, members(DB), o.deployment_with_pods("web", "aa"), own, wide)
    (fix,) = changes(first_finding(objects))
    after = {pdb.ref.name: str(pdb.selector) for pdb in o.snapshot(carried_out(objects, fix["command"])).pdbs}
    assert after == {"all": "app!=db", "db": "app=db"}


@pytest.mark.parametrize("architectures", [[], [o.requirement(ARCH, "In", "amd64", "arm64")]])
def test_a_widening_pins_the_architecture_that_runs(architectures):
    pool = o.basics(requirements=[o.requirement(GENERATION, "In", "5"), *architectures])
    objects = [pool, o.managed_node("a", "m5.large"), o.deployment_with_pods("api", "a", cpu="1500m")]
    (fix,) = (each for each in changes(first_finding(objects)) if each["kind"] == "requirements")
    requirements = o.snapshot(carried_out(objects, fix["command"])).pools["default"].requirements
    assert [each.values for each in requirements if each.key == ARCH] == [("amd64",)]


def test_a_patch_of_a_requirement_fails_once_the_entry_has_moved():
    entries = [o.requirement(GENERATION, "In", "5"), o.requirement(ARCH, "In", "amd64")]
    writer = FixWriter(o.snapshot(o.basics(requirements=entries)))
    command = writer.word(AllowValues("default", GENERATION, ("6",))).command
    assert carried_out(o.basics(requirements=entries), command)
    with pytest.raises(LookupError):
        carried_out(o.basics(requirements=entries[::-1]), command)


def test_a_patch_of_a_spread_fails_once_the_entry_has_moved():
    def api(*rules):
        spreads = [{"topologyKey": s.HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": rule} for rule in rules]
        return s.oversized(api={"spec": {"topologySpreadConstraints": spreads}})

    command = FixWriter(o.snapshot(api("ScheduleAnyway"))).word(DropPreferences(API)).command
    assert carried_out(api("ScheduleAnyway"), command)
    with pytest.raises(LookupError):
        carried_out(api("DoNotSchedule", "ScheduleAnyway"), command)


@pytest.mark.parametrize(
    ("fields", "heap"),
    [
        ({"env": [{"name": "JAVA_OPTS", "value": "-Xms1g -Xmx2048M"}]}, 2 * GIB),
        ({"command": ["sh", "-c", "java -Xms3G -jar a.jar"]}, 3 * GIB),
        ({"args": ["-XX:MaxRAMPercentage=75.0"], "resources": {"limits": {"memory": "4Gi"}}}, 3 * GIB),
        ({"env": [{"name": "NODE_OPTIONS", "value": "--max-old-space-size=1024"}]}, GIB),
        ({"env": [{"name": "GOMEMLIMIT", "value": "2GiB"}]}, 2 * GIB),
        ({"args": ["-Xss1m"], "env": [{"name": "A", "valueFrom": {}}]}, None),
    ],
)
def test_the_heap_that_a_pod_states(fields, heap):
    assert o.snapshot(s.oversized(api={"spec": app(**fields)})).usage.heaps.get((API, "app")) == heap


def with_heap(size):
    container = {"name": "app", "args": [f"-Xmx{size}", "-Dkey=hunter2"], "resources": {"requests": MEMORY}}
    return {"spec": {"containers": [container]}}


def aged(age, **upper_bound):
    raw = vpa("api", memory="1Gi", patch={"metadata": {"creationTimestamp": o.ago(age)}})
    raw["status"]["recommendation"]["containerRecommendations"][0]["upperBound"] = upper_bound
    return raw


@pytest.mark.parametrize(
    ("others", "pod", "offered"),
    [
        pytest.param([], with_heap("1g"), True, id="a small heap"),
        pytest.param([], with_heap("6800m"), False, id="below the heap"),
        pytest.param(pod_metrics(POD), None, True, id="a sample"),
        pytest.param({**pod_metrics(POD), "timestamp": o.ago("2h")}, None, False, id="a stale sample"),
        pytest.param(pod_metrics(POD), {"status": {"startTime": o.ago("1m")}}, False, id="just started"),
        pytest.param(aged("48h"), None, True, id="a VPA"),
        pytest.param(aged("3m"), None, False, id="a young VPA"),
        pytest.param(aged("480h", memory="400Gi"), None, False, id="an old VPA that has lost its history"),
    ],
)
def test_a_memory_cut(others, pod, offered):
    assert bool(cuts(cluster(others, pod=pod, **MEMORY))) == offered


@pytest.mark.parametrize(
    ("evidence", "stake"),
    [
        (pod_metrics(POD), "unchecked"),
        (aged("72h"), "unchecked"),
        (aged("240h", memory="1536Mi"), "unchecked"),
        (aged("240h", memory="1100Mi"), ""),
    ],
)
def test_only_a_week_of_usage_checks_a_cut(evidence, stake):
    assert LowerRequest(API, "app", "memory", 7 * GIB, GIB).stake(o.snapshot(cluster(evidence, **MEMORY))) == stake


def test_a_limit_that_the_new_node_may_not_have_is_a_risk():
    free, limited = (cuts(cluster(aged("240h"), limits=limits, **MEMORY)) for limits in (None, MEMORY))
    assert {fix["riskLevel"] for fix in limited} == {"availability"}
    assert ["memory limit" in fixes[0]["risk"] for fixes in (free, limited)] == [False, True]


@pytest.mark.parametrize("flags", [(), ("--redact",)])
def test_a_snapshot_keeps_the_heap_size_and_not_its_text(tmp_path, flags):
    path, dump = tmp_path / "snapshot.json", json.dumps(o.as_list(cluster(pod=with_heap("6800m"), **MEMORY)))
    assert run("snapshot", str(path), *flags, "-f", "-", stdin=dump).status == 0
    stored = path.read_text()
    assert "hunter2" not in stored and "Xmx" not in stored
    (node,) = (raw["metadata"]["name"] for raw in json.loads(stored)["items"] if raw["kind"] == "Node")
    assert cuts_in(run("why", node, "-f", str(path), "-o", "json")) == []
    assert f'"bytes":{6800 * 2**20}' in stored
