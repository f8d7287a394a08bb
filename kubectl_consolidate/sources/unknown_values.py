"""Notices gates and values that a newer Karpenter may have added. None of them ends a run."""

from collections.abc import Iterator

from kubectl_consolidate.catalog.aws.node_class import AMI_FAMILIES, ami_family
from kubectl_consolidate.catalog.aws.observed import EC2
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.repair import is_exempt_from_repair, is_repair_on, repairable_fault
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.unknown_operators import unknown_operators
from kubectl_consolidate.findings.warnings.unknown_values import (
    GateNotModelled,
    GatesUnknown,
    RepairNotModelled,
    ValueUnknown,
)
from kubectl_consolidate.sources.controller import AWS_GATES, GATES

_BUDGET_REASONS = ("Drifted", "Empty", "Underutilized", "Unhealthy")
_NEW_DEVICES = "a new node may have devices that we do not give it"
_EFFECTS_NOT_MODELLED = {
    "DRAEFA": _NEW_DEVICES,
    "DRANVIDIAGPU": _NEW_DEVICES,
    "ReplaceRootVolume": "a drifted node can be updated in place, and not replaced",
    "ReservedCapacityMigration": "an on-demand node can move into a capacity reservation in place",
    "TerminateFirstDrift": "a drifted node in a full reservation or static pool can go before its replacement exists",
}


def check_gates(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    gates = {**snapshot.settings.gates, **snapshot.settings.aws_gates}
    if unknown := gates.keys() - {*GATES, *AWS_GATES}:
        yield GatesUnknown(tuple(sorted(unknown)))
    for gate, effect in _EFFECTS_NOT_MODELLED.items():
        if gates.get(gate):
            yield GateNotModelled(gate, effect)
    yield from _check_repair(snapshot)


def _check_repair(snapshot: Snapshot) -> Iterator[Caveat]:
    rules, faults = rules_of(snapshot), {}
    for node in snapshot.nodes:
        pool = snapshot.pools.get(node.labels.get(NODE_POOL, ""))
        if not pool or node.deleted_at or not is_repair_on(pool, rules) or is_exempt_from_repair(node, rules):
            continue
        if fault := repairable_fault(node, pool):
            faults[node.name] = f"{fault.condition}={fault.status}"
    if faults:
        yield RepairNotModelled(tuple(faults), tuple(sorted(set(faults.values()))), rules.repair_launches_first)


def check_values(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    for pool in snapshot.pools.values():
        owner = f"NodePool/{pool.name}"
        if pool.policy not in POLICIES:
            yield ValueUnknown(owner, "consolidationPolicy", pool.policy, "its nodes get no verdict")
        if pool.unknown_timer:
            yield ValueUnknown(owner, "consolidateAfter", pool.unknown_timer, "its nodes get no verdict")
        for reason in (reason for budget in pool.budgets for reason in budget.reasons or ()):
            if reason not in _BUDGET_REASONS:
                yield ValueUnknown(owner, "budget reason", reason, "it is taken not to cover consolidation")
    named: set[str] = set()
    for user, operator in unknown_operators(snapshot).items():
        if user.kind != "Pod" or operator not in named:
            yield ValueUnknown(str(user), "operator", operator, "a node whose verdict depends on it gets none")
        named.add(operator)
    for ref, node_class in snapshot.node_classes.items():
        if ref.provider == EC2 and (family := ami_family(node_class.spec)) not in AMI_FAMILIES:
            yield ValueUnknown(f"{ref.kind}/{ref.name}", "AMI family", family, "its nodes are sized as on AL2023")
