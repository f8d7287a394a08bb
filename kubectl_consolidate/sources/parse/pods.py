"""Pods: what is each one's own, the shape that replicas share, and the volumes that they mount."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from sys import intern
from types import SimpleNamespace
from typing import Any, Literal, TypeVar

import msgspec

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import MIB, Amounts, Expression, Expressions
from kubectl_consolidate.cluster.pods import (
    Container,
    CsiNode,
    HostPort,
    Pod,
    PodShape,
    PodTerm,
    PreferredNodeTerm,
    Spread,
    StorageClass,
    Toleration,
    Volume,
    VolumeAttachment,
    VolumeClaim,
)
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.fields import BIND_COMPLETED, DELETION_COST, DISRUPTION_COST, INLINE_DISKS
from kubectl_consolidate.sources.parse.schema import Typed, plain
from kubectl_consolidate.sources.parse.values import Raw, time
from kubectl_consolidate.value import astuple, replace

Result = TypeVar("Result")

_REMEMBERED_SPECS = 256  # Replicas are listed together, so a few are enough.
_NO_CONDITION = SimpleNamespace(status="", reason="", message="")
_inline_disks = attrgetter(*INLINE_DISKS)

_JVM_SIZE = re.compile(r"-(?:Xm[sx]|XX:(?:Max|Initial)HeapSize=)([0-9]{1,15})([kKmMgGtT]?)\b")
_JVM_SHARE_OF_LIMIT = re.compile(r"-XX:(?:Max|Initial)RAMPercentage=([0-9]{1,3}(?:\.[0-9]+)?)")
_NODE_MEBIBYTES = re.compile(r"--max[-_]old[-_]space[-_]size[= ]([0-9]{1,9})\b")
_GO_SIZE = re.compile(r"GOMEMLIMIT=([0-9]{1,15})(?:([KMGT])i)?B?\b")
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}

_EBS_DRIVER = "ebs.csi.aws.com"
_CSI_NAMES = {
    "kubernetes.io/aws-ebs": _EBS_DRIVER,
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}


def parse_pod(pod: Typed) -> Pod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    owners = values.owners(metadata)
    owner_types = [(owner.api_version, owner.kind) for owner in owners]
    conditions = {each.type: each for each in status.conditions}
    scheduled = conditions.get("PodScheduled", _NO_CONDITION)
    containers = status.initContainerStatuses + status.containerStatuses
    shape, heaps = _shape_and_heaps(
        replace(spec, nodeName="", volumes=[]),  # These differ between replicas.
        {each.name: (each.resources.requests, each.allocatedResources) for each in containers if each.resources},
        conditions.get("PodResizePending", _NO_CONDITION).reason == "Infeasible",
    )
    return Pod(
        namespace=intern(metadata.namespace or "default"),
        name=metadata.name,
        shape=shape,
        labels=values.labels(metadata.labels),
        uid=metadata.uid,
        node_name=intern(spec.nodeName),
        phase=intern(status.phase),
        owners=owners,
        daemon=("apps/v1", "DaemonSet") in owner_types,
        mirror=("v1", "Node") in owner_types,
        stateful=("apps/v1", "StatefulSet") in owner_types,
        created_at=time(metadata.creationTimestamp) or 0.0,
        scheduled_at=time(scheduled.lastTransitionTime) if scheduled.status == "True" else None,
        started_at=time(status.startTime),
        finished_at=_last_exit(containers) if status.phase in ("Succeeded", "Failed") else None,
        deleted_at=time(metadata.deletionTimestamp),
        grace_seconds=metadata.deletionGracePeriodSeconds or 0,
        ready=intern(conditions.get("Ready", _NO_CONDITION).status),
        waiting_reason=_waiting_reason(containers),
        unschedulable=scheduled.reason == "Unschedulable",
        scheduler_message=intern(scheduled.message),
        nominated_node=status.nominatedNodeName,
        do_not_disrupt=metadata.annotations.get(DO_NOT_DISRUPT),
        deletion_cost=_deletion_cost(metadata.annotations.get(DELETION_COST)),
        disruption_cost=_disruption_cost(metadata.annotations.get(DISRUPTION_COST)),
        priority=spec.priority or 0,
        priority_class=intern(spec.priorityClassName),
        has_deadline=spec.activeDeadlineSeconds is not None,
        claims=_claim_names(pod),
        has_inline_disk=any(map(any, map(_inline_disks, spec.volumes))),
        heaps=tuple((each.name, each.bytes or 0) for each in pod.heaps) if pod.heaps else heaps,
        oom_killed=_oom_killed(containers),
        runs_to_completion=spec.restartPolicy in ("Never", "OnFailure"),
        evicted=status.reason == "Evicted",
    )


def _last_exit(containers: list[Typed]) -> float | None:
    exits = (time(each.state.terminated.finishedAt) for each in containers)
    return max(filter(None, exits), default=None)


def _waiting_reason(containers: list[Typed]) -> str:
    for each in containers:
        if each.state.waiting.reason:
            return intern(each.state.waiting.reason)
    return ""


def _oom_killed(containers: list[Typed]) -> tuple[str, ...]:
    names = []
    for each in containers:
        if "OOMKilled" in (each.state.terminated.reason, each.lastState.terminated.reason):
            names.append(each.name)
    return tuple(names)


def _disruption_cost(written: str | None) -> int | None:
    if written is None:
        return None
    # Anything but a 32-bit integer counts as 0, and still hides the deletion cost.
    is_valid = re.fullmatch(r"[-+]?[0-9]{1,20}", written) and -(2**31) <= int(written) < 2**31
    return int(written) if is_valid else 0


def _deletion_cost(written: str | None) -> float:
    try:
        cost = float(written) if written else 0.0
    except ValueError:
        return 0.0
    return cost if math.isfinite(cost) else 0.0


def _claim_names(pod: Typed) -> tuple[str, ...]:
    names = []
    for volume in pod.spec.volumes:
        if volume.persistentVolumeClaim.claimName:
            names.append(volume.persistentVolumeClaim.claimName)
        elif volume.ephemeral:
            names.append(f"{pod.metadata.name}-{volume.name}")
    return tuple(names)


def _once_for_replicas(parse: Callable[..., Result]) -> Callable[..., Result]:
    """Remember the latest results. `lru_cache` cannot, because a spec holds lists and maps."""
    results: dict[bytes, Result] = {}
    encode = msgspec.msgpack.Encoder().encode

    def remembering(*arguments: Any) -> Result:
        try:
            key = encode(arguments)
        except (UnicodeError, OverflowError):  # a lone surrogate, or a number of over 64 bits
            return parse(*arguments)
        if key not in results:
            if len(results) == _REMEMBERED_SPECS:
                results.clear()
            results[key] = parse(*arguments)
        return results[key]

    return remembering


@_once_for_replicas
def parse_template(spec: Typed) -> PodShape:
    return _shape(spec, {}, resize_infeasible=False)


@_once_for_replicas
def _shape_and_heaps(spec: Typed, statuses: Raw, resize_infeasible: bool) -> tuple[PodShape, Amounts]:
    """Return a pod's shape, and the largest heap size that each container states, if it states any."""
    largest = ((each.name, max(_heap_sizes(each), default=0)) for each in spec.initContainers + spec.containers)
    return _shape(spec, statuses, resize_infeasible), tuple((name, size) for name, size in largest if size)


def _heap_sizes(container: Typed) -> Iterator[int]:
    """Yield the sizes in bytes. Only the figure is kept, as arguments and variables can hold secrets."""
    env, command, args = plain((container.env, container.command, container.args))
    variables = (f"{each.get('name')}={each.get('value')}" for each in env or ())
    written = " ".join(map(str, (*variables, *(command or ()), *(args or ()))))
    for number, unit in _JVM_SIZE.findall(written) + _GO_SIZE.findall(written):
        yield int(number) * _UNITS[unit.lower()]
    for number in _NODE_MEBIBYTES.findall(written):
        yield int(number) * MIB
    for percent in _JVM_SHARE_OF_LIMIT.findall(written):
        yield int(values.resources(container.resources.limits).get("memory", 0) * float(percent) / 100)


# Specs that differ only in what the shape leaves out, such as their variables, meet here.
_shared_shape = lru_cache(maxsize=32768)(PodShape)


def _shape(spec: Typed, statuses: Raw, resize_infeasible: bool) -> PodShape:
    required = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution
    preferred = spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution
    shape = PodShape(
        containers=(
            *(_container(each, _init_role(each), statuses) for each in spec.initContainers),
            *(_container(each, "main", statuses) for each in spec.containers),
        ),
        pod_requests=_amounts(spec.resources.requests),
        overhead=_amounts(spec.overhead),
        resize_infeasible=resize_infeasible,
        node_selector=values.equalities(spec.nodeSelector),
        required_terms=values.node_terms(required, values.node_operator),
        uses_match_fields=any(term.matchFields for term in required.nodeSelectorTerms),
        preferred_terms=tuple(map(_preferred_node_term, preferred)),
        affinity=_pod_terms(spec.affinity.podAffinity),
        anti_affinity=_pod_terms(spec.affinity.podAntiAffinity),
        spreads=tuple(map(parse_spread, spec.topologySpreadConstraints)),
        tolerations=tuple(map(_toleration, spec.tolerations)),
        host_ports=tuple(_host_port(port) for each in spec.containers for port in each.ports if port.hostPort),
        container_device_claims=any(each.resources.claims for each in spec.initContainers + spec.containers),
        pod_device_claims=bool(spec.resourceClaims),
    )
    return _shared_shape(*astuple(shape))


def _amounts(written: Raw) -> Amounts:
    return tuple(values.resources(written).items())


def _init_role(container: Typed) -> Literal["sidecar", "init"]:
    return "sidecar" if container.restartPolicy == "Always" else "init"


def _container(container: Typed, role: Literal["main", "sidecar", "init"], statuses: Mapping[str, Any]) -> Container:
    in_status = None
    if container.name in statuses:
        actual, allocated = map(values.resources, statuses[container.name])
        in_status = tuple(
            (key, max(actual.get(key, 0), allocated.get(key, 0))) for key in sorted({*actual, *allocated})
        )
    requests, limits = _amounts(container.resources.requests), _amounts(container.resources.limits)
    return Container(intern(container.name), role, requests, limits, in_status, intern(container.image))


def _preferred_node_term(term: Typed) -> PreferredNodeTerm:
    expressions = values.expressions(term.preference.matchExpressions, values.node_operator)
    return PreferredNodeTerm(term.weight or 0, expressions)


def _pod_terms(affinity: Typed) -> tuple[PodTerm, ...]:
    preferred = affinity.preferredDuringSchedulingIgnoredDuringExecution
    return (
        *(_pod_term(each, None) for each in affinity.requiredDuringSchedulingIgnoredDuringExecution),
        *(_pod_term(each.podAffinityTerm, each.weight or 0) for each in preferred),
    )


def _pod_term(term: Typed, weight: int | None) -> PodTerm:
    return PodTerm(
        topology_key=intern(term.topologyKey),
        selector=values.selector(term.labelSelector),
        namespaces=tuple(term.namespaces),
        namespace_selector=values.selector(term.namespaceSelector),
        weight=weight,
    )


def parse_spread(spread: Typed) -> Spread:
    return Spread(
        topology_key=intern(spread.topologyKey),
        selector=values.selector(spread.labelSelector),
        max_skew=1 if spread.maxSkew is None else spread.maxSkew,
        required=spread.whenUnsatisfiable != "ScheduleAnyway",
        min_domains=spread.minDomains,
        match_label_keys=tuple(spread.matchLabelKeys),
        honors_affinity=spread.nodeAffinityPolicy != "Ignore",
        honors_taints=spread.nodeTaintsPolicy == "Honor",
    )


def _toleration(toleration: Typed) -> Toleration:
    return Toleration(*map(intern, (toleration.key, toleration.operator, toleration.value, toleration.effect)))


def _host_port(port: Typed) -> HostPort:
    return HostPort(port.hostPort, port.protocol or "TCP", "" if port.hostIP in ("0.0.0.0", "::") else port.hostIP)


def parse_volume_claim(claim: Typed) -> VolumeClaim:
    return VolumeClaim(
        namespace=values.ref(claim).namespace,
        name=claim.metadata.name,
        volume_name=claim.spec.volumeName,
        storage_class=intern(claim.spec.storageClassName),
        phase=intern(claim.status.phase),
        bind_completed=BIND_COMPLETED in claim.metadata.annotations,
        deleting=time(claim.metadata.deletionTimestamp) is not None,
    )


def parse_volume(volume: Typed) -> Volume:
    in_tree_driver = _EBS_DRIVER if volume.spec.awsElasticBlockStore else ""
    return Volume(
        name=volume.metadata.name,
        driver=intern(volume.spec.csi.driver) or in_tree_driver,
        terms=values.node_terms(volume.spec.nodeAffinity.required),
        local=bool(volume.spec.local or volume.spec.hostPath),
        deleting=time(volume.metadata.deletionTimestamp) is not None,
    )


def parse_storage_class(storage_class: Typed) -> StorageClass:
    return StorageClass(
        name=storage_class.metadata.name,
        provisioner=_CSI_NAMES.get(storage_class.provisioner, storage_class.provisioner),
        binds_immediately=storage_class.volumeBindingMode != "WaitForFirstConsumer",
        terms=tuple(map(_topology_term, storage_class.allowedTopologies)),
    )


def parse_csi_node(node: Typed) -> CsiNode:
    limits = {intern(each.name): each.allocatable.count or 0 for each in node.spec.drivers if each.allocatable}
    return CsiNode(intern(node.metadata.name), limits)


def parse_volume_attachment(attachment: Typed) -> VolumeAttachment:
    return VolumeAttachment(attachment.metadata.name, attachment.spec.nodeName, attachment.status.detachError.message)


def _topology_term(term: Typed) -> Expressions:
    return tuple(Expression(each.key, "In", tuple(each.values)) for each in term.matchLabelExpressions)
