"""Notices gates and values that a newer Karpenter may have added. None of them ends a run."""

from collections.abc import Iterator

from kubectl_consolidate.catalog.aws.node_class import AMI_FAMILIES, ami_family
from kubectl_consolidate.catalog.aws.observed import EC2
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat, SevereNotice
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.settings import GATES_NOT_MODELLED
from kubectl_consolidate.cluster.snapshot import Snapshot, unknown_operators
from kubectl_consolidate.sources.controller import AWS_GATES, GATES

_BUDGET_REASONS = ("Drifted", "Empty", "Underutilized", "Unhealthy")


def check_gates(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    gates = {**snapshot.settings.gates, **snapshot.settings.aws_gates}
    if unknown := gates.keys() - {*GATES, *AWS_GATES}:
        yield SevereNotice(f"Unknown feature gates: {', '.join(sorted(unknown))}. They could change a verdict.")
    for gate, effect in GATES_NOT_MODELLED.items():
        if gates.get(gate):
            yield SevereNotice(f"The feature gate {gate} is not modelled. With it, {effect}.")


def check_values(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    for pool in snapshot.pools.values():
        owner = f"NodePool/{pool.name}"
        if pool.policy not in POLICIES:
            yield _unknown(owner, "consolidationPolicy", pool.policy, "its nodes get no verdict")
        if pool.unknown_timer:
            yield _unknown(owner, "consolidateAfter", pool.unknown_timer, "its nodes get no verdict")
        for reason in (reason for budget in pool.budgets for reason in budget.reasons or ()):
            if reason not in _BUDGET_REASONS:
                yield _unknown(owner, "budget reason", reason, "it is taken not to cover consolidation")
    named: set[str] = set()
    for user, operator in unknown_operators(snapshot).items():
        if user.kind != "Pod" or operator not in named:
            yield _unknown(str(user), "operator", operator, "a node whose verdict depends on it gets none")
        named.add(operator)
    for ref, node_class in snapshot.node_classes.items():
        if ref.provider == EC2 and (family := ami_family(node_class.spec)) not in AMI_FAMILIES:
            yield _unknown(f"{ref.kind}/{ref.name}", "AMI family", family, "its nodes are sized as on AL2023")


def _unknown(owner: str, field: str, value: str, consequence: str) -> Caveat:
    return SevereNotice(
        f"{owner} has the {field} {value}, which this plugin does not know, so {consequence}.",
        short=f"{owner} has the unknown {field} {value}.",
    )
