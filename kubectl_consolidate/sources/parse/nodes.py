"""Nodes and Karpenter's own kinds, with the defaults that their CRDs apply and digests of what drifts a node."""

import json
from hashlib import sha256
from sys import intern
from typing import Any

from msgspec import to_builtins

from kubectl_consolidate.cluster.labels import DO_NOT_REPAIR
from kubectl_consolidate.cluster.nodes import Budget, Node, NodeClaim, NodeClass, NodeClassRef, NodeOverlay, NodePool
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.fields import LEGACY_KUBELET
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.schema import Typed
from kubectl_consolidate.sources.parse.values import Raw, part, resources, time

_SET_BY_OTHERS = ("kubectl.kubernetes.io/last-applied-configuration", "karpenter.sh/nodepool-hash")
# The API server fills these in, so a manifest that leaves them out has not changed them.
_EC2_METADATA_OPTIONS = {
    "httpEndpoint": "enabled",
    "httpProtocolIPv6": "disabled",
    "httpPutResponseHopLimit": 1,
    "httpTokens": "required",
}


def parse_node(node: Typed) -> Node:
    metadata, spec, status = node.metadata, node.spec, node.status
    return Node(
        name=intern(metadata.name),
        labels=values.labels(metadata.labels),
        capacity=resources(status.capacity),
        allocatable=resources(status.allocatable),
        conditions=values.conditions(status),
        provider_id=intern(spec.providerID),
        taints=values.taints(spec.taints),
        do_not_disrupt=values.marked_do_not_disrupt(metadata),
        created_at=time(metadata.creationTimestamp) or 0.0,
        deleted_at=time(metadata.deletionTimestamp),
        images={intern(name): image.sizeBytes or 0 for image in status.images for name in image.names},
        do_not_repair=metadata.annotations.get(DO_NOT_REPAIR) == "true",
    )


def parse_claim(claim: Typed) -> NodeClaim:
    metadata, spec, status = claim.metadata, claim.spec, claim.status
    improvement = spec.minimumPriceImprovementPercent
    return NodeClaim(
        name=intern(metadata.name),
        labels=values.labels(metadata.labels),
        node_class=_class_ref(spec.nodeClassRef),
        capacity=resources(status.capacity),
        allocatable=resources(status.allocatable),
        requests=resources(spec.resources.requests),
        conditions=values.conditions(status),
        provider_id=intern(status.providerID),
        node_name=intern(status.nodeName),
        image_id=intern(status.imageID),
        taints=values.taints(spec.taints),
        startup_taints=values.taints(spec.startupTaints),
        do_not_disrupt=values.marked_do_not_disrupt(metadata),
        expire_after=_expire_after(spec),
        termination_grace=_termination_grace(spec),
        last_pod_event_at=time(status.lastPodEventTime),
        min_price_improvement=None if improvement is None else values.percentage(improvement),
        created_at=time(metadata.creationTimestamp) or 0.0,
        deleted_at=time(metadata.deletionTimestamp),
    )


def parse_pool(pool: Typed) -> NodePool:
    metadata, spec = pool.metadata, pool.spec
    template, disruption = spec.template, spec.disruption
    kubelet = metadata.annotations.get(LEGACY_KUBELET)
    consolidate_after, unknown_timer = values.timer(disruption.consolidateAfter or "0s")
    return NodePool(
        name=intern(metadata.name),
        node_class=_class_ref(template.spec.nodeClassRef),
        labels=values.labels(template.metadata.labels),
        limits=resources(spec.limits),
        conditions=values.conditions(pool.status),
        requirements=values.expressions(template.spec.requirements, values.node_operator),
        taints=values.taints(template.spec.taints),
        weight=spec.weight or 0,
        policy=values.policy(disruption.consolidationPolicy or "WhenEmptyOrUnderutilized"),
        consolidate_after=consolidate_after,
        unknown_timer=unknown_timer,
        budgets=(Budget(),) if disruption.budgets is None else tuple(map(_budget, disruption.budgets)),
        replicas=spec.replicas,
        expire_after=_expire_after(template.spec),
        startup_taints=values.taints(template.spec.startupTaints),
        termination_grace=_termination_grace(template.spec),
        annotations_digest=pool.digests.get("annotations", ""),
        marks_do_not_disrupt=values.marked_do_not_disrupt(template.metadata),
        legacy_kubelet=json.loads(kubelet) if kubelet else None,
        managed_by=parse_manager(metadata),
        owners=values.owners(metadata),
        deleted_at=time(metadata.deletionTimestamp),
    )


def parse_node_class(node_class: Typed) -> NodeClass:
    ref = NodeClassRef(node_class.apiVersion.rpartition("/")[0], node_class.kind, node_class.metadata.name)
    spec, status = to_builtins(node_class.spec) or {}, to_builtins(node_class.status)
    return NodeClass(ref, spec, status, parse_manager(node_class.metadata), node_class.digests)


def parse_overlay(overlay: Typed) -> NodeOverlay:
    return NodeOverlay(
        name=overlay.metadata.name,
        requirements=values.expressions(overlay.spec.requirements, values.node_operator),
        capacity=resources(overlay.spec.capacity),
        conditions=values.conditions(overlay.status),
        weight=overlay.spec.weight or 0,
        price=overlay.spec.price,
        price_adjustment=overlay.spec.priceAdjustment,
    )


def _class_ref(ref: Typed) -> NodeClassRef:
    return NodeClassRef(intern(ref.group), intern(ref.kind), intern(ref.name))


def _expire_after(spec: Typed) -> float | None:
    return values.duration_or_never(spec.expireAfter or "720h")


def _termination_grace(spec: Typed) -> float | None:
    return None if spec.terminationGracePeriod is None else parse_duration(spec.terminationGracePeriod)


def _budget(budget: Typed) -> Budget:
    return Budget(
        nodes="10%" if budget.nodes is None else str(budget.nodes),
        reasons=None if budget.reasons is None else tuple(budget.reasons),
        schedule=budget.schedule,
        duration=budget.duration,
    )


def pool_digests(pool: Raw) -> dict[str, str]:
    # The pool's own metadata drifts nothing. Its digest tells whether a snapshot holds all of it.
    annotations = part(pool, "spec", "template", "metadata").get("annotations")
    return _digests({"annotations": annotations, "metadata": _written_metadata(pool)})


def pool_manifest(pool: Raw) -> Raw:
    """Return the NodePool as its owner wrote it."""
    metadata = {"name": pool["metadata"]["name"], **_written_metadata(pool)}
    return {"apiVersion": pool["apiVersion"], "kind": "NodePool", "metadata": metadata, "spec": part(pool, "spec")}


def _written_metadata(pool: Raw) -> Raw:
    """Return the labels and annotations that the NodePool's owner gave it."""
    every = part(pool, "metadata", "annotations")
    annotations = {key: text for key, text in every.items() if not str(key).startswith(_SET_BY_OTHERS)}
    fields = {"labels": part(pool, "metadata", "labels"), "annotations": annotations}
    return {name: value for name, value in fields.items() if value}


def node_class_digests(raw: Raw, kept: Raw) -> dict[str, str]:
    spec = part(raw, "spec")
    # An older snapshot has only fields that we keep, and no subnet selector. It says nothing of the others.
    if spec == part(kept, "spec") and "subnetSelectorTerms" not in spec:
        return {}
    if raw["kind"] == "EC2NodeClass":
        spec = {**spec, "metadataOptions": {**_EC2_METADATA_OPTIONS, **part(spec, "metadataOptions")}}
    return _digests(spec)


def _digests(fields: Raw) -> dict[str, str]:
    written = {str(name): _canonical(value) for name, value in fields.items()}
    return {name: sha256(text.encode()).hexdigest()[:16] for name, text in sorted(written.items()) if text}


def _canonical(value: Any) -> str:
    """Write a value as Karpenter's hash takes it: lists as sets, and an empty field as an absent one."""
    if isinstance(value, dict):
        parts = [f"{key!r}:{text}" for key, each in value.items() if (text := _canonical(each))]
    elif isinstance(value, list):
        parts = list(map(_canonical, value))
    else:
        return "" if value in (None, "") else json.dumps(str(value))
    return f"({','.join(sorted(parts))})" if parts else ""
