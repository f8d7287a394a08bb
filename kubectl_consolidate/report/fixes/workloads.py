"""Changes to workloads and their PodDisruptionBudgets."""

from collections.abc import Iterator

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.edits.changes import Change, NewRequest
from kubectl_consolidate.findings.phrases import listed, named
from kubectl_consolidate.report.fixes.base import (
    Facts,
    FixWording,
    Writer,
    exact_quantity,
    kubectl,
    patch_command,
    resource_name,
    set_field,
)

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_PREFERENCES = {
    "nodeAffinity": "preferred nodeAffinity",
    "podAffinity": "preferred podAffinity",
    "podAntiAffinity": "preferred podAntiAffinity",
    "topologySpreadConstraints": "ScheduleAnyway spread",
}
_RESTARTS = "Its pods restart."


def _pdb_max_unavailable(_: Facts, change: Change) -> FixWording:
    return FixWording(
        f"set maxUnavailable: {change.value} on PDB {change.target.path}",
        change.target,
        "spec.maxUnavailable",
        patch_command(change.target, {"spec": {"minAvailable": None, "maxUnavailable": change.value}}),
        "A drain takes one more replica down; for a lone one, an outage.",
    )


def _pdb_always_allow(_: Facts, change: Change) -> FixWording:
    summary = f"set unhealthyPodEvictionPolicy: AlwaysAllow on PDB {change.target.path}"
    risk = "Pods that are not ready can be evicted while they start."
    return set_field(summary, change.target, "spec.unhealthyPodEvictionPolicy", "AlwaysAllow", risk)


def _pdb_delete(_: Facts, change: Change) -> FixWording:
    return FixWording(
        f"delete PDB {listed([ref.path for ref in change.value])}, or narrow its selector",
        change.target,
        "spec.selector",
        kubectl(change.target, "delete", *map(resource_name, change.value)),
        "Pods that no other PDB selects lose their protection.",
    )


def _scale(_: Facts, change: Change) -> FixWording:
    target, replicas = change.target, change.value[0]
    command = kubectl(target, "scale", resource_name(target), f"--replicas={replicas}")
    return FixWording(
        f"set replicas: {replicas} on {named(target)}",
        target,
        "spec.replicas",
        command,
        "The extra replica needs room.",
    )


def _pod_annotation(facts: Facts, change: Change) -> FixWording:
    target = change.target
    summary = f"remove annotation {DO_NOT_DISRUPT} from {named(target)}"
    risk = "Its pods can be evicted in mid-work."
    workload = facts.snapshot.workloads.get(target)
    if workload and workload.template_do_not_disrupt and target.kind in ("Deployment", "StatefulSet", "DaemonSet"):
        return set_field(
            summary, target, "spec.template.metadata.annotations", {DO_NOT_DISRUPT: None}, f"{risk} {_RESTARTS}"
        )
    pods = [resource_name(pod.ref) for pod in facts.annotated_pods[target]]
    again = "" if target.kind == "Pod" else " New pods may have it again."
    command = kubectl(target, "annotate", *pods, f"{DO_NOT_DISRUPT}-")
    return FixWording(summary, target, "metadata.annotations", command, risk + again)


def _request(facts: Facts, change: Change) -> FixWording:
    target, request = change.target, NewRequest(*change.value)
    before, after = (exact_quantity(request.resource, amount) for amount in (request.before, request.after))
    return FixWording(
        f"lower the {request.resource} request of {named(target)} from {before} to {after}",
        target,
        f"spec.template.spec.containers[{request.container}].resources.requests.{request.resource}",
        kubectl(
            target,
            "set",
            "resources",
            resource_name(target),
            "-c",
            request.container,
            f"--requests={request.resource}={after}",
        ),
        f"Check its real usage first. {_RESTARTS}",
    )


def _churn(_: Facts, change: Change) -> FixWording:
    template = "spec.jobTemplate.spec.template" if change.target.kind == "CronJob" else "spec.template"
    return FixWording(
        f"run {named(change.target)} elsewhere, with a nodeSelector",
        change.target,
        f"{template}.spec.nodeSelector",
        risk="It needs room there (not priced here) and resets those timers.",
    )


def _preferences(facts: Facts, change: Change) -> FixWording:
    target = change.target
    workload = facts.snapshot.workloads.get(target)
    removals = list(_preference_paths(workload.template)) if workload and workload.template else []
    kinds = [words for field, words in _PREFERENCES.items() if any(field in path for path in removals)]
    return FixWording(
        f"drop the {listed(kinds) or 'scheduling preferences'} of {named(target)}",
        target,
        "spec.template.spec",
        patch_command(target, [{"op": "remove", "path": f"/spec/template/spec/{path}"} for path in removals])
        if removals
        else "",
        f"Its replicas may share one node or zone. {_RESTARTS}",
    )


def _preference_paths(shape: PodShape) -> Iterator[str]:
    if shape.preferred_terms:
        yield f"affinity/nodeAffinity/{_PREFERRED}"
    for field, terms in (("podAffinity", shape.affinity), ("podAntiAffinity", shape.anti_affinity)):
        if any(term.weight is not None for term in terms):
            yield f"affinity/{field}/{_PREFERRED}"
    # From the last, so that each index still holds when its turn comes.
    for position in reversed(range(len(shape.spreads))):
        if not shape.spreads[position].required:
            yield f"topologySpreadConstraints/{position}"


WRITERS: dict[str, Writer] = {
    "pdb-max-unavailable": _pdb_max_unavailable,
    "pdb-always-allow": _pdb_always_allow,
    "pdb-delete": _pdb_delete,
    "scale": _scale,
    "pod-annotation": _pod_annotation,
    "request": _request,
    "churn": _churn,
    "preferences": _preferences,
}
