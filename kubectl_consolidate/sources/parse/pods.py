"""Pods."""

import math
import re

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.heaps import parse_heaps
from kubectl_consolidate.sources.parse.shapes import parse_shape
from kubectl_consolidate.sources.parse.values import EMPTY, Raw, optional_text, part, text, time

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
DISRUPTION_COST = "karpenter.sh/disruption-cost"
INLINE_DISKS = ("awsElasticBlockStore", "azureDisk", "cinder", "fc", "gcePersistentDisk", "iscsi", "rbd")


def parse_pod(raw: Raw) -> Pod:
    metadata, spec, status = raw["metadata"], part(raw, "spec"), part(raw, "status")
    name = text(metadata["name"])
    phase = text(status.get("phase"))
    owners = values.owners(metadata)
    owner_types = [owner[:2] for owner in owners]
    conditions = {each.get("type"): each for each in status.get("conditions") or ()}
    scheduled = conditions.get("PodScheduled", EMPTY)
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    annotations = metadata.get("annotations") or EMPTY
    infeasible = conditions.get("PodResizePending", EMPTY).get("reason") == "Infeasible"
    return Pod(
        namespace=text(metadata.get("namespace") or "default"),
        name=name,
        shape=parse_shape(spec, containers, resize_infeasible=infeasible),
        labels=values.labels(metadata.get("labels")),
        uid=text(metadata.get("uid")),
        node_name=text(spec.get("nodeName")),
        phase=phase,
        owners=owners,
        daemon=("apps/v1", "DaemonSet") in owner_types,
        mirror=("v1", "Node") in owner_types,
        stateful=("apps/v1", "StatefulSet") in owner_types,
        created_at=time(metadata.get("creationTimestamp")) or 0.0,
        scheduled_at=time(scheduled.get("lastTransitionTime")) if text(scheduled.get("status")) == "True" else None,
        started_at=time(status.get("startTime")),
        finished_at=_last_exit(containers) if phase in ("Succeeded", "Failed") else None,
        deleted_at=time(metadata.get("deletionTimestamp")),
        grace_seconds=values.integer(metadata.get("deletionGracePeriodSeconds")),
        ready=text(conditions.get("Ready", EMPTY).get("status")),
        waiting_reason=_waiting_reason(containers),
        unschedulable=text(scheduled.get("reason")) == "Unschedulable",
        scheduler_message=text(scheduled.get("message")),
        nominated_node=text(status.get("nominatedNodeName")),
        do_not_disrupt=optional_text(annotations.get(DO_NOT_DISRUPT)),
        deletion_cost=_deletion_cost(optional_text(annotations.get(DELETION_COST))),
        disruption_cost=_disruption_cost(optional_text(annotations.get(DISRUPTION_COST))),
        priority_class=text(spec.get("priorityClassName")),
        has_deadline=spec.get("activeDeadlineSeconds") is not None,
        priority=values.integer(spec.get("priority")),
        oom_killed=_oom_killed(containers),
        runs_to_completion=text(spec.get("restartPolicy")) in ("Never", "OnFailure"),
        evicted=status.get("reason") == "Evicted",
        claims=_claim_names(name, spec),
        has_inline_disk=any(source in INLINE_DISKS for volume in spec.get("volumes") or () for source in volume),
        heaps=parse_heaps(raw),
    )


def _last_exit(containers: list[Raw]) -> float | None:
    exits = (time(part(each, "state", "terminated").get("finishedAt")) for each in containers)
    return max(filter(None, exits), default=None)


def _waiting_reason(containers: list[Raw]) -> str:
    for each in containers:
        if reason := part(each, "state", "waiting").get("reason"):
            return text(reason)
    return ""


def _oom_killed(containers: list[Raw]) -> tuple[str, ...]:
    names = []
    for each in containers:
        for state in (each.get("state"), each.get("lastState")):
            if state and (exited := state.get("terminated")) and exited.get("reason") == "OOMKilled":
                names.append(text(each.get("name")))
    return tuple(names)


def _disruption_cost(written: str | None) -> int | None:
    """Anything but a 32-bit integer counts as 0, and still hides the deletion cost."""
    if written is None:
        return None
    is_valid = re.fullmatch(r"[-+]?[0-9]{1,20}", written) and -(2**31) <= int(written) < 2**31
    return int(written) if is_valid else 0


def _deletion_cost(written: str | None) -> float:
    try:
        cost = float(written or 0)
    except ValueError:
        return 0.0
    return cost if math.isfinite(cost) else 0.0


def _claim_names(pod_name: str, spec: Raw) -> tuple[str, ...]:
    names = []
    for volume in spec.get("volumes") or ():
        if claim := volume.get("persistentVolumeClaim"):
            names.append(text(claim.get("claimName")))
        elif volume.get("ephemeral") is not None:
            names.append(f"{pod_name}-{text(volume.get('name'))}")
    return tuple(names)
