"""Nodes and Karpenter's own kinds, with the defaults that their CRDs apply."""

import json
from sys import intern
from typing import Any

from kubectl_consolidate.cluster.labels import DO_NOT_REPAIR
from kubectl_consolidate.cluster.nodes import (
    Budget,
    Node,
    NodeClaim,
    NodeClass,
    NodeClassRef,
    NodeOverlay,
    NodePool,
)
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.digests import DIGESTS
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.values import Raw, optional_text, part, resources, text, time

LEGACY_KUBELET = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"


def parse_node(raw: Raw) -> Node:
    metadata, spec, status = raw["metadata"], part(raw, "spec"), part(raw, "status")
    return Node(
        name=text(metadata["name"]),
        labels=values.labels(metadata.get("labels")),
        capacity=resources(status.get("capacity")),
        allocatable=resources(status.get("allocatable")),
        conditions=values.conditions(status),
        provider_id=text(spec.get("providerID")),
        taints=values.taints(spec.get("taints")),
        do_not_disrupt=values.marked_do_not_disrupt(metadata),
        created_at=time(metadata.get("creationTimestamp")) or 0.0,
        deleted_at=time(metadata.get("deletionTimestamp")),
        images=_images(status),
        do_not_repair=values.annotation(metadata, DO_NOT_REPAIR) == "true",
    )


def _images(status: Raw) -> dict[str, int]:
    sizes = {}
    for image in status.get("images") or ():
        size = values.integer(image.get("sizeBytes"))
        for name in values.texts(image.get("names")):
            sizes[intern(name)] = size
    return sizes


def parse_claim(raw: Raw) -> NodeClaim:
    metadata, spec, status = raw["metadata"], part(raw, "spec"), part(raw, "status")
    improvement = spec.get("minimumPriceImprovementPercent")
    return NodeClaim(
        name=text(metadata["name"]),
        labels=values.labels(metadata.get("labels")),
        node_class=_class_ref(spec),
        capacity=resources(status.get("capacity")),
        allocatable=resources(status.get("allocatable")),
        requests=resources(part(spec, "resources").get("requests")),
        conditions=values.conditions(status),
        provider_id=text(status.get("providerID")),
        node_name=text(status.get("nodeName")),
        image_id=text(status.get("imageID")),
        taints=values.taints(spec.get("taints")),
        startup_taints=values.taints(spec.get("startupTaints")),
        do_not_disrupt=values.marked_do_not_disrupt(metadata),
        expire_after=_expire_after(spec),
        termination_grace=_termination_grace(spec),
        last_pod_event_at=time(status.get("lastPodEventTime")),
        min_price_improvement=None if improvement is None else percentage(improvement),
        created_at=time(metadata.get("creationTimestamp")) or 0.0,
        deleted_at=time(metadata.get("deletionTimestamp")),
    )


def parse_pool(raw: Raw) -> NodePool:
    metadata, spec = raw["metadata"], part(raw, "spec")
    template_metadata, template = part(spec, "template", "metadata"), part(spec, "template", "spec")
    disruption = part(spec, "disruption")
    budgets, kubelet = disruption.get("budgets"), values.annotation(metadata, LEGACY_KUBELET)
    consolidate_after, unknown_timer = values.timer(disruption.get("consolidateAfter") or "0s")
    return NodePool(
        name=text(metadata["name"]),
        node_class=_class_ref(template),
        labels=values.labels(template_metadata.get("labels")),
        limits=resources(spec.get("limits")),
        conditions=values.conditions(part(raw, "status")),
        requirements=values.expressions(template.get("requirements"), values.node_operator),
        taints=values.taints(template.get("taints")),
        weight=values.integer(spec.get("weight")),
        policy=policy(disruption.get("consolidationPolicy") or "WhenEmptyOrUnderutilized"),
        consolidate_after=consolidate_after,
        unknown_timer=unknown_timer,
        budgets=(Budget(),) if budgets is None else tuple(map(_budget, budgets)),
        replicas=values.optional_integer(spec.get("replicas")),
        expire_after=_expire_after(template),
        startup_taints=values.taints(template.get("startupTaints")),
        termination_grace=_termination_grace(template),
        annotations_digest=text(part(raw, DIGESTS).get("annotations")),
        marks_do_not_disrupt=values.marked_do_not_disrupt(template_metadata),
        legacy_kubelet=dict(json.loads(kubelet)) if kubelet else None,
        managed_by=parse_manager(metadata),
        owners=values.owners(metadata),
        deleted_at=time(metadata.get("deletionTimestamp")),
    )


def parse_node_class(raw: Raw) -> NodeClass:
    metadata = raw["metadata"]
    ref = NodeClassRef(text(raw.get("apiVersion")).rpartition("/")[0], text(raw["kind"]), text(metadata["name"]))
    spec, status = dict(part(raw, "spec")), dict(part(raw, "status"))
    return NodeClass(ref, spec, status, parse_manager(metadata), dict(part(raw, DIGESTS)))


def parse_overlay(raw: Raw) -> NodeOverlay:
    spec = part(raw, "spec")
    return NodeOverlay(
        name=text(raw["metadata"]["name"]),
        requirements=values.expressions(spec.get("requirements"), values.node_operator),
        capacity=resources(spec.get("capacity")),
        conditions=values.conditions(part(raw, "status")),
        weight=values.integer(spec.get("weight")),
        price=optional_text(spec.get("price")),
        price_adjustment=optional_text(spec.get("priceAdjustment")),
    )


def policy(value: Any) -> str:
    """A policy that we do not know may be a newer release's, so only the one that 1.0 renamed is refused."""
    if value == "WhenUnderutilized":
        raise ValueError(f"{value!r} is the v1beta1 name of WhenEmptyOrUnderutilized")
    return text(value)


def percentage(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 100:
        raise ValueError(f"{value!r} is not a number from 0 to 100")
    return float(value)


def _class_ref(spec: Raw) -> NodeClassRef:
    return NodeClassRef(*(text(part(spec, "nodeClassRef").get(field)) for field in NodeClassRef._fields))


def _expire_after(spec: Raw) -> float | None:
    return values.duration_or_never(spec.get("expireAfter") or "720h")


def _termination_grace(spec: Raw) -> float | None:
    written = spec.get("terminationGracePeriod")
    return None if written is None else parse_duration(written)


def _budget(raw: Raw) -> Budget:
    nodes, reasons = raw.get("nodes"), raw.get("reasons")
    return Budget(
        nodes="10%" if nodes is None else values.number_or_text(nodes),
        reasons=None if reasons is None else values.texts(reasons),
        schedule=optional_text(raw.get("schedule")),
        duration=optional_text(raw.get("duration")),
    )
