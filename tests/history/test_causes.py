"""The cause and the advice that `history` gives for each kind of removal and eviction."""

import gzip
import json

import pytest

from tests.report.test_schema import check
from tests.support import logs
from tests.support import objects as o
from tests.support.cli import run
from tests.support.logs import Log, stamp
from tests.support.situations import ask

TAINT = "node.cilium.io/agent-not-ready"
POD = "shop/api-5d9f-bcd2b"


def cluster(**template):
    pool = o.nodepool(patch={"spec": {"template": {"spec": template}}})
    api = o.deployment_with_pods("api", ["z", "z"], namespace="shop")
    return [o.karpenter("1.14.1"), o.ec2nodeclass(), pool, o.managed_node("z", "m6i.4xlarge"), api]


def causes(report):
    check(report)
    return {each["code"]: each for each in report["causes"]}


def test_every_reason_but_consolidation_has_a_cause(history):
    log = logs.story().launch(5, "g").replace(2000, ["g"], "h", reason="Drifted")
    found = causes(history(log, "-o", "json").json())
    assert {code: each["nodes"] for code, each in found.items()} == {"Drifted": 1, "Interrupted": 1, "Unknown": 1}


def test_a_short_expire_after_is_lengthened(history):
    log = Log().launch(0, "a").drain(600, "a")
    fix = causes(history(log, "-o", "json", objects=cluster(expireAfter="10m")).json())["Expired"]["fix"]
    assert fix["patch"]["spec"] == {"template": {"spec": {"expireAfter": "720h"}}}
    assert fix["riskLevel"] != "none"


@pytest.mark.parametrize(
    ("takes", "has_event", "is_late"), [(1800, True, True), (1800, False, True), (60, False, False)]
)
def test_a_deadline_is_named_by_its_event_or_by_the_length_of_the_drain(history, takes, has_event, is_late):
    log = Log().launch(0, "a").decide(600, "Drifted", ["a"], pods=1).drain(601, "a", takes=takes)
    events = [o.event(f"Pod/{POD}", "Disrupted", "Deleting the pod", at=stamp(2371))] * has_event
    report = history(log, "-o", "json", objects=[cluster(terminationGracePeriod="30m"), events]).json()
    assert list(causes(report)) == ["DeadlinePassed" if is_late else "Drifted"]


@pytest.mark.parametrize(("reason", "shown"), [("Unhealthy", "Repaired"), ("Novel", "Unknown")])
def test_other_commands_are_not_consolidation(history, reason, shown):
    report = history(Log().launch(0, "a").replace(600, ["a"], "b", reason=reason), "-o", "json").json()
    assert (list(causes(report)), report["summary"]["nodesByReason"]) == ([shown], {shown: 1})
    assert (report["summary"]["moves"], report["calming"]) == (0, [])


@pytest.mark.parametrize(("decision", "gone"), [("reboot", 0), ("terminate-first", 1)])
def test_a_reboot_removes_no_node(history, decision, gone):
    log = Log().launch(0, "a").decide(600, "Unhealthy", ["a"])
    log.lines[-1] = json.dumps(json.loads(log.lines[-1]) | {"decision": decision})
    assert len(history(log, "-o", "json").json()["items"]) == gone


def test_a_termination_event_may_go_on_after_its_reason():
    event = o.event("NodeClaim/default-a", "DisruptionTerminating", "Disrupting NodeClaim: Drifted (a: b)")
    assert ask([cluster(), event], "history", "-o", "json").json()["summary"]["nodesByReason"] == {"Drifted": 1}


def test_an_eviction_from_a_node_that_stayed_is_counted():
    report = ask([cluster(), logs.evicted(POD, "z", 600)], "history", "deploy/api", "-n", "shop", "-o", "json").json()
    assert (list(causes(report)), [each["by"] for each in report["otherEvictions"]]) == (["NodeStayed"], ["karpenter"])


@pytest.mark.parametrize(("gap", "code"), [(300, "DriftLoop"), (4000, "Drifted")])
def test_generations_that_soon_drift_are_a_loop(history, gap, code):
    log = Log().launch(0, "n0")
    for step in range(3):
        log.replace(gap * (step + 1), [f"n{step}"], f"n{step + 1}", reason="Drifted")
    assert list(causes(history(log, "-o", "json").json())) == [code]


def test_a_loop_that_goes_on_is_stopped_by_a_budget(history):
    log = Log().launch(0, "a").replace(300, ["a"], "b", reason="Drifted").replace(600, ["b"], "c", reason="Drifted")
    node, claim = (next(each for each in o.managed_node("c") if each["kind"] == kind) for kind in ("Node", "NodeClaim"))
    claim["metadata"]["creationTimestamp"] = stamp(601)
    drifted = {"type": "Drifted", "status": "True", "reason": "AMIDrift", "lastTransitionTime": stamp(620)}
    claim["status"]["conditions"] = [
        *(each | {"lastTransitionTime": stamp(631)} for each in claim["status"]["conditions"]),
        drifted,
    ]
    loop = causes(history(log, "-o", "json", objects=[o.basics(), node, claim]).json())["DriftLoop"]
    assert loop["detail"] == "AMIDrift"
    assert {"nodes": "0", "reasons": ["Drifted"]} in loop["fix"]["patch"]["spec"]["disruption"]["budgets"]


def launched_twice(runs_on="z", taints=(TAINT,)):
    refusal = ", ".join(f"1 node(s) had untolerated taint {{{key}: true}}" for key in taints)
    scheduler = {"component": "default-scheduler"}
    return [
        o.event(f"Pod/{POD}", "FailedScheduling", refusal, at=stamp(-5), **scheduler),
        o.event(f"Pod/{POD}", "Nominated", "Pod should schedule on: nodeclaim/default-a", at=stamp(0)),
        o.event(f"Pod/{POD}", "Scheduled", f"Successfully assigned {POD} to {runs_on}", at=stamp(40), **scheduler),
    ]


UNUSED = Log().launch(0, "a").delete(200, "a", reason="Empty", pods=0)


def test_a_node_that_never_ran_a_pod_is_no_saving(history):
    events = launched_twice(taints=("dedicated", "node.kubernetes.io/not-ready", TAINT))
    objects = [cluster(taints=[{"key": "dedicated", "effect": "NoSchedule"}]), events]
    report = history(UNUSED, "-o", "json", objects=objects).json()
    assert causes(report)["NeverUsed"]["detail"] == TAINT
    assert [report["summary"][key] for key in ("neverUsed", "moves", "savings")] == [1, 0, 0]


@pytest.mark.parametrize("events", [launched_twice(runs_on="a"), launched_twice()[1:2], []])
def test_a_node_that_may_have_run_a_pod_is_not_called_unused(history, events):
    assert history(UNUSED, "-o", "json", objects=[cluster(), events]).json()["summary"]["neverUsed"] == 0


def test_a_job_needs_protection_and_no_timer(history):
    pod = "shop/etl-bcd2b"
    created = o.event("Job/shop/etl", "SuccessfulCreate", "Created pod: etl-bcd2b", component="job-controller")
    objects = [cluster(), created, logs.evicted(pod, "a", 132, placed_at=40)]
    report = history(Log().launch(0, "a").replace(100, ["a"], "b", pods=1), "-o", "json", objects=objects).json()
    assert (causes(report)["WorkLost"]["detail"], report["calming"]) == ("Job/shop/etl", [])


def test_a_drain_that_took_every_replica_needs_a_pdb(history):
    log = Log().launch(0, "a").replace(600, ["a"], "b", reason="Drifted")
    objects = [cluster(), [logs.evicted(f"shop/api-5d9f-bcd2{n}", "a", 633) for n in "bc"]]
    report = history(log, "deploy/api", "-n", "shop", "-o", "json", objects=objects).json()
    assert causes(report)["NoReplicaLeft"]["fix"]["kind"] == "pdb-create"


LOW = "The node was low on resource: memory. Container secret-name was using 3Gi."


@pytest.mark.parametrize(
    ("reason", "message", "component", "code"),
    [
        ("Evicted", LOW, "kubelet", "Kubelet"),
        ("Evicted", 'Usage of EmptyDir volume "x" exceeds the limit "1Gi".', "kubelet", "Kubelet"),
        ("Preempted", "Preempted by pod 1234 on node z", "default-scheduler", "Preempted"),
        ("TaintManagerEviction", f"Marking for deletion Pod {POD}", "taint-eviction-controller", "NoExecuteTaint"),
        ("TaintManagerEviction", f"Cancelling deletion of Pod {POD}", "taint-eviction-controller", None),
        ("EvictedByVPA", "Pod was evicted by VPA Updater", "vpa-updater", "Vpa"),
    ],
)
def test_evictions_by_others_are_counted_apart(reason, message, component, code):
    event = o.event(f"Pod/{POD}", reason, message, component=component, host="z")
    report = ask([cluster(), event], "history", "-n", "shop", "-o", "json").json()
    assert (list(causes(report)), report["summary"]["evictions"]) == ([code] if code else [], 0)
    assert len(report["otherEvictions"]) == bool(code)


def test_a_pod_that_the_kubelet_evicted_is_counted_after_its_event_expired():
    failed = o.pod("left", "z", patch={"status": {"phase": "Failed", "reason": "Evicted"}})
    assert causes(ask([cluster(), failed], "history", "-o", "json").json())["Kubelet"]["evictions"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--redact",)])
def test_a_snapshot_keeps_the_causes_and_no_free_text(history, tmp_path, flags):
    evicted = o.event("Pod/shop/api-5d9f-bcd2c", "Evicted", LOW, component="kubelet", host="z")
    events = launched_twice(taints=("CriticalAddonsOnly", TAINT))
    objects = [cluster(taints=[{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]), events, evicted]
    path = tmp_path / "snapshot.json.gz"
    assert history(UNUSED, path, *flags, objects=objects, command="snapshot").status == 0
    found = causes(run("history", "-f", path, "-o", "json").json())
    assert found["Kubelet"]["detail"] == "memory"
    assert (found["NeverUsed"]["detail"] == TAINT) != bool(flags)
    assert "/" in found["NeverUsed"]["detail"]
    assert b"was using" not in gzip.decompress(path.read_bytes())


def test_the_page_names_what_was_asked_and_links_each_workload_to_its_removals(history):
    log, objects = Log().launch(0, "a").replace(600, ["a"], "b"), [cluster(), logs.evicted(POD, "a", 633)]
    page = history(log, "--nodepool", "default", "-o", "html", objects=objects).out
    assert "<title>What Karpenter did to NodePool default</title>" in page
    assert 'href="#removal-0"' in page
    assert 'id="removal-0"' in page
    assert "Deployment shop/api (1)" in page
