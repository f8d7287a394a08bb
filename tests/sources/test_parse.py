"""Raw objects become the typed model."""

import copy
import itertools
import re

import pytest

from kubectl_consolidate.cluster.meta import Expression, Ref, Selector
from kubectl_consolidate.cluster.nodes import Budget, NodeClassRef
from kubectl_consolidate.cluster.pods import Container, HostPort, Spread
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings import EventsTrimmed
from kubectl_consolidate.sources import parse
from kubectl_consolidate.sources.parse import KINDS, Collector
from kubectl_consolidate.sources.parse.fields import FIELDS, family_of
from kubectl_consolidate.sources.parse.schema import project
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support.every_field import NAMESPACE, NODE, busy_pod, every_field
from tests.support.objects import NOW_SECONDS, ago, snapshot


def test_a_pod_keeps_what_karpenter_reads():
    (pod,) = snapshot(busy_pod()).pods
    assert (pod.node_name, pod.priority, pod.deletion_cost, pod.do_not_disrupt) == (NODE, 5, -100, "2h")
    assert (pod.ready, pod.waiting_reason, pod.finished_at) == ("False", "CrashLoopBackOff", None)
    assert (pod.scheduled_at, pod.deleted_at, pod.grace_seconds) == (NOW_SECONDS - 7200, NOW_SECONDS + 20, 30)
    assert pod.claims == ("acme-data", "acme-api-5d9f-x2k4q-acme-tmp")


def test_a_shape_keeps_what_scheduling_reads():
    shape = snapshot(busy_pod()).pods[0].shape
    image = "123456789012.dkr.ecr.us-east-1.amazonaws.com/acme:1"
    assert shape.containers == (
        Container("acme-setup", "init", (("cpu", 1000),)),
        Container("acme-proxy", "sidecar"),
        Container("acme-api", "main", (("cpu", 250),), (("memory", 2**30),), (("cpu", 400),), image),
    )
    assert shape.host_ports == (HostPort(53, "UDP"), HostPort(443, "TCP", "10.77.88.99"))
    assert (shape.pod_requests, shape.overhead) == ((("memory", 2**31),), (("cpu", 10),))
    assert shape.required_terms == ((Expression("topology.kubernetes.io/zone", "In", ("us-east-1a",)),),)
    selector = Selector((Expression("acme.com/tier", "NotIn", ("acme-x",)), Expression("app", "In", ("acme-api",))))
    assert [(term.weight, term.selector, term.namespace_selector) for term in shape.anti_affinity] == [
        (None, selector, Selector()),
        (7, selector, Selector()),
    ]
    assert shape.spreads == (Spread("acme.com/rack", selector, 2, False, 3, ("pod-template-hash",), False, True),)
    assert shape.resize_infeasible and shape.uses_match_fields
    assert shape.container_device_claims and shape.pod_device_claims


def test_replicas_share_one_shape_even_when_each_is_pinned_to_its_node():
    def daemon(node):
        terms = {"nodeSelectorTerms": [{"matchFields": [o.requirement("metadata.name", "In", node)]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        return o.pod(f"agent-{node}", node, labels={"app": "agent"}, spec={"affinity": affinity})

    first, second, larger = snapshot(daemon("a"), daemon("b"), o.pod("larger", "a", cpu="2")).pods
    assert first.shape is second.shape is not larger.shape
    assert first.labels is second.labels


def test_a_look_alike_owner_from_another_group_is_an_ordinary_one():
    owner = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "DaemonSet", "name": "x", "uid": "1"}
    pods = o.pod("a", owner="DaemonSet/x"), o.pod("b", patch={"metadata": {"ownerReferences": [owner]}})
    assert [pod.daemon for pod in snapshot(pods).pods] == [True, False]


def test_a_pool_gets_the_defaults_of_its_crd():
    bare = o.nodepool(patch={"spec": {"disruption": None, "template": {"spec": {"expireAfter": None}}}})
    pool = snapshot(bare).pools["default"]
    assert (pool.policy, pool.consolidate_after, pool.expire_after) == ("WhenEmptyOrUnderutilized", 0, 720 * 3600)
    assert pool.budgets == (Budget("10%"),)


def test_an_explicit_empty_list_is_not_an_absent_one():
    assert snapshot(o.nodepool(budgets=[])).pools["default"].budgets == ()
    assert snapshot(o.nodepool(budgets=[{"reasons": []}])).pools["default"].budgets == (Budget("10%", reasons=()),)
    assert snapshot(o.pdb("all", {})).pdbs[0].selector == Selector()
    assert snapshot(o.pdb("none", patch={"spec": {"selector": None}})).pdbs[0].selector is None


def test_every_other_kind_is_read():
    cluster = snapshot(every_field())
    cron = cluster.workloads[Ref("CronJob", NAMESPACE, "acme-report")]
    assert (cron.time_zone, cron.ttl_after_finished, cron.history_limit) == ("Europe/Oslo", 15, 3)
    assert cluster.workloads[Ref("Job", NAMESPACE, "acme-backup")].finished_at == NOW_SECONDS - 180
    assert cluster.workloads[cluster.buffers[0].source].template_labels == {"app": "acme-spare"}
    assert cluster.workloads[cluster.autoscalers[0].target].managed_by.source == Ref("Application", "", "acme")
    assert cluster.workloads[Ref("StatefulSet", NAMESPACE, "acme-db")].managed_by.tool.name == "RENDERER"
    pool = cluster.pools["acme-pool"]
    assert (pool.managed_by.source.name, pool.legacy_kubelet, pool.limits) == (
        "acme-infra",
        {"maxPods": 20},
        {"cpu": 100_000},
    )
    assert cluster.node_classes[pool.node_class].spec["kubelet"]["maxPods"] == 50
    assert (cluster.claims[0].termination_grace, cluster.claims[0].min_price_improvement) == (3600, 10)
    assert (cluster.pdbs[0].min_available, cluster.pdbs[0].always_allows_unhealthy) == ("50%", True)
    assert cluster.overlays[0].price_adjustment == "-10%"
    assert cluster.volume_claims[NAMESPACE, "acme-data"].bind_completed
    assert cluster.volumes["acme-volume"].driver == "ebs.csi.aws.com"
    assert cluster.csi_nodes[NODE].limits == {"ebs.csi.aws.com": 25}
    assert cluster.namespaces[NAMESPACE]["kubernetes.io/metadata.name"] == NAMESPACE
    assert cluster.lease.holder.startswith("acme-karpenter-0_")


def test_any_providers_node_class_is_read():
    azure = o.resource("karpenter.azure.com/v1beta1", "AKSNodeClass", "default", spec={})
    assert list(snapshot(azure).node_classes) == [NodeClassRef("karpenter.azure.com", "AKSNodeClass", "default")]


def test_an_in_tree_provisioner_goes_by_its_csi_name():
    disks = snapshot(o.storage_class("gp2", provisioner="kubernetes.io/aws-ebs", mode=None)).storage_classes["gp2"]
    assert (disks.provisioner, disks.binds_immediately) == ("ebs.csi.aws.com", True)


def test_both_forms_of_an_event_are_one_event():
    common = {"reason": "Scheduled", "eventTime": "2026-09-15T11:00:00.500000Z", "type": "Normal"}
    common["series"] = {"count": 4, "lastObservedTime": "2026-09-15T11:30:00.000000Z"}
    pod = {"kind": "Pod", "namespace": "shop", "name": "api"}
    core = o.resource("v1", "Event", "e", "shop", involvedObject=pod, message="hi", reportingComponent="x", **common)
    newer = o.resource("events.k8s.io/v1", "Event", "e", "shop", regarding=pod, note="hi", **common)
    newer["reportingController"] = "x"
    (event,) = snapshot(core, newer).events
    assert snapshot(core).events == snapshot(newer).events == (event,)
    assert (event.first_at, event.last_at, event.occurrences) == (NOW_SECONDS - 3599.5, NOW_SECONDS - 1800, 4)


def test_a_flood_of_events_keeps_karpenters_own_and_the_newest(monkeypatch):
    monkeypatch.setattr(parse, "MAX_EVENTS", 3)
    flood = [o.event("Pod/shop/api", "BackOff", at=ago(f"{n}s"), component="kubelet") for n in range(20)]
    cluster = snapshot(o.karpenter(), o.event("Node/a", "Unconsolidatable", at=ago("1h")), flood)
    assert [NOW_SECONDS - event.last_at for event in cluster.events] == [3600, 1, 0]
    assert cluster.warnings == (EventsTrimmed(3),)


def test_unknown_kinds_and_fields_are_ignored():
    strangers = o.resource("v1", "ConfigMap", "a"), o.resource("longhorn.io/v1beta2", "Node", "a", spec=7)
    assert snapshot(strangers, o.pod("a", patch={"spec": {"future": [1]}})) == snapshot(o.pod("a"))


def test_of_two_copies_the_newer_counts_in_any_order():
    copies = [o.pod("a", node, patch={"metadata": {"resourceVersion": n}}) for node, n in (("x", "9"), ("w", "10"))]
    for order in itertools.permutations([*copies, copies[1]]):
        assert [pod.node_name for pod in snapshot(order).pods] == ["w"]
    unversioned = [o.pod("a", "x"), o.pod("a", "y")]
    assert snapshot(unversioned) == snapshot(unversioned[::-1])


@pytest.mark.parametrize(
    "newest",
    [
        o.pod("a", created=ago("1m")),
        o.pod("a", "node", scheduled=ago("1m"), deleted=ago("-5m")),
        o.event("Node/a", "Ready", first=ago("2h"), at=ago("1m")),
        o.managed_node("a", last_pod_event=ago("1m")),
    ],
)
def test_now_is_the_newest_time_that_does_not_lie_ahead(newest):
    assert o.snapshot(o.basics(), newest, now=None).now == NOW_SECONDS - 60


def test_a_list_can_be_fed_page_by_page_and_start_over():
    collector = Collector()
    for name in ("stale", "fresh"):
        collector.drop("Pod")
        collector.add(o.pod(name, patch={"kind": None, "apiVersion": None}), "cluster", api_version="v1", kind="Pod")
    assert [pod.name for pod in collector.snapshot().pods] == ["fresh"]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (o.pod("a", cpu="2 cores"), "Pod/default/a: spec.containers[0].resources.requests.cpu: '2 cores' is not a qua"),
        (o.pod("a", created="today"), "Pod/default/a: metadata.creationTimestamp: 'today' is not an RFC 3339 time"),
        (o.pod("a", labels={"v": 1}), "metadata.labels.v: expected text, found a number; put it in quotes"),
        (o.pod("a", patch={"spec": []}), "Pod/default/a: spec: expected an object, found a list"),
        (o.pod("a", patch={"metadata": {"name": None}}), "Pod/default: metadata.name is missing"),
        (o.pod("a", patch={"apiVersion": None}), "Pod/default/a needs both a kind and an apiVersion"),
        (o.nodepool(consolidate_after="1d"), "NodePool/default: spec.disruption.consolidateAfter: '1d' is not a dur"),
        (o.nodepool(policy="WhenUnderutilized"), "consolidationPolicy: 'WhenUnderutilized' is the v1beta1 name"),
        (o.nodepool(requirements=[o.requirement("a", "in", "b")]), "requirements[1].operator: 'in' is not one of"),
        (
            o.ec2nodeclass(kubelet={"podsPerCore": "many"}),
            "spec.kubelet.podsPerCore: expected a whole number, found text",
        ),
        (o.karpenter(env={"RESERVED_ENIS": 1}), "containers[0].env[1].value: expected text, found a number"),
        (o.nodepool(patch={"apiVersion": "karpenter.sh/v1beta1"}), "is karpenter.sh/v1beta1, but Karpenter 1.0 or"),
    ],
)
def test_a_bad_object_is_named_with_its_field_and_the_cause(raw, message):
    with pytest.raises(ConsolidateError, match=f"^dump.json: .*{re.escape(message)}"):
        Collector().add(raw, "dump.json")


def slim(raw):
    return project(FIELDS[family_of(raw["kind"])], raw)


def without_digests(cluster):
    """Digests are of the fields that are not listed."""
    return replace(cluster, node_classes={ref: replace(each, digests={}) for ref, each in cluster.node_classes.items()})


def test_the_list_of_fields_covers_what_the_parsers_read():
    objects = every_field()
    assert {family_of(raw["kind"]) for raw in objects} == FIELDS.keys() == KINDS.keys()
    whole, cut = without_digests(snapshot(objects)), without_digests(snapshot(list(map(slim, objects))))
    assert replace(cut, settings=whole.settings, lease=whole.lease, warnings=()) == whole


TAKE_FRACTIONS = (
    "requests.",
    "cpu",
    "memory",
    "pods",
    "ephemeral-storage",
    "volumeSize",
    "minimumPriceImprovementPercent",
)


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def outcome(raw):
    try:
        return snapshot(copy.deepcopy(raw))
    except ConsolidateError as error:
        return str(error)


@pytest.mark.parametrize("raw", every_field(), ids=lambda raw: raw["kind"])
def test_a_value_of_the_wrong_type_is_refused_by_name_or_never_used(raw):
    raw = copy.deepcopy(slim(raw))
    for holder, key in places_in(raw):
        right = holder[key]
        holder[key] = None
        harmless = [outcome(raw)]
        holder[key] = right
        harmless.append(outcome(raw))
        for wrong in ([["x"]], {"x": [1]}, "x", 1.5, True):
            if type(wrong) is type(right) or (wrong == 1.5 and str(key).startswith(TAKE_FRACTIONS)):
                continue
            if (key, wrong) == ("maxPods", "x"):  # Text is an expression.
                continue
            holder[key] = wrong
            result = outcome(raw)
            if isinstance(result, str):
                assert str(key) in result, (key, wrong)
            else:
                assert result in harmless, (key, wrong)
        holder[key] = right


@pytest.mark.parametrize("written", ["true", "false", "30m", ""])
def test_a_template_keeps_its_do_not_disrupt_as_written(written):
    template = {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": written}}}
    (workload,) = snapshot(o.deployment("api", patch={"spec": {"template": template}})).workloads.values()
    assert workload.protection == written
