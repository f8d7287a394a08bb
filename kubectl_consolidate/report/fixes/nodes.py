"""Changes to NodePools, Nodes and NodeClaims."""

from dataclasses import asdict
from typing import Any

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import Expression
from kubectl_consolidate.cluster.nodes import Budget
from kubectl_consolidate.edits.changes import Change
from kubectl_consolidate.findings.phrases import listed, named
from kubectl_consolidate.findings.units import go_duration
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


def _node_annotation(_: Facts, change: Change) -> FixWording:
    target = change.target
    command = kubectl(target, "annotate", resource_name(target), f"{DO_NOT_DISRUPT}-")
    risk = "Whoever set it may still need the node."
    summary = f"remove annotation {DO_NOT_DISRUPT} from {named(target)}"
    return FixWording(summary, target, "metadata.annotations", command, risk)


def _node_exclude(_: Facts, change: Change) -> FixWording:
    target = change.target
    return FixWording(
        f"take {named(target)} out of the multi-node search with {DO_NOT_DISRUPT}",
        target,
        "metadata.annotations",
        kubectl(target, "annotate", resource_name(target), f"{DO_NOT_DISRUPT}=true"),
        "It also holds back drift: remove it once the others have merged.",
    )


def _claim_delete(_: Facts, change: Change) -> FixWording:
    target = change.target
    risk = "If the cause remains, the next NodeClaim sticks the same way."
    return FixWording(f"delete {named(target)}", target, "", kubectl(target, "delete", resource_name(target)), risk)


def _timer(_: Facts, change: Change) -> FixWording:
    value = go_duration(change.value)
    summary = f"set consolidateAfter: {value} on {named(change.target)}"
    return set_field(
        summary, change.target, "spec.disruption.consolidateAfter", value, "Pods in the whole pool move more often."
    )


def _policy(_: Facts, change: Change) -> FixWording:
    summary = f"set consolidationPolicy: {change.value} on {named(change.target)}"
    return set_field(
        summary,
        change.target,
        "spec.disruption.consolidationPolicy",
        change.value,
        "Running pods are evicted for any saving.",
    )


def _weight(_: Facts, change: Change) -> FixWording:
    summary = f"set weight: {change.value} on {named(change.target)}, so that it is tried first"
    return set_field(summary, change.target, "spec.weight", change.value, "New pods go to this pool first as well.")


def _limit(_: Facts, change: Change) -> FixWording:
    limits = {resource: exact_quantity(resource, amount) for resource, amount in change.value}
    which = f"{listed(list(limits))} limit{'s' * (len(limits) > 1)}"
    summary = f"raise the {which} of {named(change.target)} to {listed(list(limits.values()))}"
    return set_field(summary, change.target, "spec.limits", limits, "The pool can grow larger.")


def _budgets(facts: Facts, change: Change) -> FixWording:
    before = facts.snapshot.pools[change.target.name].budgets
    raised = [(old, new) for old, new in zip(before, change.value, strict=True) if old != new]
    values = listed([old.nodes for old, _ in raised])
    return set_field(
        f"raise the disruption budget of {named(change.target)} from {values} to {raised[0][1].nodes}",
        change.target,
        "spec.disruption.budgets",
        [_budget_json(budget) for budget in change.value],
        "Nodes are disrupted in hours that were protected."
        if raised[0][0].schedule
        else "More nodes are disrupted at once.",
    )


def _requirements(facts: Facts, change: Change) -> FixWording:
    before = facts.snapshot.pools[change.target.name].requirements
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
    return FixWording(
        summary, change.target, "spec.template.spec.requirements", patch_command(change.target, patch), risk
    )


def _budget_json(budget: Budget) -> dict[str, Any]:
    return {key: value for key, value in asdict(budget).items() if value is not None}


def _requirement_json(expression: Expression) -> dict[str, Any]:
    fields = dict(zip(("key", "operator", "values", "minValues"), expression, strict=True))
    return {key: value for key, value in fields.items() if value}


WRITERS: dict[str, Writer] = {
    "node-annotation": _node_annotation,
    "node-exclude": _node_exclude,
    "claim-delete": _claim_delete,
    "timer": _timer,
    "policy": _policy,
    "weight": _weight,
    "limit": _limit,
    "budgets": _budgets,
    "requirements": _requirements,
}
