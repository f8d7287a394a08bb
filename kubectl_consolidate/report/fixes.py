"""A change in words: what to edit, the command that does it, its risk, and what would revert it."""

import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from kubectl_consolidate.advice.changes import Change, NewRequest
from kubectl_consolidate.advice.proposals import worst_memory_loss
from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import Expression, Ref
from kubectl_consolidate.cluster.nodes import Budget
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.report.context import listed, named
from kubectl_consolidate.report.units import go_duration, percent

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_PREFERENCES = {
    "nodeAffinity": "preferred nodeAffinity",
    "podAffinity": "preferred podAffinity",
    "podAntiAffinity": "preferred podAntiAffinity",
    "topologySpreadConstraints": "ScheduleAnyway spread",
}
_RESTARTS = "Its pods restart."
_SHORT_NAMES = {"PodDisruptionBudget": "pdb"}


class FixWording(NamedTuple):
    summary: str
    target: Ref
    field: str
    command: str = ""
    risk: str = ""
    reverted_by: str = ""

    @property
    def warning(self) -> str:
        if self.reverted_by.startswith("HorizontalPodAutoscaler"):
            return f"{self.reverted_by} would revert this: raise its minReplicas instead."
        return (
            self.reverted_by
            and f"{self.reverted_by} manages {named(self.target)} and would revert this: change it there."
        )


def exact_quantity(resource: str, amount: int) -> str:
    """As one would write it in a manifest."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("G", 10**9), ("M", 10**6), ("Ki", 2**10)):
        if amount and amount % size == 0:
            return f"{amount // size}{suffix}"
    return str(amount)


def _kubectl(target: Ref, *words: str) -> str:
    return shlex.join(["kubectl", *(("-n", target.namespace) if target.namespace else ()), *words])


def _resource(target: Ref) -> str:
    return f"{_SHORT_NAMES.get(target.kind, target.kind.lower())}/{target.name}"


def _patch(target: Ref, body: Any) -> str:
    kind = "json" if isinstance(body, list) else "merge"
    return _kubectl(target, "patch", _resource(target), f"--type={kind}", "-p", json.dumps(body, separators=(",", ":")))


def _nested(path: str, value: Any) -> Any:
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def _set(summary: str, target: Ref, field: str, value: Any, risk: str) -> FixWording:
    return FixWording(summary, target, field, _patch(target, _nested(field, value)), risk)


class FixWriter:
    def __init__(self, engine: Engine, kubectl_flags: Sequence[str] = ()) -> None:
        self._program = shlex.join(["kubectl", *kubectl_flags])
        self._engine = engine
        self._snapshot = engine.snapshot
        self._worded: dict[Change, FixWording] = {}

    def word(self, change: Change) -> FixWording:
        if change not in self._worded:
            wording = _WRITERS[change.kind](self, change)
            command = wording.command.replace("kubectl", self._program, 1)
            self._worded[change] = wording._replace(command=command, reverted_by=self._reverter(change, wording))
        return self._worded[change]

    def _reverter(self, change: Change, wording: FixWording) -> str:
        snapshot, target = self._snapshot, wording.target
        for autoscaler in snapshot.autoscalers if change.kind == "scale" else ():
            if autoscaler.target == target and autoscaler.min_replicas < change.value[0]:
                return named(autoscaler.ref)
        if target.kind == "NodePool":
            return snapshot.pools[target.name].managed_by
        if target.kind == "PodDisruptionBudget":
            return next(pdb.managed_by for pdb in snapshot.pdbs if pdb.ref == target)
        if target == snapshot.settings.deployment:
            return snapshot.settings.managed_by
        return snapshot.workloads[target].managed_by if target in snapshot.workloads else ""

    @cached_property
    def _annotated_pods(self) -> dict[Ref, list[Pod]]:
        by_workload: dict[Ref, list[Pod]] = {}
        for pod in self._snapshot.pods:
            if pod.do_not_disrupt is not None and pod.active:
                by_workload.setdefault(workload_of(pod, self._snapshot.workloads), []).append(pod)
        return by_workload

    def _pod_annotation(self, change: Change) -> FixWording:
        target = change.target
        summary = f"remove annotation {DO_NOT_DISRUPT} from {named(target)}"
        risk = "Its pods can be evicted in mid-work."
        workload = self._snapshot.workloads.get(target)
        if workload and workload.template_do_not_disrupt and target.kind in ("Deployment", "StatefulSet", "DaemonSet"):
            return _set(
                summary, target, "spec.template.metadata.annotations", {DO_NOT_DISRUPT: None}, f"{risk} {_RESTARTS}"
            )
        pods = [_resource(pod.ref) for pod in self._annotated_pods[target]]
        again = "" if target.kind == "Pod" else " New pods may have it again."
        command = _kubectl(target, "annotate", *pods, f"{DO_NOT_DISRUPT}-")
        return FixWording(summary, target, "metadata.annotations", command, risk + again)

    def _request(self, change: Change) -> FixWording:
        target, request = change.target, NewRequest(*change.value)
        before, after = (exact_quantity(request.resource, amount) for amount in (request.before, request.after))
        return FixWording(
            f"lower the {request.resource} request of {named(target)} from {before} to {after}",
            target,
            f"spec.template.spec.containers[{request.container}].resources.requests.{request.resource}",
            _kubectl(
                target,
                "set",
                "resources",
                _resource(target),
                "-c",
                request.container,
                f"--requests={request.resource}={after}",
            ),
            f"Check its real usage first. {_RESTARTS}",
        )

    def _preferences(self, change: Change) -> FixWording:
        target = change.target
        workload = self._snapshot.workloads.get(target)
        removals = list(_preference_paths(workload.template)) if workload and workload.template else []
        kinds = [words for field, words in _PREFERENCES.items() if any(field in path for path in removals)]
        return FixWording(
            f"drop the {listed(kinds) or 'scheduling preferences'} of {named(target)}",
            target,
            "spec.template.spec",
            _patch(target, [{"op": "remove", "path": f"/spec/template/spec/{path}"} for path in removals])
            if removals
            else "",
            f"Its replicas may share one node or zone. {_RESTARTS}",
        )

    def _budgets(self, change: Change) -> FixWording:
        before = self._snapshot.pools[change.target.name].budgets
        raised = [(old, new) for old, new in zip(before, change.value, strict=True) if old != new]
        values = listed([old.nodes for old, _ in raised])
        return _set(
            f"raise the disruption budget of {named(change.target)} from {values} to {raised[0][1].nodes}",
            change.target,
            "spec.disruption.budgets",
            [_budget_json(budget) for budget in change.value],
            "Nodes are disrupted in hours that were protected."
            if raised[0][0].schedule
            else "More nodes are disrupted at once.",
        )

    def _requirements(self, change: Change) -> FixWording:
        before = self._snapshot.pools[change.target.name].requirements
        changed = [position for position, expression in enumerate(before) if expression != change.value[position]]
        old, new = before[changed[0]], change.value[changed[0]]
        if old.min_values != new.min_values:
            summary = f"lower minValues on {new.key} from {old.min_values} to {new.min_values}"
            risk = "Launches have fewer types to fall back on."
        else:
            values = sorted(set(old.values) ^ set(new.values))
            how = (
                f"to allow {listed(values, 6)}"
                if old.operator in ("In", "NotIn")
                else f"to {new.operator} {''.join(new.values)}"
            )
            summary, risk = f"widen {new.key} {how.rstrip()}", "Check that its workloads suit those types."
        patch = [
            {
                "op": "replace",
                "path": f"/spec/template/spec/requirements/{position}",
                "value": _requirement_json(change.value[position]),
            }
            for position in changed
        ]
        summary = f"in {named(change.target)}, {summary}"
        return FixWording(summary, change.target, "spec.template.spec.requirements", _patch(change.target, patch), risk)

    def _setting(self, name: str, value: str, summary: str, risk: str) -> FixWording:
        settings = self._snapshot.settings
        target = settings.deployment
        if target is None:
            return FixWording(summary, Ref("Deployment", "", "karpenter"), f"env {name}", "", risk)
        if name in settings.set_by_flag:
            flag = "--" + name.lower().replace("_", "-")
            return FixWording(
                f"{summary} ({flag}={value})", target, f"args {flag}", _kubectl(target, "edit", _resource(target)), risk
            )
        command = _kubectl(target, "set", "env", _resource(target), "-c", settings.container, f"{name}={value}")
        return FixWording(summary, target, f"env {name}", command, risk)

    def _gate(self, change: Change) -> FixWording:
        gates = {**self._snapshot.settings.gates, change.value: True}
        value = ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())
        risk = "Cluster-wide: spot nodes are replaced more often."
        return self._setting("FEATURE_GATES", value, f"turn on the {change.value} feature gate", risk)

    def _vm_overhead(self, change: Change) -> FixWording:
        worst = worst_memory_loss(self._engine)
        loss = f"; the worst loss on your running nodes is {percent(worst, 1)}" if worst is not None else ""
        name, value = "VM_MEMORY_OVERHEAD_PERCENT", f"{change.value:g}"
        return self._setting(name, value, f"set {name} to {value}", f"Cluster-wide{loss}.")

    def _preference_policy(self, change: Change) -> FixWording:
        risk = "Cluster-wide: no node is launched or kept for any pod's preferences."
        return self._setting("PREFERENCE_POLICY", "Ignore", "ignore preferences with PREFERENCE_POLICY=Ignore", risk)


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


def _budget_json(budget: Budget) -> dict[str, Any]:
    return {key: value for key, value in budget._asdict().items() if value is not None}


def _requirement_json(expression: Expression) -> dict[str, Any]:
    fields = dict(zip(("key", "operator", "values", "minValues"), expression, strict=True))
    return {key: value for key, value in fields.items() if value}


def _pdb_max_unavailable(_: FixWriter, change: Change) -> FixWording:
    return FixWording(
        f"set maxUnavailable: {change.value} on PDB {change.target.path}",
        change.target,
        "spec.maxUnavailable",
        _patch(change.target, {"spec": {"minAvailable": None, "maxUnavailable": change.value}}),
        "A drain takes one more replica down; for a lone one, an outage.",
    )


def _pdb_always_allow(_: FixWriter, change: Change) -> FixWording:
    summary = f"set unhealthyPodEvictionPolicy: AlwaysAllow on PDB {change.target.path}"
    risk = "Pods that are not ready can be evicted while they start."
    return _set(summary, change.target, "spec.unhealthyPodEvictionPolicy", "AlwaysAllow", risk)


def _pdb_delete(_: FixWriter, change: Change) -> FixWording:
    return FixWording(
        f"delete PDB {listed([ref.path for ref in change.value])}, or narrow its selector",
        change.target,
        "spec.selector",
        _kubectl(change.target, "delete", *map(_resource, change.value)),
        "Pods that no other PDB selects lose their protection.",
    )


def _scale(_: FixWriter, change: Change) -> FixWording:
    target, replicas = change.target, change.value[0]
    command = _kubectl(target, "scale", _resource(target), f"--replicas={replicas}")
    return FixWording(
        f"set replicas: {replicas} on {named(target)}",
        target,
        "spec.replicas",
        command,
        "The extra replica needs room.",
    )


def _churn(_: FixWriter, change: Change) -> FixWording:
    template = "spec.jobTemplate.spec.template" if change.target.kind == "CronJob" else "spec.template"
    return FixWording(
        f"run {named(change.target)} elsewhere, with a nodeSelector",
        change.target,
        f"{template}.spec.nodeSelector",
        risk="It needs room there (not priced here) and resets those timers.",
    )


def _node_annotation(_: FixWriter, change: Change) -> FixWording:
    target = change.target
    command = _kubectl(target, "annotate", _resource(target), f"{DO_NOT_DISRUPT}-")
    risk = "Whoever set it may still need the node."
    summary = f"remove annotation {DO_NOT_DISRUPT} from {named(target)}"
    return FixWording(summary, target, "metadata.annotations", command, risk)


def _node_exclude(_: FixWriter, change: Change) -> FixWording:
    target = change.target
    return FixWording(
        f"take {named(target)} out of the multi-node search with {DO_NOT_DISRUPT}",
        target,
        "metadata.annotations",
        _kubectl(target, "annotate", _resource(target), f"{DO_NOT_DISRUPT}=true"),
        "It also holds back drift: remove it once the others have merged.",
    )


def _claim_delete(_: FixWriter, change: Change) -> FixWording:
    target = change.target
    risk = "If the cause remains, the next NodeClaim sticks the same way."
    return FixWording(f"delete {named(target)}", target, "", _kubectl(target, "delete", _resource(target)), risk)


def _timer(_: FixWriter, change: Change) -> FixWording:
    value = go_duration(change.value)
    summary = f"set consolidateAfter: {value} on {named(change.target)}"
    return _set(
        summary, change.target, "spec.disruption.consolidateAfter", value, "Pods in the whole pool move more often."
    )


def _policy(_: FixWriter, change: Change) -> FixWording:
    summary = f"set consolidationPolicy: {change.value} on {named(change.target)}"
    return _set(
        summary,
        change.target,
        "spec.disruption.consolidationPolicy",
        change.value,
        "Running pods are evicted for any saving.",
    )


def _weight(_: FixWriter, change: Change) -> FixWording:
    summary = f"set weight: {change.value} on {named(change.target)}, so that it is tried first"
    return _set(summary, change.target, "spec.weight", change.value, "New pods go to this pool first as well.")


def _limit(_: FixWriter, change: Change) -> FixWording:
    resource, value = change.value[0], exact_quantity(*change.value)
    summary = f"raise the {resource} limit of {named(change.target)} to {value}"
    return _set(summary, change.target, "spec.limits", {resource: value}, "The pool can grow larger.")


_WRITERS: dict[str, Callable[[FixWriter, Change], FixWording]] = {
    "pdb-max-unavailable": _pdb_max_unavailable,
    "pdb-always-allow": _pdb_always_allow,
    "pdb-delete": _pdb_delete,
    "scale": _scale,
    "pod-annotation": FixWriter._pod_annotation,
    "request": FixWriter._request,
    "preferences": FixWriter._preferences,
    "churn": _churn,
    "node-annotation": _node_annotation,
    "node-exclude": _node_exclude,
    "claim-delete": _claim_delete,
    "timer": _timer,
    "policy": _policy,
    "budgets": FixWriter._budgets,
    "requirements": FixWriter._requirements,
    "weight": _weight,
    "limit": _limit,
    "gate": FixWriter._gate,
    "vm-overhead": FixWriter._vm_overhead,
    "preference-policy": FixWriter._preference_policy,
}


def fix_json(change: Change, wording: FixWording) -> dict[str, Any]:
    fields = {
        "summary": wording.summary,
        "command": wording.command,
        "kind": change.kind,
        "object": str(wording.target),
        "field": wording.field,
        "risk": wording.risk,
        "warning": wording.warning,
    }
    return {key: value for key, value in fields.items() if value}
