"""Notices gates and values that a newer Karpenter may have added. None of them ends a run."""

from collections.abc import Iterator

from kubectl_consolidate.catalog.aws.node_class import AMI_FAMILIES, ami_family
from kubectl_consolidate.catalog.aws.observed import EC2
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.settings import GATES_NOT_MODELLED
from kubectl_consolidate.cluster.snapshot import Snapshot, unknown_operators
from kubectl_consolidate.findings.warnings.unknown_values import GateNotModelled, GatesUnknown, ValueUnknown
from kubectl_consolidate.sources.controller import AWS_GATES, GATES

_BUDGET_REASONS = ("Drifted", "Empty", "Underutilized", "Unhealthy")


def check_gates(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    gates = {**snapshot.settings.gates, **snapshot.settings.aws_gates}
    if unknown := gates.keys() - {*GATES, *AWS_GATES}:
        yield GatesUnknown(tuple(sorted(unknown)))
    for gate, effect in GATES_NOT_MODELLED.items():
        if gates.get(gate):
            yield GateNotModelled(gate, effect)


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
