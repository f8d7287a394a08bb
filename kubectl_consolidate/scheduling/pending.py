"""The pods that join every simulation without a node: pending ones that Karpenter accepts, and buffers."""

import re
from collections.abc import Iterator, Sequence
from math import inf
from typing import Literal

from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.json_fields import IfSet
from kubectl_consolidate.cluster.meta import Expression, Owner
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.requirements import ANYTHING, as_integer, from_expressions
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.preferences import preferred_expressions, required_expressions
from kubectl_consolidate.value import Value, replace

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_OPEN_DOMAINS = ("kops.k8s.io", "node.kubernetes.io", "node-restriction.kubernetes.io")


IgnoreCause = Literal["daemon", "preempting", "not-marked", "match-fields", "avoids-karpenter", "label", "volume"]


class Ignored(Value):
    """Why Karpenter does not try to find a node for a pod."""

    cause: IgnoreCause
    subject: IfSet[str] = ""  # the node, the label key or the PersistentVolumeClaim


class PodValidator:
    """Tells which of the pods without a node Karpenter takes up."""

    def __init__(self, snapshot: Snapshot, catalogs: Sequence[PoolCatalog], rules: Rules) -> None:
        self._snapshot = snapshot
        self._rules = rules
        self._well_known = keys.WELL_KNOWN.union(*(catalog.well_known for catalog in catalogs))
        self._restricted = ("karpenter.sh", *{domain for catalog in catalogs for domain in catalog.restricted_domains})
        if rules.restricts_kubernetes_domains:
            self._restricted += ("kubernetes.io", "k8s.io")

    def ignores(self, pod: Pod) -> Ignored | None:
        if pod.daemon or pod.mirror:
            return Ignored("daemon")
        if pod.nominated_node:
            return Ignored("preempting", pod.nominated_node)
        if not pod.unschedulable:
            return Ignored("not-marked")
        if pod.shape.uses_match_fields:
            return Ignored("match-fields")
        if _avoids_karpenter(pod):
            return Ignored("avoids-karpenter")
        for expression in _validated_expressions(pod, self._rules):
            if not self._accepts(expression):
                return Ignored("label", expression.key)
        for name in pod.claims:
            if not _claim_is_usable(pod.namespace, name, self._snapshot, self._rules):
                return Ignored("volume", name)
        return None

    def _accepts(self, expression: Expression) -> bool:
        key = keys.ALIASES.get(expression.key, expression.key)
        domain = key.rpartition("/")[0]
        reserved = _under(domain, self._restricted) and not _under(domain, _OPEN_DOMAINS)
        is_usable = key != keys.HOSTNAME and (key in self._well_known or not reserved)
        return is_usable and _well_formed(expression, self._rules)


def pending_pods(snapshot: Snapshot, catalogs: Sequence[PoolCatalog], rules: Rules) -> list[Pod]:
    validator = PodValidator(snapshot, catalogs, rules)
    return [pod for pod in snapshot.pods if pod.provisionable and not validator.ignores(pod)]


def _under(domain: str, parents: tuple[str, ...]) -> bool:
    return any(domain == parent or domain.endswith(f".{parent}") for parent in parents)


def _avoids_karpenter(pod: Pod) -> bool:
    requirements = from_expressions(required_expressions(pod.shape) + preferred_expressions(pod.shape))
    return requirements.get(keys.NODE_POOL, ANYTHING).impossible


def _validated_expressions(pod: Pod, rules: Rules) -> Iterator[Expression]:
    yield from pod.shape.node_selector
    for term in pod.shape.required_terms:
        yield from term
    if rules.validates_preferred_terms:
        for preferred in pod.shape.preferred_terms:
            yield from preferred.expressions


def _well_formed(expression: Expression, rules: Rules) -> bool:
    key, operator, values, _ = expression
    if not all(map(_LABEL_VALUE.fullmatch, values)):
        return False
    if operator in ("Gt", "Lt", "Gte", "Lte"):
        return len(values) == 1 and as_integer(values[0]) is not None
    if operator == "In" and key == keys.CAPACITY_TYPE and rules.validates_capacity_type:
        return not {keys.ON_DEMAND, keys.SPOT, keys.RESERVED}.isdisjoint(values)
    return bool(values) if operator == "In" else operator in ("NotIn", "Exists", "DoesNotExist")


def _claim_is_usable(namespace: str, name: str, snapshot: Snapshot, rules: Rules) -> bool:
    claim = snapshot.volume_claims.get((namespace, name))
    strict = rules.validates_claim_state
    if claim is None or (strict and (claim.deleting or claim.phase == "Lost")):
        return False
    if claim.volume_name:
        volume = snapshot.volumes.get(claim.volume_name)
        if volume is None or (rules.validates_volume_state and volume.deleting):
            return False
        return claim.bind_completed or not strict
    storage_class = snapshot.storage_classes.get(claim.storage_class)
    return storage_class is not None and not (strict and storage_class.binds_immediately)


def buffer_pods(snapshot: Snapshot, rules: Rules) -> Iterator[Pod]:
    if not rules.capacity_buffers:
        return
    for buffer in snapshot.buffers:
        source = snapshot.workloads.get(buffer.source) if buffer.source else None
        if not (buffer.ready and source and source.template):
            continue
        labels = source.template_labels if rules.buffer_pods_have_template_labels else {}
        owners = (Owner("autoscaling.x-k8s.io/v1beta1", buffer.ref.kind, buffer.ref.name, controller=True),)
        # Karpenter dates them from the present, so real pods of the same size are placed first.
        model = Pod(buffer.ref.namespace, "", source.template, labels, owners=owners, created_at=inf)
        for number in range(1, buffer.replicas + 1):
            name = f"capacity-buffer-{buffer.ref.name}-{number}"
            yield replace(model, name=name, uid=name)
